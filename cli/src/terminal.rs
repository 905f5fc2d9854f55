//! All that commands print goes through here, so that a control character in a name never reaches
//! the terminal, and a closed pipe is an error and not a panic.

use std::fmt::{self, Display};
use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

const MAX_ANSWER_BYTES: u64 = 256;

/// Whoever read the standard output has gone, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("the standard output is closed")]
pub struct ClosedPipe;

/// Prints one line, formatted as by `println!`.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::terminal::line(&format!($($format)*))
    };
}
pub(crate) use say;

pub fn line(text: &str) -> Result<()> {
    raw((escape(text, &[]) + "\n").as_bytes())
}

/// Prints text that has line breaks of its own.
pub fn paragraph(text: impl Display) -> Result<()> {
    raw(lines(text).as_bytes())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    paragraph(serde_json::to_string_pretty(value)?)
}

/// Prints bytes as they are.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        outcome => outcome.context("cannot write to the standard output"),
    }
}

/// Prints to the standard error. If that fails, there is nowhere left to say so.
pub fn warn(text: impl Display) {
    let _ = io::stderr().write_all(lines(text).as_bytes());
}

/// Succeeds if the user types `yes`.
pub fn confirm(question: impl Display) -> Result<()> {
    warn(format_args!("{question} Type \"yes\" to go on:"));
    let mut answer = Vec::new();
    io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut answer)?;
    ensure!(answer.trim_ascii() == b"yes", "nothing was changed; type \"yes\", or pass -yes");
    Ok(())
}

fn lines(text: impl Display) -> String {
    escape(text.to_string().trim_end(), &['\n', '\t']) + "\n"
}

/// Spells out the characters that a terminal would act on, apart from those in `keep`.
///
/// The escapes are JSON's, so JSON keeps its meaning.
pub fn escape(text: &str, keep: &[char]) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if keep.contains(&c) || !(c.is_control() || reorders(c)) => safe.push(c),
            '\n' => safe.push_str("\\n"),
            '\r' => safe.push_str("\\r"),
            '\t' => safe.push_str("\\t"),
            _ => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    safe
}

/// A number with its noun: `1 node`, `2 nodes`.
pub struct Count(pub u32, pub &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(escape("a\x1b[2J\r\n\u{9b}\u{202e}é", &[]), r"a\u001b[2J\r\n\u009b\u202eé");
        assert_eq!(lines("a\n\tb\x07\n"), "a\n\tb\\u0007\n");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let value = serde_json::json!({ "Name": "\\\u{7f}\u{9b}\u{2066}\n" });
        let printed = lines(serde_json::to_string_pretty(&value).unwrap());
        assert!(printed.is_ascii());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap(), value);
    }
}
