//! `yamlencode`. The text has to be the stock CLI's to the byte, which no library's is: a template
//! that holds it would otherwise look changed, and restart its task.

use super::Function;
use crate::budget::Budget;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[("yamlencode", 1..=1, |call| {
    let value = &call.args[0];
    let mut writer = Writer { out: String::new(), column: 0, budget: call.budget };
    writer.value(value, if is_block(value) { 0 } else { STEP })?;
    writer.new_line(0)?;
    if matches!(value, Value::Null | Value::Bool(_) | Value::Number(_)) {
        writer.write("...\n");
    }
    Ok(writer.out.into())
})];

/// How far each level is indented.
const STEP: usize = 2;
/// Quoted text is folded at its first space beyond this column.
const WIDTH: usize = 80;
/// A longer key gets a line of its own, after a question mark.
const MAX_SIMPLE_KEY_BYTES: usize = 128;

struct Writer<'a> {
    out: String,
    column: usize,
    budget: &'a mut Budget,
}

/// Whether it has a line for each of its members.
fn is_block(value: &Value) -> bool {
    value.list().is_ok_and(|items| !items.is_empty()) || value.map().is_ok_and(|it| !it.is_empty())
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}' && !is_break(c)
}

impl Writer<'_> {
    fn write(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
    }

    fn end_line(&mut self) {
        self.out.push('\n');
        self.column = 0;
    }

    /// Ends the line if it has anything on it, and indents the next.
    fn new_line(&mut self, indent: usize) -> Result<(), String> {
        self.budget.spend(indent)?;
        if self.column > 0 {
            self.end_line();
        }
        self.write(&" ".repeat(indent));
        Ok(())
    }

    /// Starts where the line has got to. Any further lines are indented by `indent`.
    fn value(&mut self, value: &Value, indent: usize) -> Result<(), String> {
        match value {
            Value::Text(text) => return self.text(text, indent),
            Value::Number(number) => self.write(&number.to_string()),
            Value::List(items) | Value::Set(items) if is_block(value) => {
                for (position, item) in items.iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent)?;
                    }
                    self.write("- ");
                    self.value(item, indent + STEP)?;
                }
            }
            Value::Map(map) if is_block(value) => {
                for (position, (key, member)) in map.iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent)?;
                    }
                    self.entry(key, member, indent)?;
                }
            }
            _ => self.write(&value.to_json().to_string()),
        }
        Ok(())
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Result<(), String> {
        if key.len() > MAX_SIMPLE_KEY_BYTES || key.contains(is_break) {
            self.write("? ");
            self.text(key, indent + STEP)?;
            self.new_line(indent)?;
            self.write(": ");
            return self.value(value, indent + STEP);
        }
        self.quoted(key, None)?;
        self.write(":");
        // A list's dashes stand under its key.
        let indent = if is_block(value) && value.list().is_ok() { indent } else { indent + STEP };
        if is_block(value) {
            self.new_line(indent)?;
        } else {
            self.write(" ");
        }
        self.value(value, indent)
    }

    /// Text of several lines is written as it is, unless something in it could not be seen.
    fn text(&mut self, text: &str, indent: usize) -> Result<(), String> {
        let is_visible = |line: &str| line.chars().all(is_printable) && !line.ends_with(' ');
        if !(text.contains('\n') && text.split('\n').all(is_visible)) {
            return self.quoted(text, Some(indent));
        }
        self.write(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
        match text.strip_suffix('\n') {
            None => self.write("-"),
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => self.write("+"),
            Some(_) => {}
        }
        for line in text.split('\n') {
            self.end_line();
            if !line.is_empty() {
                self.new_line(indent)?;
                self.write(line);
            }
        }
        Ok(())
    }

    /// Without an indent, it is never folded.
    fn quoted(&mut self, text: &str, indent: Option<usize>) -> Result<(), String> {
        self.write("\"");
        for (at, c) in text.char_indices() {
            let may_fold = c == ' '
                && self.column > WIDTH
                && (1..text.len() - 1).contains(&at)
                && !text[..at].ends_with(' ');
            match indent.filter(|_| may_fold) {
                Some(indent) => {
                    self.new_line(indent)?;
                    // A space at the start of a line would be taken for indentation.
                    self.write(if text[at + 1..].starts_with(' ') { "\\" } else { "" });
                }
                None if is_printable(c) && !matches!(c, '"' | '\\') => {
                    self.write(c.encode_utf8(&mut [0; 4]));
                }
                None => self.write(&escaped(c)),
            }
        }
        self.write("\"");
        Ok(())
    }
}

fn escaped(c: char) -> String {
    const SHORT: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    const LETTERS: &str = "0abtnvfre\"\\NLP";
    match (SHORT.chars().zip(LETTERS.chars()).find(|(short, _)| *short == c), u32::from(c)) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}
