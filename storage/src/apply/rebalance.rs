//! The life of a rebalance.
//!
//! The leader decides when a move begins. All that follows is settled by the command that causes
//! it, so no election can come between a replacement's verdict and what is done about it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{
    AllocId, AllocName, Allocation, DesiredStatus, EvalStatus, Index, JobKey, Move, MoveStatus,
    NodeId, Rebalance, RebalanceStatus, Trigger,
};
use serde::{Deserialize, Serialize};

use super::Txn;
use crate::{Key, Row};

const CANCELLED: &str = "It was cancelled.";
const JOB_CHANGED: &str = "The job was changed, scaled or stopped.";
const RESTORED: &str = "A snapshot was restored.";
const UNHEALTHY: &str = "A replacement did not become healthy.";
const ORIGINAL_LEFT: &str = "The allocation ended or was cut off before it was replaced.";
const REPLACEMENT_LEFT: &str = "The replacement was stopped or cut off before it was healthy.";
const NOT_PLACED: &str = "The scheduler could not place the replacement on that node.";

/// What the leader has decided about one move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveStep {
    pub job: JobKey,
    /// Tells the rebalance from a later one of the job.
    pub create_index: Index,
    /// An allocation that makes a detour has two moves, in different stages.
    pub name: AllocName,
    pub stage: u32,
    /// It is done only if the move still has this status.
    pub seen: MoveStatus,
    pub action: MoveAction,
}

/// Each text is the reason that the move then shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MoveAction {
    Begin,
    Wait(String),
    Skip(String),
    /// Also ends the job's other moves.
    Fail(String),
}

