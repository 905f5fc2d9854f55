//! openraft, and what the rest of the server needs to know of it.

mod fast_election;
mod inbound;
mod links;
mod outbound;
mod peers;
mod protocol;
mod repair;
mod status;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_rt::ArbiterHandle;
use drover_config::ServerConfig;
use drover_meters::Metrics;
use drover_model::{ClusterId, EvalId, ServerId, Timestamp};
use drover_rpc::{Connection, Dialer, Error};
use drover_storage::{
    Command, CommandResult, Digests, Disk, LocalKey, LogStore, Machine, Peer, Proposal, RaftTypes,
};
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::type_config::alias::LeaderIdOf;
use openraft::{ChangeMembers, ReadPolicy, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::inbound::Inbound;
use self::links::Links;
use self::outbound::Network;
pub(crate) use self::protocol::{Order, Report};
use self::repair::Repairs;
use self::status::LeaderView;
pub use self::status::{RaftStatus, ServerStatus};
use crate::fsm::StateMachine;
use crate::threads::run_on;
use crate::{Directory, Identity, Store, Threads};

/// openraft drops an answer that takes longer than this, so it also bounds the round trip between
/// the servers of a region.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(300);
/// A follower waits for the longest of these, and then a random one, before it stands. Shorter
/// ones speed up a failover, and turn a busy moment into an election.
const ELECTION_TIMEOUT: std::ops::Range<u64> = 500..1000;
/// How long a leader is believed in without word from it, or from its quorum.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(2);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(3);

type Raft = openraft::Raft<RaftTypes, StateMachine>;

/// A leader and its term.
pub(crate) type LeaderId = LeaderIdOf<RaftTypes>;

#[derive(Clone)]
pub struct Consensus {
    raft: Raft,
    store: Store,
    digests: Digests,
    repairs: Arc<Repairs>,
    metrics: Arc<Metrics>,
    identity: Arc<Identity>,
    inbound: Arc<Inbound>,
    links: Arc<Links>,
    view: watch::Sender<LeaderView>,
    thread: ArbiterHandle,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Founders {
    pub cluster: ClusterId,
    pub voters: BTreeMap<ServerId, Peer>,
}

impl Consensus {
    /// Loads the state from disk and starts Raft, which replays the tail of the log.
    pub async fn start(
        threads: &Threads,
        identity: Arc<Identity>,
        directory: Directory,
        dialer: Arc<dyn Dialer>,
        settings: &ServerConfig,
    ) -> io::Result<Self> {
        identity.disk.bound_journal(u64::from(settings.event_journal_mb) << 20)?;
        let (machine, metrics) = (Machine::load(identity.disk.clone())?, Arc::default());
        let digests = machine.digests().clone();
        let machine = StateMachine::start(&threads.fsm, machine, &metrics);
        let store = machine.store.clone();
        let (log, writer) = LogStore::new(identity.disk.clone());
        threads.log.spawn(writer);
        let links = Arc::new(Links::new(identity.clone(), directory, store.clone(), dialer));
        let repairs = Repairs::load(&identity, &store, settings)?;
        let config = openraft::Config { enable_elect: repairs.may_vote(), ..raft_config(settings) };
        let config = Arc::new(config.validate().map_err(io::Error::other)?);
        let network = Network(links.clone(), identity.disk.clone());
        let start = Raft::new(identity.id, config, network, log, machine);
        let raft = run_on(&threads.consensus, start).await.map_err(io::Error::other)?;

        let restored = store.state().position().applied.is_some();
        let consensus = Self {
            inbound: Arc::new(Inbound::new(
                raft.clone(),
                store.clone(),
                identity.disk.clone(),
                digests.clone(),
                repairs.clone(),
            )),
            view: watch::Sender::new(LeaderView { leader_id: None, restored }),
            thread: threads.consensus.clone(),
            links,
            raft,
            store,
            digests,
            repairs,
            metrics,
            identity,
        };
        consensus.thread.spawn(consensus.clone().follow_view());
        consensus.thread.spawn(consensus.clone().follow_repairs());
        consensus.campaign_if_alone().await;
        // A crash may have come between the decision to found the cluster and its first entry.
        if let Some(founders) = consensus.identity.disk.local(LocalKey::Founders)? {
            consensus.initialize(founders).await?;
        }
        Ok(consensus)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn disk(&self) -> &Disk {
        &self.identity.disk
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Serves a peer whose handshake was admitted.
    pub fn serve(&self, connection: Connection) {
        let consensus = self.clone();
        self.thread.spawn(async move {
            drover_rpc::serve_session(connection, consensus.inbound.clone()).await;
            consensus.check_on_leader().await;
        });
    }

    /// Starts a cluster whose founders have all given their promise.
    pub(crate) async fn found(&self, founders: Founders) -> io::Result<()> {
        self.identity.save(LocalKey::Founders, founders.clone()).await?;
        self.initialize(founders).await
    }

    async fn initialize(&self, Founders { cluster, voters }: Founders) -> io::Result<()> {
        if let Err(reason) = self.identity.adopt(cluster).await {
            tracing::warn!(%reason, "not founding a cluster");
        } else if !self.raft.is_initialized().await.map_err(io::Error::other)? {
            tracing::info!(%cluster, voters = voters.len(), "founding the cluster");
            self.raft.initialize(voters).await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Commits and applies a command, unless `leader_id` has ended. It waits for as long as there is
    /// no quorum.
    pub(crate) async fn propose(
        &self,
        leader_id: LeaderId,
        command: Command,
    ) -> Result<CommandResult, Error> {
        let proposal = Proposal { at: Timestamp::now(), seed: EvalId::random(), command };
        let start = Instant::now();
        self.metrics.proposals.add(1);
        let (responder, written) = ProgressResponder::complete_only();
        let write = self.raft.write(Box::new(proposal)).with_leader(leader_id).responder(responder);
        write.await.map_err(|_| Error::no_leader())?;
        match written.await {
            Ok(Ok(written)) => {
                self.metrics.commit.since(start);
                Ok(written.data)
            }
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => Err(Error::no_leader()),
            Ok(Err(_)) | Err(_) => Err(outcome_unknown()),
        }
    }

    /// Returns once all that is in this leader's log is committed and applied.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        self.raft.write_blank().await.map(drop).map_err(|_| Error::no_leader())
    }

    /// Succeeds once a quorum has confirmed that this server leads, and it has applied all that
    /// was committed before the call.
    pub async fn confirm_leadership(&self) -> Result<(), Error> {
        let confirmed = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        confirmed.map(drop).map_err(|_| Error::no_leader())
    }

    /// A removed voter stays as a learner, so that it hears of its removal.
    pub(crate) async fn change_members(
        &self,
        change: ChangeMembers<ServerId, Peer>,
    ) -> Result<(), Error> {
        self.raft.change_membership(change, true).await.map(drop).map_err(Error::failed)
    }

    /// Returns once another server leads.
    pub async fn transfer_leadership(&self, to: ServerId) -> Result<(), Error> {
        self.raft.trigger().transfer_leader(to).await.map_err(Error::failed)?;
        let moved = self.leader_is(|leader| leader.is_some_and(|id| id != self.identity.id));
        let timed_out = |_| Error::failed(format_args!("server {to} did not take over in time"));
        tokio::time::timeout(TRANSFER_TIMEOUT, moved).await.map_err(timed_out)
    }

    /// If this server leads, passes that to the voter whose log is the most complete.
    pub async fn hand_over(&self) -> Result<(), Error> {
        let status = self.status();
        let voters = status.servers.iter().filter(|(id, server)| {
            **id != self.identity.id && server.voter && server.silent_for < CONTACT_TIMEOUT
        });
        match voters.max_by_key(|(_, server)| server.matched) {
            Some((id, _)) => self.transfer_leadership(*id).await,
            None => Ok(()),
        }
    }

    /// Returns once Raft has had a turn. If it has stopped, this never returns.
    pub async fn alive(&self) {
        if self.raft.with_raft_state(|_| ()).await.is_err() {
            std::future::pending().await
        }
    }

    pub async fn shutdown(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
    }
}

pub(crate) fn outcome_unknown() -> Error {
    Error::outcome_unknown("leadership was lost")
}

fn raft_config(settings: &ServerConfig) -> openraft::Config {
    openraft::Config {
        heartbeat_interval: HEARTBEAT_INTERVAL.as_millis() as u64,
        election_timeout_min: ELECTION_TIMEOUT.start,
        election_timeout_max: ELECTION_TIMEOUT.end,
        // Without it, a server that was cut off deposes a healthy leader when it returns.
        enable_pre_vote: Some(true),
        // A restarted leader stands again, so that it learns what was committed.
        enable_leader_restore: Some(false),
        // openraft warns that this hides a loss of data. Without it, though, a release build just
        // never mends that follower. The leader reports the loss, and `repair` suspends its vote.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(settings.raft_snapshot_threshold),
        max_in_snapshot_log_to_keep: settings.raft_trailing_logs,
        ..openraft::Config::default()
    }
}
