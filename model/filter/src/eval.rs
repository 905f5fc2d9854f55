//! Whether a row passes.

use serde_json::Value;

use crate::Error;
use crate::pick::{Fields, Picked};
use crate::syntax::{Binding, Expression, Test};

pub struct Scope<'a> {
    pub row: &'a [&'a dyn Fields],
    pub may_go_on: &'a dyn Fn() -> bool,
    /// What `any` and `all` have named, the innermost first.
    pub bound: &'a [(&'a str, &'a Value)],
}

impl Scope<'_> {
    pub fn holds(&self, expression: &Expression) -> Result<bool, Error> {
        if !(self.may_go_on)() {
            return Err(Error::Interrupted);
        }
        match expression {
            Expression::Or(parts) => any(parts, |part| self.holds(part)),
            Expression::And(parts) => Ok(!any(parts, |part| Ok(!self.holds(part)?))?),
            Expression::Not(inner) => Ok(!self.holds(inner)?),
            Expression::Test(selector, test) => match self.select(selector)? {
                Some(value) => {
                    passes(&value, test).ok_or_else(|| type_mismatch(selector, &value, test))
                }
                None => Ok(passes_unset(test)),
            },
            Expression::Any(selector, binding, body) => match self.select(selector)? {
                None | Some(Value::Null) => Ok(false),
                Some(Value::Array(items)) => any(items.iter().enumerate(), |(position, item)| {
                    self.holds_for(body, binding, &position.into(), item, item)
                }),
                Some(Value::Object(members)) => any(&members, |(key, item)| {
                    let key = Value::from(key.as_str());
                    self.holds_for(body, binding, &key, item, &key)
                }),
                Some(_) => Err(Error::invalid(selector.join(".") + " is not a list or a map")),
            },
        }
    }

    /// `alone` is what a binding with one name stands for.
    fn holds_for(
        &self,
        body: &Expression,
        binding: &Binding,
        key: &Value,
        item: &Value,
        alone: &Value,
    ) -> Result<bool, Error> {
        let mut bound = match binding {
            Binding::One(name) => vec![(name.as_str(), alone)],
            Binding::Both(first, second) => vec![(first.as_str(), key), (second.as_str(), item)],
        };
        bound.extend_from_slice(self.bound);
        Scope { row: self.row, may_go_on: self.may_go_on, bound: &bound }.holds(body)
    }

    /// `None` for a field that is left out because it is empty.
    fn select(&self, selector: &[String]) -> Result<Option<Value>, Error> {
        let is_elsewhere = |picked: &Picked| picked.lacks(selector);
        let picked = match self.bound.iter().find(|(name, _)| *name == selector[0]) {
            Some((_, value)) => Some(value.pick(&selector[1..])),
            None => self.row.iter().map(|part| part.pick(selector)).find(|it| !is_elsewhere(it)),
        };
        match picked {
            Some(Picked::Value(value)) => Ok(Some(value)),
            Some(Picked::NoKey { .. }) => Ok(Some(Value::Null)),
            Some(Picked::Skipped | Picked::NoExtra { .. }) => Ok(None),
            Some(Picked::NoField { .. }) | None => {
                Err(Error::invalid(format_args!("there is no field {}", selector.join("."))))
            }
        }
    }
}

fn any<T>(
    items: impl IntoIterator<Item = T>,
    holds: impl FnMut(T) -> Result<bool, Error>,
) -> Result<bool, Error> {
    items.into_iter().map(holds).find(|verdict| *verdict != Ok(false)).unwrap_or(Ok(false))
}

/// `None` if the test makes no sense for a value of this type.
fn passes(value: &Value, test: &Test) -> Option<bool> {
    Some(match (test, value) {
        (_, Value::Null) => matches!(test, Test::IsEmpty | Test::IsNil),
        (Test::Equals(text), _) => equals(value, text)?,
        (Test::Contains(part), Value::String(text)) => text.contains(part),
        (Test::Contains(key), Value::Object(members)) => members.contains_key(key),
        (Test::Contains(text), Value::Array(items)) => {
            items.iter().any(|item| equals(item, text) == Some(true))
        }
        (Test::Matches(pattern), Value::String(text)) => pattern.is_match(text),
        (Test::IsEmpty, Value::String(text)) => text.is_empty(),
        // Go has nil where a list or a map is empty.
        (Test::IsEmpty | Test::IsNil, Value::Array(items)) => items.is_empty(),
        (Test::IsEmpty | Test::IsNil, Value::Object(members)) => members.is_empty(),
        (Test::IsNil, Value::Bool(_) | Value::Number(_)) => false,
        _ => return None,
    })
}

/// The field's type is not known, so it is the zero of any.
fn passes_unset(test: &Test) -> bool {
    match test {
        Test::Equals(text) => text.is_empty() || boolean(text) == Some(false),
        Test::Matches(pattern) => pattern.is_match(""),
        Test::Contains(_) => false,
        Test::IsEmpty | Test::IsNil => true,
    }
}

fn equals(value: &Value, text: &str) -> Option<bool> {
    Some(match value {
        Value::String(own) => own == text,
        Value::Bool(own) => *own == boolean(text)?,
        // Times have more digits than a float holds.
        Value::Number(own) => match (own.as_i128(), text.parse::<i128>()) {
            (Some(own), Ok(whole)) => own == whole,
            _ => own.as_f64()? == text.parse::<f64>().ok()?,
        },
        _ => return None,
    })
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn type_mismatch(selector: &[String], value: &Value, test: &Test) -> Error {
    let kind = match value {
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
        Value::String(_) | Value::Null => "text",
    };
    let verb = match test {
        Test::Equals(text) => format!("equal {text:?}"),
        Test::Contains(text) => format!("contain {text:?}"),
        Test::Matches(_) => "match a pattern".to_owned(),
        Test::IsEmpty => "be empty".to_owned(),
        Test::IsNil => "be nil".to_owned(),
    };
    Error::invalid(format_args!("{} is {kind}, and cannot {verb}", selector.join(".")))
}
