//! The values of expressions, and HCL's conversions between them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::number::Number;

pub(super) type Map = BTreeMap<String, Value>;

/// What one value costs in the evaluator's budget, apart from its text.
pub(super) const NODE_WEIGHT: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Value>),
    /// Sorted and without repeats. In a loop, each member is its own key.
    Set(Vec<Value>),
    Map(Map),
}

impl Value {
    pub fn set(mut members: Vec<Self>) -> Self {
        unify(&mut members);
        members.sort_by_cached_key(|member| match member {
            Self::Text(text) => text.clone(),
            other => other.to_json().to_string(),
        });
        if members.iter().all(|member| matches!(member, Self::Number(_))) {
            let real = |member: &Self| member.number().map_or(0.0, Number::to_f64);
            members.sort_by(|left, right| real(left).total_cmp(&real(right)));
        }
        members.dedup();
        Self::Set(members)
    }

    pub fn text(&self) -> Result<String, String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Number(number) => Ok(number.to_string()),
            Self::Bool(value) => Ok(value.to_string()),
            other => Err(other.mismatch("text")),
        }
    }

    pub fn boolean(&self) -> Result<bool, String> {
        match self {
            Self::Bool(value) => Ok(*value),
            Self::Text(text) if text == "true" || text == "1" => Ok(true),
            Self::Text(text) if text == "false" || text == "0" => Ok(false),
            other => Err(other.mismatch("true or false")),
        }
    }

    pub fn number(&self) -> Result<Number, String> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Text(text) => text.parse().map_err(|_| self.mismatch("a number")),
            other => Err(other.mismatch("a number")),
        }
    }

    pub fn whole(&self) -> Result<i64, String> {
        self.number().ok().and_then(Number::to_i64).ok_or_else(|| self.mismatch("a whole number"))
    }

    pub fn list(&self) -> Result<&[Self], String> {
        match self {
            Self::List(items) | Self::Set(items) => Ok(items),
            other => Err(other.mismatch("a list")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, String> {
        self.list()?.iter().map(Self::text).collect()
    }

    pub fn map(&self) -> Result<&Map, String> {
        match self {
            Self::Map(map) => Ok(map),
            other => Err(other.mismatch("a map")),
        }
    }

    /// The keys and values that a loop visits.
    pub fn into_pairs(self) -> Result<Vec<(Self, Self)>, String> {
        match self {
            Self::List(items) => Ok((0_i64..).map(Self::from).zip(items).collect()),
            Self::Set(members) => Ok(members.into_iter().map(|m| (m.clone(), m)).collect()),
            Self::Map(map) => Ok(map.into_iter().map(|(key, value)| (key.into(), value)).collect()),
            other => Err(other.mismatch("a list or a map")),
        }
    }

    pub fn get(&self, key: &Self) -> Result<&Self, String> {
        match self {
            Self::Map(map) => {
                let key = key.text()?;
                map.get(&key).ok_or_else(|| format!("this map has no key {key:?}"))
            }
            Self::List(items) => {
                let index = key.whole()?;
                let item = usize::try_from(index).ok().and_then(|index| items.get(index));
                item.ok_or_else(|| format!("index {index} is outside a list of {}", items.len()))
            }
            other => Err(other.mismatch("a list or a map")),
        }
    }

    pub fn mismatch(&self, expected: &str) -> String {
        const LONGEST_QUOTED: usize = 80;
        let found = match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) if text.len() <= LONGEST_QUOTED => format!("{text:?}"),
            Self::Text(_) => "text".to_owned(),
            Self::List(_) => "a list".to_owned(),
            Self::Set(_) => "a set".to_owned(),
            Self::Map(_) => "a map".to_owned(),
        };
        format!("expected {expected}, found {found}")
    }

    /// About how many bytes the value holds, and how deeply it nests.
    pub fn measure(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), key: &str, inner: &Self| {
            let (inner_bytes, inner_depth) = inner.measure();
            (bytes + key.len() + inner_bytes, depth.max(inner_depth + 1))
        };
        let empty = (NODE_WEIGHT, 0);
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) => empty,
            Self::Text(text) => (NODE_WEIGHT + text.len(), 0),
            Self::List(items) | Self::Set(items) => items.iter().fold(empty, |s, v| add(s, "", v)),
            Self::Map(map) => map.iter().fold(empty, |sum, (key, value)| add(sum, key, value)),
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => Json::Bool(*value),
            Self::Number(number) => number.to_json(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) | Self::Set(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => map.iter().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }

    pub fn from_json(json: Json) -> Result<Self, String> {
        Ok(match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => Self::Number(number.to_string().parse()?),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => {
                Self::List(items.into_iter().map(Self::from_json).collect::<Result<_, _>>()?)
            }
            Json::Object(map) => {
                let entries = map.into_iter().map(|(key, json)| Ok((key, Self::from_json(json)?)));
                Self::Map(entries.collect::<Result<_, String>>()?)
            }
        })
    }
}

/// Gives values that must share a type that type: beside text, numbers and booleans become text.
pub(super) fn unify(values: &mut [Value]) {
    if values.iter().any(|value| matches!(value, Value::Text(_))) {
        for value in values {
            if let Ok(text) = value.text() {
                *value = Value::Text(text);
            }
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(whole: i64) -> Self {
        Self::Number(Number::Whole(whole.into()))
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(Number::Whole(count as i128))
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
