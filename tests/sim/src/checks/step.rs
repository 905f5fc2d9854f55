//! The change from one state to the next, with the states that may have led to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{Allocation, Index, Job, JobKey};
use drover_storage::State;

pub struct Step<'a> {
    pub before: &'a State,
    pub after: &'a State,
    pub history: &'a BTreeMap<Index, Arc<State>>,
}

impl<'a> Step<'a> {
    /// As they are afterwards.
    pub fn changed(&self) -> impl Iterator<Item = &'a Allocation> {
        let seen = self.before.index();
        self.after.allocs(..).map(|alloc| &**alloc).filter(move |alloc| alloc.modify_index > seen)
    }

    /// The states from which a plan for the job may have been made, oldest first. A plan is right
    /// if it is right for any of them. Its evaluation says which it was, unless the plan was cut
    /// short, and not every state is seen.
    pub fn planned_from(&self, job: &JobKey) -> impl Iterator<Item = &'a State> + use<'a> {
        let newest = self.before.index();
        let planned = self.after.job_evals(job).map(|eval| eval.snapshot_index).max();
        let seen = self.history.range(..=planned.unwrap_or(0).min(newest)).next_back();
        let oldest = seen.map_or(0, |(index, _)| *index).max(self.before.position().restores.last);
        self.history.range(oldest.min(newest)..=newest).map(|(_, state)| &**state)
    }
}

/// Whether at most one of the two allocations of `job` should live.
pub fn share_a_slot(job: &Job, one: &Allocation, other: &Allocation) -> bool {
    one.name == other.name && (!job.kind.on_every_node() || one.node_id == other.node_id)
}
