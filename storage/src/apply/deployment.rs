//! A deployment's life cycle, from its first plan to its end.
//!
//! Success, automatic promotion and a revert each happen in the command that causes them. Only the
//! progress deadline needs a clock, and so a watcher.

use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Deployment, DeploymentId, DeploymentStatus, GroupName, Health, Job,
    JobKey, Span, Time, Trigger,
};

use super::Txn;
use crate::{DeploymentAction, EntryVersion, Refusal, Row};

const RUNNING: &str = "Deployment is running";
const NEEDS_PROMOTION: &str = "Deployment is running but requires manual promotion";
const PROMOTES_ITSELF: &str = "Deployment is running pending automatic promotion";
const PAUSED: &str = "Deployment is paused";
const SUCCESSFUL: &str = "Deployment completed successfully";
const JOB_STOPPED: &str = "Cancelled because job is stopped";
const JOB_CHANGED: &str = "Cancelled due to newer version of job";
const NO_NODE_SUITS: &str = "Cancelled because no node suits the job";
const FAILED_BY_OPERATOR: &str = "Deployment marked as failed";
const FAILED_BY_HEALTH: &str = "Failed due to unhealthy allocations";
const FAILED_BY_DEADLINE: &str = "Failed due to progress deadline";

impl Txn<'_> {
    pub(super) fn active_deployment(&self, id: DeploymentId) -> Option<Deployment> {
        let stored = self.state.deployment(id).filter(|found| found.is_active())?;
        Some(self.recounted.get(&id).unwrap_or(stored).clone())
    }

    pub(super) fn put_deployment(&mut self, mut deployment: Deployment) {
        self.recounted.remove(&deployment.id);
        let is_running = deployment.status == DeploymentStatus::Running;
        if is_running
            && deployment.task_groups.is_empty()
            && let Some(gate) = self.state.gate(&deployment.job_key())
        {
            let waiting = gate.awaited().map(|it| format!("Deployment is waiting for {it}"));
            deployment.status_description = waiting.unwrap_or_else(|| RUNNING.to_owned());
        } else if is_running {
            let waits = deployment.task_groups.values().any(|group| group.awaits_promotion());
            let description = match (waits, deployment.promotes_itself()) {
                (false, _) => RUNNING,
                (true, false) => NEEDS_PROMOTION,
                (true, true) => PROMOTES_ITSELF,
            };
            description.clone_into(&mut deployment.status_description);
            self.progressed.insert(deployment.id);
        }
        deployment.modify_index = self.index;
        deployment.modify_time = self.now;
        self.put(Row::Deployment(Arc::new(deployment)));
    }

    fn end_deployment(&mut self, deployment: Deployment, status: DeploymentStatus, why: &str) {
        self.put_deployment(Deployment { status, status_description: why.into(), ..deployment });
    }

    /// Stores a new deployment. Once it has its groups, a plan changes only the desired counts.
    pub(super) fn plan_deployment(&mut self, planned: Deployment) {
        let Some(mut known) = self.active_deployment(planned.id) else {
            let (create_index, create_time) = (self.index, self.now);
            return self.put_deployment(Deployment { create_index, create_time, ..planned });
        };
        if self.state.unplanned_deployment(&known.job_key()).is_some() {
            if planned.task_groups.is_empty() {
                return self.end_deployment(known, DeploymentStatus::Cancelled, NO_NODE_SUITS);
            }
            return self.put_deployment(Deployment { task_groups: planned.task_groups, ..known });
        }
        for (name, group) in &mut known.task_groups {
            let Some(planned) = planned.task_groups.get(name) else { continue };
            if group.is_complete() && planned.desired_total > group.desired_total {
                group.restart_deadline(self.now);
            }
            group.desired_total = planned.desired_total;
            group.desired_canaries = planned.desired_canaries;
        }
        self.put_deployment(known);
    }

    /// Call it before the job's current version is replaced.
    pub(super) fn cancel_deployment(&mut self, key: &JobKey, job_stops: bool) {
        let current = self.state.current_deployment(key);
        if let Some(deployment) = current.and_then(|current| self.active_deployment(current.id)) {
            let why = if job_stops { JOB_STOPPED } else { JOB_CHANGED };
            self.end_deployment(deployment, DeploymentStatus::Cancelled, why);
        }
    }

    /// Takes the steps that follow from the deployment's counts.
    pub(super) fn advance_deployment(&mut self, id: DeploymentId) {
        let running = |deployment: &Deployment| deployment.status == DeploymentStatus::Running;
        let Some(mut deployment) = self.active_deployment(id).filter(running) else { return };
        let mut strict = deployment.task_groups.values();
        if strict.any(|group| group.progress_deadline <= Span::ZERO && group.unhealthy_allocs > 0) {
            return self.auto_fail(deployment, FAILED_BY_HEALTH);
        }
        if deployment.promotes_itself() && self.promote(deployment.clone(), None).is_ok() {
            deployment = self.active_deployment(id).unwrap_or(deployment);
        }
        if deployment.task_groups.values().all(|group| group.is_complete()) {
            if let Some(job) = self.state.job(&deployment.job_key()) {
                self.rewrite_version(Job { stable: true, ..Job::clone(job) });
            }
            self.end_deployment(deployment, DeploymentStatus::Successful, SUCCESSFUL);
        }
    }

    /// Skips those that have made progress since the watcher looked.
    pub(super) fn expire_deployments(&mut self, ids: Vec<DeploymentId>) {
        for id in ids {
            let Some(deployment) = self.active_deployment(id) else { continue };
            if self.state.progress_deadline(&deployment).is_some_and(|due| due <= self.now)
                && !self.excuse_held_stops(id)
            {
                self.auto_fail(deployment, FAILED_BY_DEADLINE);
            }
        }
    }

    pub(super) fn steer_deployment(
        &mut self,
        id: DeploymentId,
        action: DeploymentAction,
    ) -> Result<(), Refusal> {
        self.state.deployment(id).ok_or(Refusal::DeploymentNotFound)?;
        let over = || Refusal::DeploymentOver(action.verb().to_owned());
        let mut deployment = self.active_deployment(id).ok_or_else(over)?;
        let key = deployment.job_key();
        match action {
            DeploymentAction::Promote(groups) => self.promote(deployment, groups.as_deref())?,
            DeploymentAction::Pause => {
                deployment.status = DeploymentStatus::Paused;
                PAUSED.clone_into(&mut deployment.status_description);
                self.put_deployment(deployment);
            }
            DeploymentAction::Resume => {
                deployment.status = DeploymentStatus::Running;
                let begun = deployment.task_groups.values_mut().filter(|g| g.placed_allocs > 0);
                begun.for_each(|group| group.restart_deadline(self.now));
                self.evaluate_deployment(&deployment);
                self.put_deployment(deployment);
            }
            DeploymentAction::Fail if self.state.unplanned_deployment(&key).is_some() => {
                self.fail_gate(&key, FAILED_BY_OPERATOR, true);
            }
            DeploymentAction::Fail => {
                let revert = deployment.task_groups.values().any(|group| group.auto_revert);
                self.fail(deployment, FAILED_BY_OPERATOR, revert);
            }
            DeploymentAction::SetHealth { healthy, unhealthy } => {
                self.set_health(&deployment, &healthy, &unhealthy)?;
            }
        }
        Ok(())
    }

    /// Promotes the named groups, or all.
    fn promote(
        &mut self,
        mut deployment: Deployment,
        names: Option<&[GroupName]>,
    ) -> Result<(), Refusal> {
        let chosen: Vec<_> = (deployment.task_groups.iter_mut())
            .filter(|(name, _)| names.is_none_or(|names| names.contains(name)))
            .filter(|(_, group)| group.awaits_promotion())
            .collect();
        if chosen.is_empty() {
            return Err(Refusal::NoCanaries);
        }
        let mut canaries = Vec::new();
        for (name, group) in chosen {
            let (healthy, desired) = (self.state.healthy_canaries(group), group.desired_canaries);
            if healthy < desired {
                return Err(Refusal::CanariesNotHealthy { group: name.clone(), healthy, desired });
            }
            group.promoted = true;
            group.restart_deadline(self.now);
            canaries.extend_from_slice(&group.placed_canaries);
        }
        self.evaluate_deployment(&deployment);
        self.put_deployment(deployment);

        canaries.retain(|id| self.state.alloc(*id).is_some_and(|alloc| !alloc.is_terminal()));
        let index = self.index;
        for id in canaries {
            self.change_alloc(id, |alloc| {
                alloc.deployment_status.get_or_insert_default().canary = false;
                // Its client swaps the canary tags of its services for the usual ones.
                alloc.alloc_modify_index = index;
            });
        }
        Ok(())
    }

    /// Sets health at an operator's request. One unhealthy allocation fails the deployment at once.
    fn set_health(
        &mut self,
        deployment: &Deployment,
        healthy: &[AllocId],
        unhealthy: &[AllocId],
    ) -> Result<(), Refusal> {
        let member = |id: &AllocId| match self.state.alloc(*id) {
            Some(alloc) if alloc.deployment_id == deployment.id => Ok(alloc.clone()),
            Some(_) => Err(Refusal::OutsideDeployment { alloc: *id, deployment: deployment.id }),
            None => Err(Refusal::AllocNotFound(*id)),
        };
        let allocs = healthy.iter().chain(unhealthy).map(member).collect::<Result<Vec<_>, _>>()?;
        let reverts = |alloc: &Arc<Allocation>| {
            deployment.task_groups.get(&alloc.task_group).is_some_and(|group| group.auto_revert)
        };
        let revert = allocs[healthy.len()..].iter().any(reverts);

        for (position, alloc) in allocs.into_iter().enumerate() {
            let mut alloc = Allocation::clone(&alloc);
            let healthy = Some(position < healthy.len());
            self.record_health(
                &mut alloc,
                Health { healthy, timestamp: Time(self.now), ..Health::default() },
            );
            self.put_alloc(alloc);
        }
        match self.active_deployment(deployment.id).filter(|_| !unhealthy.is_empty()) {
            Some(deployment) => self.fail(deployment, FAILED_BY_HEALTH, revert),
            None => self.evaluate_deployment(deployment),
        }
        Ok(())
    }

    /// Only a group that is behind can ask for a revert.
    fn auto_fail(&mut self, deployment: Deployment, why: &str) {
        let mut groups = deployment.task_groups.values();
        let revert = groups.any(|group| group.auto_revert && self.state.needs_progress(group));
        self.fail(deployment, why, revert);
    }

    pub(super) fn fail(&mut self, deployment: Deployment, why: &str, revert: bool) {
        let key = deployment.job_key();
        let is_failing = |job: &Job| self.state.job(&key).is_some_and(|now| now.same_spec(job));
        let (target, suffix) = match self.state.stable_version(&key).cloned() {
            _ if !revert => (None, String::new()),
            None => (None, " - no stable job version to auto revert to".to_owned()),
            // Otherwise a stable version that has begun to fail would be reverted to without end.
            Some(job) if is_failing(&job) => {
                let same = "as current job has same specification";
                (None, format!(" - not rolling back to stable job version {} {same}", job.version))
            }
            Some(job)
                if self.version >= EntryVersion::V2
                    && self.check_namespace_and_pool(&job).is_err() =>
            {
                let gone = format!("as its node pool {:?} no longer exists", job.node_pool);
                (None, format!(" - not rolling back to stable job version {} {gone}", job.version))
            }
            // Whoever submitted the failed version may be denied that pool.
            Some(job) if self.version >= EntryVersion::V2 && self.left_its_pool(&job) => {
                let left =
                    format!("as the job may have been stopped in node pool {:?}", job.node_pool);
                (None, format!(" - not rolling back to stable job version {} {left}", job.version))
            }
            Some(job) => match self.state.check_namespace_limits(&job) {
                Ok(()) => {
                    let suffix = format!(" - rolling back to job version {}", job.version);
                    (Some(job), suffix)
                }
                Err(why) => {
                    let version = job.version;
                    (None, format!(" - not rolling back to stable job version {version}: {why}"))
                }
            },
        };
        self.end_deployment(deployment.clone(), DeploymentStatus::Failed, &[why, &suffix].concat());
        if let Some(job) = target {
            self.reverted_to = Some(job.version);
            self.add_version(Job::clone(&job));
        }
        self.evaluate_deployment(&deployment);
    }

    /// Whether the job is now in another pool than `stable`, and is not known to have run all along.
    fn left_its_pool(&self, stable: &Job) -> bool {
        let key = stable.key();
        let since = self.state.job_versions(&key).filter(|it| it.version > stable.version);
        let running = since.filter(|it| !it.stop).count() as u64;
        self.state.job(&key).is_some_and(|current| {
            current.node_pool != stable.node_pool && stable.version + running < current.version
        })
    }

    fn evaluate_deployment(&mut self, deployment: &Deployment) {
        if let Some(job) = self.state.job(&deployment.job_key()).cloned() {
            self.evaluate(&job, Trigger::DeploymentWatcher).priority = deployment.eval_priority;
        }
    }
}
