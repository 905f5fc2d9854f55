//! Who leads, and how far each server has come.
//!
//! openraft goes on naming a leader that is cut off or dead. Here a leader counts only while it is
//! in contact with a quorum, or with this server.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::ServerId;
use drover_storage::{LogId, Peer, RaftTypes, Repair};
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, RaftMetrics, ServerState};

use super::{CONTACT_TIMEOUT, Consensus, LeaderId};

/// Contact starts and lapses without any event, so it is looked for this often.
const CHECK_WITH_LEADER: Duration = Duration::from_millis(100);
const CHECK_WITHOUT_LEADER: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct LeaderView {
    pub leader_id: Option<LeaderId>,
    /// False while a server that started empty has yet to catch up for the first time.
    pub restored: bool,
}

#[derive(Default)]
pub struct RaftStatus {
    pub role: ServerState,
    pub term: u64,
    pub last_log_index: u64,
    pub commit_index: u64,
    pub applied_index: u64,
    pub snapshot_index: u64,
    pub snapshot_term: u64,
    /// The entry that last changed `servers`.
    pub servers_index: u64,
    pub servers: BTreeMap<ServerId, ServerStatus>,
}

/// Only the leader knows how the others are doing.
#[derive(Clone, Debug, Default)]
pub struct ServerStatus {
    pub peer: Peer,
    pub voter: bool,
    pub matched: Option<u64>,
    pub silent_for: Duration,
}

impl Consensus {
    pub fn leader(&self) -> Option<ServerId> {
        self.view.borrow().leader_id.map(|leader_id| leader_id.node_id)
    }

    /// Returns once the leader is as wanted.
    pub async fn leader_is(&self, wanted: impl Fn(Option<ServerId>) -> bool) {
        self.leader_id_is(|leader_id| wanted(leader_id.map(|leader_id| leader_id.node_id))).await;
    }

    pub(crate) async fn leader_id_is(
        &self,
        wanted: impl Fn(Option<LeaderId>) -> bool,
    ) -> Option<LeaderId> {
        let mut view = self.view.subscribe();
        view.wait_for(|view| wanted(view.leader_id)).await.ok()?.leader_id
    }

    /// Whether the state is whole, however old, and may serve stale reads.
    pub fn is_restored(&self) -> bool {
        self.view.borrow().restored
    }

    /// The time since the leader was heard from; zero on the leader, `None` if it never was.
    pub fn last_contact(&self) -> Option<Duration> {
        if self.leader() == Some(self.identity.id) {
            return Some(Duration::ZERO);
        }
        self.inbound.last_contact()
    }

    /// Whether this server leads and has just heard from a quorum. It looks afresh, so it is right
    /// even in the first moment after a stall.
    pub(crate) fn has_quorum(&self) -> bool {
        has_quorum(&self.raft.metrics().borrow_watched())
    }

    /// Whether a change of voters is half done, so that the old and the new both need a majority.
    pub(crate) fn is_changing_voters(&self) -> bool {
        let metrics = self.raft.metrics();
        metrics.borrow_watched().membership_config.membership().get_joint_config().len() > 1
    }

    pub(crate) fn has_just_lost_a_server(&self) -> bool {
        let just_now = CONTACT_TIMEOUT..CONTACT_TIMEOUT * 3;
        self.status().servers.values().any(|server| just_now.contains(&server.silent_for))
    }

    /// Whether the voters other than `id` would form a quorum by themselves.
    pub(crate) fn can_do_without(&self, id: ServerId) -> bool {
        let mut rest = self.status().servers;
        rest.retain(|other, server| server.voter && *other != id);
        rest.values().filter(|server| server.silent_for < CONTACT_TIMEOUT).count() > rest.len() / 2
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.raft.metrics().borrow_watched().running_state.is_err()
    }

    /// Resolves with the reason if Raft stops, as it does when the disk fails.
    pub async fn failed(&self) -> String {
        let mut metrics = self.raft.metrics();
        loop {
            if let Err(fatal) = &metrics.borrow_watched().running_state {
                return fatal.to_string();
            }
            if metrics.changed().await.is_err() && metrics.borrow_watched().running_state.is_ok() {
                return "Raft has stopped".to_owned();
            }
        }
    }

    pub fn status(&self) -> RaftStatus {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        let servers = membership.nodes().map(|(id, peer)| {
            let matched = metrics.replication.as_ref().and_then(|all| *all.get(id)?);
            let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(id)?);
            let silent_for = match heard {
                _ if *id == metrics.id => Duration::ZERO,
                Some(at) => at.elapsed(),
                None => Duration::MAX,
            };
            let voter = membership.voter_ids().any(|voter| voter == *id);
            (
                *id,
                ServerStatus {
                    peer: peer.clone(),
                    voter,
                    matched: matched.map(|id| id.index),
                    silent_for,
                },
            )
        });
        let index = |id: Option<LogId>| id.map_or(0, |id| id.index);
        RaftStatus {
            role: metrics.state,
            term: metrics.current_term,
            last_log_index: metrics.last_log_index.unwrap_or(0),
            commit_index: index(metrics.local_committed),
            applied_index: index(metrics.last_applied),
            snapshot_index: index(metrics.snapshot),
            snapshot_term: metrics.snapshot.map_or(0, |id| id.leader_id.term),
            servers_index: index(*metrics.membership_config.log_id()),
            servers: servers.collect(),
        }
    }

    pub(super) async fn follow_view(self) {
        let mut elections = self.raft.server_metrics();
        loop {
            let now = self.current_view();
            self.view.send_if_modified(|view| std::mem::replace(view, now) != now);
            let pause =
                if now.leader_id.is_some() { CHECK_WITH_LEADER } else { CHECK_WITHOUT_LEADER };
            if let Ok(Err(_stopped)) = tokio::time::timeout(pause, elections.changed()).await {
                self.view.send_modify(|view| view.leader_id = None);
                return;
            }
        }
    }

    fn current_view(&self) -> LeaderView {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let in_contact = if metrics.vote.leader_id.node_id == metrics.id {
            has_quorum(&metrics)
        } else {
            self.inbound.last_contact().is_some_and(|since| since < CONTACT_TIMEOUT)
        };
        let caught_up =
            metrics.cluster_committed.is_some_and(|id| metrics.last_applied >= Some(id));
        let agrees = self.repairs.current() != Some(Repair::Differs);
        LeaderView {
            leader_id: (agrees && metrics.vote.committed && in_contact)
                .then_some(metrics.vote.leader_id),
            restored: agrees && (self.is_restored() || caught_up),
        }
    }
}

fn has_quorum(metrics: &RaftMetrics<RaftTypes>) -> bool {
    let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
    let fresh = metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < CONTACT_TIMEOUT);
    metrics.state == ServerState::Leader && (alone || fresh)
}
