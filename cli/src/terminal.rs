//! All that commands print goes through here, so that a control character in a name never reaches
//! the terminal, and a closed pipe is an error and not a panic.

use std::fmt::{self, Display};
use std::io::{self, BufRead, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::exit::Exit;

const MAX_ANSWER_BYTES: u64 = 256;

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

/// Starts a later part of a report.
pub fn heading(title: &str) -> Result<()> {
    line("").and_then(|()| line(title))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    paragraph(serde_json::to_string_pretty(value)?)
}

/// Prints bytes as they are.
pub fn raw(bytes: &[u8]) -> Result<()> {
    write_all(io::stdout().lock(), bytes)
}

fn write_all(mut output: impl Write, bytes: &[u8]) -> Result<()> {
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Exit::CLOSED_PIPE.into()),
        outcome => outcome.context("cannot write the output"),
    }
}

/// Prints data, such as a log: exactly to a pipe or a file, and with escapes to a terminal.
pub fn data(bytes: impl AsRef<[u8]>) -> Result<()> {
    OutputStream::stdout().write(bytes.as_ref())
}

/// Like [`data`], for what comes in pieces.
pub struct OutputStream {
    output: Box<dyn Write>,
    sanitizer: Option<Sanitizer>,
}

impl OutputStream {
    pub fn stdout() -> Self {
        Self::new(io::stdout())
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr())
    }

    fn new(output: impl Write + IsTerminal + 'static) -> Self {
        Self { sanitizer: output.is_terminal().then(Sanitizer::default), output: Box::new(output) }
    }

    /// Hands a terminal over, for a session in which the user has asked for just that.
    pub fn unsanitized(mut self) -> Self {
        self.sanitizer = None;
        self
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.sanitizer {
            Some(sanitizer) => write_all(&mut self.output, sanitizer.render(bytes).as_bytes()),
            None => write_all(&mut self.output, bytes),
        }
    }

    pub fn copy(mut self, mut source: impl Read) -> Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match source.read(&mut buffer).context("the answer broke off")? {
                0 => return Ok(()),
                size => self.write(&buffer[..size])?,
            }
        }
    }
}

impl Drop for OutputStream {
    /// Shows what was held back, and leaves the prompt a line of its own.
    fn drop(&mut self) {
        if self.sanitizer.as_ref().is_some_and(|sanitizer| sanitizer.within_line) {
            let _ = self.write(b"\n");
        }
    }
}

/// Makes bytes safe for a terminal, though their pieces may end within a character.
#[derive(Default)]
struct Sanitizer {
    unfinished: Vec<u8>,
    within_line: bool,
}

impl Sanitizer {
    fn render(&mut self, data: &[u8]) -> String {
        self.within_line = data.last().map_or(self.within_line, |last| *last != b'\n');
        let mut bytes = [&self.unfinished, data].concat();
        let held = match bytes.utf8_chunks().last().map(|chunk| chunk.invalid()) {
            Some([]) if bytes.ends_with(b"\r") => 1,
            tail => tail.map_or(0, <[u8]>::len),
        };
        self.unfinished = bytes.split_off(bytes.len() - held);
        escape(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n"), &['\n', '\t'])
    }
}

/// Prints to the standard error. If that fails, there is nowhere left to say so.
pub fn warn(text: impl Display) {
    let _ = io::stderr().write_all(lines(text).as_bytes());
}

/// Passes on the server's warnings, if it has any.
pub fn warnings(text: &str) {
    if !text.is_empty() {
        warn(format_args!("Warning: {text}"));
    }
}

/// Succeeds if the user agrees.
pub fn confirm(question: impl Display) -> Result<()> {
    ensure!(ask_yes(question)?, "nothing was changed; type \"yes\", or pass -yes");
    Ok(())
}

pub fn ask_yes(question: impl Display) -> Result<bool> {
    warn(format_args!("{question} Type \"yes\" to go on:"));
    let mut answer = Vec::new();
    io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut answer)?;
    Ok(matches!(answer.trim_ascii(), b"yes" | b"y"))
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
pub struct Count<N>(pub N, pub &'static str);

impl<N: Display + PartialEq + From<u8>> Display for Count<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == N::from(1) { "" } else { "s" })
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
    fn a_log_reads_the_same_wherever_its_frames_end() {
        let log = "é€\x1b[2J\u{9b}\ra\tb\r\n".as_bytes();
        for size in 1..=log.len() {
            let mut sanitizer = Sanitizer::default();
            let shown: String = log.chunks(size).map(|frame| sanitizer.render(frame)).collect();
            assert_eq!(shown, "é€\\u001b[2J\\u009b\\ra\tb\n", "frames of {size}");
        }
    }

    #[test]
    fn escaped_json_means_the_same() {
        let value = serde_json::json!({ "Name": "\\\u{7f}\u{9b}\u{2066}\n" });
        let printed = lines(serde_json::to_string_pretty(&value).unwrap());
        assert!(printed.is_ascii());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap(), value);
    }
}
