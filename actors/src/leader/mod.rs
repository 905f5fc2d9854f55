//! What only the leader does.

mod applier;
mod batch;
mod broker;
mod heartbeats;
mod node;
mod restore;
mod tasks;
mod term;
mod upgrade;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_config::{self as config, AgentConfig};
use drover_identity::{RootKeys, TokenRequest, Vault};
use drover_model::{
    AllocReport, Index, NodeId, NodeStatus, SchedulerConfig, ServerId, Span, Timestamp,
};
use drover_rpc::{Error, ErrorKind};
use drover_scheduler::collect::Thresholds;
use drover_storage::{Applied, Command, CommandResult, EntryVersion, Refusal, clock_index};
use tokio::sync::{Semaphore, watch};

use self::batch::{BatchUpdater, Report};
pub use self::heartbeats::{BrakeState, Liveness};
use self::node::Nodes;
pub use self::restore::Restore;
use self::restore::{Ending, Restorer};
pub use self::tasks::{LeaderTask, TaskStatus, Wake};
use self::tasks::{
    autopilot, collector, deployments, drainer, locks, periodic, replicas, root_keys, vault_tokens,
};
pub use self::term::{Term, refused};
use crate::consensus::{HEARTBEAT_INTERVAL, LeaderId, outcome_unknown};
use crate::mailbox::Mailbox;
use crate::threads::run_on;
use crate::{Consensus, Directory, Threads};

/// Operators' writes beyond this many at once are refused, so that they cannot crowd out nodes'.
const MAX_PENDING_WRITES: usize = 1024;
/// A node is not believed if its index is further ahead of the clock, or it could use them all up.
const MAX_INDEX_LEAD: Span = Span::hours(30 * 24);

/// Starts the leader's actors and tasks whenever this server leads, and stops them when it no longer does.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Option<Arc<Leader>>>);

impl Leadership {
    pub fn start(
        threads: &Threads,
        id: ServerId,
        consensus: Consensus,
        directory: Directory,
        config: Arc<AgentConfig>,
        secrets: (RootKeys, Option<Vault>),
    ) -> Self {
        let (current, leadership) = watch::channel(None);
        let threads = threads.clone();
        threads.leader.clone().spawn(async move {
            let is_ours = |leader_id: Option<LeaderId>| {
                leader_id.is_some_and(|leader_id| leader_id.node_id == id)
            };
            let mut put_back_from = None;
            while let Some(leader_id) = consensus.leader_id_is(is_ours).await {
                let term = Term::new(consensus.clone(), leader_id);
                let lead = async {
                    if let Some(seen) =
                        put_back_from.take().or(consensus.is_on_trusted_copy().then_some(0))
                    {
                        return restore::own_state(&term, seen).await;
                    }
                    let (restorer, mut endings) = Restorer::new();
                    let leader =
                        Leader::start(&threads, &term, &directory, &config, &secrets, restorer);
                    current.send_replace(Some(Arc::new(leader.await?)));
                    // All of them stop for a restore, and start again on the new state.
                    let ending = endings.recv().await;
                    current.send_replace(None);
                    match ending {
                        Some(Ending::ChangeOver(done)) => {
                            drop(done.send(restore::finish(&term).await))
                        }
                        Some(Ending::PutBack(seen)) => put_back_from = Some(seen),
                        None => {}
                    }
                    Ok::<_, Error>(())
                };
                let failed = tokio::select! {
                    _ = consensus.leader_id_is(|now| now != Some(leader_id)) => false,
                    led = lead => led.is_err(),
                };
                current.send_replace(None);
                term.end().await;
                if failed {
                    tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                }
            }
        });
        Self(leadership)
    }

    pub fn current(&self) -> Option<Arc<Leader>> {
        self.0.borrow().clone()
    }

    /// Returns once this server leads and is ready to. `None` if it is stopping.
    pub async fn established(&self) -> Option<Arc<Leader>> {
        self.0.clone().wait_for(Option::is_some).await.ok()?.clone()
    }
}

/// The handle to the leader's actors, for one term.
pub struct Leader {
    term: Term,
    nodes: Arc<Nodes>,
    updater: Mailbox<BatchUpdater>,
    writes: Semaphore,
    node_writes: Semaphore,
    derivations: Arc<Semaphore>,
    leases: Arc<parking_lot::Mutex<locks::Leases>>,
    restorer: Restorer,
    server_health: watch::Receiver<autopilot::HealthByServer>,
    threads: Threads,
}

