//! The room that plans on their way to the log will take.
//!
//! Without it, each of several plans made from one state would start to fill different nodes. It
//! affects scores but never fit: such a plan may still be rejected, and then nothing would wake a
//! job that it had blocked.

use std::collections::HashMap;
use std::sync::LazyLock;

use drover_model::{Amounts, NodeId, Plan};

#[derive(Default)]
pub struct InFlight(HashMap<NodeId, Amounts>);

/// What one plan added, to be removed when the plan is committed or rejected.
#[must_use]
pub struct InFlightPlan(Vec<(NodeId, Amounts)>);

impl InFlight {
    pub(crate) fn none() -> &'static Self {
        static NONE: LazyLock<InFlight> = LazyLock::new(InFlight::default);
        &NONE
    }

    pub fn add(&mut self, plan: &Plan) -> InFlightPlan {
        let allocs = plan.placements.iter().map(|placement| &placement.alloc);
        let added = Vec::from_iter(allocs.map(|it| (it.node_id, it.allocated_resources.peak())));
        for &(node, amounts) in &added {
            self.0.insert(node, self.on(node).plus(amounts));
        }
        InFlightPlan(added)
    }

    pub fn remove(&mut self, InFlightPlan(added): InFlightPlan) {
        for (node, amounts) in added {
            match self.on(node).minus(amounts) {
                rest if rest == Amounts::default() => self.0.remove(&node),
                rest => self.0.insert(node, rest),
            };
        }
    }

    pub(crate) fn on(&self, node: NodeId) -> Amounts {
        self.0.get(&node).copied().unwrap_or_default()
    }
}
