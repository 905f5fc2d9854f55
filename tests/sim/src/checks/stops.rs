//! The causes for which the servers may end an allocation. They are worked out from the state, and
//! the reason that the scheduler gives counts for nothing.

use std::collections::BTreeSet;

use drover_model::{
    AllocId, Allocation, ClientStatus, DeploymentStatus, DesiredStatus, Health, Job, JobType,
    Reconcile,
};
use drover_storage::State;

use super::state::{has_finished, is_on_trial, unpromoted};
use super::step::{Step, share_a_slot};
use super::{Check, require};
use crate::workload::{group, needs_replacing};

/// How much more important a job has to be than one that it evicts.
const PRIORITY_GAP: i32 = 10;

#[derive(Default)]
pub struct Stops {
    /// By `alloc stop`, or by a rebalance whose move has passed its own checks.
    pub asked_for: BTreeSet<AllocId>,
    pub has_clock_jumped: bool,
}

impl Stops {
    pub fn follow(&self, step: &Step) {
        for stopped in step.changed().filter(|alloc| alloc.desired_status != DesiredStatus::Run) {
            if step.before.alloc(stopped.id).is_none_or(|alloc| alloc.is_terminal()) {
                continue;
            }
            let has_cause = match stopped.desired_status {
                DesiredStatus::Evict => was_outranked(step.after, stopped),
                _ => step.planned_from(&stopped.job_key()).any(|state| {
                    let Some(alloc) = state.alloc(stopped.id) else { return false };
                    let job = state.serving_version(&alloc.job_key());
                    job.is_none_or(|job| {
                        self.has_cause(&Stop { state, after: step.after, job, alloc, stopped })
                    })
                }),
            };
            let Allocation { id, name, desired_description: why, .. } = stopped;
            require!(has_cause, Check::WorkIsKept, "{name} was stopped without cause: {why}: {id}");
        }
    }

    fn has_cause(&self, stop: &Stop) -> bool {
        let Stop { state, alloc, .. } = *stop;
        if alloc.desired_transition.migrate {
            let was_drained = state.node(alloc.node_id).is_none_or(|it| it.last_drain.is_some());
            return was_drained || self.asked_for.contains(&alloc.id);
        }
        (state.is_cut_off(alloc) && self.is_given_up(stop))
            || (alloc.is_canary()
                && stop.job.kind == JobType::Service
                && !is_on_trial(state, alloc))
            || stop.is_updated()
            || stop.gives_way_to_twin()
            || stop.is_surplus()
    }

    fn is_given_up(&self, Stop { state, alloc, stopped, .. }: &Stop) -> bool {
        let awaited = state.disconnect_of(alloc).filter(|it| it.awaits_return());
        awaited.zip(alloc.disconnected_at).is_none_or(|(disconnect, since)| {
            let is_due = stopped.modify_time - since >= disconnect.lost_after;
            disconnect.replace && (is_due || self.has_clock_jumped)
        })
    }
}

fn was_outranked(state: &State, victim: &Allocation) -> bool {
    let evictor = state.alloc(victim.preempted_by_allocation).and_then(|by| state.job_of(by));
    let jobs = evictor.zip(state.job_of(victim));
    jobs.is_some_and(|(evictor, victim)| evictor.priority >= victim.priority + PRIORITY_GAP)
}

/// A stop, beside one state from which it may have been planned.
#[derive(Clone, Copy)]
struct Stop<'a> {
    state: &'a State,
    after: &'a State,
    job: &'a Job,
    /// As it is in `state`, and in `after`.
    alloc: &'a Allocation,
    stopped: &'a Allocation,
}

