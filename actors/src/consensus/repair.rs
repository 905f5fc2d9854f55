//! Keeps a server whose own data is in doubt from misleading the others, until it is mended.
//!
//! Raft counts on each server to remember its entries and its vote. One that may have forgotten some
//! neither votes nor stands, and follows only a leader that has a quorum without it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use drover_config::ServerConfig;
use drover_rpc::Error;
use drover_storage::{EntryVersion, LocalKey, LogId, RaftTypes, Repair};
use openraft::RaftMetrics;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{Consensus, LeaderId, Order};
use crate::{Identity, Store};

/// A copy may date from before its cluster grew, and within this time a peer would have called.
const WAIT_FOR_PEERS: Duration = Duration::from_secs(3);
/// A restore stops all writes for a moment, so a node's word causes one this often at most.
const BETWEEN_RESTORES: Duration = Duration::from_mins(10);

pub(super) struct Repairs {
    current: watch::Sender<Option<Repair>>,
    admitted_by: Mutex<Option<LeaderId>>,
    /// A copy from before version 2 may meet a leader that admits nobody.
    needs_admission: bool,
    restores_at_start: u64,
    /// Whether the configuration names other servers, or one has called.
    pub has_peers: AtomicBool,
    believed_node_at: Mutex<Option<Instant>>,
    /// Fires once [`Repair::Differs`] is on disk.
    must_restart: CancellationToken,
}

impl Repairs {
    pub fn load(
        identity: &Identity,
        store: &Store,
        config: &ServerConfig,
    ) -> io::Result<Arc<Self>> {
        let join = &config.server_join;
        let names_peers = config.bootstrap_expect > 1
            || !join.retry_join.is_empty()
            || !join.start_join.is_empty();
        let state = store.state();
        Ok(Arc::new(Self {
            current: watch::Sender::new(identity.disk.repair()?),
            admitted_by: Mutex::default(),
            needs_admission: state.version() >= EntryVersion::V2,
            restores_at_start: state.position().restores.count,
            has_peers: AtomicBool::new(names_peers),
            believed_node_at: Mutex::default(),
            must_restart: CancellationToken::new(),
        }))
    }

    pub fn current(&self) -> Option<Repair> {
        *self.current.borrow()
    }

    pub fn may_vote(&self) -> bool {
        matches!(self.current(), None | Some(Repair::Trusted))
    }

    pub fn trusted_at(&self) -> Option<u64> {
        (self.current() == Some(Repair::Trusted)).then_some(self.restores_at_start)
    }

    /// A copy may have forgotten a later leader, and would give a deposed one a quorum again.
    pub fn may_follow(&self, leader: LeaderId) -> Result<(), Error> {
        let is_admitted = || !self.needs_admission || *self.admitted_by.lock() == Some(leader);
        match self.current() {
            Some(Repair::Copied) if !is_admitted() => {
                Err(Error::unavailable(problem(Repair::Copied)))
            }
            Some(Repair::Differs) => Err(Error::unavailable(problem(Repair::Differs))),
            _ => Ok(()),
        }
    }

    pub fn apply_order(&self, leader: LeaderId, order: Order) {
        match order {
            Order::Admit => *self.admitted_by.lock() = Some(leader),
            Order::CatchUp => {
                self.apply_order(leader, Order::Admit);
                self.change(None, Some(Repair::Copied));
            }
            Order::Rebuild => self.note_difference("its digest is not the cluster's"),
        }
    }

    pub fn note_difference(&self, cause: &str) {
        if self.current.send_replace(Some(Repair::Differs)) != Some(Repair::Differs) {
            tracing::error!(cause, "{}", problem(Repair::Differs));
        }
    }

    fn change(&self, from: Option<Repair>, to: Option<Repair>) {
        self.current.send_if_modified(|now| {
            let is_due = *now == from;
            *now = if is_due { to } else { *now };
            is_due
        });
    }
}

fn problem(repair: Repair) -> &'static str {
    match repair {
        Repair::Copied => {
            "this server's data is a copy and may lack acknowledged writes, so it does not vote \
             until a leader has brought it up to date"
        }
        Repair::Trusted => "this server's data is a copy, and is taken for a restored snapshot",
        Repair::Differs => {
            "this server's state differs from the cluster's, so it stops answering and is rebuilt \
             from the leader"
        }
        Repair::Rebuilding => "this server is being rebuilt from the leader, and does not vote yet",
    }
}

