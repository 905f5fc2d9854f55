//! Carries openraft's messages to peers.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use drover_model::ServerId;
use drover_rpc::{Body, Empty, Limits, Session};
use drover_storage::{Disk, EntryVersion, Peer, RaftTypes, State};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::links::Links;
use super::protocol::*;

type Sent<T> = Result<T, RPCError<RaftTypes>>;
type Appended<'a> = BoxStream<'a, Sent<AppendResult<RaftTypes>>>;

pub(super) struct Network(pub Arc<Links>, pub Disk);

pub(super) struct Client {
    links: Arc<Links>,
    disk: Disk,
    to: ServerId,
    last_known: Option<SocketAddr>,
    /// Heartbeats go as single calls, which reuse an open stream.
    pipelined: bool,
    /// Whether the follower has confirmed an entry to a heartbeat, since its log last went back.
    has_confirmed: bool,
}

impl RaftNetworkFactory<RaftTypes> for Network {
    type Network = Client;

    async fn new_client(&mut self, to: ServerId, peer: &Peer) -> Client {
        Client {
            links: self.0.clone(),
            disk: self.1.clone(),
            to,
            last_known: peer.address,
            pipelined: true,
            has_confirmed: false,
        }
    }

    async fn new_heartbeat_client(&mut self, to: ServerId, peer: &Peer) -> Client {
        Client { pipelined: false, ..self.new_client(to, peer).await }
    }
}

fn unreachable(error: io::Error) -> RPCError<RaftTypes> {
    Unreachable::new(&error).into()
}

impl Client {
    async fn session(&self) -> io::Result<Session> {
        self.links.session(self.to, self.last_known).await.map_err(io::Error::other)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        request: &(impl Serialize + Sync),
    ) -> Sent<T> {
        let call = async {
            let reply = self.session().await?.relay(method, &Body::encode(request)).await;
            let reply = reply.map_err(io::Error::other)?;
            self.links.heard(self.to);
            decode(&reply)
        };
        call.await.map_err(unreachable)
    }

    /// Sends requests as they come, without waiting for the answers. It has no time-out of its own:
    /// it ends with the session, which is replaced when heartbeats go unanswered.
    async fn pipeline(
        &self,
        mut requests: impl Stream<Item = AppendEntriesRequest<RaftTypes>> + Send + Unpin + 'static,
    ) -> io::Result<Appended<'_>> {
        let wire = self.session().await?.stream(APPEND, &Body::encode(&Empty {})).await;
        let (reader, mut writer) = wire.map_err(io::Error::other)?.split();
        let (sent, awaited) = tokio::sync::mpsc::unbounded_channel();
        let send = async move {
            while let Some(request) = requests.next().await {
                // A failure shows on the reading side, as an answer that never comes.
                if sent.send(()).is_err() || writer.write(&Body::encode(&request)).await.is_err() {
                    break;
                }
            }
        };
        let answers =
            futures::stream::unfold((reader, awaited), async |(mut reader, mut awaited)| {
                awaited.recv().await?;
                let answer = reader.expect(Limits::HEADER).await.and_then(|body| decode(&body));
                let answer = answer.map(|it: StreamAppendResult<RaftTypes>| it.map_err(Into::into));
                Some((answer.map_err(unreachable), (reader, awaited)))
            });
        let sending = send.into_stream().filter_map(async |()| None);
        let answers = answers.inspect(|answer| {
            if answer.is_ok() {
                self.links.heard(self.to);
            }
        });
        Ok(futures::stream::select(sending, answers).boxed())
    }

    async fn send_snapshot(
        &self,
        vote: VoteOf<RaftTypes>,
        state: &State,
    ) -> io::Result<SnapshotResponse<RaftTypes>> {
        let start = Body::encode(&SnapshotStart { vote, position: state.position().clone() });
        let mut wire =
            self.session().await?.stream(SNAPSHOT, &start).await.map_err(io::Error::other)?;
        send_rows(&mut wire, state.rows().map(Ok)).await?;
        send_rows(&mut wire, state.incoming_rows().map(Ok)).await?;
        if state.version() >= EntryVersion::V2 {
            let history = self.disk.history(state)?;
            send_rows(&mut wire, history.rows()).await?;
            send_rows(&mut wire, history.incoming_rows()).await?;
        }
        await_answer(&mut wire, || self.links.heard(self.to)).await
    }
}

impl RaftNetworkV2<RaftTypes> for Client {
    type SnapshotData = State;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> Sent<AppendResult<RaftTypes>> {
        Ok(match (self.call(HEARTBEAT, &request).await?, request.prev_log_id) {
            (HeartbeatReply::Success, _) => {
                self.has_confirmed |= request.prev_log_id.is_some();
                Ok(request.last_log_id())
            }
            (HeartbeatReply::HigherVote(vote), _) => Err(AppendError::HigherVote(vote)),
            (HeartbeatReply::Conflict, None) => {
                return Err(unreachable(io::ErrorKind::InvalidData.into()));
            }
            (HeartbeatReply::Conflict, Some(log_id)) => {
                if std::mem::take(&mut self.has_confirmed) {
                    tracing::warn!(
                        server = %self.to,
                        "a server has lost entries that it had acknowledged; bringing it up to date"
                    );
                    // If this is lost, it votes while it catches up, like one that nobody has noticed.
                    let _: Sent<()> =
                        self.call(ORDER, &(request.vote.leader_id, Order::CatchUp)).await;
                }
                Err(AppendError::Conflict { log_id, hint: None })
            }
        })
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Sent<Appended<'s>>>
    where
        S: Stream<Item = AppendEntriesRequest<RaftTypes>> + Send + Unpin + 'static,
    {
        if self.pipelined {
            Box::pin(async { self.pipeline(requests).await.map_err(unreachable) })
        } else {
            stream_append_sequential(self, requests, option)
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> Sent<VoteResponse<RaftTypes>> {
        self.call(VOTE, &VoteMessage::from(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> Sent<VoteResponse<RaftTypes>> {
        self.call(PRE_VOTE, &VoteMessage::from(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<RaftTypes>,
        _: RPCOption,
    ) -> Sent<TransferLeaderResponse<RaftTypes>> {
        self.call(TRANSFER, &request).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<RaftTypes>,
        snapshot: SnapshotOf<RaftTypes, State>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<RaftTypes>, StreamingError<RaftTypes>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, &snapshot.snapshot) => {
                sent.map_err(|error| Unreachable::new(&error).into())
            }
        }
    }
}