impl Stop<'_> {
    fn is_healthy(&self) -> bool {
        let verdict = self.alloc.deployment_status.as_ref().and_then(Health::last_reported);
        matches!(self.alloc.client_status, ClientStatus::Running | ClientStatus::Unknown)
            && verdict != Some(false)
    }

    /// The job's other allocations that are still wanted after the stop, or are replaced.
    fn kept(&self) -> impl Iterator<Item = &Allocation> {
        let is_kept = |other: &&Allocation| {
            let Some(later) = self.after.alloc(other.id) else { return false };
            let is_replaced = later.next_allocation != other.next_allocation;
            other.id != self.alloc.id
                && other.desired_status == DesiredStatus::Run
                && (later.desired_status != DesiredStatus::Stop || is_replaced)
        };
        self.state.job_allocs(&self.job.key()).map(|alloc| &**alloc).filter(is_kept)
    }

    fn does_work(&self, alloc: &Allocation) -> bool {
        !alloc.is_terminal() || has_finished(self.job, alloc)
    }

    /// It is outdated, its successor is placed, and no deployment holds the update back.
    fn is_updated(&self) -> bool {
        let Self { state, after, job, alloc, stopped } = *self;
        // A system job's canary takes the place of an allocation.
        let awaits_promotion = job.kind == JobType::Service && unpromoted(after, job).is_some();
        let is_held = state.current_deployment(&job.key()).is_some_and(|deployment| {
            matches!(deployment.status, DeploymentStatus::Paused | DeploymentStatus::Failed)
        });
        state.job_of(alloc).is_some_and(|old| needs_replacing(old, job))
            && !stopped.next_allocation.is_unset()
            && !(is_held || awaits_promotion)
    }

    fn gives_way_to_twin(&self) -> bool {
        let Self { job, alloc, .. } = *self;
        let is_canary = |it: &Allocation| it.is_canary() && job.kind == JobType::Service;
        (self.kept().filter(|twin| share_a_slot(job, alloc, twin) && self.does_work(twin)))
            .filter(|twin| is_canary(twin) == is_canary(alloc))
            .any(|twin| !self.is_healthy() || self.may_win(twin))
    }

    /// Against a healthy allocation.
    fn may_win(&self, twin: &Allocation) -> bool {
        let Self { job, alloc, .. } = *self;
        let is_original = alloc.create_index < twin.create_index;
        let has_started = twin.client_status != ClientStatus::Pending;
        if twin.job_modify_index > alloc.job_modify_index || has_finished(job, twin) {
            return true;
        }
        if alloc.disconnected_at.or(twin.disconnected_at).is_none() {
            return has_started || !is_original;
        }
        match group(job).disconnect.unwrap_or_default().reconcile {
            Reconcile::KeepOriginal => !is_original,
            // On the original's own node it would only be a restart.
            Reconcile::KeepReplacement => {
                is_original && (has_started || twin.node_id != alloc.node_id)
            }
            Reconcile::BestScore | Reconcile::LongestRunning => has_started || !is_original,
        }
    }

    /// The group has its count without it. A failed one is no substitute for one that is healthy,
    /// and a lower count does not apply until the canaries of its version are promoted.
    fn is_surplus(&self) -> bool {
        let Self { state, after, job, alloc, .. } = *self;
        let mut count = group(job).count;
        if job.kind.on_every_node() {
            return alloc.slot().0 >= count;
        }
        if let Some(old) = state.job_of(alloc).filter(|_| unpromoted(after, job).is_some()) {
            // A deployment that has succeeded since that version has put its own count in force.
            let since = state.job_deployments(&job.key()).filter(|it| {
                it.job_modify_index > old.job_modify_index
                    && it.status == DeploymentStatus::Successful
            });
            let latest = since.max_by_key(|it| it.job_modify_index);
            let deployed = latest.and_then(|it| it.task_groups.values().next());
            count = count.max(deployed.map_or(group(old).count, |it| it.desired_total));
        }
        if group(job).has_data_by_slot() && alloc.slot().0 >= count {
            return true;
        }
        let holds_slot = |other: &&Allocation| {
            !other.is_canary() && (self.does_work(other) || !self.is_healthy())
        };
        let slots = BTreeSet::from_iter(self.kept().filter(holds_slot).map(|other| &other.name));
        slots.len() >= count as usize
    }
}
