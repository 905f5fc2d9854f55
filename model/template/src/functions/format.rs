//! Go's ways of turning values into text.

use std::fmt::Write;

use super::{Outcome, exactly};
use crate::value::Value;
use crate::within_bounds;

/// Unless `spaced`, a space goes only between two values that are not text.
pub fn print(arguments: &[Value], spaced: bool) -> Result<String, String> {
    let is_text = |value: &Value| matches!(value, Value::Text(_));
    let mut text = String::new();
    for (at, value) in arguments.iter().enumerate() {
        if at > 0 && (spaced || !(is_text(value) || is_text(&arguments[at - 1]))) {
            text.push(' ');
        }
        text += &value.to_string();
        within_bounds(text.len())?;
    }
    Ok(text)
}

/// Where Go prints a complaint into the output, this fails: the output is a task's configuration.
pub fn printf(arguments: &[Value]) -> Outcome {
    let (format, values) = arguments.split_first().ok_or("has no format")?;
    let (mut text, mut rest, mut values) = (String::new(), format.text()?, values.iter());
    while let Some((before, directive)) = rest.split_once('%') {
        text += before;
        let end = directive.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.'));
        let (options, after) = directive.split_at(end.unwrap_or(directive.len()));
        let mut after = after.chars();
        match after.next().ok_or("the format ends in %")? {
            '%' => text.push('%'),
            verb => text += &formatted(options, verb, values.next().ok_or("too few values")?)?,
        }
        within_bounds(text.len())?;
        rest = after.as_str();
    }
    if values.next().is_some() {
        return Err("too many values".to_owned());
    }
    Ok((text + rest).into())
}

fn formatted(options: &str, verb: char, value: &Value) -> Result<String, String> {
    let sizes = options.trim_start_matches(['-', '+', '0']);
    let has_flag = |flag| options[..options.len() - sizes.len()].contains(flag);
    let size = |digits: &str| digits.parse::<u8>().ok().map(usize::from);
    let (width, precision) = sizes.split_once('.').map_or((sizes, None), |(w, p)| (w, size(p)));
    let hex = || match value {
        Value::Int(number) => Ok(format!("{number:x}")),
        text => text.text().map(|text| text.bytes().map(|byte| format!("{byte:02x}")).collect()),
    };
    let mut text = match verb {
        'v' | 's' | 't' => {
            value.to_string().chars().take(precision.unwrap_or(usize::MAX)).collect()
        }
        'q' => quote(value.text()?),
        'd' => value.int()?.to_string(),
        'o' => format!("{:o}", value.int()?),
        'x' => hex()?,
        'X' => hex()?.to_uppercase(),
        'f' => format!("{:.*}", precision.unwrap_or(6), value.float()?),
        _ => return Err(format!("%{verb} is not supported by the built-in worker")),
    };
    if has_flag('+') && matches!(verb, 'd' | 'f') && !text.starts_with('-') {
        text.insert(0, '+');
    }
    let short = size(width).unwrap_or(0).saturating_sub(text.chars().count());
    let (at, filler) = match (has_flag('-'), has_flag('0')) {
        (true, _) => (text.len(), " "),
        (_, true) => (usize::from(value.float().is_ok() && text.starts_with(['+', '-'])), "0"),
        _ => (0, " "),
    };
    text.insert_str(at, &filler.repeat(short));
    Ok(text)
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            // Writing to a string cannot fail.
            _ if c.is_ascii_control() => write!(quoted, "\\x{:02x}", u32::from(c)).unwrap_or(()),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

pub fn json(
    arguments: &[Value],
    encode: fn(&Value) -> serde_json::Result<String>,
    escape_html: bool,
) -> Outcome {
    let [value] = exactly(arguments)?;
    let mut text = encode(value).map_err(|error| error.to_string())?;
    for c in ['<', '>', '&'].into_iter().filter(|_| escape_html) {
        text = text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    Ok(text.into())
}
