//! Why a call failed.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Stock peers see only the message, and act on what it contains, so some texts are fixed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    is_connection_failure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Invalid,
    /// A login has failed to prove who is calling.
    Unauthenticated,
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

/// What a call could not reach. Nomad's protocols carry this only as a fixed phrase in the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoPath {
    #[error("No cluster leader")]
    Leader,
    #[error("No path to region")]
    Region,
    #[error("No path to node")]
    Node,
}

impl NoPath {
    /// Classifies the bare text of an error from any agent, stock or not.
    pub fn in_text(text: &str) -> Option<Self> {
        [Self::Leader, Self::Region, Self::Node]
            .into_iter()
            .find(|it| text.contains(&it.to_string()))
    }
}

const CODED: &str = "RPC Error:: ";
const DENIED: &str = "Permission denied";
const NO_LEADER: NoPath = NoPath::Leader;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), is_connection_failure: false }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Stock clients and scripts match on the text.
    pub fn denied() -> Self {
        Self::new(ErrorKind::Denied, DENIED)
    }

    /// A denial that says why, and what to do.
    pub fn denied_because(why: impl Display) -> Self {
        Self::new(ErrorKind::Denied, format_args!("{DENIED}: {why}"))
    }

    /// Whether it is a [`Self::denied_because`].
    pub fn is_explained_denial(&self) -> bool {
        self.message.strip_prefix(DENIED).is_some_and(|why| !why.is_empty())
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

    /// An error that stock clients repeat, as for [`Self::no_leader`], with its reason.
    pub fn retry(kind: ErrorKind, reason: impl Display) -> Self {
        Self::new(kind, format_args!("{NO_LEADER}: {reason}"))
    }

    /// A write that may or may not have taken effect.
    pub fn outcome_unknown(cause: impl Display) -> Self {
        Self::new(ErrorKind::Interrupted, format_args!("{cause}; a write may or may not stand"))
    }

    /// Words an interrupted call's error so that a stock client repeats the call only if it is
    /// idempotent. The error may come from a server of version 0.1, which always asks for a repeat.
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

    /// Whether this process's own stream broke, so that no answer came. It is never sent to a peer.
    pub fn is_connection_failure(&self) -> bool {
        self.is_connection_failure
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
        let kind = if says(&[&NO_LEADER.to_string()]) {
            ErrorKind::Unavailable
        } else if says(&[DENIED, "ACL token not found"]) {
            ErrorKind::Denied
        } else if says(&[
            "Unknown allocation",
            "no such file or directory",
            &NoPath::Node.to_string(),
        ]) {
            ErrorKind::NotFound
        } else if says(&["rpc: can't find", "Unknown rpc method"]) {
            ErrorKind::Unsupported
        } else {
            ErrorKind::Failed
        };
        Self::new(kind, text)
    }

    pub fn from_status(status: u16, message: &str) -> Self {
        use ErrorKind::*;
        let kinds =
            [Invalid, Unauthenticated, Denied, NotFound, Conflict, Unsupported, Unavailable];
        Self::new(kinds.into_iter().find(|kind| kind.status() == status).unwrap_or(Failed), message)
    }
}

impl ErrorKind {
    /// The HTTP status that stands for it.
    pub fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthenticated => 401,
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
        let message = format!("connection failed: {error}");
        Self { kind: ErrorKind::Interrupted, message, is_connection_failure: true }
    }
}

impl From<drover_model::InvalidId> for Error {
    fn from(error: drover_model::InvalidId) -> Self {
        Self::invalid(error)
    }
}
