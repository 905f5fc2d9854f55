//! Evaluations: requests to bring a job's allocations in line with the job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    DeploymentId, EvalId, GroupName, Index, Job, JobId, JobKey, JobType, Namespace, NodeId,
    QuotaName, SharedMap, Time, Timestamp,
};

keywords! {
    EvalStatus "invalid evaluation status" {
        Pending = "pending",
        /// Waits for room in the cluster.
        Blocked = "blocked",
        Complete = "complete",
        Failed = "failed",
        Canceled = "canceled",
    }

    Trigger "invalid evaluation trigger" {
        JobRegister = "job-register",
        JobDeregister = "job-deregister",
        NodeUpdate = "node-update",
        NodeDrain = "node-drain",
        AllocStop = "alloc-stop",
        AllocFailure = "alloc-failure",
        QueuedAllocs = "queued-allocs",
        PeriodicJob = "periodic-job",
        Preemption = "preemption",
        RollingUpdate = "rolling-update",
        DeploymentWatcher = "deployment-watcher",
        JobScaling = "job-scaling",
        DisconnectTimeout = "max-disconnect-timeout",
        Reconnect = "reconnect",
        Rebalance = "rebalance",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Evaluation {
    #[serde(rename = "ID")]
    pub id: EvalId,
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub job_modify_index: Index,
    #[serde(rename = "Type")]
    pub kind: JobType,
    pub priority: i32,
    pub triggered_by: Trigger,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    /// The deployment of the version that was evaluated, which `job run` goes on to follow.
    #[serde(rename = "DeploymentID")]
    pub deployment_id: DeploymentId,
    pub status: EvalStatus,
    pub status_description: String,
    pub wait_until: Time,
    pub previous_eval: EvalId,
    pub blocked_eval: EvalId,
    #[serde(rename = "FailedTGAllocs")]
    pub failed_groups: BTreeMap<GroupName, PlacementMetrics>,
    pub queued_allocations: BTreeMap<GroupName, u32>,
    /// The quota that holds some of them back.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub quota_limit_reached: QuotaName,
    /// The state that the scheduler saw. A blocked evaluation waits for capacity freed after it.
    pub snapshot_index: Index,
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}

impl Evaluation {
    /// A pending evaluation of `job`. It gets its indexes when it is stored.
    pub fn new(id: EvalId, job: &Job, triggered_by: Trigger, now: Timestamp) -> Self {
        Self {
            id,
            namespace: job.namespace.clone(),
            job_id: job.id.clone(),
            job_modify_index: job.job_modify_index,
            kind: job.kind,
            priority: job.priority,
            triggered_by,
            create_time: now,
            modify_time: now,
            ..Self::default()
        }
    }

    pub fn job_key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.job_id.clone() }
    }

    /// Whether a scheduler has yet to finish with it.
    pub fn is_open(&self) -> bool {
        matches!(self.status, EvalStatus::Pending | EvalStatus::Blocked)
    }
}

/// How a node was chosen for an allocation, or why none was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PlacementMetrics {
    pub node_pool: String,
    pub nodes_in_pool: u32,
    /// By datacenter.
    pub nodes_available: BTreeMap<String, u32>,
    pub nodes_evaluated: u32,
    pub nodes_filtered: u32,
    pub class_filtered: BTreeMap<String, u32>,
    pub constraint_filtered: BTreeMap<String, u32>,
    pub nodes_exhausted: u32,
    pub class_exhausted: BTreeMap<String, u32>,
    pub dimension_exhausted: BTreeMap<String, u32>,
    /// By how much the allocations that wait would exceed the namespace's quota.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quota_exhausted: Vec<String>,
    pub score_meta_data: Vec<NodeScore>,
    /// How many more allocations of the group failed in the same way.
    pub coalesced_failures: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeScore {
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub norm_score: f64,
    pub scores: SharedMap<f64>,
}
