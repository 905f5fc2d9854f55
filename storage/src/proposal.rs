//! A command as an entry of the log.

use std::fmt;

use drover_model::{EvalId, Timestamp};
use serde::{Deserialize, Serialize, Serializer};

use crate::Command;

/// Raised for a command that an older build would not know, or would apply otherwise.
/// `docs/upgrade.md` says when a leader may write one.
const ENTRY_VERSION: u32 = 1;

/// A command with all that its application may not make up.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Versioned<Command>")]
pub struct Proposal {
    pub at: Timestamp,
    /// The ID of the first evaluation that the command derives; the others follow from it.
    pub seed: EvalId,
    pub command: Command,
}

impl fmt::Display for Proposal {
    /// Says nothing of the command, which may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "command of {}", self.at)
    }
}

/// The version comes first, so that it is judged before a command that may be unreadable.
#[derive(Serialize, Deserialize)]
struct Versioned<C> {
    version: KnownVersion,
    at: Timestamp,
    seed: EvalId,
    command: C,
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "u32")]
struct KnownVersion(u32);

impl TryFrom<u32> for KnownVersion {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if version > ENTRY_VERSION {
            return Err(format!(
                "a log entry has version {version}, and this build reads up to {ENTRY_VERSION}: \
                 run a newer Drover"
            ));
        }
        Ok(Self(version))
    }
}

impl Serialize for Proposal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (version, Self { at, seed, command }) = (KnownVersion(ENTRY_VERSION), self);
        Versioned { version, at: *at, seed: *seed, command }.serialize(serializer)
    }
}

impl From<Versioned<Command>> for Proposal {
    fn from(Versioned { at, seed, command, .. }: Versioned<Command>) -> Self {
        Self { at, seed, command }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_entry_is_refused_for_its_version_and_not_for_its_command() {
        let (version, seed) = (KnownVersion(ENTRY_VERSION + 1), EvalId::default());
        let newer = Versioned { version, at: Timestamp::NEVER, seed, command: "Unheard" };
        let bytes = rmp_serde::to_vec_named(&newer).unwrap();
        let error = rmp_serde::from_slice::<Proposal>(&bytes).unwrap_err().to_string();
        assert!(error.ends_with("run a newer Drover"), "{error}");
    }
}
