//! Allocations: one task group placed on one node.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::keyword::keywords;
use crate::{
    AllocId, AllocName, AllocatedResources, DeploymentId, EvalId, Extra, GroupName,
    HostVolumeMount, Index, JobId, JobKey, JobType, Namespace, NodeId, PlacementMetrics, SharedMap,
    Slot, Span, Time, Timestamp,
};

keywords! {
    /// What the servers want of an allocation.
    DesiredStatus "invalid desired status" {
        Run = "run",
        Stop = "stop",
        Evict = "evict",
    }

    /// What became of an allocation on its node.
    ClientStatus "invalid client status" {
        Pending = "pending",
        Running = "running",
        Complete = "complete",
        Failed = "failed",
        Lost = "lost",
        Unknown = "unknown",
    }

    TaskStatus "invalid task state" {
        Pending = "pending",
        Running = "running",
        Dead = "dead",
    }
}

impl ClientStatus {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(rename = "ID")]
    pub id: AllocId,
    pub name: AllocName,
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    /// Names the job version that it runs, which is stored once for all its allocations.
    pub job_modify_index: Index,
    pub task_group: GroupName,
    #[serde(rename = "EvalID")]
    pub eval_id: EvalId,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub node_name: String,
    pub allocated_resources: Arc<AllocatedResources>,
    pub metrics: Arc<PlacementMetrics>,
    /// The dynamic host volumes that it was placed on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_volume_mounts: Vec<HostVolumeMount>,
    pub desired_status: DesiredStatus,
    pub desired_description: String,
    pub desired_transition: DesiredTransition,
    pub client_status: ClientStatus,
    pub client_description: String,
    pub task_states: SharedMap<TaskState>,
    /// The deployment that was active when it was placed or last updated.
    #[serde(rename = "DeploymentID")]
    pub deployment_id: DeploymentId,
    pub deployment_status: Option<Health>,
    pub network_status: Option<Arc<NetworkStatus>>,
    pub previous_allocation: AllocId,
    pub next_allocation: AllocId,
    /// The allocations that it preempted. Its client starts it once they have stopped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preempted_allocations: Vec<AllocId>,
    #[serde(skip_serializing_if = "AllocId::is_unset")]
    pub preempted_by_allocation: AllocId,
    #[serde(rename = "FollowupEvalID")]
    pub followup_eval_id: EvalId,
    pub reschedule_tracker: Option<RescheduleTracker>,
    /// When its node fell silent, if its group has a `disconnect` block. The scheduler clears it
    /// once it has chosen between the allocation and its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disconnected_at: Option<Timestamp>,
    /// It comes from a restored snapshot, and its client has not reported it since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_report: bool,
    /// It is to stop, but its node is not told so until callers have left its services.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stop_held: bool,
    /// The end that its record in the history has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    pub create_index: Index,
    pub modify_index: Index,
    /// Rises only for changes that the client has to fetch.
    pub alloc_modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}

impl Allocation {
    pub fn job_key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.job_id.clone() }
    }

    pub fn slot(&self) -> Slot {
        self.name.slot()
    }

    /// Whether the servers or the client have ended it.
    pub fn is_terminal(&self) -> bool {
        self.desired_status != DesiredStatus::Run || self.client_status.is_terminal()
    }

    /// Whether it takes up room on its node. One that is told to stop does until it has stopped.
    pub fn holds_resources(&self) -> bool {
        !self.client_status.is_terminal()
    }

    /// A stock client reports one that it has killed for its `max_run_duration` as complete.
    pub fn ran_out_of_time(&self) -> bool {
        self.client_status == ClientStatus::Complete
            && self.client_description == "allocation exceeded max_run_duration"
    }

    /// Whether its client found it healthy, or `None` until the client has decided.
    pub fn healthy(&self) -> Option<bool> {
        self.deployment_status.as_ref().and_then(|health| health.healthy)
    }

    /// Whether its deployment can count on it: it was found healthy, and is known to go on.
    pub fn is_proven(&self) -> bool {
        self.healthy() == Some(true)
            && !self.is_terminal()
            && self.client_status != ClientStatus::Unknown
    }

    /// Whether it is a canary that has not been promoted.
    pub fn is_canary(&self) -> bool {
        self.deployment_status.as_ref().is_some_and(|health| health.canary)
    }

    /// Whether it is doing its work. Clients judge health only in service jobs and deployments.
    pub fn is_available(&self, kind: JobType) -> bool {
        let is_judged = kind == JobType::Service || !self.deployment_id.is_unset();
        let verdict = self.deployment_status.as_ref().and_then(Health::last_reported);
        self.desired_status == DesiredStatus::Run
            && self.client_status == ClientStatus::Running
            && (!is_judged || verdict == Some(true))
    }
}

/// What the servers have asked the scheduler to do with an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DesiredTransition {
    /// Stop it and place a replacement: set by a drain and by `alloc stop`.
    pub migrate: bool,
    /// Place a replacement and leave it running: set by a drain that starts first, and by a
    /// rebalance.
    #[serde(rename = "HandOver")]
    pub start_first: bool,
    /// The only node for that replacement, if a rebalance asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub move_to: Option<NodeId>,
    /// Replace it though its reschedule policy says no, or not yet.
    pub force_reschedule: bool,
    pub no_shutdown_delay: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Health {
    pub healthy: Option<bool>,
    /// When its health was last reported, by the client's clock.
    pub timestamp: Time,
    pub canary: bool,
    /// Its health before an update in place, which counts until the client reports again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was_healthy: Option<bool>,
    pub modify_index: Index,
}

impl Health {
    pub fn last_reported(&self) -> Option<bool> {
        self.healthy.or(self.was_healthy)
    }
}

/// The network that the client made for it, if any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NetworkStatus {
    pub interface_name: String,
    pub address: String,
    #[serde(rename = "AddressIPv6")]
    pub address_ipv6: String,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RescheduleTracker {
    pub events: Vec<RescheduleEvent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RescheduleEvent {
    pub reschedule_time: Timestamp,
    #[serde(rename = "PrevAllocID")]
    pub prev_alloc_id: AllocId,
    #[serde(rename = "PrevNodeID")]
    pub prev_node_id: NodeId,
    pub delay: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskState {
    pub state: TaskStatus,
    pub failed: bool,
    pub restarts: u64,
    pub last_restart: Time,
    pub started_at: Time,
    pub finished_at: Time,
    pub events: Vec<TaskEvent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskEvent {
    #[serde(rename = "Type")]
    pub kind: String,
    pub time: Timestamp,
    pub message: String,
    pub display_message: String,
    pub details: SharedMap,
    pub fails_task: bool,
    pub exit_code: i64,
    pub signal: i64,
    /// Clients send about twenty other fields with each event, nearly all of them empty.
    #[serde(flatten, deserialize_with = "without_empty")]
    pub extra: Extra,
}

fn without_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Extra, D::Error> {
    let fields = Extra::deserialize(deserializer)?;
    let is_empty = |value: &Value| *value == 0 || *value == "" || *value == false;
    Ok(fields.into_iter().filter(|(_, value)| !is_empty(value)).collect())
}

/// The part of an allocation that its client reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AllocReport {
    #[serde(rename = "ID")]
    pub id: AllocId,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub client_status: ClientStatus,
    pub client_description: String,
    pub task_states: SharedMap<TaskState>,
    pub deployment_status: Option<Health>,
    pub network_status: Option<Arc<NetworkStatus>>,
}
