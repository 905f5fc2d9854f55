//! What must hold of each new allocation and child job.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::{AllocId, Allocation, DesiredStatus, Index, Job, JobKey, NodeId};

use super::state::{given_memory, has_finished};
use super::step::Step;
use super::{Check, order, require, sticky};
use crate::operators::children::DISPATCH_SERIAL;
use crate::workload::memory;
use crate::world::now;

/// A replacement within this time of the one before has not waited, since no job's delay is shorter.
const QUICK: Duration = Duration::from_secs(4);
/// In a row. It allows for a back-off that starts low, and for clocks that jump.
const MAX_QUICK_REPLACEMENTS: u32 = 3;

/// An allocation's name and job version, and its node if the job runs on all.
type Slot = (String, Index, Option<NodeId>);

#[derive(Default)]
pub struct Placements {
    latest: BTreeMap<Slot, Latest>,
    /// The index at which each slot's batch work was known to be done.
    finished: BTreeMap<Slot, Index>,
    launched: BTreeSet<JobKey>,
    dispatched: BTreeSet<String>,
}

/// The last placement in a slot.
struct Latest {
    alloc: AllocId,
    at: Duration,
    quick_replacements: u32,
}

impl Placements {
    pub fn follow(&mut self, step: &Step) {
        sticky::claims_last(step);
        sticky::writers_are_alone(step.after);
        for alloc in step.changed() {
            let job = step.after.job_of(alloc).expect("an allocation's version is kept");
            let node = job.kind.on_every_node().then_some(alloc.node_id);
            let slot = (alloc.name.to_string(), alloc.job_modify_index, node);
            if step.before.alloc(alloc.id).is_none() {
                let (given, asked) = (given_memory(alloc), memory(job));
                require!(given == asked, Check::NodesHaveRoom, "{} gets {given} MB", alloc.name);
                self.is_not_done(step, alloc, &slot);
                self.backs_off(step, alloc, slot);
                sticky::returns_to_its_data(step, alloc, job);
                order::jumps_no_queue(step, alloc, job);
            } else if has_finished(job, alloc) && alloc.next_allocation.is_unset() {
                self.finished.entry(slot).or_insert(step.after.index());
            }
        }
        let records = step.after.job_records(..).filter(|record| !record.parent.is_empty());
        for record in records.filter(|record| step.before.job_record(&record.key).is_none()) {
            self.is_new_child(step.after.job(&record.key).expect("a record's job"));
        }
    }

    fn is_not_done(&self, step: &Step, alloc: &Allocation, slot: &Slot) {
        let Some(done) = self.finished.get(slot) else { return };
        let is_news = step.planned_from(&alloc.job_key()).any(|state| state.index() < *done);
        require!(is_news, Check::WorkRunsOnce, "{} was done, and runs again: {}", slot.0, alloc.id);
    }

    fn backs_off(&mut self, step: &Step, alloc: &Allocation, slot: Slot) {
        let ended_by_itself = |id| {
            step.before.alloc(id).is_some_and(|old| {
                old.desired_status == DesiredStatus::Run
                    && old.is_terminal()
                    && !old.desired_transition.force_reschedule
            })
        };
        let quick = self.latest.get(&slot).filter(|it| now() - it.at < QUICK);
        let quick = quick.filter(|latest| ended_by_itself(latest.alloc));
        let quick_replacements = quick.map_or(0, |latest| latest.quick_replacements + 1);
        require!(
            quick_replacements <= MAX_QUICK_REPLACEMENTS,
            Check::ReplacementsBackOff,
            "{} is replaced without delay: {}",
            alloc.name,
            alloc.id
        );
        self.latest.insert(slot, Latest { alloc: alloc.id, at: now(), quick_replacements });
    }

    fn is_new_child(&mut self, child: &Job) {
        if let Some(serial) = child.meta.get(DISPATCH_SERIAL) {
            let is_first = self.dispatched.insert(serial.clone());
            require!(is_first, Check::WritesHappenOnce, "dispatch {serial} made two children");
        } else {
            let is_first = self.launched.insert(child.key());
            require!(is_first, Check::WorkRunsOnce, "{} was launched twice", child.id);
        }
    }
}
