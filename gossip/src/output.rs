//! What gossip asks of its owner.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::bootstrap::Promise;
use crate::record::Record;
use crate::{Error, KeyReport, Keyring, MemberEvent, NewCluster, Profile, WaitReason};

/// Ties a result to what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(crate) u64);

#[derive(Debug)]
pub enum Output {
    /// Send this datagram. It may be lost.
    Send {
        to: SocketAddr,
        packet: Vec<u8>,
    },
    /// Connect over TCP, send the request, read one reply within a few seconds, and pass the
    /// outcome to [`Gossip::complete`](crate::Gossip::complete).
    Call {
        request_id: RequestId,
        to: SocketAddr,
        request: Vec<u8>,
    },
    /// Replace the saved state with this one, durably.
    Save(SavedState),
    Event(MemberEvent),
    /// A join ended, with the profile of the server that answered.
    Joined {
        request_id: RequestId,
        result: Result<Profile, Error>,
    },
    /// Every live member has answered a key operation, or failed to.
    Keys {
        request_id: RequestId,
        report: KeyReport,
    },
    /// Why this server has no cluster yet. Put out when the reason changes.
    Waiting(WaitReason),
    /// Save the cluster ID and the founders together, start the log with them, and call
    /// [`Gossip::set_cluster`](crate::Gossip::set_cluster). Only the proposer is told.
    Bootstrap(NewCluster),
    /// The others know that this server leaves, and it may stop.
    Left,
}

/// What a server keeps across restarts. It holds the gossip keys, so only its owner may read it.
///
/// The default is the state of a server that never ran.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedState {
    pub(crate) generation: u64,
    pub(crate) address: Option<SocketAddr>,
    pub(crate) peers: Vec<Record>,
    pub(crate) keyring: Keyring,
    pub(crate) promise: Option<Promise>,
}
