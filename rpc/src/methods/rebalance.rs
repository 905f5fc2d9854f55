//! `Rebalance.*`, which is Drover's own. Each method takes either a job or a node pool.

use std::sync::Arc;

use drover_model::{JobId, Rebalance, RebalancePlan};

use super::{messages, methods};

methods! {
    Read "Rebalance.Plan": Plan => Planned;
    Write "Rebalance.Start": Start => Planned;
    Read "Rebalance.List": List => Rebalances;
    Write "Rebalance.Cancel": Cancel => Rebalances;
}

messages! {
    Plan { #[serde(rename = "JobID")] job_id: Option<JobId>, node_pool: Option<String> }

    Start { #[serde(rename = "JobID")] job_id: Option<JobId>, node_pool: Option<String> }

    List { #[serde(rename = "JobID")] job_id: Option<JobId>, node_pool: Option<String> }

    Cancel { #[serde(rename = "JobID")] job_id: Option<JobId>, node_pool: Option<String> }

    Planned { plan: RebalancePlan }

    Rebalances { rebalances: Vec<Arc<Rebalance>> }
}
