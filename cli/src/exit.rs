//! Exit codes, which are Nomad's.

use std::process::ExitCode;

/// As an error, it ends a command that has already said why.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("exit code {0}")]
pub struct Exit(pub u8);

impl Exit {
    pub const FAILED: Self = Self(1);
    /// A job was accepted, but not wholly placed.
    pub const NOT_PLACED: Self = Self(2);
    pub const PLAN_HAS_CHANGES: Self = Self(1);
    pub const PLAN_FAILED: Self = Self(255);
    /// Whoever read the output has gone, as `head` does. A shell reports this for SIGPIPE.
    pub const CLOSED_PIPE: Self = Self(141);
}

impl From<Exit> for ExitCode {
    fn from(Exit(code): Exit) -> Self {
        code.into()
    }
}