impl Leader {
    async fn start(
        threads: &Threads,
        term: &Term,
        directory: &Directory,
        config: &AgentConfig,
        (keys, vault): &(RootKeys, Option<Vault>),
        restorer: Restorer,
    ) -> Result<Self, Error> {
        term.consensus.flush().await?;
        restore::abandon(term).await?;
        if term.store().state().version() < EntryVersion::LATEST {
            upgrade::review(term, &term.consensus.reports(HEARTBEAT_INTERVAL).await).await?;
        }
        if term.store().state().scheduler_config().modify_index == 0 {
            let mut config = first_scheduler_config(&config.server.default_scheduler_config);
            if term.store().state().version() < EntryVersion::V2
                && std::mem::take(&mut config.node_limit_for_feasibility_checks) > 0
            {
                tracing::warn!(
                    "node_limit_for_feasibility_checks needs every server to be upgraded; set it \
                     then with `drover operator scheduler set-config`"
                );
            }
            term.commit(Command::SetSchedulerConfig { config, enforce_index: None }).await?;
        }
        root_keys::create_first_key(term, keys).await?;
        broker::start(threads, term);

        let autopilot = autopilot::Autopilot::new(term, directory, config);
        let (server_health, locks) =
            (autopilot.server_health.subscribe(), locks::LockExpiry::default());
        term.run_task(&threads.leader, autopilot);
        term.run_task(&threads.leader, locks.clone());
        term.run_task(
            &threads.leader,
            replicas::ReplicaCheck { restorer: restorer.clone(), undecided_rounds: 0 },
        );
        // These may keep a core busy for long.
        let busy = &threads.schedulers[0];
        term.run_task(busy, drainer::Drainer);
        term.run_task(busy, tasks::held_stops::StopReleaser::default());
        term.run_task(busy, deployments::DeploymentWatcher { leading_since: Timestamp::now() });
        term.run_task(busy, tasks::rebalancer::Rebalancer { leading_since: Timestamp::now() });
        term.run_task(busy, periodic::PeriodicLauncher::default());
        term.run_task(busy, collector::Collector(config.server.clone()));
        term.run_task(busy, tasks::trust::TrustUpkeep);
        term.run_task(busy, tasks::history::HistoryTrimmer::new(&config.server));
        term.run_task(
            busy,
            root_keys::KeyRotation { keys: keys.clone(), settings: config.keyring.clone() },
        );
        vault.iter().for_each(|vault| term.run_task(busy, vault_tokens::Revoker(vault.clone())));
        Ok(Self {
            nodes: Nodes::start(&threads.liveness, term, &config.server),
            updater: BatchUpdater::start(&threads.leader, term),
            writes: Semaphore::new(MAX_PENDING_WRITES),
            node_writes: Semaphore::new(MAX_PENDING_WRITES),
            derivations: Arc::new(Semaphore::new(MAX_PENDING_WRITES)),
            leases: locks.0,
            restorer,
            server_health,
            term: term.clone(),
            threads: threads.clone(),
        })
    }

    pub fn term(&self) -> &Term {
        &self.term
    }

