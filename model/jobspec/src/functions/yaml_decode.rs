//! `yamldecode`. As in Nomad, plain words have the meanings of YAML 1.1, so `no` is false.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Call, Function, Outcome, time};
use crate::budget::{Budget, MAX_VALUE_DEPTH};
use crate::number::Number;
use crate::value::{Map, NODE_WEIGHT, Value};

pub(super) const FUNCTIONS: &[Function] = &[("yamldecode", 1..=1, yamldecode)];

/// The key that copies other maps' entries into a map.
const MERGE: &str = "<<";

fn yamldecode(call: &mut Call) -> Outcome {
    let text = call.text(0)?;
    let events = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut reader = Reader { events, anchors: HashMap::new(), budget: call.budget };
    let mut document = None;
    loop {
        match reader.next()? {
            Event::StreamEnd => return document.ok_or_else(|| "there is no document".to_owned()),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            _ if document.is_some() => return Err("there is more than one document".to_owned()),
            first => document = Some(reader.value(first, 0)?),
        }
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    budget: &'a mut Budget,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, String> {
        self.budget.spend(NODE_WEIGHT)?;
        let next = self.events.next().ok_or("the document ends too soon")?;
        next.map(|(event, _)| event).map_err(|error| error.to_string())
    }

    fn value(&mut self, first: Event, depth: usize) -> Outcome {
        if depth > MAX_VALUE_DEPTH {
            return Err(format!("this value is nested more than {MAX_VALUE_DEPTH} levels deep"));
        }
        let (value, anchor) = match first {
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(&text, style, tag.as_deref())?, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or("an alias refers to itself")?;
                return self.budget.admit(value.clone());
            }
            _ => return Err("a value is missing".to_owned()),
        };
        // The parser numbers anchors from 1.
        if anchor > 0 {
            self.anchors.insert(anchor, self.budget.admit(value.clone())?);
        }
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Outcome {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Value::List(items)),
                first => items.push(self.value(first, depth)?),
            }
        }
    }

    /// Of two entries with one key, the later one counts, whether or not it is merged in.
    fn map(&mut self, depth: usize) -> Outcome {
        let mut map = Map::new();
        loop {
            let first = self.next()?;
            let is_merge = match &first {
                Event::MappingEnd => return Ok(Value::Map(map)),
                Event::Scalar(text, ScalarStyle::Plain, ..) => text == MERGE,
                _ => false,
            };
            let key = self.value(first, depth)?.text()?;
            let first = self.next()?;
            let value = self.value(first, depth)?;
            if is_merge {
                for source in value.list().unwrap_or(std::slice::from_ref(&value)) {
                    map.extend(source.map()?.clone());
                }
            } else {
                map.insert(key, value);
            }
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Outcome {
    if let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) {
        return Err(format!("the tag {tag} is not supported"));
    }
    if style != ScalarStyle::Plain || tag.is_some_and(|it| matches!(&*it.suffix, "str" | "binary"))
    {
        return Ok(text.into());
    }
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ => match (number(text), time::from_yaml(text)) {
            (Some(number), _) => number.into(),
            (None, Some(time)) => time::rfc3339(&time)?.into(),
            (None, None) => text.into(),
        },
    })
}

fn number(text: &str) -> Option<Number> {
    let in_base = |prefix: &str, base| {
        let digits = text.strip_prefix(prefix).filter(|it| !it.starts_with(['+', '-']))?;
        i128::from_str_radix(digits, base).ok().map(Number::Whole)
    };
    in_base("0x", 16).or_else(|| in_base("0o", 8)).or_else(|| text.parse().ok())
}
