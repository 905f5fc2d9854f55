//! The first version of HCL and its JSON form: the syntax of agent configuration and ACL policies.
//!
//! The syntax has many ways to say one thing, and the tree keeps one. `a "b" { .. }`,
//! `a { b { .. } }`, `a = { b = { .. } }` and `"a": [{"b": [{ .. }]}]` all give the same
//! [`Value::entries`].

mod parser;
#[cfg(test)]
mod tests;

use std::str::FromStr;

use crate::Error;

/// One key and its value. A key may repeat within a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    /// As written, so that each reader picks its own range.
    Number(String),
    Text(String),
    List(Vec<Value>),
    Block(Vec<Entry>),
}

/// Parses HCL, or JSON if the text starts with a brace. `file` is for errors.
pub fn parse(source: &str, file: &str) -> Result<Vec<Entry>, Error> {
    parser::parse(&drover_source::text::normalize(source), file)
}

/// Each reader converts where nothing is lost, such as `"true"` to a boolean. Its error completes
/// a sentence that starts with the setting's name.
impl Value {
    /// The entries of a block, or of every block in a list.
    pub fn entries(&self) -> Result<Vec<&Entry>, String> {
        let mut all = Vec::new();
        for value in self.items() {
            match value {
                Self::Block(entries) => all.extend(entries),
                other => return Err(other.mismatch("a block in braces")),
            }
        }
        Ok(all)
    }

    pub fn boolean(&self) -> Result<bool, String> {
        match self.text().map(str::to_ascii_lowercase).as_deref() {
            Ok("true" | "t" | "1") => Ok(true),
            Ok("false" | "f" | "0") => Ok(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    /// `expected` names the numbers that `T` holds.
    pub fn number<T: FromStr>(&self, expected: &str) -> Result<T, String> {
        self.text().ok().and_then(|text| text.parse().ok()).ok_or_else(|| self.mismatch(expected))
    }

    /// A size such as `"512KB"`, `"1M"` or `"2 GiB"`.
    pub fn bytes(&self) -> Result<u64, String> {
        let text = self.text()?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_lowercase();
        let unit = unit.trim_end_matches('b');
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000.0), |it| (it, 1024.0_f64));
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix);
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
        let not_a_size = || format!(r#"must be a size such as "512KB" or "1M", not {text:?}"#);
        let (number, power) = number.zip(power).ok_or_else(not_a_size)?;
        Ok((number * base.powi(power as i32)) as u64)
    }

    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) | Self::Number(text) => Ok(text),
            Self::Bool(true) => Ok("true"),
            Self::Bool(false) => Ok("false"),
            Self::List(_) | Self::Block(_) => Err(self.mismatch("text in quotes")),
        }
    }

    pub fn texts(&self) -> Result<Vec<&str>, String> {
        match self {
            Self::List(items) => items.iter().map(Self::text).collect(),
            other => Err(other.mismatch(r#"a list such as ["a", "b"]"#)),
        }
    }

    /// The items of a list. Any other value is the only item.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            one => std::slice::from_ref(one),
        }
    }

    fn mismatch(&self, expected: &str) -> String {
        let found = match self {
            Self::Bool(value) => value.to_string(),
            Self::Number(number) => number.clone(),
            Self::Text(text) => format!("{text:?}"),
            Self::List(_) => "a list".to_owned(),
            Self::Block(_) => "a block".to_owned(),
        };
        format!("must be {expected}, not {found}")
    }
}
