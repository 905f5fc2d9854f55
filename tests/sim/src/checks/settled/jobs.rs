//! Each job has what it asks for, or a reason not to.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{
    Allocation, ClientStatus, Deployment, DeploymentStatus, DesiredStatus, HealthCheck, Job,
    JobType, NodeId, Timestamp,
};
use drover_storage::State;

use super::{Breach, Check, gates};
use crate::checks::state::{
    has_finished, is_on_trial, largest_memory, live_allocs, room, unpromoted,
};
use crate::checks::step::share_a_slot;
use crate::checks::sticky::could_fill;
use crate::workload::{group, is_sticky, may_run_on, memory, needs_replacing};

pub fn all_run(state: &State) -> Result<(), Breach> {
    for alloc in live_allocs(state) {
        let is_wanted = state.serving_version(&alloc.job_key()).is_some();
        awaited!(is_wanted, Check::JobsRun, "{} outlives its job: {}", alloc.name, alloc.id);
    }
    let room = room(state);
    for record in state.job_records(..) {
        let Some(job) = state.job(&record.key).filter(|job| !job.stop) else { continue };
        if let Some(next) = job.schedule().and_then(|it| it.next(record.launched_until)) {
            awaited!(next > Timestamp::now(), Check::NothingIsStuck, "{} is overdue", job.id);
        }
        gates::has_to_wait(state, job)?;
        if let Some(job) = state.serving_version(&record.key).filter(|job| !job.is_parent()) {
            Rest::new(state, job, &room).check()?;
        }
    }
    Ok(())
}

/// Whether its deployment waits for an operator's verdict on it.
pub fn awaits_operator(state: &State, alloc: &Allocation) -> bool {
    is_judged_by_operator(state, alloc)
        && alloc.healthy().is_none()
        && state.deployment(alloc.deployment_id).is_some_and(|it| it.is_active())
}

fn is_judged_by_operator(state: &State, alloc: &Allocation) -> bool {
    let update = state.job_of(alloc).and_then(|job| group(job).update);
    !alloc.deployment_id.is_unset()
        && update.is_some_and(|it| it.health_check == HealthCheck::Manual)
}

/// One job at rest.
struct Rest<'a> {
    state: &'a State,
    job: &'a Job,
    deployment: Option<&'a Deployment>,
    /// The free memory of each node that accepts work.
    room: &'a BTreeMap<NodeId, i64>,
    live: Vec<&'a Allocation>,
    /// Those that have ended, and rightly have no successor.
    ended: Vec<&'a Allocation>,
}

impl<'a> Rest<'a> {
    fn new(state: &'a State, job: &'a Job, room: &'a BTreeMap<NodeId, i64>) -> Self {
        let wanted = state.job_allocs(&job.key()).map(|alloc| &**alloc);
        let wanted = wanted.filter(|alloc| alloc.desired_status == DesiredStatus::Run);
        let (ended, live): (Vec<_>, _) = wanted.partition(|alloc| alloc.is_terminal());
        let mut deployments = state.job_deployments(&job.key()).map(|found| &**found);
        let deployment = deployments.find(|it| it.job_modify_index == job.job_modify_index);
        let mut rest = Self { state, job, deployment, room, live, ended: Vec::new() };
        rest.ended = ended.into_iter().filter(|alloc| rest.is_final(alloc)).collect();
        rest
    }

    fn is_final(&self, alloc: &Allocation) -> bool {
        let is_current = alloc.job_modify_index == self.job.job_modify_index;
        if self.job.kind.runs_to_completion() && !is_current {
            return false;
        }
        let attempts = alloc.reschedule_tracker.as_ref().map_or(0, |it| it.events.len() as u32);
        let has_used_attempts = match group(self.job).reschedule_policy {
            Some(policy) => !policy.unlimited && attempts >= policy.attempts,
            // A system job tries again when it is next evaluated.
            None => true,
        };
        let failed_its_deployment = is_current
            && alloc.healthy() != Some(true)
            && self.deployment_is(DeploymentStatus::Failed);
        has_finished(self.job, alloc)
            || (alloc.next_allocation.is_unset() && (has_used_attempts || failed_its_deployment))
    }

