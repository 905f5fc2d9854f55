//! What autoscalers read and write. The servers themselves only hold counts to a policy's bounds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{EvalId, Extra, GroupName, Index, Job, JobKey, ScalingPolicyId, Timestamp};

/// How many scaling events a group keeps.
pub const MAX_SCALING_EVENTS: usize = 20;

/// A job's `scaling` block, as a thing of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ScalingPolicy {
    #[serde(rename = "ID")]
    pub id: ScalingPolicyId,
    #[serde(rename = "Type")]
    pub kind: String,
    /// `Namespace`, `Job`, `Group` and perhaps `Task`.
    pub target: BTreeMap<String, String>,
    pub enabled: bool,
    pub min: i64,
    pub max: i64,
    pub policy: Extra,
    pub create_index: Index,
    pub modify_index: Index,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ScalingEvent {
    pub time: Timestamp,
    /// `None` if the event is only a message.
    pub count: Option<u32>,
    pub previous_count: u32,
    pub message: String,
    pub error: bool,
    pub meta: Extra,
    #[serde(rename = "EvalID")]
    pub eval_id: Option<EvalId>,
    pub create_index: Index,
}

/// All that is kept of one job's scaling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobScaling {
    pub job: JobKey,
    pub policies: Vec<ScalingPolicy>,
    /// Newest first.
    pub events: BTreeMap<GroupName, Vec<ScalingEvent>>,
}

impl ScalingPolicy {
    /// Whether it governs the group's count, rather than a task's resources.
    pub fn counts(&self, group: &str) -> bool {
        !self.target.contains_key("Task") && self.target.get("Group").is_some_and(|g| g == group)
    }
}

impl Job {
    /// Its policies, without IDs or indexes. Those of a stopped job are disabled, and a child has
    /// none: its blocks are its parent's.
    pub fn scaling_policies(&self) -> impl Iterator<Item = ScalingPolicy> {
        let groups = self.task_groups.iter().filter(|_| self.parent_id.is_empty());
        let blocks = groups.flat_map(|group| {
            let of_tasks = group.tasks.iter().flat_map(|task| &task.scaling_policies);
            group.scaling.as_deref().into_iter().chain(of_tasks)
        });
        blocks.map(|block| ScalingPolicy {
            kind: block.kind.clone(),
            target: block.target.clone(),
            enabled: block.enabled == Some(true) && !self.stop,
            min: block.min.unwrap_or(0),
            max: block.max.unwrap_or(0),
            policy: block.policy.clone(),
            ..ScalingPolicy::default()
        })
    }
}
