//! The types that openraft runs on.

use std::net::SocketAddr;

use drover_model::ServerId;
use openraft::EntryPayload;
use openraft::type_config::alias::{EntryOf, LogIdOf};
use serde::{Deserialize, Serialize};

use crate::{Command, CommandResult, Proposal};

openraft::declare_raft_types!(
    pub RaftTypes:
        // Boxed, since openraft keeps room for thousands of entries.
        D = Box<Proposal>,
        R = CommandResult,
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