    fn deployment_is(&self, status: DeploymentStatus) -> bool {
        self.deployment.is_some_and(|deployment| deployment.status == status)
    }

    /// Whether it is a canary that runs beside the count.
    fn is_extra(&self, alloc: &Allocation) -> bool {
        alloc.is_canary() && self.job.kind == JobType::Service
    }

    /// None will do for just any allocation of a sticky group.
    fn nodes_with_room(&self) -> impl Iterator<Item = NodeId> {
        let needed = largest_memory(self.state, self.job);
        let roomy = self.room.iter().filter(move |(_, free)| **free >= needed);
        roomy.map(|(id, _)| *id).filter(|id| may_run_on(self.job, *id) && !is_sticky(self.job))
    }

    fn check(&self) -> Result<(), Breach> {
        self.allocations_rest()?;
        self.slots_are_unique()?;
        let key = self.job.key();
        if self.job.is_step_run() && self.state.job_allocs(&key).next().is_some() {
            return Ok(());
        }
        if self.job.kind.on_every_node() { self.is_on_every_node() } else { self.has_its_count() }?;
        if self.state.is_held(&key) { Ok(()) } else { self.update_is_done_or_held() }
    }

    fn allocations_rest(&self) -> Result<(), Breach> {
        let kind = self.job.kind;
        for alloc in self.live.iter().filter(|it| it.client_status == ClientStatus::Running) {
            let (name, id) = (&alloc.name, alloc.id);
            awaited!(!kind.runs_to_completion(), Check::JobsRun, "{name} never ends: {id}");
            let is_judged = kind == JobType::Service || !alloc.deployment_id.is_unset();
            let has_verdict = alloc.healthy().is_some() || is_judged_by_operator(self.state, alloc);
            awaited!(
                has_verdict || !is_judged,
                Check::NothingIsStuck,
                "{name} has no verdict: {id}"
            );
            let is_spent = self.is_extra(alloc) && !is_on_trial(self.state, alloc);
            awaited!(!is_spent, Check::JobsRun, "the canary {name} outlives its deployment: {id}");
            let drains =
                self.state.node(alloc.node_id).is_some_and(|it| it.drain_strategy.is_some());
            let transition = alloc.desired_transition;
            let should_move = transition.migrate || (transition.start_first && !drains);
            awaited!(!should_move, Check::NothingIsStuck, "{name} never moves: {id}");
        }
        Ok(())
    }

    fn slots_are_unique(&self) -> Result<(), Breach> {
        let staying =
            Vec::from_iter(self.live.iter().filter(|it| !it.desired_transition.start_first));
        for (at, one) in staying.iter().enumerate() {
            let twin = staying[..at].iter().find(|other| {
                share_a_slot(self.job, one, other) && self.is_extra(one) == self.is_extra(other)
            });
            awaited!(twin.is_none(), Check::SlotsAreUnique, "two run as {}: {}", one.name, one.id);
        }
        Ok(())
    }

    /// A paused deployment starts nothing new of its own version.
    fn may_lack(&self) -> bool {
        let has_old_version = self.live.iter().any(|alloc| self.is_outdated(alloc));
        self.deployment_is(DeploymentStatus::Paused) && !has_old_version
    }

    fn is_outdated(&self, alloc: &Allocation) -> bool {
        self.state.job_of(alloc).is_some_and(|old| needs_replacing(old, self.job))
    }

    fn slots(&self, allocs: &[&Allocation], canaries: bool) -> u32 {
        let chosen = allocs.iter().filter(|alloc| self.is_extra(alloc) == canaries);
        BTreeSet::from_iter(chosen.map(|alloc| &alloc.name)).len() as u32
    }

