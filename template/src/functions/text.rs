//! Functions of text. One that can multiply its input checks the size first.

use std::str::FromStr;

use base64::Engine;
use regex::Regex;

use super::{Outcome, exactly};
use crate::value::Value;
use crate::within_bounds;

pub fn of_one<T: Into<Value>>(
    arguments: &[Value],
    function: impl FnOnce(&str) -> Result<T, String>,
) -> Outcome {
    let [text] = exactly(arguments)?;
    function(text.text()?).map(Into::into)
}

pub fn of_two<T: Into<Value>>(
    arguments: &[Value],
    function: impl FnOnce(&str, &str) -> T,
) -> Outcome {
    let [first, second] = exactly(arguments)?;
    Ok(function(first.text()?, second.text()?).into())
}

pub fn parse_json(text: &str) -> Outcome {
    if text.is_empty() {
        return Ok(Value::map([]));
    }
    serde_json::from_str::<serde_json::Value>(text).map(Value::from).map_err(|it| it.to_string())
}

pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("the text is neither true nor false".to_owned()),
    }
}

pub fn parse_number<T: FromStr + Default>(text: &str) -> Result<T, String> {
    if text.is_empty() {
        return Ok(T::default());
    }
    text.parse().map_err(|_| "the text is not such a number".to_owned())
}

pub fn decode(alphabet: &impl Engine, text: &str) -> Result<String, String> {
    let bytes = alphabet.decode(text.replace(['\r', '\n'], "")).map_err(|_| "invalid base64")?;
    String::from_utf8(bytes).map_err(|_| "the built-in worker renders only UTF-8 text".to_owned())
}

pub fn split(separator: &str, text: &str) -> Value {
    let text = text.trim();
    let is_part = |part: &&str| !part.is_empty() || !(text.is_empty() || separator.is_empty());
    Value::list(text.split(separator).filter(is_part))
}

pub fn join(arguments: &[Value]) -> Outcome {
    let [separator, parts] = exactly(arguments)?;
    let parts: Vec<_> = parts.items()?.iter().map(Value::text).collect::<Result<_, _>>()?;
    within_bounds(separator.text()?.len().saturating_mul(parts.len()))?;
    Ok(parts.join(separator.text()?).into())
}

/// Empty lines stay empty.
pub fn indent(arguments: &[Value]) -> Outcome {
    let [width, text] = exactly(arguments)?;
    let width = usize::try_from(width.int()?).map_err(|_| "the width is negative")?;
    let lines = text.text()?.split_inclusive('\n');
    within_bounds(width.saturating_mul(lines.clone().count().max(1)))?;
    let margin = " ".repeat(width);
    let indented = lines.flat_map(|line| [if line == "\n" { "" } else { &margin }, line]);
    Ok(indented.collect::<String>().into())
}

pub fn replace(arguments: &[Value]) -> Outcome {
    let [old, new, text] = exactly(arguments)?;
    let (old, new, text) = (old.text()?, new.text()?, text.text()?);
    within_bounds(new.len().saturating_mul(text.matches(old).count()))?;
    Ok(text.replace(old, new).into())
}

pub fn matches(arguments: &[Value]) -> Outcome {
    let [pattern, text] = exactly(arguments)?;
    Ok(regex(pattern)?.is_match(text.text()?).into())
}

pub fn replace_matches(arguments: &[Value]) -> Outcome {
    let [pattern, new, text] = exactly(arguments)?;
    let (pattern, new, text) = (regex(pattern)?, new.text()?, text.text()?);
    let added = new.len().saturating_mul(pattern.find_iter(text).count());
    within_bounds(added.saturating_add(text.len().saturating_mul(new.matches('$').count())))?;
    Ok((*pattern.replace_all(text, new)).into())
}

fn regex(pattern: &Value) -> Result<Regex, String> {
    Regex::new(pattern.text()?).map_err(|error| error.to_string())
}