impl Txn<'_> {
    /// Leaves out a job that has changed since the plan, or is being rebalanced.
    pub(super) fn start_rebalances(&mut self, planned: Vec<Rebalance>) {
        for rebalance in planned {
            let key = rebalance.job_key();
            if self.is_for_current_version(&rebalance) && self.running_rebalance(&key).is_none() {
                self.put_rebalance(Rebalance {
                    status: RebalanceStatus::Running,
                    create_index: self.index,
                    create_time: self.now,
                    progress_time: self.now,
                    ..rebalance
                });
            }
        }
    }

    pub(super) fn cancel_rebalances(&mut self, jobs: &[JobKey]) {
        for key in jobs {
            if let Some(mut rebalance) = self.running_rebalance(key) {
                self.end_rebalance(&mut rebalance, RebalanceStatus::Cancelled, CANCELLED);
                self.put_rebalance(rebalance);
            }
        }
    }

    /// The plans are as old as the snapshot. A move that had begun goes on, since its replacement
    /// may have taken over long ago.
    pub(super) fn cancel_restored_moves(&mut self) {
        for stored in Vec::from_iter(self.state.running_rebalances().cloned()) {
            let mut rebalance = Arc::unwrap_or_clone(stored);
            for waiting in rebalance.moves.iter_mut().filter(|it| it.status == MoveStatus::Waiting)
            {
                self.give_up_move(waiting, MoveStatus::Cancelled, RESTORED);
            }
            self.touched.insert(rebalance.job_key());
            self.put_rebalance(rebalance);
        }
    }

    pub(super) fn step_moves(&mut self, steps: Vec<MoveStep>) {
        for steps in steps.chunk_by(|a, b| a.job == b.job) {
            if let Some(mut rebalance) = self.running_rebalance(&steps[0].job) {
                steps.iter().for_each(|step| self.step_move(&mut rebalance, step));
                self.put_rebalance(rebalance);
            }
        }
    }

    fn step_move(&mut self, rebalance: &mut Rebalance, step: &MoveStep) {
        let is_same = rebalance.create_index == step.create_index;
        let is_meant = |it: &&mut Move| {
            is_same && (&it.name, it.stage, it.status) == (&step.name, step.stage, step.seen)
        };
        let Some(moving) = rebalance.moves.iter_mut().find(is_meant) else { return };
        match &step.action {
            MoveAction::Begin => self.begin_move(&step.job, moving),
            MoveAction::Wait(why) => moving.description.clone_from(why),
            MoveAction::Skip(why) => self.give_up_move(moving, MoveStatus::Skipped, why),
            MoveAction::Fail(why) => {
                self.give_up_move(moving, MoveStatus::Failed, why);
                self.end_rebalance(rebalance, RebalanceStatus::Failed, why);
            }
        }
    }

    /// A drain goes first. Otherwise the two could each take the last of the group's budget.
    fn begin_move(&mut self, job: &JobKey, moving: &mut Move) {
        let is_steady =
            self.state.alloc(moving.alloc_id).is_some_and(|it| self.state.is_steady(it));
        if is_steady && !self.state.is_being_drained(job, &moving.task_group) {
            moving.status = MoveStatus::Starting;
            moving.description.clear();
            (moving.start_index, moving.start_time) = (self.index, self.now);
            self.set_destination(moving.alloc_id, Some(moving.to_node_id));
        }
    }

    /// Settles what the command has changed for the jobs that are being rebalanced.
    pub(super) fn advance_rebalances(&mut self) {
        let jobs = self.touched.iter().chain(self.evals.keys());
        let jobs =
            BTreeSet::from_iter(jobs.filter(|it| self.state.rebalance(it).is_some()).cloned());
        for key in jobs {
            if self.state.rebalance(&key).is_some_and(|it| self.may_have_advanced(it))
                && let Some(mut rebalance) = self.running_rebalance(&key)
            {
                self.advance_rebalance(&mut rebalance);
                self.put_rebalance(rebalance);
            }
            if self.state.job_record(&key).is_none() {
                self.remove(Key::Rebalance(key));
            }
        }
    }

    fn may_have_advanced(&self, rebalance: &Rebalance) -> bool {
        rebalance.moves.iter().any(Move::is_under_way) || !self.is_for_current_version(rebalance)
    }

    fn advance_rebalance(&mut self, rebalance: &mut Rebalance) {
        if !self.is_for_current_version(rebalance) {
            return self.end_rebalance(rebalance, RebalanceStatus::Cancelled, JOB_CHANGED);
        }
        let key = rebalance.job_key();
        let mut successors = BTreeMap::new();
        for moving in &mut rebalance.moves {
            if moving.alloc_id.is_unset() {
                moving.alloc_id = successors.get(&moving.name).copied().unwrap_or_default();
            }
            if moving.status == MoveStatus::Starting {
                self.advance_move(&key, moving);
            }
            if moving.status == MoveStatus::Stopping {
                successors.insert(moving.name.clone(), moving.replacement_id);
            }
            let has_stopped =
                || self.state.alloc(moving.alloc_id).is_none_or(|a| !a.holds_resources());
            if moving.status == MoveStatus::Stopping && has_stopped() {
                moving.status = MoveStatus::Done;
            }
        }
        if rebalance.moves.iter().any(|it| it.status == MoveStatus::Failed) {
            self.end_rebalance(rebalance, RebalanceStatus::Failed, UNHEALTHY);
        }
    }

    fn advance_move(&mut self, job: &JobKey, moving: &mut Move) {
        let state = &*self.state;
        let replacement = state.node_allocs(moving.to_node_id).find(|alloc| {
            alloc.create_index > moving.start_index
                && (&alloc.namespace, &alloc.name) == (&job.namespace, &moving.name)
                && alloc.job_id == job.id
        });
        let replacement = state.alloc(moving.replacement_id).or(replacement);
        moving.replacement_id = replacement.map(|alloc| alloc.id).unwrap_or_default();
        let original_stays = state.alloc(moving.alloc_id).is_some_and(|it| !state.is_leaving(it));
        let (status, why) = match replacement {
            _ if !original_stays => (MoveStatus::Skipped, ORIGINAL_LEFT),
            Some(new) if has_failed(new) => (MoveStatus::Failed, UNHEALTHY),
            Some(new) if state.is_leaving(new) => (MoveStatus::Skipped, REPLACEMENT_LEFT),
            Some(new) if state.is_steady(new) => {
                moving.status = MoveStatus::Stopping;
                return self
                    .transition(&[moving.alloc_id], Trigger::Rebalance, |it| it.migrate = true);
            }
            None if !self.awaits_scheduler(job) => (MoveStatus::Skipped, NOT_PLACED),
            _ => return,
        };
        self.give_up_move(moving, status, why);
    }

    fn awaits_scheduler(&self, job: &JobKey) -> bool {
        self.evals.contains_key(job)
            || (self.state.open_job_evals(job))
                .any(|eval| eval.status == EvalStatus::Pending && eval.wait_until.get().is_none())
    }

    fn end_rebalance(&mut self, rebalance: &mut Rebalance, status: RebalanceStatus, why: &str) {
        for moving in rebalance.moves.iter_mut().filter(|it| !it.is_over()) {
            self.give_up_move(moving, MoveStatus::Cancelled, "");
        }
        (rebalance.status, rebalance.status_description) = (status, why.to_owned());
    }

    /// The original holds its slot again, and the scheduler stops the replacement as a duplicate.
    fn give_up_move(&mut self, moving: &mut Move, status: MoveStatus, why: &str) {
        if moving.status == MoveStatus::Stopping {
            moving.status = MoveStatus::Done;
            return;
        }
        if moving.status == MoveStatus::Starting {
            self.set_destination(moving.alloc_id, None);
            // One that is cut off would be waited for, and might oust the original on its return.
            let state = &*self.state;
            let replacement = state.alloc(moving.replacement_id);
            if replacement.is_some_and(|new| !new.is_terminal() && state.is_cut_off(new)) {
                self.transition(&[moving.replacement_id], Trigger::Rebalance, |it| {
                    it.migrate = true
                });
            }
        }
        (moving.status, moving.description) = (status, why.to_owned());
    }

    fn set_destination(&mut self, alloc: AllocId, node: Option<NodeId>) {
        self.transition(&[alloc], Trigger::Rebalance, |transition| {
            (transition.start_first, transition.move_to) = (node.is_some(), node);
        });
    }

    fn is_for_current_version(&self, rebalance: &Rebalance) -> bool {
        let record = self.state.job_record(&rebalance.job_key());
        record.is_some_and(|job| job.job_modify_index == rebalance.job_modify_index)
    }

    fn running_rebalance(&self, key: &JobKey) -> Option<Rebalance> {
        self.state.rebalance(key).filter(|it| it.is_running()).map(|it| Rebalance::clone(it))
    }

    /// Stores it if it has changed, and ends it with its last move.
    fn put_rebalance(&mut self, mut rebalance: Rebalance) {
        let statuses = |of: &Rebalance| Vec::from_iter(of.moves.iter().map(|it| it.status));
        if rebalance.is_running() && rebalance.moves.iter().all(Move::is_over) {
            let is_whole = !statuses(&rebalance).contains(&MoveStatus::Cancelled);
            (rebalance.status, rebalance.status_description) = match is_whole {
                true => (RebalanceStatus::Complete, String::new()),
                false => (RebalanceStatus::Cancelled, RESTORED.to_owned()),
            };
        }
        match self.state.rebalance(&rebalance.job_key()) {
            Some(old) if **old == rebalance => return,
            Some(old) if statuses(old) == statuses(&rebalance) => {}
            _ => rebalance.progress_time = self.now,
        }
        rebalance.modify_index = self.index;
        self.put(Row::Rebalance(Arc::new(rebalance)));
    }
}

/// Whether it was found unhealthy, or has ended by itself.
fn has_failed(alloc: &Allocation) -> bool {
    alloc.desired_status == DesiredStatus::Run
        && (alloc.healthy() == Some(false) || alloc.client_status.is_terminal())
}
