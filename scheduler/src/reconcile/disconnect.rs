//! The `disconnect` block: how long a cut-off allocation is waited for, and who stays if it returns.

use drover_model::{Allocation, ClientStatus, NodeStatus, Reconcile, Span, Stop, Timestamp};
use drover_storage::State;

use super::classify::{AllocClass, GroupAllocs};
use super::{NOT_NEEDED, Reconciler, is_finished, stop};

const RECONNECTED: &str = "alloc not needed due to disconnected client reconnect";

/// The class of a live allocation that is cut off, if it is still expected back.
pub fn absence(state: &State, alloc: &Allocation, now: Timestamp) -> Option<AllocClass> {
    let (since, disconnect) = alloc.disconnected_at.zip(state.disconnect_of(alloc))?;
    let node = state.node(alloc.node_id).filter(|_| !alloc.desired_transition.migrate)?;
    if !disconnect.replace {
        return Some(AllocClass::Irreplaceable);
    }
    let lost_at = since + disconnect.lost_after;
    // A job that runs on every node has no reschedule policy, and no replacement.
    let policy = state.job_of(alloc)?.group(&alloc.task_group)?.reschedule_policy;
    let replaced_at = policy.map_or(lost_at, |policy| lost_at.min(since + policy.delay));
    // A client heartbeats before it reports, and could be given the replacement in between.
    let class = match node.status {
        NodeStatus::Ready => AllocClass::Reconnecting { lost_at },
        _ => AllocClass::Disconnected { replaced_at, lost_at },
    };
    (disconnect.awaits_return() && now < lost_at).then_some(class)
}

/// When the client of a lost allocation stops it by itself, if that is yet to come. A replacement
/// before then could run beside it.
pub fn stops_itself_at(state: &State, alloc: &Allocation, now: Timestamp) -> Option<Timestamp> {
    let after = state.disconnect_of(alloc)?.stop_on_client_after.filter(|s| *s > Span::ZERO)?;
    let is_unconfirmed = alloc.holds_resources() || alloc.client_status == ClientStatus::Lost;
    Some(alloc.disconnected_at? + after).filter(|at| now < *at && is_unconfirmed)
}

fn has_returned(alloc: &Allocation) -> bool {
    alloc.disconnected_at.is_some() && !alloc.is_terminal()
}

impl<'a> Reconciler<'a, '_> {
    /// Leaves one holder in each slot that an allocation has returned to.
    pub(super) fn resolve_reconnects(&mut self, holders: &mut Vec<&'a Allocation>) {
        if !holders.iter().any(|alloc| has_returned(alloc)) {
            return;
        }
        let on_every_node = self.job.kind.on_every_node();
        holders.sort_by_key(|&alloc| (&alloc.name, alloc.create_index));
        for slot in std::mem::take(holders).chunk_by(|a, b| a.name == b.name && !on_every_node) {
            if !slot.iter().any(|alloc| has_returned(alloc)) {
                holders.extend(slot);
                continue;
            }
            let mut kept = slot[0];
            for &later in &slot[1..] {
                if self.keeps_original(kept, later) {
                    self.changes.stops.push(stop(later, RECONNECTED));
                } else {
                    self.changes.stops.push(stop(kept, RECONNECTED));
                    kept = later;
                }
            }
            self.changes.reconnected.extend(has_returned(kept).then_some(kept.id));
            holders.push(kept);
        }
    }

    /// A canary can take the slot of one that must not be replaced, and its promotion updates that too.
    pub(super) fn give_up_superseded(&mut self, members: &mut GroupAllocs<'a>) {
        let is_superseded = |absent: &mut &Allocation| {
            self.state.disconnect_of(absent).is_some_and(|it| !it.replace)
                && !absent.is_terminal()
                && members.holders.iter().any(|holder| {
                    holder.slot() == absent.slot()
                        && holder.job_modify_index > absent.job_modify_index
                        && !holder.is_terminal()
                })
        };
        let superseded = Vec::from_iter(members.awaited.extract_if(.., is_superseded));
        let lose = |alloc| Stop { lost: true, ..stop(alloc, NOT_NEEDED) };
        self.changes.stops.extend(superseded.into_iter().map(lose));
    }

    fn keeps_original(&self, original: &Allocation, replacement: &Allocation) -> bool {
        if self.has_crashed(original) || self.has_crashed(replacement) {
            return self.has_crashed(replacement);
        }
        if is_finished(replacement) || replacement.job_modify_index > original.job_modify_index {
            return false;
        }
        match self.group.disconnect.unwrap_or_default().reconcile {
            Reconcile::KeepOriginal => true,
            Reconcile::KeepReplacement => false,
            _ if replacement.client_status != ClientStatus::Running => true,
            Reconcile::BestScore => score(original) >= score(replacement),
            Reconcile::LongestRunning => running_since(original) <= running_since(replacement),
        }
    }
}

fn score(alloc: &Allocation) -> f64 {
    let mut scores = alloc.metrics.score_meta_data.iter();
    scores.find(|score| score.node_id == alloc.node_id).map_or(0.0, |score| score.norm_score)
}

/// When the last of its tasks started or restarted.
fn running_since(alloc: &Allocation) -> Timestamp {
    let starts = alloc.task_states.values().map(|task| task.started_at.max(task.last_restart).0);
    starts.max().unwrap_or(alloc.create_time)
}
