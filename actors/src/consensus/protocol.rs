//! Raft's messages between servers. They travel as calls and streams on a yamux session of their
//! own, so that a large entry or a snapshot does not hold up heartbeats.

use std::io;
use std::pin::pin;
use std::time::Duration;

use drover_rpc::{Body, Limits, Wire};
use drover_storage::{Digest, DiskError, LogId, Position, RaftTypes, Row};
use openraft::raft::VoteRequest;
use openraft::type_config::alias::VoteOf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;
use tokio::time::timeout;

pub(super) const VOTE: &str = "Raft.Vote";
pub(super) const PRE_VOTE: &str = "Raft.PreVote";
pub(super) const HEARTBEAT: &str = "Raft.Heartbeat";
pub(super) const TRANSFER: &str = "Raft.Transfer";
/// Asks for a [`Report`] as of an index of the log.
pub(super) const REPORT: &str = "Raft.Report";
/// A leader's ID and its [`Order`].
pub(super) const ORDER: &str = "Raft.Order";
/// A stream of append requests, each answered in order.
pub(super) const APPEND: &str = "Raft.Append";
/// A [`SnapshotStart`], the rows, those of a restore that is under way, from version 2 on the same
/// two for the history, and then the answer. Rows go in lists, until an empty one. Until the answer
/// is ready, a nil comes in its place now and then.
pub(super) const SNAPSHOT: &str = "Raft.Snapshot";

const ROWS_PER_CHUNK: usize = 128;
/// How long a snapshot may pause before what has arrived of it is dropped.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(60);
/// Well within the silence after which a session is replaced.
const KEEPALIVE: Duration = Duration::from_secs(1);

/// The answer to a heartbeat. It and [`VoteMessage`] are ours, so that they outlast openraft's versions.
#[derive(Serialize, Deserialize)]
pub(super) enum HeartbeatReply {
    Success,
    Conflict,
    HigherVote(VoteOf<RaftTypes>),
}

/// A request for a vote or a pre-vote.
#[derive(Serialize, Deserialize)]
pub(super) struct VoteMessage {
    vote: VoteOf<RaftTypes>,
    last_log_id: Option<LogId>,
    /// A leader has handed over to the candidate, so a voter need not wait for its lease to end.
    leadership_transfer: bool,
    /// That leader's vote, which a server of version 1 does not send.
    #[serde(default)]
    transfer_from: Option<VoteOf<RaftTypes>>,
}

impl From<VoteRequest<RaftTypes>> for VoteMessage {
    fn from(request: VoteRequest<RaftTypes>) -> Self {
        let VoteRequest { vote, last_log_id, leadership_transfer_from: transfer_from } = request;
        Self { vote, last_log_id, leadership_transfer: transfer_from.is_some(), transfer_from }
    }
}

impl VoteMessage {
    /// `current` is the voter's own vote.
    pub fn into_request(self, current: VoteOf<RaftTypes>) -> VoteRequest<RaftTypes> {
        let Self { vote, last_log_id, leadership_transfer, transfer_from } = self;
        let leadership_transfer_from = transfer_from.or(leadership_transfer.then_some(current));
        VoteRequest { vote, last_log_id, leadership_transfer_from }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SnapshotStart {
    pub vote: VoteOf<RaftTypes>,
    pub position: Position,
}

/// What a server says of its own replica.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    /// The newest entry version that its build knows. A number, since it may be newer than ours.
    pub knows: u32,
    /// Its last one up to the index that was asked for, with its own index.
    pub digest: Option<(u64, Digest)>,
    /// It runs on a copy, and waits for [`Order::Admit`].
    pub is_copy: bool,
    /// It runs on a copy that an operator trusts, and the state has had this many restores.
    pub trusted_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// The leader has a quorum without this server, so it is safe to follow.
    Admit,
    /// The server has lost entries that it acknowledged to this leader.
    CatchUp,
    /// Its digest is not the cluster's.
    Rebuild,
}

pub(super) async fn send_rows(
    wire: &mut Wire,
    mut rows: impl Iterator<Item = Result<Row, DiskError>>,
) -> io::Result<()> {
    loop {
        let chunk = rows.by_ref().take(ROWS_PER_CHUNK).collect::<Result<Vec<_>, _>>()?;
        wire.write(&Body::encode(&chunk)).await?;
        if chunk.is_empty() {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}

pub(super) async fn receive_rows(wire: &mut Wire, mut take: impl FnMut(Row)) -> io::Result<()> {
    receive_lists(wire, |rows| {
        rows.into_iter().for_each(&mut take);
        Ok(())
    })
    .await
}

pub(super) async fn receive_lists(
    wire: &mut Wire,
    mut take: impl FnMut(Vec<Row>) -> Result<(), DiskError>,
) -> io::Result<()> {
    loop {
        let rows: Vec<Row> = timeout(CHUNK_TIMEOUT, receive(wire)).await??;
        if rows.is_empty() {
            return Ok(());
        }
        take(rows)?;
        tokio::task::yield_now().await;
    }
}

/// Storing a large snapshot takes long, and openraft answers no heartbeat meanwhile. Without a sign
/// of life the leader would hang up, and send it all again.
pub(super) async fn answer_with_keepalives<T: Serialize>(
    wire: &mut Wire,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<()> {
    let mut work = pin!(work);
    loop {
        let answer = timeout(KEEPALIVE, &mut work).await.ok().transpose()?;
        wire.write(&Body::encode(&answer)).await?;
        if answer.is_some() {
            return Ok(());
        }
    }
}

pub(super) async fn await_answer<T: DeserializeOwned>(
    wire: &mut Wire,
    mut on_keepalive: impl FnMut(),
) -> io::Result<T> {
    loop {
        match receive(wire).await? {
            Some(answer) => return Ok(answer),
            None => on_keepalive(),
        }
    }
}

async fn receive<T: DeserializeOwned>(wire: &mut Wire<impl AsyncRead + Unpin>) -> io::Result<T> {
    wire.expect(Limits::FROM_SERVER).await.and_then(|body| decode(&body))
}

pub(super) fn decode<T: DeserializeOwned>(body: &Body) -> io::Result<T> {
    body.decode_exact().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use drover_rpc::Connection;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::consensus::links::MAX_SILENCE;

    #[tokio::test(start_paused = true)]
    async fn a_server_that_stores_a_snapshot_for_a_minute_is_never_silent() {
        let ends = <[_; 2]>::from(tokio::io::duplex(64));
        let [mut follower, mut leader] = ends.map(|end| Wire::new(Box::new(end) as Connection));
        let storing = async {
            sleep(Duration::from_mins(1)).await;
            Ok(7)
        };
        let mut signs = vec![Instant::now()];
        let (sent, answer) = tokio::join!(
            answer_with_keepalives(&mut follower, storing),
            await_answer::<u8>(&mut leader, || signs.push(Instant::now())),
        );
        signs.push(Instant::now());
        assert_eq!((sent.unwrap(), answer.unwrap()), ((), 7));
        assert!(signs.windows(2).all(|pair| pair[1] - pair[0] < MAX_SILENCE), "{signs:?}");
    }
}
