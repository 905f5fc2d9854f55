//! Comparison, arithmetic and reaching into values.

use std::cmp::Ordering;

use super::{Outcome, exactly};
use crate::value::Value;

const MAX_LOOP: i64 = 100_000;

fn compare(a: &Value, b: &Value) -> Result<Option<Ordering>, String> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Ok(a.partial_cmp(b)),
        (Value::Int(_) | Value::Float(_), _) => Ok(a.float()?.partial_cmp(&b.float()?)),
        _ => Ok(a.text()?.partial_cmp(b.text()?)),
    }
}

fn equal(a: &Value, b: &Value) -> Result<bool, String> {
    match (a, b) {
        (Value::Nil, _) | (_, Value::Nil) | (Value::Bool(_), Value::Bool(_)) => Ok(a == b),
        _ => Ok(compare(a, b)? == Some(Ordering::Equal)),
    }
}

pub fn equals_any(arguments: &[Value]) -> Result<bool, String> {
    match arguments {
        [] | [_] => Err("has nothing to compare with".to_owned()),
        [first, others @ ..] => {
            others.iter().try_fold(false, |any, it| Ok(any || equal(first, it)?))
        }
    }
}

pub fn order(arguments: &[Value], holds: fn(Ordering) -> bool) -> Outcome {
    let [a, b] = exactly(arguments)?;
    Ok(compare(a, b)?.is_some_and(holds).into())
}

pub fn contains(whole: &Value, part: &Value) -> Outcome {
    Ok(Value::Bool(match whole {
        Value::Nil => false,
        Value::List(items) => items.iter().any(|item| equal(item, part) == Ok(true)),
        text => text.text()?.contains(part.text()?),
    }))
}

/// The operands are swapped, so that `5 | subtract 2` is 3.
pub fn arithmetic(
    arguments: &[Value],
    whole: fn(i64, i64) -> Option<i64>,
    fractional: fn(f64, f64) -> f64,
) -> Outcome {
    match exactly(arguments)? {
        [Value::Int(b), Value::Int(a)] => {
            Ok(whole(*a, *b).ok_or("the result is too large, or divided by zero")?.into())
        }
        [b, a] => Ok(Value::Float(fractional(a.float()?, b.float()?))),
    }
}

pub fn length(arguments: &[Value]) -> Outcome {
    let length = match exactly(arguments)? {
        [Value::List(items)] => items.len(),
        [Value::Map(map)] => map.entries.len(),
        [text] => text.text()?.len(),
    };
    Ok(Value::Int(length as i64))
}

pub fn index(arguments: &[Value]) -> Outcome {
    let (whole, keys) = arguments.split_first().ok_or("has nothing to index")?;
    keys.iter().try_fold(whole.clone(), |whole, key| match whole {
        Value::Map(map) => {
            Ok(map.entries.get(key.text()?).or(map.zero.as_ref()).cloned().unwrap_or(Value::Nil))
        }
        list => Ok(list.items()?.get(position(key)?).ok_or("index out of range")?.clone()),
    })
}

pub fn slice(arguments: &[Value]) -> Outcome {
    let (whole, from, to) = match arguments {
        [whole] => (whole, 0, None),
        [whole, from] => (whole, position(from)?, None),
        [whole, from, to] => (whole, position(from)?, Some(position(to)?)),
        _ => return Err("takes a value, and up to two positions".to_owned()),
    };
    let part = match whole {
        Value::List(items) => {
            items.get(from..to.unwrap_or(items.len())).map(|part| Value::List(part.into()))
        }
        other => {
            let text = other.text()?;
            text.get(from..to.unwrap_or(text.len())).map(Value::from)
        }
    };
    Ok(part.ok_or("index out of range")?)
}

fn position(value: &Value) -> Result<usize, String> {
    Ok(value.int()?.try_into().map_err(|_| "index out of range")?)
}

pub fn count(arguments: &[Value]) -> Outcome {
    let bound =
        |value: &Value| value.text().ok().and_then(|it| it.parse().ok()).map_or(value.int(), Ok);
    let (from, to) = match arguments {
        [to] => (0, bound(to)?),
        [from, to] => (bound(from)?, bound(to)?),
        _ => return Err("takes an end, or a start and an end".to_owned()),
    };
    if to.saturating_sub(from) > MAX_LOOP {
        return Err(format!("counts {MAX_LOOP} numbers at most"));
    }
    Ok(Value::list(from..to))
}
