//! One recursive-descent parser for both HCL and JSON.

use serde::de::IgnoredAny;

use super::{Entry, Value};
use drover_source::{Error, text};

/// How deeply blocks, labels and lists may nest.
const MAX_DEPTH: usize = 32;

pub(super) fn parse(source: &str, file: &str) -> Result<Vec<Entry>, Error> {
    let json = source.trim_start().starts_with('{');
    let mut parser = Parser { rest: source, file, line: 1, json };
    if source.len() > text::MAX_FILE_BYTES {
        return Err(parser.error(text::too_large()));
    }
    if json {
        // The parser below is lenient about commas, so JSON's own rules are checked first.
        serde_json::from_str::<IgnoredAny>(&without_trailing_commas(source))
            .map_err(|error| Error::at(file, error.line(), format!("invalid JSON: {error}")))?;
        parser.eat("{")?;
        return parser.block(0);
    }
    let mut entries = Vec::new();
    while parser.peek()?.is_some() {
        entries.extend(parser.entry(0)?);
    }
    Ok(entries)
}

/// Nomad allows a comma before a closing bracket. Each becomes a space, so positions stay true.
fn without_trailing_commas(json: &str) -> String {
    let (mut in_text, mut is_escaped) = (false, false);
    let keep_or_blank = |(at, c): (usize, char)| {
        in_text ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        let is_trailing =
            c == ',' && !in_text && json[at + 1..].trim_start().starts_with(['}', ']']);
        if is_trailing { ' ' } else { c }
    };
    json.char_indices().map(keep_or_blank).collect()
}

struct Parser<'a> {
    rest: &'a str,
    file: &'a str,
    line: usize,
    json: bool,
}

