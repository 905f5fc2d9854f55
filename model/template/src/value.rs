//! What a template computes with.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Map(Arc<Map>),
    Record(Arc<Record>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Map {
    pub entries: BTreeMap<String, Value>,
    /// Read like entries, as in `.Keys`, and otherwise unseen.
    pub methods: Vec<(&'static str, Value)>,
    /// What an absent key reads as.
    pub zero: Option<Value>,
}

/// A Go struct.
#[derive(Debug, PartialEq)]
pub struct Record {
    pub fields: Vec<(&'static str, Value)>,
    /// It passes for this text, as a variable's item does for its value.
    pub text: Option<Arc<str>>,
}

impl Value {
    pub fn record(fields: impl Into<Vec<(&'static str, Self)>>, text: Option<&str>) -> Self {
        Self::Record(Arc::new(Record { fields: fields.into(), text: text.map(Arc::from) }))
    }

    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn map(entries: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Map(Arc::new(Map { entries: entries.into_iter().collect(), ..Map::default() }))
    }

    /// Unlike `parseJSON`, it keeps whole numbers whole.
    pub fn exact(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Array(items) => Self::list(items.iter().map(Self::exact)),
            Json::Object(members) => {
                Self::map(members.iter().map(|(key, it)| (key.clone(), Self::exact(it))))
            }
            other => other.as_i64().map_or_else(|| other.clone().into(), Self::Int),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.entries.is_empty(),
            Self::Record(_) => true,
        }
    }

    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Some(&**text),
            Self::Record(record) => record.text.as_deref(),
            _ => None,
        }
        .ok_or_else(|| self.is_not("text"))
    }

    pub fn int(&self) -> Result<i64, String> {
        if let Self::Int(number) = self { Ok(*number) } else { Err(self.is_not("an integer")) }
    }

    pub fn float(&self) -> Result<f64, String> {
        match self {
            Self::Int(number) => Ok(*number as f64),
            Self::Float(number) => Ok(*number),
            _ => Err(self.is_not("a number")),
        }
    }

    pub fn items(&self) -> Result<&[Self], String> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.is_not("a list")) }
    }

    pub fn field(&self, name: &str, must_exist: bool) -> Result<Self, String> {
        let among = |all: &[(&str, Self)]| Some(all.iter().find(|it| it.0 == name)?.1.clone());
        let found = match self {
            Self::Record(record) => among(&record.fields),
            Self::Map(map) => (among(&map.methods).or_else(|| map.entries.get(name).cloned()))
                .or_else(|| (!must_exist).then(|| map.zero.clone().unwrap_or(Self::Nil))),
            Self::Nil if !must_exist => Some(Self::Nil),
            _ => None,
        };
        found.ok_or_else(|| format!("{} has no {name:?}", self.kind()))
    }

    /// Errors name a value's kind and never its content, which may be secret.
    pub fn is_not(&self, wanted: &str) -> String {
        format!("expected {wanted}, not {}", self.kind())
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a fraction",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Record(_) => "a record",
        }
    }
}

/// Go's `%v`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spaced = |parts: &mut dyn Iterator<Item = String>| Vec::from_iter(parts).join(" ");
        match self {
            Self::Nil => f.write_str("<nil>"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => {
                let scientific = format!("{number:e}");
                match scientific.split_once('e').map(|(digits, power)| (digits, power.parse())) {
                    Some((digits, Ok(power @ (..-4_i32 | 6..)))) => {
                        write!(f, "{digits}e{power:+03}")
                    }
                    _ => write!(f, "{number}"),
                }
            }
            Self::Text(text) => f.write_str(text),
            Self::List(items) => write!(f, "[{}]", spaced(&mut items.iter().map(Self::to_string))),
            Self::Map(map) => {
                let mut entries = map.entries.iter().map(|(key, value)| format!("{key}:{value}"));
                write!(f, "map[{}]", spaced(&mut entries))
            }
            Self::Record(record) => match &record.text {
                Some(text) => f.write_str(text),
                None => {
                    let mut fields = record.fields.iter().map(|(_, value)| value.to_string());
                    write!(f, "{{{}}}", spaced(&mut fields))
                }
            },
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Int(number) => serializer.serialize_i64(*number),
            // Go writes no ".0".
            Self::Float(number) if (*number as i64) as f64 == *number => {
                serializer.serialize_i64(*number as i64)
            }
            Self::Float(number) => serializer.serialize_f64(*number),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items.iter()),
            Self::Map(map) => serializer.collect_map(&map.entries),
            Self::Record(record) => match &record.text {
                Some(text) => serializer.serialize_str(text),
                None => serializer.collect_map(record.fields.iter().map(|(name, it)| (name, it))),
            },
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Nil,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => Self::Float(number.as_f64().unwrap_or_default()),
            Json::String(text) => text.into(),
            Json::Array(items) => Self::list(items),
            Json::Object(members) => Self::map(members.into_iter().map(|(k, v)| (k, v.into()))),
        }
    }
}
