//! What operators do to a node.

use std::time::Duration;

use drover_model::{DrainStrategy, NodeId, Span};
use drover_rpc::methods::node::UpdateDrain;
use rand::{random_range, random_ratio};

use super::Operator;
use crate::workload::any;
use crate::world::now;

/// From too short to be missed, to longer than most jobs wait.
const OUTAGE_SECONDS: std::ops::Range<u64> = 3..20;

impl Operator {
    /// Only of the first three nodes, so that work on the others has no such excuse to end.
    pub(super) async fn drain(&self, node_id: NodeId) {
        if self.nodes[..3].iter().all(|node| node.id() != node_id) {
            return;
        }
        let strategy = DrainStrategy {
            deadline: any(&[Span(-1), Span::secs(8), Span::ZERO, Span::ZERO]),
            ignore_system_jobs: random_ratio(1, 4),
            ..DrainStrategy::default()
        };
        let drain = UpdateDrain { node_id, drain_strategy: Some(strategy), ..Default::default() };
        self.attempt(&drain).await;
    }

    /// Cancels a drain if there is one, and lets the node take work again.
    pub(super) async fn undrain(&self, node_id: NodeId) {
        self.attempt(&UpdateDrain { node_id, mark_eligible: true, ..Default::default() }).await;
    }

    pub(super) fn disconnect(&self, node: NodeId) {
        self.node(node).caller.cut_off(self.end_of_outage());
    }

    pub(super) fn restart_agent(&self, node: NodeId) {
        self.node(node).stop_agent(self.end_of_outage());
    }

    fn end_of_outage(&self) -> Duration {
        (now() + Duration::from_secs(random_range(OUTAGE_SECONDS))).min(self.calm)
    }
}
