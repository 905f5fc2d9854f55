//! The types that openraft runs on.

use std::net::SocketAddr;

use drover_model::{Index, ServerId, Timestamp};
use openraft::EntryPayload;
use openraft::type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf};
use serde::{Deserialize, Serialize};

use crate::{Command, Outcome, Proposal};

openraft::declare_raft_types!(
    pub RaftTypes:
        // Boxed, since openraft keeps room for thousands of entries.
        D = Box<Proposal>,
        R = Outcome,
        NodeId = ServerId,
        Node = Peer,
);

pub type Entry = EntryOf<RaftTypes>;
pub type LogId = LogIdOf<RaftTypes>;

pub(crate) fn command_of(entry: &Entry) -> Option<&Command> {
    let EntryPayload::Normal(proposal) = &entry.payload else { return None };
    Some(&proposal.command)
}

/// How a member of the Raft cluster is shown to operators. It is dialled at the address that
/// gossip has for its ID, so a change of address needs no quorum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peer {
    pub name: String,
    pub address: Option<SocketAddr>,
}

/// How far a state has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub applied: Option<LogId>,
    pub membership: StoredMembershipOf<RaftTypes>,
    /// Added to log indexes. Recovery and restore raise it, since clients ignore an index below
    /// one they saw.
    pub index_offset: Index,
    pub restores: Restores,
}

/// How far indexes jump: past anything that lost servers can have told a client.
pub(crate) const INDEX_JUMP: Index = 1 << 32;

/// The snapshots that operators have restored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restores {
    pub count: u64,
    /// The index at which the last one took effect.
    pub last: Index,
    /// The index at which one that is under way will.
    pub incoming: Option<Index>,
}

impl Position {
    /// Never 0, which to a client means "do not block".
    pub fn index(&self) -> Index {
        self.index_offset + self.applied.map_or(1, |id| id.index + 1)
    }
}

/// An index that no client has seen, if none has seen much more than `known`. The clock, in
/// microseconds, keeps it above those of any other cluster that was given the same state before.
pub fn index_far_above(known: Index, now: Timestamp) -> Index {
    (known + INDEX_JUMP).max(Index::try_from(now.0 / 1000).unwrap_or(0))
}
