//! Raft's messages between servers. They travel as calls and streams on a yamux session of their
//! own, so that a large entry or a snapshot does not hold up heartbeats.

use std::io;

use drover_rpc::{Body, Limits, Wire};
use drover_storage::{Position, RaftTypes};
use openraft::type_config::alias::VoteOf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

pub(super) const VOTE: &str = "Raft.Vote";
pub(super) const PRE_VOTE: &str = "Raft.PreVote";
pub(super) const HEARTBEAT: &str = "Raft.Heartbeat";
pub(super) const TRANSFER: &str = "Raft.Transfer";
/// A stream of append requests, each answered in order.
pub(super) const APPEND: &str = "Raft.Append";
/// A [`SnapshotStart`], then lists of rows until an empty one, then the answer.
pub(super) const SNAPSHOT: &str = "Raft.Snapshot";

pub(super) const ROWS_PER_CHUNK: usize = 128;

#[derive(Serialize, Deserialize)]
pub(super) struct SnapshotStart {
    pub vote: VoteOf<RaftTypes>,
    pub position: Position,
}

pub(super) async fn receive<T: DeserializeOwned>(
    wire: &mut Wire<impl AsyncRead + Unpin>,
) -> io::Result<T> {
    wire.expect(Limits::FROM_SERVER).await.and_then(|body| decode(&body))
}

pub(super) fn decode<T: DeserializeOwned>(body: &Body) -> io::Result<T> {
    body.decode_exact().map_err(io::Error::other)
}
