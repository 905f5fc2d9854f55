//! Nomad 1.11's job specification, as tables from HCL's keys to the API's fields.

use std::ops::RangeInclusive;

use serde_json::Value as Json;

use super::value::Value;

/// Declares a schema for each block. A field is `key JsonName: kind`, then `= value` if it is not
/// null when unset, or `= absent` if it is left out. The key `_` cannot be written in HCL.
/// `=> function` names what completes the object once the block is read.
macro_rules! blocks {
    ($($name:ident {
        $($key:tt $json:ident: $kind:ident $(($($inner:tt)*))? $(= $unset:tt)?),* $(,)?
    } $(=> $finish:expr)?;)*) => {$(
        pub(crate) static $name: Schema = Schema {
            fields: &[$(Field {
                key: stringify!($key),
                json: stringify!($json),
                kind: $kind $((&$($inner)*))?,
                unset: || blocks!(@unset $($unset)?),
            }),*],
            finish: blocks!(@finish $($finish)?),
        };
    )*};
    (@unset) => { Some(Json::Null) };
    (@unset absent) => { None };
    (@unset $unset:tt) => { Some(serde_json::json!($unset)) };
    (@finish) => { |_| Ok(()) };
    (@finish $finish:expr) => { $finish };
}

mod finish;
mod job;
mod service;
mod task;

pub(super) use self::job::JOB;

pub(super) type Object = serde_json::Map<String, Json>;

pub(super) struct Schema {
    pub fields: &'static [Field],
    /// Its error completes a sentence that starts with the block's name.
    pub finish: fn(&mut Object) -> Result<(), String>,
}

impl Schema {
    /// The object of an empty block.
    pub fn unset(&self) -> Object {
        self.fields.iter().filter_map(|f| Some((f.json.to_owned(), (f.unset)()?))).collect()
    }
}

pub(super) struct Field {
    pub key: &'static str,
    pub json: &'static str,
    pub kind: Kind,
    unset: fn() -> Option<Json>,
}

pub(super) enum Kind {
    Text,
    Bool,
    Whole(&'static RangeInclusive<i64>),
    /// Nanoseconds in JSON.
    Duration,
    ListOf(&'static Kind),
    /// Written as a map or as a block.
    MapOf(&'static Kind),
    /// A block of any shape, for a driver or another plug-in.
    Config,
    One(&'static Schema),
    Many(&'static Schema),
    /// Blocks that become a map by their labels.
    Keyed(&'static Schema),
    /// Takes the block's label.
    Label,
    /// Set by the server or by `finish`.
    Fixed,
}

const INT: Kind = Kind::Whole(&(i64::MIN..=i64::MAX));
const COUNT: Kind = Kind::Whole(&(0..=i64::MAX));
const PORT_NUMBER: Kind = Kind::Whole(&(0..=65_535));
const WEIGHT: Kind = Kind::Whole(&(-128..=127));
const PERCENT: Kind = Kind::Whole(&(0..=255));
const TEXTS: Kind = Kind::ListOf(&Kind::Text);
const TEXT_MAP: Kind = Kind::MapOf(&Kind::Text);

impl Kind {
    /// The JSON for an attribute's value.
    pub fn convert(&self, value: &Value) -> Result<Json, String> {
        match self {
            Self::Text => value.text().map(Json::String),
            Self::Bool => value.boolean().map(Json::Bool),
            Self::Whole(range) => match value.whole()? {
                whole if range.contains(&whole) => Ok(whole.into()),
                whole => Err(format!("{whole} is out of range")),
            },
            Self::Duration => {
                let nanos = match value {
                    Value::Text(text) => text.parse().ok().map(|span: drover_model::Span| span.0),
                    other => other.whole().ok(),
                };
                nanos.map(Json::from).ok_or_else(|| value.mismatch(r#"a duration such as "30s""#))
            }
            Self::ListOf(kind) => value.list()?.iter().map(|item| kind.convert(item)).collect(),
            Self::MapOf(kind) => {
                value.map()?.iter().map(|(key, value)| Ok((key, kind.convert(value)?))).collect()
            }
            _ => Err("expected a block; remove the =".to_owned()),
        }
    }
}
