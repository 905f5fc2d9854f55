//! Reads a task's `config` block as loosely as HCL's conversions allow.

use std::collections::BTreeMap;
use std::str::FromStr;

use drover_model::Task;
use serde_json::{Map, Value};

use crate::env::Environment;

/// No error quotes a value, which may be a password.
#[derive(Default)]
pub struct Settings(Map<String, Value>);

impl Settings {
    pub fn of(task: &Task, env: &Environment) -> Result<Self, String> {
        let expand = |(key, value): (&String, &Value)| Ok((key.clone(), expanded(value, env)?));
        let config = task.config.iter().map(expand).collect::<Result<_, String>>()?;
        let task = Task { config, driver: task.driver.clone(), ..Task::default() };
        match task.setting_for_stock_clients() {
            Some(what) => Err(format!("{what} is not supported by the built-in worker")),
            None => Ok(Self(task.config.into_iter().collect())),
        }
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// `None` if it is absent or empty.
    pub fn text(&self, key: &str) -> Result<Option<String>, String> {
        let text = self.get(key).map(|value| as_text(key, value)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn required(&self, key: &str) -> Result<String, String> {
        self.text(key)?.ok_or_else(|| format!("Missing required argument: {key:?}"))
    }

    pub fn parsed<T: FromStr>(&self, key: &str, expected: &str) -> Result<Option<T>, String> {
        let parse = |text: String| text.parse().map_err(|_| format!("{key:?} must be {expected}"));
        self.text(key)?.map(parse).transpose()
    }

    pub fn flag(&self, key: &str) -> Result<bool, String> {
        Ok(self.parsed(key, "true or false")?.unwrap_or(false))
    }

    /// `None` if it is absent or 0.
    pub fn number(&self, key: &str) -> Result<Option<u64>, String> {
        Ok(self.parsed(key, "a whole number, 0 or more")?.filter(|number| *number > 0))
    }

    /// A single value counts as a list of one.
    pub fn list(&self, key: &str) -> Result<Vec<String>, String> {
        self.items(key).iter().map(|item| as_text(key, item)).collect()
    }

    pub fn blocks(&self, key: &str) -> Result<Vec<Self>, String> {
        let block = |item: &Value| item.as_object().cloned().map(Self);
        let blocks: Option<_> = self.items(key).iter().map(block).collect();
        blocks.ok_or_else(|| format!("{key:?} must be a block"))
    }

    /// The entries of a map, or of all blocks of that name.
    pub fn pairs(&self, key: &str) -> Result<BTreeMap<String, String>, String> {
        let entries = self.blocks(key)?.into_iter().flat_map(|block| block.0);
        entries.map(|(name, value)| Ok((name, as_text(key, &value)?))).collect()
    }

    /// Refuses the keys of an inner block that nothing reads.
    pub fn only(&self, block: &str, known: &[&str]) -> Result<(), String> {
        match self.0.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => {
                Err(format!("{key:?} in {block:?} is not supported by the built-in worker"))
            }
            None => Ok(()),
        }
    }

    fn items(&self, key: &str) -> &[Value] {
        match self.get(key) {
            Some(Value::Array(items)) => items,
            Some(one) => std::slice::from_ref(one),
            None => &[],
        }
    }
}

fn as_text(key: &str, value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(flag) => Ok(flag.to_string()),
        // A job's numbers arrive as floats, and 3 should not become "3.0".
        Value::Number(number) => Ok(number.as_f64().unwrap_or_default().to_string()),
        _ => Err(format!("{key:?} must hold text")),
    }
}

fn expanded(value: &Value, env: &Environment) -> Result<Value, String> {
    let entry = |(key, value): (&String, &Value)| Ok((key.clone(), expanded(value, env)?));
    match value {
        Value::String(text) => env.expand_setting(text).map(Value::from),
        Value::Array(items) => items.iter().map(|item| expanded(item, env)).collect(),
        Value::Object(entries) => entries.iter().map(entry).collect(),
        other => Ok(other.clone()),
    }
}
