//! Hands peers' Raft messages to openraft.

use std::io;
use std::pin::pin;
use std::time::Duration;

use drover_rpc::{Body, Call, Error, Limits, Service, StreamCall, Wire};
use drover_storage::State;
use futures::{StreamExt, TryFutureExt};
use openraft::raft::AppendEntriesResponse;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Raft;
use super::protocol::*;
use crate::fsm::snapshot_of;

pub(super) struct Inbound {
    raft: Raft,
    heard_leader: Mutex<Option<Instant>>,
}

impl Inbound {
    pub fn new(raft: Raft) -> Self {
        Self { raft, heard_leader: Mutex::default() }
    }

    pub fn last_contact(&self) -> Option<Duration> {
        self.heard_leader.lock().map(|at| at.elapsed())
    }

    fn note_contact(&self) {
        *self.heard_leader.lock() = Some(Instant::now());
    }

    async fn append(&self, wire: Wire) -> io::Result<()> {
        let (reader, mut writer) = wire.split();
        let requests = futures::stream::unfold(reader, async |mut reader| {
            let request = decode(&reader.expect(Limits::FROM_SERVER).await.ok()?);
            let unreadable = |error: &_| tracing::error!(%error, "cannot follow the leader's log");
            Some((request.inspect_err(unreadable).ok()?, reader))
        });
        let mut results = pin!(self.raft.stream_append(requests));
        while let Some(Ok(result)) = results.next().await {
            if result.is_ok() {
                self.note_contact();
            }
            writer.write(&Body::encode(&result)).await?;
        }
        writer.close().await;
        Ok(())
    }

    async fn install(&self, start: &Body, mut wire: Wire) -> io::Result<()> {
        let SnapshotStart { vote, position } = decode(start)?;
        tracing::info!(index = position.index(), "receiving a snapshot from the leader");
        let mut state = State::at(position);
        receive_rows(&mut wire, |row| state.load(row)).await?;
        receive_rows(&mut wire, |row| state.load_incoming(row)).await?;
        let installed = self.raft.install_full_snapshot(vote, snapshot_of(state));
        answer_slowly(&mut wire, installed.map_err(io::Error::other)).await?;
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
        match method.as_str() {
            VOTE => answer(self.raft.vote(request.decode_exact()?).await),
            PRE_VOTE => answer(self.raft.pre_vote(request.decode_exact()?).await),
            TRANSFER => answer(self.raft.handle_transfer_leader(request.decode_exact()?).await),
            HEARTBEAT => {
                let result = self.raft.append_entries(request.decode_exact()?).await;
                if !matches!(result, Ok(AppendEntriesResponse::HigherVote(_)) | Err(_)) {
                    self.note_contact();
                }
                answer(result)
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
