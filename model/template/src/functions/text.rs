//! Functions of text. One that can multiply its input checks the size first.

use std::str::FromStr;

use base64::Engine;
use drover_model::compile_pattern;
use regex::Regex;

use super::{Outcome, exactly};
use crate::value::Value;
use crate::{Context, WORK_PER_STEP, within_bounds};

/// About what the smallest map takes, in bytes.
const WORK_PER_MAP: usize = 1024;
const WORK_PER_PATTERN: usize = 256 << 10;
const MAX_PATTERN_BYTES: usize = 2 << 20;
const PATTERNS_KEPT: usize = 16;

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

pub fn parse_json(context: &mut Context, text: &str) -> Outcome {
    if text.is_empty() {
        return Ok(Value::map([]));
    }
    let (values, maps) = (text.matches([',', '[']).count(), text.matches('{').count());
    context.spend(values * WORK_PER_STEP + maps * WORK_PER_MAP)?;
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

pub fn split(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [separator, text] = exactly(arguments)?;
    let (separator, text) = (separator.text()?, text.text()?.trim());
    context.spend(text.matches(separator).count() * WORK_PER_STEP)?;
    let is_part = |part: &&str| !part.is_empty() || !(text.is_empty() || separator.is_empty());
    Ok(Value::list(text.split(separator).filter(is_part)))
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

pub fn matches(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [pattern, text] = exactly(arguments)?;
    Ok(regex(context, pattern.text()?)?.is_match(text.text()?).into())
}

pub fn replace_matches(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [pattern, new, text] = exactly(arguments)?;
    let (pattern, new, text) = (regex(context, pattern.text()?)?, new.text()?, text.text()?);
    let added = new.len().saturating_mul(pattern.find_iter(text).count());
    within_bounds(added.saturating_add(text.len().saturating_mul(new.matches('$').count())))?;
    Ok((*pattern.replace_all(text, new)).into())
}

pub fn regex(context: &mut Context, pattern: &str) -> Result<Regex, String> {
    if let Some(known) = context.patterns.get(pattern) {
        return Ok(known.clone());
    }
    context.spend(WORK_PER_PATTERN)?;
    let compiled = compile_pattern(pattern, MAX_PATTERN_BYTES);
    let compiled = compiled.map_err(|error| error.to_string())?;
    if context.patterns.len() == PATTERNS_KEPT {
        context.patterns.clear();
    }
    context.patterns.insert(pattern.to_owned(), compiled.clone());
    Ok(compiled)
}
