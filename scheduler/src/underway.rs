//! The room that plans on their way to the log will take.
//!
//! Without it, each of several plans made from one state opens nodes of its own. It sways scores and
//! never fit: such a plan may yet be refused, and nothing would wake a job that it had blocked.

use std::collections::HashMap;

use drover_model::{Amounts, NodeId, Plan};

#[derive(Default)]
pub struct Underway(HashMap<NodeId, Amounts>);

/// One plan's part of it.
#[must_use]
pub struct Claim(Vec<(NodeId, Amounts)>);

impl Underway {
    pub fn add(&mut self, plan: &Plan) -> Claim {
        let allocs = plan.placements.iter().map(|placement| &placement.alloc);
        let claim = Vec::from_iter(allocs.map(|it| (it.node_id, it.allocated_resources.peak())));
        for &(node, amounts) in &claim {
            self.0.insert(node, self.on(node).plus(amounts));
        }
        Claim(claim)
    }

    pub fn remove(&mut self, Claim(claim): Claim) {
        for (node, amounts) in claim {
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