    fn has_its_count(&self) -> Result<(), Breach> {
        let Self { state, job, .. } = *self;
        let (id, count) = (&job.id, group(job).count);
        let is_full = self.nodes_with_room().next().is_none();
        let held = [&self.live[..], &self.ended].concat();
        let filled = self.slots(&held, false);
        let is_held = |slot: &u32| held.iter().any(|it| it.slot().0 == *slot && !self.is_extra(it));
        let empty = Vec::from_iter((0..count).filter(|slot| !is_held(slot)));
        let is_barred = if is_sticky(job) { !could_fill(state, job, &empty) } else { is_full };
        let has_enough = filled >= count || is_barred || self.may_lack();
        awaited!(has_enough, Check::JobsRun, "{id} has only {filled} of {count}");

        let mut most = count;
        if let Some(deployment) = unpromoted(state, job) {
            most = state.job_history(&job.key()).map(|it| group(it).count).max().unwrap_or(count);
            let (canaries, wanted) = (self.slots(&held, true), canaries_of(deployment));
            let has_canaries = canaries >= wanted || is_full;
            let is_running = deployment.status == DeploymentStatus::Running;
            awaited!(has_canaries || !is_running, Check::JobsRun, "{id} lacks canaries");
            let canaries = self.slots(&self.live, true);
            awaited!(canaries <= wanted, Check::JobsRun, "{id} has too many canaries");
        }
        // What cannot be reached, or is on its way out, is not scaled down.
        let staying = self.live.iter().copied().filter(|alloc| {
            alloc.client_status == ClientStatus::Running && !alloc.desired_transition.start_first
        });
        let running = self.slots(&Vec::from_iter(staying), false);
        awaited!(running <= most, Check::JobsRun, "{id} runs {running}, and wants {count}");
        Ok(())
    }

    fn is_on_every_node(&self) -> Result<(), Breach> {
        let id = &self.job.id;
        if group(self.job).count == 0 {
            awaited!(self.live.is_empty(), Check::JobsRun, "{id} runs, and wants none");
        } else if self.job.kind == JobType::System {
            let mut held = self.live.iter().chain(&self.ended).map(|alloc| alloc.node_id);
            let held = BTreeSet::from_iter(&mut held);
            let lacking = self.nodes_with_room().find(|node| !held.contains(node));
            awaited!(lacking.is_none(), Check::JobsRun, "{id} is not on {lacking:?}");
        }
        Ok(())
    }

    /// Whether a new allocation could take the place of this one.
    fn can_be_replaced(&self, alloc: &Allocation) -> bool {
        let own = self.state.job_of(alloc).map_or(0, |old| memory(old));
        let at_home = self.room.get(&alloc.node_id).is_some_and(|it| it + own >= memory(self.job));
        at_home || (!self.job.kind.on_every_node() && self.nodes_with_room().next().is_some())
    }

    fn update_is_done_or_held(&self) -> Result<(), Breach> {
        let Self { state, job, .. } = *self;
        let is_unready = |alloc: &&Allocation| {
            alloc.healthy() == Some(false)
                || alloc.client_status == ClientStatus::Unknown
                || alloc.desired_transition.start_first
                || awaits_operator(state, alloc)
        };
        let is_held = self.deployment_is(DeploymentStatus::Paused)
            || self.deployment_is(DeploymentStatus::Failed)
            || unpromoted(state, job).is_some_and(|deployment| !deployment.promotes_itself())
            || self.live.iter().any(is_unready)
            || !self.ended.is_empty();
        let is_full = match job.kind.on_every_node() {
            true => self.nodes_with_room().count() < self.room.len() || self.room.is_empty(),
            false => self.nodes_with_room().next().is_none(),
        };
        let lacks_canaries = is_full && unpromoted(state, job).is_some();
        for alloc in self.live.iter().filter(|it| it.job_modify_index != job.job_modify_index) {
            let waits = match self.is_outdated(alloc) {
                true => is_held || lacks_canaries || !self.can_be_replaced(alloc),
                false => {
                    alloc.client_status == ClientStatus::Unknown
                        || alloc.desired_transition.start_first
                }
            };
            awaited!(waits, Check::NothingIsStuck, "{} is never updated: {}", alloc.name, alloc.id);
        }
        let Some(deployment) = self.deployment else { return Ok(()) };
        let is_overdue =
            state.progress_deadline(deployment).is_some_and(|at| at < Timestamp::now());
        let may_run_on = (is_held || is_full) && !is_overdue;
        let is_running = deployment.status == DeploymentStatus::Running;
        awaited!(
            may_run_on || !is_running,
            Check::NothingIsStuck,
            "{} never ends deploying",
            job.id
        );
        Ok(())
    }
}

fn canaries_of(deployment: &Deployment) -> u32 {
    deployment.task_groups.values().map(|group| group.desired_canaries).sum()
}
