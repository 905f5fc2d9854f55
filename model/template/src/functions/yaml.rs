//! `toYAML`

use serde_json::Value as Json;

use super::{Outcome, exactly};
use crate::value::Value;
use crate::within_bounds;

/// Text that YAML 1.1 would read as something else.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

pub fn to_yaml(arguments: &[Value]) -> Outcome {
    let [value] = exactly(arguments)?;
    let json = serde_json::to_value(value).map_err(|error| error.to_string())?;
    let mut text = String::new();
    write(&mut text, &json, 0)?;
    Ok(text.into())
}

/// Starts where the line has got to, and indents any further lines.
fn write(text: &mut String, value: &Json, indent: usize) -> Result<(), String> {
    let new_line = |text: &mut String, indent| text.extend(["\n", &" ".repeat(indent)]);
    match value {
        Json::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                if position > 0 {
                    new_line(text, indent);
                }
                text.push_str("- ");
                write(text, item, indent + 2)?;
            }
        }
        Json::Object(members) if !members.is_empty() => {
            for (position, (key, member)) in members.iter().enumerate() {
                if position > 0 {
                    new_line(text, indent);
                }
                text.extend([&scalar(key), ":"]);
                let inner = if member.is_array() { indent } else { indent + 2 };
                match member {
                    Json::Array(items) if !items.is_empty() => new_line(text, inner),
                    Json::Object(members) if !members.is_empty() => new_line(text, inner),
                    _ => text.push(' '),
                }
                write(text, member, inner)?;
            }
        }
        Json::String(string) => text.push_str(&scalar(string)),
        other => text.push_str(&other.to_string()),
    }
    within_bounds(text.len())
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./:=@".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain {
        return text.to_owned();
    }
    // JSON leaves these as they are, and YAML would take them for line breaks or refuse them.
    Json::from(text)
        .to_string()
        .chars()
        .map(|c| match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' => format!("\\u{:04x}", u32::from(c)),
            _ => c.to_string(),
        })
        .collect()
}
