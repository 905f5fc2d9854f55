//! The plan applier's check. Schedulers work side by side, so two can choose the same room.

use std::fmt;

use drover_model::{Allocation, NodeId, Plan, Shortfall};
use drover_storage::State;

use crate::ledger::Ledger;

/// A placement that was dropped from a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub node: NodeId,
    pub reason: RejectionReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RejectionReason {
    NodeRemoved,
    /// The node is not ready, not eligible, or draining.
    NodeClosed,
    NoRoom(Shortfall),
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} {}", self.node, self.reason)
    }
}

impl fmt::Display for RejectionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeRemoved => f.write_str("does not exist"),
            Self::NodeClosed => f.write_str("does not accept work"),
            Self::NoRoom(shortfall) => write!(f, "has no room: {shortfall}"),
        }
    }
}

/// Checks plans one after another, against a state and the plans admitted before.
pub struct PlanCheck {
    ledger: Ledger,
}

impl PlanCheck {
    pub fn new(state: &State) -> Self {
        Self { ledger: Ledger::new(state) }
    }

    /// Returns the part of `plan` that may be committed. A plan that loses a placement loses its
    /// `evals` too, so that its evaluation stays open and is run again.
    pub fn admit(&mut self, mut plan: Plan) -> (Plan, Vec<Rejection>) {
        let mut released: Vec<_> =
            plan.stops.iter().filter_map(|stop| self.ledger.release(stop)).collect();
        let mut rejections = Vec::new();
        plan.placements.retain(|placement| {
            let replaced = placement.replaces.iter().map(|stop| stop.alloc);
            let replaced: Vec<_> = (replaced.chain(placement.alloc.preempted_allocations.clone()))
                .filter_map(|id| self.ledger.release_alloc(id))
                .collect();
            match self.fit(&placement.alloc) {
                Ok(()) => {
                    self.ledger.add(&placement.alloc);
                    released.extend(replaced);
                    true
                }
                Err(reason) => {
                    replaced.iter().for_each(|alloc| self.ledger.add(alloc));
                    rejections.push(Rejection { node: placement.alloc.node_id, reason });
                    false
                }
            }
        });
        // Only this plan may count on its stops: it can still turn out void, and they take time.
        released.iter().for_each(|alloc| self.ledger.add(alloc));

        if !rejections.is_empty() {
            plan.evals.clear();
            plan.followups.clear();
            if self.ledger.state().job(&plan.job).is_some_and(|job| job.all_at_once) {
                plan.placements.drain(..).for_each(|dropped| self.ledger.remove(&dropped.alloc));
            }
            plan.deployment = plan.deployment.take().filter(|_| !plan.is_empty());
        }
        (plan, rejections)
    }

    fn fit(&self, alloc: &Allocation) -> Result<(), RejectionReason> {
        let node = self.ledger.state().node(alloc.node_id).ok_or(RejectionReason::NodeRemoved)?;
        if !node.accepts_work() {
            return Err(RejectionReason::NodeClosed);
        }
        let usage = self.ledger.usage(node.id);
        usage.fit(node, &alloc.allocated_resources).map_err(RejectionReason::NoRoom)
    }
}
