//! Errors that point at a place in a file.

use std::fmt;

/// Why a file or a configuration is refused. Its text is ready to show to a user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub location: Option<Location>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// The offending text. Configuration errors leave it out, since it may hold a key.
    pub excerpt: Option<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { location: None, message: message.into() }
    }

    pub fn at(file: &str, line: usize, message: impl Into<String>) -> Self {
        let location = Location { file: file.to_owned(), line, excerpt: None };
        Self { location: Some(location), message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Location { file, line, excerpt }) = &self.location else {
            return f.write_str(&self.message);
        };
        write!(f, "{file}:{line}: {}", self.message)?;
        excerpt.iter().try_for_each(|text| write!(f, "\n  {line} | {text}"))
    }
}

impl std::error::Error for Error {}

/// The end of a message about an unknown `name`: the closest known one, if any is close.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_NAME: usize = 64;
    if name.len() > LONGEST_NAME {
        return String::new();
    }
    let name = name.to_lowercase();
    known
        .into_iter()
        .filter(|candidate| candidate.len() <= LONGEST_NAME)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= 1 + name.len() / 4)
        .min()
        .map(|(_, closest)| format!("; did you mean {closest:?}?"))
        .unwrap_or_default()
}
