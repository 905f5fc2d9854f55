//! Holds a JSON tree to the schema of a job.
//!
//! A stock client decodes all its allocations in one piece, so one field of the wrong type would
//! stop every job on the node, and a `null` in a list would crash it.

use std::fmt;

use serde_json::Value;

use super::problems::{JobProblems, Report};
use crate::json::{is_unset, is_zero};
use crate::schema::{Block, Field, Kind, OnSubmit};
use crate::{Extra, Job};

/// The longest name or ID, in bytes. Names are copied into other names, keys and messages.
pub const MAX_NAME_BYTES: usize = 512;

/// The most groups, tasks, services and other listed blocks in a job. Each takes kilobytes once it
/// has its defaults, however little was written.
const MAX_BLOCKS: usize = 20_000;

/// How deep a value may nest where the schema does not describe it.
const MAX_FREE_DEPTH: usize = 24;

/// Checks the types of a job's fields, corrects the case of their names, removes those that are not set
/// and fills in their defaults.
pub fn conform(json: Value) -> Result<Extra, JobProblems> {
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
    conform_object(&mut job, Job::SCHEMA.fields, &Path::Root, &mut report);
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
        let is_it =
            |f: &Field| f.name.eq_ignore_ascii_case(&key) && f.on_submit != OnSubmit::Unknown;
        match fields.iter().position(is_it) {
            _ if value.is_null() => {}
            // The exact spelling wins over any other.
            Some(known) if given[known].is_some() && fields[known].name != key => {}
            Some(known) => given[known] = Some(value),
            // A newer tool sends the fields that it knows even when they are not set.
            None if is_unset(&value) => {}
            None => {
                conform_value(&mut value, Kind::Any, &Path::Member(path, &key), report);
                object.insert(key, value);
            }
        }
    }
    for (field, given) in
        fields.iter().zip(given).filter(|(field, _)| field.on_submit != OnSubmit::Dropped)
    {
        let given = given.filter(|value| field.keeps_zero || !is_zero(value));
        if let Some(mut value) = given.or_else(|| field.default.map(Value::from)) {
            conform_value(&mut value, field.kind, &Path::Member(path, field.name), report);
            if field.keeps_zero || !is_zero(&value) {
                object.insert(field.name.to_owned(), value);
            }
        }
    }
}

fn conform_value(value: &mut Value, kind: Kind, path: &Path, report: &mut Report) {
    match (kind, value) {
        (Kind::Bool, Value::Bool(_)) | (Kind::Text, Value::String(_)) => {}
        (Kind::Name, Value::String(name)) if name.len() <= MAX_NAME_BYTES => {}
        (Kind::Int(min, max), Value::Number(number))
            if number.as_i64().is_some_and(|number| (min..=max).contains(&number)) => {}
        (Kind::Duration, Value::Number(number)) if number.is_i64() => {}
        (Kind::List(kind), Value::Array(items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                conform_value(item, *kind, &Path::Item(path, index), report);
            }
        }
        (Kind::Map(kind), Value::Object(members)) => {
            members.retain(|_, member| !member.is_null());
            for (key, member) in members {
                conform_value(member, *kind, &Path::Member(path, key), report);
            }
        }
        (Kind::Block(schema), Value::Object(object)) => {
            conform_object(object, schema.fields, path, report);
        }
        (Kind::Any, value) if nests_within(value, MAX_FREE_DEPTH) => {}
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

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("true or false"),
            Self::Text => f.write_str("text"),
            Self::Name => write!(f, "text of at most {MAX_NAME_BYTES} bytes"),
            Self::Int(i64::MIN, i64::MAX) | Self::Duration => f.write_str("a whole number"),
            Self::Int(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::List(_) => f.write_str("a list"),
            Self::Map(_) | Self::Block(_) => f.write_str("an object"),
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
