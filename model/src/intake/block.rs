//! Reading and filling the parts of a job that are kept as JSON.

use serde_json::Value;

use crate::{Extra, Span};

/// A JSON object whose types are already checked. An absent field reads as zero, as in Go.
pub trait Block {
    fn text(&self, field: &str) -> &str;
    fn int(&self, field: &str) -> i64;
    fn flag(&self, field: &str) -> bool;
    fn block(&self, field: &str) -> Option<&Extra>;
    fn block_mut(&mut self, field: &str) -> Option<&mut Extra>;
    fn blocks(&self, field: &str) -> impl Iterator<Item = &Extra>;
    fn blocks_mut(&mut self, field: &str) -> impl Iterator<Item = &mut Extra>;
    fn take_block(&mut self, field: &str) -> Option<Extra>;
    fn set(&mut self, field: &str, value: impl Into<Value>);
    /// Sets the field unless it is set. Empty text sets nothing.
    fn fill(&mut self, field: &str, value: impl Into<Value>);

    fn span(&self, field: &str) -> Span {
        Span(self.int(field))
    }
}

impl Block for Extra {
    fn text(&self, field: &str) -> &str {
        self.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    fn int(&self, field: &str) -> i64 {
        self.get(field).and_then(Value::as_i64).unwrap_or_default()
    }

    fn flag(&self, field: &str) -> bool {
        self.get(field).and_then(Value::as_bool).unwrap_or_default()
    }

    fn block(&self, field: &str) -> Option<&Extra> {
        self.get(field)?.as_object()
    }

    fn block_mut(&mut self, field: &str) -> Option<&mut Extra> {
        self.get_mut(field)?.as_object_mut()
    }

    fn blocks(&self, field: &str) -> impl Iterator<Item = &Extra> {
        let items = self.get(field).and_then(Value::as_array);
        items.into_iter().flatten().filter_map(Value::as_object)
    }

    fn blocks_mut(&mut self, field: &str) -> impl Iterator<Item = &mut Extra> {
        let items = self.get_mut(field).and_then(Value::as_array_mut);
        items.into_iter().flatten().filter_map(Value::as_object_mut)
    }

    fn take_block(&mut self, field: &str) -> Option<Extra> {
        match self.remove(field)? {
            Value::Object(block) => Some(block),
            _ => None,
        }
    }

    fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.insert(field.to_owned(), value.into());
    }

    fn fill(&mut self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        if value != "" {
            self.entry(field).or_insert(value);
        }
    }
}

/// Whether Go would hold this value in a field that was never set.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

/// The members of all `layers`, where a later layer overrides an earlier one.
pub fn overlay<'a>(layers: impl IntoIterator<Item = Option<&'a Extra>>) -> Extra {
    layers.into_iter().flatten().flat_map(Extra::clone).collect()
}
