//! Functions on numbers.

use hcl_edit::expr::BinaryOperator;

use super::{Call, Function, MANY, Outcome};
use crate::number::Number;
use crate::value::Value;

/// The longest list that `range` makes, as in Nomad.
const MAX_RANGE: usize = 1024;

pub(super) const FUNCTIONS: &[Function] = &[
    ("abs", 1..=1, |call| unary(call, i128::saturating_abs, f64::abs)),
    ("ceil", 1..=1, |call| unary(call, |whole| whole, f64::ceil)),
    ("floor", 1..=1, |call| unary(call, |whole| whole, f64::floor)),
    ("log", 2..=2, |call| binary(call, f64::log)),
    ("max", 1..=MANY, |call| Ok(sorted(call)?[call.args.len() - 1].into())),
    ("min", 1..=MANY, |call| Ok(sorted(call)?[0].into())),
    ("parseint", 2..=2, parseint),
    ("pow", 2..=2, |call| binary(call, f64::powf)),
    ("range", 1..=3, range),
    ("signum", 1..=1, |call| unary(call, i128::signum, f64::signum)),
];

fn unary(call: &Call, exact: fn(i128) -> i128, inexact: fn(f64) -> f64) -> Outcome {
    match call.args[0].number()? {
        Number::Whole(whole) => Ok(Number::Whole(exact(whole)).into()),
        Number::Real(real) => Number::from_f64(inexact(real)).map(Value::Number),
    }
}

fn binary(call: &Call, operation: fn(f64, f64) -> f64) -> Outcome {
    let (left, right) = (call.args[0].number()?, call.args[1].number()?);
    Number::from_f64(operation(left.to_f64(), right.to_f64())).map(Value::Number)
}

fn sorted(call: &Call) -> Result<Vec<Number>, String> {
    let mut numbers = call.args.iter().map(Value::number).collect::<Result<Vec<_>, _>>()?;
    numbers.sort_by(|left, right| left.to_f64().total_cmp(&right.to_f64()));
    Ok(numbers)
}

fn parseint(call: &mut Call) -> Outcome {
    let Ok(base @ 2..=36) = u32::try_from(call.args[1].whole()?) else {
        return Err(call.args[1].mismatch("a base from 2 to 36"));
    };
    let whole = i128::from_str_radix(&call.text(0)?, base)
        .map_err(|_| call.args[0].mismatch(&format!("digits in base {base}")))?;
    Ok(Number::Whole(whole).into())
}

fn range(call: &mut Call) -> Outcome {
    let zero = Number::Whole(0);
    let (mut next, limit) = match call.args {
        [start, limit, ..] => (start.number()?, limit.number()?),
        _ => (zero, call.args[0].number()?),
    };
    let direction = Number::Whole(if next.compare(limit).is_gt() { -1 } else { 1 });
    let step = call.args.get(2).map_or(Ok(direction), Value::number)?;
    if next != limit && step.compare(zero) != direction.compare(zero) {
        return Err("the step never reaches the limit".to_owned());
    }
    let mut items = Vec::new();
    while limit.compare(next) == direction.compare(zero) {
        if items.len() == MAX_RANGE {
            return Err(format!("the list would be longer than {MAX_RANGE}"));
        }
        items.push(next.into());
        next = next.apply(BinaryOperator::Plus, step)?;
    }
    Ok(Value::List(items))
}
