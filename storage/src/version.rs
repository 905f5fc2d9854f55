//! The version of the log's rules. `docs/upgrade.md` says when a cluster moves to the next.

use std::fmt;

use serde::{Deserialize, Serialize};

/// It is also the version of the database and of the snapshots that hold a state under those rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub enum EntryVersion {
    /// Drover 0.1.
    #[default]
    V1 = 1,
    /// Drover 0.2.
    V2 = 2,
}

impl EntryVersion {
    pub const LATEST: Self = Self::V2;

    pub(crate) fn is_first(&self) -> bool {
        *self == Self::V1
    }
}

impl From<EntryVersion> for u32 {
    fn from(version: EntryVersion) -> Self {
        version as Self
    }
}

impl TryFrom<u32> for EntryVersion {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(format!(
                "a log entry has version {version}, and this build reads up to {}: \
                 run a newer Drover",
                Self::LATEST
            )),
        }
    }
}

impl fmt::Display for EntryVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        u32::from(*self).fmt(f)
    }
}