/// Whether two entries cannot be of one log, in which terms never fall.
pub(super) fn contradict(one: &LogId, other: &LogId) -> bool {
    one.index.cmp(&other.index) != one.cmp(other)
}

impl Consensus {
    /// Why this server takes no part in elections, if it does not.
    pub fn repair_under_way(&self) -> Option<&'static str> {
        self.repairs.current().filter(|_| !self.repairs.may_vote()).map(problem)
    }

    /// Returns if this server has to start again, in order to drop its state.
    pub async fn must_restart(&self) {
        self.repairs.must_restart.cancelled().await;
    }

    /// Whether no restore has raised the indexes since this server started.
    fn may_be_put_back(&self) -> bool {
        self.store.state().position().restores.count == self.repairs.restores_at_start
    }

    /// Whether a node's word may cause a restore now. If so, it counts as having done that.
    pub(crate) fn may_believe_node(&self) -> bool {
        let mut last = self.repairs.believed_node_at.lock();
        let is_due = last.is_none_or(|at| at.elapsed() >= BETWEEN_RESTORES);
        *last = if is_due { Some(Instant::now()) } else { *last };
        is_due
    }

    pub(crate) fn is_on_trusted_copy(&self) -> bool {
        self.repairs.trusted_at().is_some() && self.may_be_put_back()
    }

    pub(super) async fn follow_repairs(self) {
        let mut changes = self.repairs.current.subscribe();
        let mut stored = *changes.borrow();
        loop {
            let repair = *changes.borrow_and_update();
            self.raft.runtime_config().elect(self.repairs.may_vote());
            if std::mem::replace(&mut stored, repair) != repair {
                // A server that forgot this would vote, or answer from a state that differs.
                self.identity.save(LocalKey::Repair, repair).await.expect("the repair is saved");
            }
            let next = async {
                match repair {
                    Some(Repair::Differs) => self.repairs.must_restart.cancel(),
                    Some(repair) => return self.finish_repair(repair).await,
                    None => {}
                }
                std::future::pending().await
            };
            tokio::select! {
                next = next => self.repairs.change(repair, next),
                _ = changes.changed() => {}
            }
        }
    }

    /// Gives what follows `repair`.
    async fn finish_repair(&self, repair: Repair) -> Option<Repair> {
        tracing::warn!("{}", problem(repair));
        if repair == Repair::Trusted {
            self.campaign_if_alone().await;
            while self.may_be_put_back() {
                self.store.reaches(self.store.state().index() + 1).await;
            }
            return None;
        }
        let is_alone = async {
            sleep(WAIT_FOR_PEERS).await;
            if !self.is_only_voter().await || self.repairs.has_peers.load(Relaxed) {
                tracing::warn!(
                    "if the other servers are gone for good, or are copies too, stop this one and \
                     run `drover operator raft trust-copy`"
                );
                std::future::pending().await
            }
        };
        tokio::select! {
            () = self.catch_up() => {
                tracing::info!("this server is up to date, and votes again");
                None
            }
            () = is_alone, if repair == Repair::Copied => Some(Repair::Trusted),
        }
    }

    /// Returns once all is applied that a leader had committed, in its own term, when it was heard.
    async fn catch_up(&self) {
        let committed = |metrics: &RaftMetrics<RaftTypes>| {
            let leader = metrics.vote.leader_id;
            metrics
                .cluster_committed
                .filter(|id| id.leader_id == leader && leader.node_id != metrics.id)
        };
        let wait = self.raft.wait(None);
        let caught_up = async {
            let target = committed(&wait.metrics(|now| committed(now).is_some(), "leader").await?);
            wait.metrics(|now| now.last_applied >= target, "caught up").await
        };
        if caught_up.await.is_err() {
            std::future::pending().await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_contradict_each_other_if_their_terms_and_indexes_are_not_in_one_order() {
        let id = |(term, index)| openraft::testing::log_id::<RaftTypes>(term, 1.into(), index);
        let applied = id((2, 10));
        for fits in [(1, 9), (2, 9), (2, 10), (2, 11), (3, 11)] {
            assert!(!contradict(&applied, &id(fits)), "{fits:?}");
        }
        for other in [(3, 9), (1, 10), (3, 10), (1, 11)] {
            assert!(contradict(&applied, &id(other)), "{other:?}");
        }
    }
}
