//! Commits what schedulers decided.

use std::collections::BTreeSet;

use drover_model::{
    AllocId, Allocation, ClientStatus, Deployment, DeploymentStatus, DesiredStatus, EvalStatus,
    Evaluation, Placement, Plan, Stop, Trigger,
};

use super::Txn;
use crate::{EntryVersion, JobRecord, Ledger};

impl Txn<'_> {
    pub(super) fn apply_plans(&mut self, plans: Vec<Plan>) {
        for (position, plan) in plans.into_iter().enumerate() {
            if self.is_still_valid(&plan) {
                self.apply_plan(plan);
            } else {
                self.void_plans.push(position);
            }
        }
    }

    /// The plan applier checked the plan, but other commands may have entered the log ahead of it
    /// since. They can change its job, its deployment or what it claims.
    fn is_still_valid(&self, plan: &Plan) -> bool {
        let state = &*self.state;
        let is_lost = |stop: &Stop| state.alloc(stop.alloc).is_none_or(|a| state.is_cut_off(a));
        let may_advance = |planned: &Deployment| match state.current_deployment(&plan.job) {
            Some(known) => known.id == planned.id && known.status == DeploymentStatus::Running,
            None => true,
        };
        let replaced = plan.placements.iter().filter_map(|placement| placement.replaces.as_ref());
        state.job_record(&plan.job).map_or(0, |job| job.job_modify_index) == plan.job_modify_index
            && plan.deployment.as_ref().is_none_or(may_advance)
            && plan.stops.iter().chain(replaced).filter(|stop| stop.lost).all(is_lost)
            && self.can_grant_claims(plan)
            && !(self.version >= EntryVersion::V2 && self.repeats_finished_work(plan))
    }

    /// Whether it stops or replaces batch work that has finished since it was made.
    fn repeats_finished_work(&self, plan: &Plan) -> bool {
        let job = self.state.serving_version(&plan.job).filter(|job| job.kind.runs_to_completion());
        let planned_at = plan.evals.iter().map(|eval| eval.snapshot_index).max();
        let Some((job, planned_at)) = job.zip(planned_at) else { return false };
        let replaced = plan.placements.iter().map(|placement| placement.alloc.previous_allocation);
        let affected = plan.stops.iter().map(|stop| stop.alloc).chain(replaced);
        affected.filter_map(|id| self.state.alloc(id)).any(|alloc| {
            alloc.modify_index > planned_at
                && alloc.job_modify_index == job.job_modify_index
                && alloc.desired_status == DesiredStatus::Run
                && alloc.client_status == ClientStatus::Complete
        })
    }

    fn can_grant_claims(&self, plan: &Plan) -> bool {
        let mut placements = plan.placements.iter();
        if self.version < EntryVersion::V2 || plan.placements.is_empty() {
            let node = |placement: &Placement| self.state.node(placement.alloc.node_id);
            return placements.all(|it| node(it).is_some_and(|node| node.accepts_work()));
        }
        let mut ledger = Ledger::new(self.state);
        ledger.stop(&plan.stops);
        placements.all(|placement| ledger.place(placement).is_ok())
    }

    fn apply_plan(&mut self, plan: Plan) {
        if let Some(deployment) = plan.deployment {
            self.plan_deployment(deployment);
        }
        let stopped = plan.stops.iter().filter_map(|stop| self.state.alloc(stop.alloc));
        let awaited = stopped.filter(|alloc| alloc.disconnected_at.is_some());
        let nodes: BTreeSet<_> = awaited.map(|alloc| alloc.node_id).collect();
        plan.stops.into_iter().for_each(|stop| self.stop(stop));
        nodes.into_iter().for_each(|node| self.mark_down_if_abandoned(node));
        plan.reconnected.into_iter().for_each(|id| self.reconnect_alloc(id));
        plan.placements.into_iter().for_each(|placement| self.place(placement));
        for id in plan.in_place {
            let Some(mut alloc) = self.state.alloc(id).map(|a| Allocation::clone(a)) else {
                continue;
            };
            // A purge has taken the claims of an allocation that a new job of that name now keeps.
            if self.state.job(&plan.job).is_some_and(|job| alloc.create_index < job.create_index) {
                self.put_volume_claims(&alloc);
            }
            alloc.job_modify_index = plan.job_modify_index;
            alloc.alloc_modify_index = self.index;
            self.reassign_deployment(&mut alloc);
            self.put_alloc(alloc);
            self.review_services(id);
        }
        for (id, eval) in plan.followups {
            self.change_alloc(id, |alloc| alloc.followup_eval_id = eval);
        }
        for eval in plan.evals {
            if eval.status != EvalStatus::Canceled && eval.snapshot_index > 0 {
                self.record_queued(&eval);
            }
            if self.version >= EntryVersion::V2 {
                self.announce_stop(&eval);
            }
            self.put_eval(eval);
        }
    }

    /// Tools take a stop whose evaluation completes with no event of the job for a purge.
    fn announce_stop(&mut self, eval: &Evaluation) {
        if (eval.triggered_by, eval.status) == (Trigger::JobDeregister, EvalStatus::Complete)
            && let Some(record) = self.state.job_record(&eval.job_key())
        {
            self.put_job_record(JobRecord::clone(record));
        }
    }

    fn stop(&mut self, stop: Stop) {
        let (index, is_held) = (self.index, !stop.lost && self.begin_leaving(stop.alloc));
        self.change_alloc(stop.alloc, |alloc| {
            alloc.stop_held |= is_held;
            if alloc.desired_status == DesiredStatus::Run {
                alloc.desired_status = DesiredStatus::Stop;
                alloc.desired_description = stop.description;
            }
            let unreachable = stop.lost || alloc.client_status == ClientStatus::Unknown;
            if unreachable && !alloc.client_status.is_terminal() {
                alloc.client_status = ClientStatus::Lost;
            }
            alloc.alloc_modify_index = index;
        });
    }

    fn place(&mut self, Placement { mut alloc, replaces }: Placement) {
        if let Some(stop) = replaces {
            self.stop(stop);
        }
        alloc.preempted_allocations.iter().for_each(|victim| self.evict(*victim, alloc.id));
        self.release_stops_in_the_way(&alloc);
        self.change_alloc(alloc.previous_allocation, |previous| {
            previous.next_allocation = alloc.id
        });
        alloc.create_index = self.index;
        alloc.alloc_modify_index = self.index;
        alloc.create_time = self.now;
        self.assign_deployment(&mut alloc);
        self.put_volume_claims(&alloc);
        self.put_alloc(alloc);
    }

    /// A victim that is already ending keeps its own description.
    fn evict(&mut self, victim: AllocId, by: AllocId) {
        self.release_stop(victim);
        let Some(alloc) = self.state.alloc(victim).filter(|alloc| !alloc.is_terminal()) else {
            return;
        };
        if let Some(job) = self.job_for(alloc) {
            self.evaluate(&job, Trigger::Preemption);
        }
        let index = self.index;
        self.change_alloc(victim, |alloc| {
            alloc.desired_status = DesiredStatus::Evict;
            alloc.desired_description = format!("Preempted by alloc ID {by}");
            alloc.preempted_by_allocation = by;
            alloc.alloc_modify_index = index;
        });
    }

    /// An evaluation that a scheduler has run says how much of the job still waits for room.
    fn record_queued(&mut self, eval: &Evaluation) {
        let Some(old) = self.state.job_record(&eval.job_key()) else { return };
        let mut absent = old.absent.clone();
        absent.values_mut().for_each(|counts| counts.queued = 0);
        for (group, queued) in &eval.queued_allocations {
            absent.entry(group.clone()).or_default().queued = *queued;
        }
        absent.retain(|_, counts| *counts != Default::default());
        if absent != old.absent {
            self.put_job_record(JobRecord { absent, ..JobRecord::clone(old) });
        }
    }
}
