//! Deployments, and the deadlines by which they must make progress.

use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{
    Allocation, Deployment, DeploymentGroup, DeploymentId, DeploymentStatus, Index, JobKey,
    Timestamp,
};
use imbl::{OrdMap, OrdSet};

use super::{EventTopic, EventType, Row, RowChange, State, Topic, Topics};
use crate::event::{Events, job_event};
use crate::{EventPayload, EventSubject};

pub(super) const EVENTS: Events<Arc<Deployment>> = Events {
    written: |it, cause| {
        let applies = |cause| it.is_active() || cause == EventType::DeploymentPromotion;
        job_event(EventTopic::Deployment, cause, EventType::DeploymentStatusUpdate, applies)
    },
    subject: |it| {
        let subject = EventSubject::new(it.id, EventPayload::Row(Row::Deployment(it.clone())));
        Some(subject.within(&it.namespace).also(&it.job_id))
    },
    ..Events::NONE
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    by_age: OrdSet<(Index, DeploymentId)>,
    /// By job version.
    by_job: OrdMap<(JobKey, Index), DeploymentId>,
    running: OrdSet<DeploymentId>,
}

impl State {
    pub fn deployment(&self, id: DeploymentId) -> Option<&Arc<Deployment>> {
        self.deployments.get(&id)
    }

    /// From the oldest to the newest, so that a page of a list needs no sorting.
    pub fn deployments_by_age(
        &self,
        ages: impl RangeBounds<(Index, DeploymentId)>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Deployment>> {
        self.deployments.indexes.by_age.range(ages).filter_map(|(_, id)| self.deployment(*id))
    }

    /// Newest first.
    pub fn job_deployments(
        &self,
        key: &JobKey,
    ) -> impl Iterator<Item = &Arc<Deployment>> + use<'_> {
        let versions =
            self.deployments.indexes.by_job.range((key.clone(), 0)..=(key.clone(), Index::MAX));
        versions.rev().filter_map(|(_, id)| self.deployment(*id))
    }

    /// The deployment of the job's current version. No other can be active.
    pub fn current_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        let version = (key.clone(), self.job_record(key)?.job_modify_index);
        self.deployment(*self.deployments.indexes.by_job.get(&version)?)
    }

    pub fn running_deployments(&self) -> impl Iterator<Item = &Arc<Deployment>> {
        self.deployments.indexes.running.iter().filter_map(|id| self.deployment(*id))
    }

    pub fn deployment_allocs<'a>(
        &'a self,
        deployment: &'a Deployment,
    ) -> impl Iterator<Item = &'a Arc<Allocation>> {
        self.job_allocs(&deployment.job_key()).filter(|alloc| alloc.deployment_id == deployment.id)
    }

    /// When the deployment fails, unless it makes progress first.
    pub fn progress_deadline(&self, deployment: &Deployment) -> Option<Timestamp> {
        let groups = deployment.task_groups.values().filter(|group| self.needs_progress(group));
        let first = groups.filter_map(|group| group.require_progress_by.get()).min();
        first.filter(|_| deployment.status == DeploymentStatus::Running)
    }

    /// A group whose canaries are healthy may wait for its promotion as long as it likes.
    pub(crate) fn needs_progress(&self, group: &DeploymentGroup) -> bool {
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

    pub(super) fn deployment_changed(
        &mut self,
        change: RowChange<Arc<Deployment>>,
        topics: &mut Topics,
    ) {
        let (id, indexes) = (change.row.id, &mut self.deployments.indexes);
        change.update_set(&mut indexes.by_age, |it| Some((it.create_index, id)));
        change
            .update_map(&mut indexes.by_job, |it| Some(((it.job_key(), it.job_modify_index), id)));
        change.update_set(&mut indexes.running, |it| {
            (it.status == DeploymentStatus::Running).then_some(id)
        });
        self.change_job(&change.row.job_key(), topics, |_| {});
        topics.insert(Topic::Deployment(id));
    }
}
