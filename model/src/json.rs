//! Reading the JSON that Go programs write.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Fields that Drover does not know, and passes on unchanged.
pub type Extra = serde_json::Map<String, Value>;

/// Decodes `value`, taking `null` for "not set". An error names the field.
pub fn from_json<T: DeserializeOwned>(mut value: Value) -> Result<T, String> {
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Removes every `null` member from the objects in `value`.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Whether it is zero, or an object with only zeros in it.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().all(is_unset),
        Value::Number(number) => number.as_f64() == Some(0.0),
        other => is_zero(other),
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
