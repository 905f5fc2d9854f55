//! A state's place in the log, and the index that clients see for it.

use std::collections::BTreeMap;

use drover_model::{Index, ServerId, Timestamp};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{Membership, StoredMembership};
use serde::{Deserialize, Serialize};

use crate::{Digest, EntryVersion, LogId, Peer, RaftTypes};

/// What a state records about the log that it has applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub applied: Option<LogId>,
    pub membership: StoredMembershipOf<RaftTypes>,
    /// Added to log indexes. Recovery and restore raise it, since clients ignore an index below
    /// one they saw.
    pub index_offset: Index,
    pub restores: Restores,
    #[serde(default, skip_serializing_if = "EntryVersion::is_first")]
    pub version: EntryVersion,
    /// Kept from version 2 on, since a server of version 1 sends snapshots without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

/// How far indexes jump: past anything that lost servers can have told a client.
pub(crate) const INDEX_JUMP: Index = 1 << 32;

/// The snapshots that operators have restored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restores {
    pub count: u64,
    /// The index at which the last one took effect.
    pub last: Index,
    /// The index at which the one that is under way will take effect.
    pub incoming: Option<Index>,
}

impl Position {
    /// Never 0, which to a client means "do not block".
    pub fn index(&self) -> Index {
        self.index_offset + self.applied.map_or(1, |id| id.index + 1)
    }

    pub(crate) fn set_only_voter(&mut self, server: ServerId, peer: Peer) {
        let members = Membership::new(vec![[server].into()], BTreeMap::from([(server, peer)]));
        self.membership =
            StoredMembership::new(self.applied, members.expect("the voter is listed"));
    }
}

/// An index that no client has seen, if none has seen much more than `known`.
///
/// It is the clock in microseconds, which no cluster's writes outrun, so it is also above those of
/// any other cluster that was given the same state before. Running ahead of the clock would undo
/// that, so it does so only if the clock is behind.
pub fn index_far_above(known: Index, now: Timestamp) -> Index {
    // A clock that has never been set is below this.
    const YEAR_2005: Index = 1 << 50;
    Some(clock_index(now))
        .filter(|clock| *clock > known.max(YEAR_2005))
        .unwrap_or(known + INDEX_JUMP)
}

pub fn clock_index(now: Timestamp) -> Index {
    Index::try_from(now.0 / 1000).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restores_in_a_row_stay_below_a_later_one_of_an_older_state() {
        let second = |n: i64| Timestamp::from_unix_secs(1_800_000_000 + n);
        let third = (0..3).fold(7, |known, n| index_far_above(known, second(n)) + 1000);
        assert!(index_far_above(7, second(3)) > third);
        assert_eq!(index_far_above(third, second(0)), third + INDEX_JUMP);
        assert_eq!(index_far_above(7, Timestamp::from_unix_secs(60)), 7 + INDEX_JUMP);
    }
}
