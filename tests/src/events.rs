//! The event stream.

use std::collections::VecDeque;

use serde_json::Value;

use crate::{Api, JsonLines, items, text};

/// One event at a time. A line that tells of a gap or an error is given whole.
pub struct Events {
    lines: JsonLines,
    unread: VecDeque<Value>,
}

impl Api {
    #[track_caller]
    pub fn events(&self, query: &str) -> Events {
        let mut lines = self.stream(&format!("/v1/event/stream?{query}"));
        assert_eq!(lines.next(), Some(serde_json::json!({})), "the first heartbeat");
        Events { lines, unread: VecDeque::new() }
    }
}

impl Events {
    /// Reads up to the first event that is `wanted`, and gives all that came, that one last.
    #[track_caller]
    pub fn through(&mut self, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut seen = Vec::new();
        while !seen.last().is_some_and(&wanted) {
            seen.push(self.next().unwrap_or_else(|| panic!("the stream ended after {seen:?}")));
        }
        seen
    }
}

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        while self.unread.is_empty() {
            let mut line = self.lines.next()?;
            if line.get("Gap").or(line.get("Error")).is_some() {
                return Some(line);
            }
            self.unread.extend(line.get_mut("Events").map(Value::take).into_iter().flat_map(items));
        }
        self.unread.pop_front()
    }
}

/// An event's type and key.
#[track_caller]
pub fn headline(event: &Value) -> String {
    format!("{} {}", text(&event["Type"]), text(&event["Key"]))
}
