//! `Rebalance.*`, which is Drover's own. Each method takes either a job or a node pool.

use std::sync::Arc;

use drover_model::{AllocId, Index, JobId, NodeId, Rebalance, RebalancePlan};

use super::{messages, methods};

methods! {
    Read "Rebalance.Plan": Plan => Planned;
    Write "Rebalance.Start": Start => Planned;
    Read "Rebalance.List": List => Rebalances;
    Write "Rebalance.Cancel": Cancel => Rebalances;
}

messages! {
    Plan { #[serde(rename = "JobID")] job_id: Option<JobId>, node_pool: Option<String> }

    Start {
        #[serde(rename = "JobID")] job_id: Option<JobId>,
        node_pool: Option<String>,
        /// Those of the plan that the caller saw, in any order. Any other plan is refused.
        enforce_moves: Option<Vec<SeenMove>>,
    }

    SeenMove {
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        #[serde(rename = "ToNodeID")] to_node_id: NodeId,
    }

    List { #[serde(rename = "JobID")] job_id: Option<JobId>, node_pool: Option<String> }

    Cancel {
        #[serde(rename = "JobID")] job_id: Option<JobId>,
        node_pool: Option<String>,
        /// The highest `CreateIndex` that the caller saw. It is refused if a later one runs.
        enforce_index: Option<Index>,
    }

    Planned { plan: RebalancePlan }

    Rebalances { rebalances: Vec<Arc<Rebalance>> }
}
