//! A command as an entry of the log.

use std::fmt;

use drover_model::{EvalId, Timestamp};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Command, EntryVersion};

/// A command with its time and seed, since applying it may use no clock or randomness.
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

/// The version comes first, so that it is checked before a command that may be unreadable.
#[derive(Serialize, Deserialize)]
struct Versioned<C> {
    version: EntryVersion,
    at: Timestamp,
    seed: EvalId,
    command: C,
}

impl Serialize for Proposal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { at, seed, command } = self;
        Versioned { version: command.since(), at: *at, seed: *seed, command }.serialize(serializer)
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
        let newer = (u32::from(EntryVersion::LATEST) + 1, Timestamp::NEVER, "", "Unheard");
        let bytes = rmp_serde::to_vec_named(&newer).unwrap();
        let error = rmp_serde::from_slice::<Proposal>(&bytes).unwrap_err().to_string();
        assert!(error.ends_with("run a newer Drover"), "{error}");
    }
}
