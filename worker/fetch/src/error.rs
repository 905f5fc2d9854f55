//! Why a download failed, and whether to try again.

use std::fmt::Display;
use std::io;

/// No text in it holds a password, a token or a URL's query.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The network or the server failed, and may not the next time.
    #[error("{0}")]
    Transient(String),
    /// The request or what it led to is wrong.
    #[error("{0}")]
    Permanent(String),
    #[error("it was cancelled")]
    Cancelled,
    /// This machine failed, for example with a full disk.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    pub(crate) fn permanent(why: impl Display) -> Self {
        Self::Permanent(why.to_string())
    }

    pub(crate) fn transient(why: impl Display) -> Self {
        Self::Transient(why.to_string())
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    /// Puts `what` before the text.
    pub(crate) fn about(self, what: impl Display) -> Self {
        match self {
            Self::Transient(why) => Self::Transient(format!("{what}: {why}")),
            Self::Permanent(why) => Self::Permanent(format!("{what}: {why}")),
            Self::Io(error) => Self::Io(io::Error::new(error.kind(), format!("{what}: {error}"))),
            Self::Cancelled => self,
        }
    }
}

/// A reader passes one of these through the decoders above it inside an [`io::Error`].
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Io)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        Self::Io(error.into())
    }
}
