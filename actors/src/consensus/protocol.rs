//! Raft's messages between servers. They travel as calls and streams on a yamux session of their
//! own, so that a large entry or a snapshot does not hold up heartbeats.

use std::io;
use std::time::Duration;

use drover_rpc::{Body, Limits, Wire};
use drover_storage::{Position, RaftTypes, Row};
use openraft::type_config::alias::VoteOf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;
use tokio::time::timeout;

pub(super) const VOTE: &str = "Raft.Vote";
pub(super) const PRE_VOTE: &str = "Raft.PreVote";
pub(super) const HEARTBEAT: &str = "Raft.Heartbeat";
pub(super) const TRANSFER: &str = "Raft.Transfer";
/// A stream of append requests, each answered in order.
pub(super) const APPEND: &str = "Raft.Append";
/// A [`SnapshotStart`], the rows, those of a restore that is under way, and then the answer. Rows
/// go in lists, until an empty one.
pub(super) const SNAPSHOT: &str = "Raft.Snapshot";

const ROWS_PER_CHUNK: usize = 128;
/// How long a snapshot may pause before what has arrived of it is dropped.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct SnapshotStart {
    pub vote: VoteOf<RaftTypes>,
    pub position: Position,
}

pub(super) async fn send_rows(
    wire: &mut Wire,
    mut rows: impl Iterator<Item = Row>,
) -> io::Result<()> {
    loop {
        let chunk: Vec<_> = rows.by_ref().take(ROWS_PER_CHUNK).collect();
        wire.write(&Body::encode(&chunk)).await?;
        if chunk.is_empty() {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}

pub(super) async fn receive_rows(wire: &mut Wire, mut take: impl FnMut(Row)) -> io::Result<()> {
    loop {
        let rows: Vec<Row> = timeout(CHUNK_TIMEOUT, receive(wire)).await??;
        if rows.is_empty() {
            return Ok(());
        }
        rows.into_iter().for_each(&mut take);
        tokio::task::yield_now().await;
    }
}

pub(super) async fn receive<T: DeserializeOwned>(
    wire: &mut Wire<impl AsyncRead + Unpin>,
) -> io::Result<T> {
    wire.expect(Limits::FROM_SERVER).await.and_then(|body| decode(&body))
}

pub(super) fn decode<T: DeserializeOwned>(body: &Body) -> io::Result<T> {
    body.decode_exact().map_err(io::Error::other)
}
