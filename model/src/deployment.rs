//! Deployments: the progress of one job version towards replacing the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    AllocId, DeploymentId, GroupName, Index, Job, JobId, JobKey, Namespace, Span, Time, Timestamp,
    UpdateStrategy,
};

keywords! {
    DeploymentStatus "invalid deployment status" {
        Running = "running",
        Paused = "paused",
        Successful = "successful",
        Failed = "failed",
        /// Its job changed or stopped first.
        Cancelled = "cancelled",
    }
}

/// A job version has at most one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Deployment {
    #[serde(rename = "ID")]
    pub id: DeploymentId,
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub job_version: u64,
    pub job_modify_index: Index,
    /// Always equal to `job_modify_index`. Nomad's API has both.
    pub job_spec_modify_index: Index,
    pub job_create_index: Index,
    pub eval_priority: i32,
    /// The groups that roll. One with `max_parallel = 0` does not.
    pub task_groups: BTreeMap<GroupName, DeploymentGroup>,
    pub status: DeploymentStatus,
    pub status_description: String,
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DeploymentGroup {
    pub auto_revert: bool,
    pub auto_promote: bool,
    pub promoted: bool,
    pub desired_canaries: u32,
    pub desired_total: u32,
    pub placed_canaries: Vec<AllocId>,
    pub placed_allocs: u32,
    /// Those that were found healthy and still run.
    pub healthy_allocs: u32,
    pub unhealthy_allocs: u32,
    /// Zero fails the deployment at its first unhealthy allocation.
    pub progress_deadline: Span,
    /// Unset until the first allocation joins.
    pub require_progress_by: Time,
}

impl Deployment {
    /// A running deployment without groups. It gets its indexes and times when it is stored.
    pub fn new(id: DeploymentId, job: &Job, eval_priority: i32) -> Self {
        Self {
            id,
            namespace: job.namespace.clone(),
            job_id: job.id.clone(),
            job_version: job.version,
            job_modify_index: job.job_modify_index,
            job_spec_modify_index: job.job_modify_index,
            job_create_index: job.create_index,
            eval_priority,
            ..Self::default()
        }
    }

    pub fn job_key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.job_id.clone() }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.status, DeploymentStatus::Running | DeploymentStatus::Paused)
    }

    /// Whether it has canaries to promote, and needs no operator for any of them.
    pub fn promotes_itself(&self) -> bool {
        let mut waiting = self.task_groups.values().filter(|g| g.awaits_promotion()).peekable();
        waiting.peek().is_some() && waiting.all(|group| group.auto_promote)
    }
}

impl DeploymentGroup {
    pub fn new(update: &UpdateStrategy) -> Self {
        Self {
            auto_revert: update.auto_revert,
            auto_promote: update.auto_promote,
            progress_deadline: update.progress_deadline,
            ..Self::default()
        }
    }

    pub fn awaits_promotion(&self) -> bool {
        self.desired_canaries > 0 && !self.promoted
    }

    pub fn is_complete(&self) -> bool {
        !self.awaits_promotion() && self.healthy_allocs >= self.desired_total
    }

    /// Gives the group its whole progress deadline again.
    pub fn restart_deadline(&mut self, now: Timestamp) {
        if self.progress_deadline > Span::ZERO {
            self.require_progress_by = Time(now + self.progress_deadline);
        }
    }
}
