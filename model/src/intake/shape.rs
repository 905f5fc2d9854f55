//! Holds a JSON tree to a table of fields.
//!
//! A stock client decodes all its allocations in one piece, so one field of the wrong type would
//! stop every job on the node, and a `null` in a list would crash it.

use std::fmt;

use serde_json::Value;

use super::block::is_zero;
use super::problems::{JobProblems, Report};
use crate::Extra;

/// The longest name or ID, in bytes. Names are copied into other names, keys and messages.
pub const MAX_NAME_BYTES: usize = 512;

/// The most groups, tasks, services and other listed blocks in a job. Each takes kilobytes once it
/// has its defaults, however little was written.
const MAX_BLOCKS: usize = 20_000;

/// How deep a value may nest where the table does not describe it.
const MAX_FREE_DEPTH: usize = 24;

#[derive(Clone, Copy)]
pub enum Type {
    Flag,
    Text,
    /// Text of at most [`MAX_NAME_BYTES`].
    Name,
    /// A whole number within these inclusive bounds.
    Between(i64, i64),
    List(&'static Type),
    /// An object whose keys the user chooses.
    Map(&'static Type),
    /// An object with known fields. It may have others, which are left alone.
    Object(&'static [Field]),
    Any,
}

/// A default value.
#[derive(Clone, Copy)]
pub enum Preset {
    Yes,
    Number(i64),
    Word(&'static str),
    Words(&'static [&'static str]),
    /// An object that has the defaults of its own fields.
    Defaults,
}

#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    kind: Type,
    preset: Option<Preset>,
    /// Whether zero differs from "not set".
    keeps_zero: bool,
    dropped: bool,
}

/// A field in which zero, `false` and emptiness mean "not set", unless it is an object.
pub const fn field(name: &'static str, kind: Type) -> Field {
    Field { name, kind, preset: None, keeps_zero: matches!(kind, Type::Object(_)), dropped: false }
}

/// A field in which zero is a value.
pub const fn optional(name: &'static str, kind: Type) -> Field {
    Field { keeps_zero: true, ..field(name, kind) }
}

/// A field that is never taken from the user.
pub const fn dropped(name: &'static str) -> Field {
    Field { dropped: true, ..field(name, Type::Any) }
}

impl Field {
    /// Gives the field a value for when it is not set.
    pub const fn or(self, preset: Preset) -> Self {
        Self { preset: Some(preset), ..self }
    }
}

impl From<Preset> for Value {
    fn from(preset: Preset) -> Self {
        match preset {
            Preset::Yes => true.into(),
            Preset::Number(number) => number.into(),
            Preset::Word(word) => word.into(),
            Preset::Words(words) => words.into(),
            Preset::Defaults => Extra::new().into(),
        }
    }
}

/// Checks the types of `fields`, corrects the case of their names, removes those that are not set
/// and fills in their defaults.
pub fn conform(json: Value, fields: &[Field]) -> Result<Extra, JobProblems> {
    let Value::Object(mut job) = json else {
        return Err(JobProblems::one("Job must be an object"));
    };
    let blocks = listed_blocks(job.values());
    if blocks > MAX_BLOCKS {
        return Err(JobProblems::one(format_args!(
            "Job has {blocks} groups, tasks, services and other blocks; the limit is {MAX_BLOCKS}"
        )));
    }
    let mut report = Report::default();
    conform_object(&mut job, fields, &Path::Root, &mut report);
    report.finish().map(|_| job)
}

fn listed_blocks<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    let within = |value: &Value| match value {
        Value::Array(items) => {
            items.iter().filter(|item| item.is_object()).count() + listed_blocks(items.iter())
        }
        Value::Object(members) => listed_blocks(members.values()),
        _ => 0,
    };
    values.map(within).sum()
}

fn conform_object(object: &mut Extra, fields: &[Field], path: &Path, report: &mut Report) {
    let mut given = vec![None; fields.len()];
    for (key, mut value) in std::mem::take(object) {
        match fields.iter().position(|field| field.name.eq_ignore_ascii_case(&key)) {
            _ if value.is_null() => {}
            // The exact spelling wins over any other.
            Some(known) if given[known].is_some() && fields[known].name != key => {}
            Some(known) => given[known] = Some(value),
            None => {
                conform_value(&mut value, Type::Any, &Path::Member(path, &key), report);
                object.insert(key, value);
            }
        }
    }
    for (field, given) in fields.iter().zip(given).filter(|(field, _)| !field.dropped) {
        let given = given.filter(|value| field.keeps_zero || !is_zero(value));
        if let Some(mut value) = given.or_else(|| field.preset.map(Value::from)) {
            conform_value(&mut value, field.kind, &Path::Member(path, field.name), report);
            if field.keeps_zero || !is_zero(&value) {
                object.insert(field.name.to_owned(), value);
            }
        }
    }
}

fn conform_value(value: &mut Value, kind: Type, path: &Path, report: &mut Report) {
    match (kind, value) {
        (Type::Flag, Value::Bool(_)) | (Type::Text, Value::String(_)) => {}
        (Type::Name, Value::String(name)) if name.len() <= MAX_NAME_BYTES => {}
        (Type::Between(min, max), Value::Number(number))
            if number.as_i64().is_some_and(|number| (min..=max).contains(&number)) => {}
        (Type::List(kind), Value::Array(items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                conform_value(item, *kind, &Path::Item(path, index), report);
            }
        }
        (Type::Map(kind), Value::Object(members)) => {
            members.retain(|_, member| !member.is_null());
            for (key, member) in members {
                conform_value(member, *kind, &Path::Member(path, key), report);
            }
        }
        (Type::Object(fields), Value::Object(object)) => {
            conform_object(object, fields, path, report);
        }
        (Type::Any, value) if nests_within(value, MAX_FREE_DEPTH) => {}
        _ => report.problem(format_args!("{path} must be {kind}")),
    }
}

fn nests_within(value: &Value, depth: usize) -> bool {
    let fits = |inner| nests_within(inner, depth - 1);
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(fits),
        Value::Object(members) => depth > 0 && members.values().all(fits),
        _ => true,
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("true or false"),
            Self::Text => f.write_str("text"),
            Self::Name => write!(f, "text of at most {MAX_NAME_BYTES} bytes"),
            Self::Between(i64::MIN, i64::MAX) => f.write_str("a whole number"),
            Self::Between(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::List(_) => f.write_str("a list"),
            Self::Map(_) | Self::Object(_) => f.write_str("an object"),
            Self::Any => write!(f, "nested at most {MAX_FREE_DEPTH} deep"),
        }
    }
}

/// Where a value is, as in `Job.TaskGroups[0].Count`.
enum Path<'a> {
    Root,
    Member(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("Job"),
            Self::Member(parent, key) => write!(f, "{parent}.{key:.MAX_NAME_BYTES$}"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