    pub fn task_statuses(&self) -> BTreeMap<&'static str, TaskStatus> {
        self.term.tasks.lock().clone()
    }

    /// Returns when this server no longer leads.
    pub async fn deposed(&self) {
        self.term.ended.cancelled().await;
    }

    /// Commits a command that needs no actor's turn.
    pub async fn commit(&self, command: Command) -> Result<Applied, Error> {
        self.try_commit(command).await?.map_err(|refusal| refused(&refusal))
    }

    /// The same, for a caller that acts on why the command was refused.
    pub async fn try_commit(&self, command: Command) -> Result<CommandResult, Error> {
        let busy =
            |_| Error::retry(ErrorKind::Unavailable, "the leader has too many writes waiting");
        let _place = self.writes.try_acquire().map_err(busy)?;
        self.term.try_commit(command).await
    }

    /// The same for a node's own command, which waits its turn: a stock client that cannot register
    /// a service fails the allocation.
    pub async fn commit_for_node(&self, command: Command) -> Result<Applied, Error> {
        let _place = self.node_writes.acquire().await.map_err(|_| Error::no_leader())?;
        self.term.commit(command).await
    }

    /// Commits a command about one node, in order with its heartbeats.
    pub async fn change_node(&self, node: NodeId, command: Command) -> Result<Applied, Error> {
        self.nodes.change(node, command).await
    }

    /// Notes that a node is alive, and grants it a TTL. It writes only if `status` is news.
    pub async fn heartbeat(
        &self,
        node: NodeId,
        status: Option<NodeStatus>,
    ) -> Result<(Duration, Option<Applied>), Error> {
        // No actor is started for a node that is not there.
        self.term.store().state().node(node).ok_or_else(|| refused(&Refusal::NodeNotFound))?;
        self.nodes.heartbeat(node, status).await
    }

    pub async fn deregister_nodes(&self, nodes: Vec<NodeId>) -> Result<Applied, Error> {
        let applied = self.commit(Command::DeregisterNodes(nodes.clone())).await?;
        nodes.into_iter().for_each(|node| self.nodes.forget(node));
        Ok(applied)
    }

    /// Commits clients' reports together with those of other callers.
    pub async fn report(&self, reports: Vec<AllocReport>) -> Result<Index, Error> {
        self.updater.ask(Report(reports)).await?
    }

    /// Gives a lock its whole time again, unless it has lapsed.
    pub fn renew_lock(&self, lock: &drover_model::Lock) -> bool {
        self.leases.lock().renew(lock, tokio::time::Instant::now())
    }

    /// Gives each task's token, wrapped. It goes on if the caller gives up, so none is left unknown.
    pub async fn derive_vault_tokens(
        &self,
        vault: &Vault,
        alloc: drover_model::AllocId,
        orders: Vec<TokenRequest>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let busy = |_| Error::new(ErrorKind::Interrupted, "too many Vault tokens are being made");
        let place = self.derivations.clone().try_acquire_owned().map_err(busy)?;
        let derived = vault_tokens::derive(self.term.clone(), vault.clone(), alloc, orders);
        run_on(&self.threads.leader, async move { (derived.await, place) }).await.0
    }

    /// Collects all that can be collected, however young.
    pub async fn collect_now(&self) -> Result<(), Error> {
        let sweep = collector::sweep(self.term.clone(), Thresholds::default());
        run_on(&self.threads.schedulers[0], sweep).await
    }

    /// The right to restore a snapshot, which one caller has at a time.
    pub fn begin_restore(&self) -> Result<Restore, Error> {
        self.restorer.begin(&self.term, &self.threads)
    }

    /// Takes an index that `node` has seen. One that this cluster has yet to reach shows that its
    /// data was put back, and the node would ignore all that it is given until then.
    pub async fn note_index_seen(&self, node: NodeId, seen: Index) {
        let Term { consensus, .. } = &self.term;
        // A node that is given nothing is left alone: in a new cluster it may be waiting for a restore.
        let is_ignoring = || {
            let state = consensus.store().state();
            seen > state.index() && state.node_allocs(node).any(|alloc| !alloc.is_terminal())
        };
        if is_ignoring() && seen < clock_index(Timestamp::now() + MAX_INDEX_LEAD) {
            let confirmed = self.term.ended.run_until_cancelled(consensus.confirm_leadership());
            if Box::pin(confirmed).await == Some(Ok(()))
                && is_ignoring()
                && consensus.may_believe_node()
            {
                tracing::warn!(%node, index = seen, "a node has seen writes that the servers lack");
                self.restorer.restore_own_state(seen);
            }
        }
    }

    pub async fn liveness(&self) -> Result<Liveness, Error> {
        self.nodes.liveness().await
    }

    /// Autopilot's view of each server in Raft. It is empty in a term's first moment.
    pub fn server_health(&self) -> autopilot::HealthByServer {
        self.server_health.borrow().clone()
    }

    /// Takes a server out of Raft. If it is alive in gossip, it is soon added again.
    pub async fn remove_server(&self, id: ServerId) -> Result<(), Error> {
        if !self.term.consensus.can_do_without(id) {
            return Err(Error::invalid("without that server, too few voters answer for a quorum"));
        }
        // On a thread, so that a caller who hangs up cannot leave the change half done.
        let Term { consensus, ended, .. } = self.term.clone();
        let removal =
            async move { ended.run_until_cancelled(autopilot::remove(&consensus, id)).await };
        run_on(&self.threads.leader, removal).await.ok_or_else(outcome_unknown)?
    }
}

fn first_scheduler_config(defaults: &config::SchedulerDefaults) -> SchedulerConfig {
    SchedulerConfig {
        scheduler_algorithm: defaults.scheduler_algorithm,
        preemption_config: defaults.preemption_config,
        memory_oversubscription_enabled: defaults.memory_oversubscription_enabled,
        reject_job_registration: defaults.reject_job_registration,
        pause_eval_broker: defaults.pause_eval_broker,
        node_limit_for_feasibility_checks: defaults.node_limit_for_feasibility_checks,
        ..SchedulerConfig::default()
    }
}