impl<'a> Parser<'a> {
    fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.file, self.line, message)
    }

    fn expected(&self, what: &str) -> Error {
        self.error(match self.rest.chars().next() {
            Some(found) => format!("expected {what}, found {found:?}"),
            None => format!("expected {what}, found the end of the file"),
        })
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    /// Skips white space and comments, and gives the next character.
    fn peek(&mut self) -> Result<Option<char>, Error> {
        loop {
            self.take_while(char::is_whitespace);
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take_while(|c| c != '\n');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let end = comment.find("*/").ok_or_else(|| self.error("this comment has no */"))?;
                self.take(end + "/**/".len());
            } else {
                return Ok(self.rest.chars().next());
            }
        }
    }

    fn eat(&mut self, token: &str) -> Result<bool, Error> {
        self.peek()?;
        let found = self.rest.starts_with(token);
        if found {
            self.take(token.len());
        }
        Ok(found)
    }

    fn deeper(&self, depth: usize) -> Result<usize, Error> {
        if depth >= MAX_DEPTH {
            return Err(self.error(format!("this is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(depth + 1)
    }

    /// The entries after an opening brace.
    fn block(&mut self, depth: usize) -> Result<Vec<Entry>, Error> {
        let opened = self.line;
        let mut entries = Vec::new();
        while !self.eat("}")? {
            if self.rest.is_empty() {
                return Err(Error::at(self.file, opened, "this block has no closing }"));
            }
            entries.extend(self.entry(depth)?);
        }
        Ok(entries)
    }

    /// `None` for a key whose value is JSON's `null`.
    fn entry(&mut self, depth: usize) -> Result<Option<Entry>, Error> {
        self.peek()?;
        let line = self.line;
        let key = self.key("a setting's name")?;
        let value = if self.eat(if self.json { ":" } else { "=" })? {
            self.value(depth)?
        } else {
            let block = self.labelled_block(depth)?;
            let hint = || format!("{key:?} needs = and a value, or a block in braces");
            Some(block.ok_or_else(|| Error::at(self.file, line, hint()))?)
        };
        self.eat(",")?;
        Ok(value.map(|value| Entry { key, line, value }))
    }

    /// Each label becomes a block of one entry. `None` if no brace follows the labels.
    fn labelled_block(&mut self, depth: usize) -> Result<Option<Value>, Error> {
        let depth = self.deeper(depth)?;
        if self.eat("{")? {
            return Ok(Some(Value::Block(self.block(depth)?)));
        }
        if !self.rest.starts_with(|c| c == '"' || starts_word(c)) {
            return Ok(None);
        }
        let line = self.line;
        let key = self.key("a label")?;
        Ok(self.labelled_block(depth)?.map(|value| Value::Block(vec![Entry { key, line, value }])))
    }

    fn key(&mut self, what: &str) -> Result<String, Error> {
        match self.peek()? {
            Some('"') => self.quoted(),
            Some(c) if starts_word(c) => Ok(self.take_while(continues_word).to_owned()),
            _ => Err(self.expected(what)),
        }
    }

    fn value(&mut self, depth: usize) -> Result<Option<Value>, Error> {
        let value = if self.eat("{")? {
            Value::Block(self.block(self.deeper(depth)?)?)
        } else if self.eat("[")? {
            Value::List(self.list(self.deeper(depth)?)?)
        } else if self.eat("<<")? {
            Value::Text(self.heredoc()?)
        } else if self.rest.starts_with('"') {
            Value::Text(self.quoted()?)
        } else {
            match self.take_while(|c| continues_word(c) || c == '+') {
                "" => return Err(self.expected("a value")),
                "true" => Value::Bool(true),
                "false" => Value::Bool(false),
                "null" if self.json => return Ok(None),
                word => Value::Number(decimal(word).ok_or_else(|| {
                    self.error("this value is not a number, true or false; put text in quotes")
                })?),
            }
        };
        Ok(Some(value))
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Value>, Error> {
        let mut items = Vec::new();
        while !self.eat("]")? {
            items.extend(self.value(depth)?);
            if !self.eat(",")? && !self.rest.starts_with(']') {
                return Err(self.expected("a comma or ]"));
            }
        }
        Ok(items)
    }

    fn quoted(&mut self) -> Result<String, Error> {
        let mut chars = self.rest.char_indices().skip(1).peekable();
        // The text as a JSON string, whose escapes are also HCL's common ones.
        let mut escaped = String::from('"');
        // In HCL, everything between `${` and its `}` is literal, quotes too.
        let mut braces = 0_usize;
        while let Some((at, c)) = chars.next() {
            match c {
                '"' if braces == 0 => {
                    escaped.push('"');
                    let text = serde_json::from_str(&escaped).map_err(|_| {
                        self.error(r"this text has an unknown escape; write a backslash as \\")
                    })?;
                    self.take(at + 1);
                    return Ok(text);
                }
                '\n' if braces == 0 => break,
                '\\' if braces == 0 => {
                    escaped.push(c);
                    escaped.extend(chars.next().map(|(_, next)| next));
                }
                '"' | '\\' | ..' ' => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
                _ => {
                    if c == '{' && (braces > 0 || !self.json && escaped.ends_with('$')) {
                        braces += 1;
                    } else if c == '}' {
                        braces = braces.saturating_sub(1);
                    }
                    escaped.push(c);
                }
            }
        }
        Err(self.error("this text has no closing quote"))
    }

    /// The text after `<<`. With `<<-`, lines lose the indentation of the closing marker.
    fn heredoc(&mut self) -> Result<String, Error> {
        let unclosed = self.error("this heredoc has no closing marker");
        let opening = self.take_while(|c| c != '\n').trim_end();
        let marker = opening.trim_start_matches('-');
        if marker.is_empty() || !marker.chars().all(continues_word) {
            return Err(self.error("a heredoc starts with <<MARKER at the end of a line"));
        }
        let mut lines = Vec::new();
        while !self.rest.is_empty() {
            self.take(1);
            let line = self.take_while(|c| c != '\n');
            if let Some(indent) = line.trim_end().strip_suffix(marker)
                && indent.trim().is_empty()
            {
                let indent = if opening == marker { "" } else { indent };
                let unindented = |line: &'a str| [line.strip_prefix(indent).unwrap_or(line), "\n"];
                return Ok(lines.into_iter().flat_map(unindented).collect());
            }
            lines.push(line);
        }
        Err(unclosed)
    }
}

fn starts_word(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn continues_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// A number in decimal digits, if `word` is one in any of HCL's bases.
fn decimal(word: &str) -> Option<String> {
    let based = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16),
        [b'0', b'0'..=b'9', ..] if !word.contains('.') => u64::from_str_radix(word, 8),
        _ => return word.parse::<f64>().is_ok_and(f64::is_finite).then(|| word.to_owned()),
    };
    based.ok().map(|number| number.to_string())
}
