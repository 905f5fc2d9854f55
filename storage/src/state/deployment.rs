//! Deployments, and when each has to have made progress.

use std::collections::HashSet;
use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{
    Allocation, Deployment, DeploymentGroup, DeploymentId, DeploymentStatus, Index, JobKey,
    Timestamp,
};

use super::State;
use crate::Topic;

impl State {
    pub fn deployment(&self, id: DeploymentId) -> Option<&Arc<Deployment>> {
        self.deployments.get(&id)
    }

    pub fn deployments(
        &self,
        ids: impl RangeBounds<DeploymentId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Deployment>> {
        self.deployments.range(ids).map(|(_, deployment)| deployment)
    }

    /// Newest first.
    pub fn job_deployments(
        &self,
        key: &JobKey,
    ) -> impl Iterator<Item = &Arc<Deployment>> + use<'_> {
        let versions = self.deployments_by_job.range((key.clone(), 0)..=(key.clone(), Index::MAX));
        versions.rev().filter_map(|(_, id)| self.deployment(*id))
    }

    /// The deployment of the job's current version. No other can be active.
    pub fn current_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        let version = (key.clone(), self.job_record(key)?.job_modify_index);
        self.deployment(*self.deployments_by_job.get(&version)?)
    }

    pub fn running_deployments(&self) -> impl Iterator<Item = &Arc<Deployment>> {
        self.running_deployments.iter().filter_map(|id| self.deployment(*id))
    }

    pub fn deployment_allocs<'a>(
        &'a self,
        deployment: &'a Deployment,
    ) -> impl Iterator<Item = &'a Arc<Allocation>> {
        self.job_allocs(&deployment.job_key()).filter(|alloc| alloc.deployment_id == deployment.id)
    }

    /// When the deployment fails, unless it makes progress first.
    pub fn progress_deadline(&self, deployment: &Deployment) -> Option<Timestamp> {
        let groups = deployment.task_groups.values().filter(|group| self.owes_progress(group));
        let first = groups.filter_map(|group| group.require_progress_by.get()).min();
        first.filter(|_| deployment.status == DeploymentStatus::Running)
    }

    /// A group whose canaries are healthy may wait for its promotion as long as it likes.
    pub(crate) fn owes_progress(&self, group: &DeploymentGroup) -> bool {
        if group.awaits_promotion() {
            self.healthy_canaries(group) < group.desired_canaries
        } else {
            !group.is_complete()
        }
    }

    pub(crate) fn healthy_canaries(&self, group: &DeploymentGroup) -> u32 {
        let canaries = group.placed_canaries.iter().filter_map(|id| self.alloc(*id));
        canaries.filter(|canary| canary.is_proven()).count() as u32
    }

    pub(super) fn set_deployment(
        &mut self,
        id: DeploymentId,
        new: Option<Arc<Deployment>>,
        topics: &mut HashSet<Topic>,
    ) {
        let old = self.deployments.remove(&id);
        let Some(either) = new.as_ref().or(old.as_ref()) else { return };
        self.by_age.deployments.note(id, [&old, &new].map(|row| Some(row.as_ref()?.create_index)));
        let version = (either.job_key(), either.job_modify_index);
        self.change_job(&version.0, topics, |_| {});
        self.running_deployments.remove(&id);
        match new {
            Some(deployment) => {
                if deployment.status == DeploymentStatus::Running {
                    self.running_deployments.insert(id);
                }
                self.deployments_by_job.insert(version, id);
                self.deployments.insert(id, deployment);
            }
            None => drop(self.deployments_by_job.remove(&version)),
        }
        self.touch(Topic::Deployments, topics);
        topics.insert(Topic::Deployment(id));
    }
}
