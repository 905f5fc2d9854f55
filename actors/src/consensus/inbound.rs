//! Hands peers' Raft messages to openraft.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drover_rpc::{Body, Call, Error, Limits, Service, StreamCall, Wire};
use drover_storage::{Digests, Disk, EntryVersion, LogId, RaftTypes, Repair, State};
use futures::{StreamExt, TryFutureExt};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendError, StreamAppendError};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::protocol::*;
use super::repair::{Repairs, contradict};
use super::{LeaderId, Raft};
use crate::Store;
use crate::fsm::snapshot_of;

#[derive(Clone)]
pub(super) struct Inbound {
    raft: Raft,
    store: Store,
    disk: Disk,
    digests: Digests,
    repairs: Arc<Repairs>,
    heard_leader: Arc<Mutex<Option<Instant>>>,
}

impl Inbound {
    pub fn new(
        raft: Raft,
        store: Store,
        disk: Disk,
        digests: Digests,
        repairs: Arc<Repairs>,
    ) -> Self {
        Self { raft, store, disk, digests, repairs, heard_leader: Arc::default() }
    }

    pub fn last_contact(&self) -> Option<Duration> {
        self.heard_leader.lock().map(|at| at.elapsed())
    }

    fn note_contact(&self) {
        *self.heard_leader.lock() = Some(Instant::now());
    }

    /// Whether this server knows of no later leader.
    async fn is_current(&self, leader: LeaderId) -> bool {
        let ours = self.raft.with_raft_state(|state| state.vote_ref().leader_id).await;
        ours.is_ok_and(|ours| leader >= ours)
    }

    /// A current leader has every committed entry. If its log contradicts what is applied here,
    /// openraft would take the one for the other and go on in silence.
    async fn check_entries(
        &self,
        leader: LeaderId,
        entries: impl IntoIterator<Item = LogId>,
    ) -> Result<(), Error> {
        self.repairs.may_follow(leader)?;
        let Some(applied) = self.store.state().position().applied else { return Ok(()) };
        let found = entries.into_iter().find(|entry| contradict(entry, &applied));
        if let Some(entry) = found
            && self.is_current(leader).await
        {
            let cause = format!("it has applied entry {applied}, and the leader has entry {entry}");
            self.repairs.note_difference(&cause);
        }
        self.repairs.may_follow(leader)
    }

    async fn check_append(&self, request: &AppendEntriesRequest<RaftTypes>) -> Result<(), Error> {
        let entries = Vec::from_iter(request.entries.iter().map(|entry| entry.log_id));
        self.check_entries(request.vote.leader_id, request.prev_log_id.into_iter().chain(entries))
            .await
    }

    fn report(&self, index: u64) -> Report {
        Report {
            knows: EntryVersion::LATEST.into(),
            digest: self.digests.up_to(index),
            is_copy: self.repairs.current() == Some(Repair::Copied),
            trusted_at: self.repairs.trusted_at(),
        }
    }

    async fn append(&self, wire: Wire) -> io::Result<()> {
        let (reader, mut writer) = wire.split();
        let requests =
            futures::stream::unfold((reader, self.clone()), async |(mut reader, this)| {
                let request = decode(&reader.expect(Limits::FROM_SERVER).await.ok()?);
                let unreadable =
                    |error: &_| tracing::error!(%error, "cannot follow the leader's log");
                let request = request.inspect_err(unreadable).ok()?;
                this.check_append(&request).await.ok()?;
                Some((request, (reader, this)))
            });
        let mut results = pin!(self.raft.stream_append(requests));
        while let Some(Ok(result)) = results.next().await {
            if result.is_ok() {
                self.note_contact();
            }
            writer.write(&Body::encode(&result.map_err(StreamAppendError::from))).await?;
        }
        writer.close().await;
        Ok(())
    }

    async fn install(&self, start: &Body, mut wire: Wire) -> io::Result<()> {
        let SnapshotStart { vote, position } = decode(start)?;
        self.check_entries(vote.leader_id, position.applied).await.map_err(io::Error::other)?;
        tracing::info!(index = position.index(), "receiving a snapshot from the leader");
        let mut state = State::at(position);
        receive_rows(&mut wire, |row| state.load(row)).await?;
        receive_rows(&mut wire, |row| state.load_incoming(row)).await?;
        if state.version() >= EntryVersion::V2 {
            let (history, live) = (self.disk.receive_history()?, state.history_generation());
            for generation in [live, live + 1] {
                receive_lists(&mut wire, |rows| history.add(generation, rows)).await?;
            }
            history.finish(&mut state);
        }
        let installed = self.raft.install_full_snapshot(vote, snapshot_of(state));
        answer_with_keepalives(&mut wire, installed.map_err(io::Error::other)).await?;
        wire.close().await;
        Ok(())
    }
}

impl Service for Inbound {
    async fn call(&self, Call { method, request, .. }: Call) -> Result<Body, Error> {
        fn answer(
            result: Result<impl serde::Serialize, impl std::fmt::Display>,
        ) -> Result<Body, Error> {
            result.map(|reply| Body::encode(&reply)).map_err(Error::failed)
        }
        let vote_request = || {
            let current = self.raft.metrics().borrow_watched().vote;
            request
                .decode_exact()
                .map(|vote_request: VoteMessage| vote_request.into_request(current))
        };
        self.repairs.has_peers.store(true, Relaxed);
        match method.as_str() {
            VOTE | PRE_VOTE | TRANSFER if !self.repairs.may_vote() => {
                Err(Error::unavailable("this server does not vote until it is up to date"))
            }
            VOTE => answer(self.raft.vote(vote_request()?).await),
            PRE_VOTE => answer(self.raft.pre_vote(vote_request()?).await),
            TRANSFER => answer(self.raft.handle_transfer_leader(request.decode_exact()?).await),
            HEARTBEAT => {
                let request = request.decode_exact()?;
                self.check_append(&request).await?;
                let reply = match self.raft.append_entries(request).await.map_err(Error::failed)? {
                    Ok(_) => HeartbeatReply::Success,
                    Err(AppendError::Conflict { .. }) => HeartbeatReply::Conflict,
                    Err(AppendError::HigherVote(vote)) => HeartbeatReply::HigherVote(vote),
                };
                if !matches!(reply, HeartbeatReply::HigherVote(_)) {
                    self.note_contact();
                }
                Ok(Body::encode(&reply))
            }
            REPORT => Ok(Body::encode(&self.report(request.decode_exact()?))),
            ORDER => {
                let (leader, order) = request.decode_exact()?;
                if self.is_current(leader).await {
                    self.repairs.apply_order(leader, order);
                }
                Ok(Body::encode(&()))
            }
            other => Err(Error::unknown_method(other)),
        }
    }

    fn streams(&self, method: &str) -> bool {
        [APPEND, SNAPSHOT].contains(&method)
    }

    async fn stream(&self, StreamCall { method, request, wire }: StreamCall) {
        let served = if method == APPEND {
            self.append(wire).await
        } else {
            self.install(&request, wire).await
        };
        if let Err(error) = served {
            tracing::debug!(%error, method, "Raft stream failed");
        }
    }
}
