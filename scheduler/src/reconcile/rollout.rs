//! What the job's deployment lets a group do, and which version fills its gaps meanwhile.

use drover_model::{
    Allocation, Deployment, DeploymentGroup, DeploymentId, DeploymentStatus, Evaluation, Job,
};
use drover_storage::State;

use super::update::{Updates, runs_the_same};
use super::{Cause, GroupAllocs, GroupRequest, PlacementRequest, Reconciler, is_finished};

/// The deployment of the job's version. If the version has yet to run anywhere, a new one without
/// ID or groups.
pub fn deployment(
    state: &State,
    eval: &Evaluation,
    job: &Job,
    is_superseded: bool,
) -> Option<Deployment> {
    let key = job.key();
    if is_superseded {
        let own =
            state.job_deployments(&key).find(|it| it.job_modify_index == job.job_modify_index);
        return own.map(|ended| Deployment::clone(ended));
    }
    match state.current_deployment(&key).filter(|_| state.unplanned_deployment(&key).is_none()) {
        Some(known) => Some(Deployment::clone(known)),
        None if job.kind.runs_to_completion() || state.version_is_in_use(job) => None,
        None => Some(Deployment::new(DeploymentId::default(), job, eval.priority)),
    }
}

/// Whether the version was made by the command that failed the deployment before it.
fn is_automatic_revert(state: &State, job: &Job) -> bool {
    let mut deployments = state.job_deployments(&job.key());
    deployments.find(|found| found.job_modify_index < job.job_modify_index).is_some_and(|before| {
        before.status == DeploymentStatus::Failed && before.modify_index == job.job_modify_index
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum RolloutPhase {
    /// Outdated allocations are replaced, as `max_parallel` allows.
    Rolling,
    /// This many canaries run, and nothing else is updated.
    Canaries(u32),
    Paused,
    Failed,
    /// A later version cut the rollout short, and is itself held back.
    Superseded,
}

impl<'a> Reconciler<'a, '_> {
    pub(super) fn phase(&self) -> RolloutPhase {
        let status = self.changes.deployment.as_ref().map(|deployment| deployment.status);
        let is_cut_short = status.is_none_or(|status| status == DeploymentStatus::Cancelled);
        if self.changes.is_superseded && is_cut_short && self.group.rolls() {
            return RolloutPhase::Superseded;
        }
        let Some(deployment) = &self.changes.deployment else { return RolloutPhase::Rolling };
        match (deployment.status, deployment.task_groups.get(&self.group.name)) {
            (DeploymentStatus::Paused, Some(_)) => RolloutPhase::Paused,
            (DeploymentStatus::Failed, Some(_)) => RolloutPhase::Failed,
            (_, Some(group)) if group.awaits_promotion() => {
                RolloutPhase::Canaries(group.desired_canaries)
            }
            _ => RolloutPhase::Rolling,
        }
    }

    /// Enters the group in a deployment that this plan starts, if it is one that rolls.
    pub(super) fn join_deployment(&mut self, desired_total: u32, desired_canaries: u32) {
        let update = self.group.update.filter(|_| self.group.rolls());
        // The failed version would run on for as long as a revert waited for its promotion.
        let tries_first = desired_canaries > 0 && !is_automatic_revert(self.state, self.job);
        let desired_canaries = if tries_first { desired_canaries } else { 0 };
        let new = self.changes.deployment.as_mut().filter(|deployment| deployment.id.is_unset());
        if let Some((deployment, update)) = new.zip(update).filter(|_| desired_total > 0) {
            let group = DeploymentGroup {
                desired_total,
                desired_canaries,
                ..DeploymentGroup::new(&update)
            };
            deployment.task_groups.insert(self.group.name.clone(), group);
        }
    }

    /// Whether it is a canary that may still be promoted.
    pub(super) fn is_pending_canary(&self, alloc: &Allocation) -> bool {
        let deployment = self.changes.deployment.as_ref().filter(|found| found.is_active());
        alloc.is_canary()
            && deployment.is_some_and(|deployment| {
                let group = deployment.task_groups.get(&self.group.name);
                deployment.id == alloc.deployment_id && group.is_some_and(|g| g.awaits_promotion())
            })
    }

    /// How many more allocations may be starting, given those that need no restart.
    pub(super) fn leeway(&self, up_to_date: &[&Allocation]) -> u32 {
        let unready = |a: &&&Allocation| !a.is_available(self.job.kind) && !self.is_done(a);
        let is_deploying = self.changes.deployment.as_ref().is_some_and(Deployment::is_active);
        // One that is unhealthy halts the update, until it or a retry of it is healthy.
        let is_unhealthy = |alloc: &&Allocation| {
            let is_retry = alloc.reschedule_tracker.is_some() && unready(&alloc);
            is_deploying && self.is_current(alloc) && (is_retry || alloc.healthy() == Some(false))
        };
        match self.group.update.map_or(0, |update| update.max_parallel) {
            0 => u32::MAX,
            _ if up_to_date.iter().any(is_unhealthy) => 0,
            limit => limit.saturating_sub(up_to_date.iter().filter(unready).count() as u32),
        }
    }

    /// The version that the group ran before this one: a proven and stable one if there is a choice.
    pub(super) fn incumbent(&self, members: &GroupAllocs<'a>) -> Option<&'a Job> {
        let mut updates = Updates::new(self.state, self.job, self.group);
        let earlier = self.job.create_index..self.job.job_modify_index;
        (members.iter())
            .filter(|alloc| earlier.contains(&alloc.job_modify_index) && !alloc.is_canary())
            .filter(|alloc| updates.restarts(alloc))
            .filter_map(|alloc| Some((alloc.is_proven(), &**self.state.job_of(alloc)?)))
            .max_by_key(|(proven, job)| (*proven, job.stable, job.job_modify_index))
            .map(|(_, job)| job)
            .or_else(|| self.stable_incumbent())
    }

    /// Canaries are not promoted by the disappearance of all that they were to replace.
    fn stable_incumbent(&self) -> Option<&'a Job> {
        let stable = self.state.stable_version(&self.job.key())?;
        let differs =
            !runs_the_same((stable, stable.group(&self.group.name)?), (self.job, self.group));
        (differs && matches!(self.phase(), RolloutPhase::Canaries(_))).then_some(stable)
    }

    /// A demand for the current version, to be adjusted.
    pub(super) fn demand(&self, wants: Vec<PlacementRequest<'a>>) -> GroupRequest<'a> {
        let Self { job, group, .. } = *self;
        GroupRequest { job, group, canaries: false, wants, unlisted: 0, leeway: u32::MAX }
    }

    /// Fills gaps while the update is held back, without taking the new version any further: only
    /// what already ran it gets it again.
    pub(super) fn fill_gaps(&mut self, incumbent: Option<&'a Job>, mut gaps: GroupRequest<'a>) {
        if let Some((job, group)) =
            incumbent.and_then(|job| Some((job, job.group(&self.group.name)?)))
        {
            let stays_current = |want: &mut PlacementRequest| {
                let before = match want.cause {
                    Cause::StartFirst(leaving) => Some(leaving),
                    _ => want.cause.previous(),
                };
                let never_worked = |a: &Allocation| is_finished(a) && a.healthy() != Some(true);
                before.is_some_and(|a| self.is_current(a) && !a.is_canary() && !never_worked(a))
            };
            let current = gaps.wants.extract_if(.., stays_current).collect();
            self.changes.demands.push(self.demand(current));
            (gaps.job, gaps.group) = (job, group);
        } else if self.phase() == RolloutPhase::Paused && !self.job.kind.on_every_node() {
            gaps.wants.retain(|want| !matches!(want.cause, Cause::Vacancy(None)));
            gaps.unlisted = 0;
        }
        self.changes.demands.push(gaps);
    }
}
