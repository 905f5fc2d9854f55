//! Why a call failed.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Stock peers see only the message, and act on what it contains, so some texts are fixed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Invalid,
    Denied,
    NotFound,
    /// What the call expected to find has changed.
    Conflict,
    Unsupported,
    /// Nothing was done, and another try may succeed.
    Unavailable,
    /// The server is behind the index that a read asked for. Another server may not be.
    Behind,
    /// The call may or may not have taken effect.
    Interrupted,
    Failed,
}

const CODED: &str = "RPC Error:: ";
const NO_LEADER: &str = "No cluster leader";
const CONNECTION_FAILED: &str = "connection failed";

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Stock clients and scripts match on the text.
    pub fn denied() -> Self {
        Self::new(ErrorKind::Denied, "Permission denied")
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// Stock clients repeat any call whose error has this text, so it must have done nothing.
    pub fn no_leader() -> Self {
        Self::unavailable(NO_LEADER)
    }

    /// The same, with the reason.
    pub fn retry(kind: ErrorKind, reason: impl Display) -> Self {
        Self::new(kind, format_args!("{NO_LEADER}: {reason}"))
    }

    /// A write that may or may not have taken effect.
    pub fn outcome_unknown(cause: impl Display) -> Self {
        Self::new(ErrorKind::Interrupted, format_args!("{cause}; a write may or may not stand"))
    }

    /// Has a stock client repeat an interrupted call only if that does no harm. The error may come
    /// from a server of version 0.1, which asks for every one to be repeated.
    pub fn for_caller(self, is_idempotent: bool) -> Self {
        if self.kind != ErrorKind::Interrupted {
            return self;
        }
        let reason = self.message.replace(&format!("{NO_LEADER}: "), "");
        if is_idempotent { Self::retry(self.kind, reason) } else { Self::new(self.kind, reason) }
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::unsupported(format_args!("rpc: can't find method {method}"))
    }

    /// Whether the call's stream broke, so that no answer came.
    pub fn is_connection_failure(&self) -> bool {
        self.kind == ErrorKind::Interrupted && self.message.starts_with(CONNECTION_FAILED)
    }

    /// The same error, in the form from which a stock client's HTTP port takes its status.
    pub fn coded(self) -> Self {
        Self::new(self.kind, format_args!("{CODED}{},{self}", self.kind.status()))
    }

    /// Undoes [`Self::coded`].
    pub(crate) fn decoded(text: &str) -> Option<Self> {
        let (status, message) = text.strip_prefix(CODED)?.split_once(',')?;
        Some(Self::from_status(status.parse().ok()?, message))
    }

    /// Classifies the bare text that a stock peer sent.
    pub(crate) fn from_text(text: String) -> Self {
        if let Some(error) = Self::decoded(&text) {
            return error;
        }
        let says = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let kind = if says(&[NO_LEADER]) {
            ErrorKind::Unavailable
        } else if says(&["Permission denied", "ACL token not found"]) {
            ErrorKind::Denied
        } else if says(&["Unknown allocation", "no such file or directory", "No path to node"]) {
            ErrorKind::NotFound
        } else if says(&["rpc: can't find", "Unknown rpc method"]) {
            ErrorKind::Unsupported
        } else {
            ErrorKind::Failed
        };
        Self { kind, message: text }
    }

    pub fn from_status(status: u16, message: &str) -> Self {
        use ErrorKind::*;
        let kinds = [Invalid, Denied, NotFound, Conflict, Unsupported, Unavailable];
        Self::new(kinds.into_iter().find(|kind| kind.status() == status).unwrap_or(Failed), message)
    }
}

impl ErrorKind {
    /// The HTTP status that stands for it.
    pub fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Denied => 403,
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::Failed => 500,
            Self::Unsupported => 501,
            Self::Unavailable | Self::Behind | Self::Interrupted => 503,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Interrupted, format_args!("{CONNECTION_FAILED}: {error}"))
    }
}

impl From<drover_model::InvalidId> for Error {
    fn from(error: drover_model::InvalidId) -> Self {
        Self::invalid(error)
    }
}
