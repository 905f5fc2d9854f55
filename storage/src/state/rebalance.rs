//! Each job's latest rebalance.

use std::sync::Arc;

use drover_model::{Allocation, GroupName, JobKey, JobType, Rebalance};
use imbl::OrdSet;

use super::{RowChange, State, Topics};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    running: OrdSet<JobKey>,
}

impl State {
    pub fn rebalance(&self, key: &JobKey) -> Option<&Arc<Rebalance>> {
        self.rebalances.get(key)
    }

    pub fn running_rebalances(&self) -> impl Iterator<Item = &Arc<Rebalance>> {
        self.rebalances.indexes.running.iter().filter_map(|key| self.rebalance(key))
    }

    /// Whether a service's allocation is healthy and within reach, and nothing is moving it.
    pub fn is_steady(&self, alloc: &Allocation) -> bool {
        let is_moving = self.is_leaving(alloc) || alloc.desired_transition.start_first;
        alloc.is_available(JobType::Service)
            && !(is_moving || alloc.is_canary() || alloc.awaits_report)
    }

    /// Whether it has ended, is about to be stopped, or may be lost.
    pub(crate) fn is_leaving(&self, alloc: &Allocation) -> bool {
        alloc.is_terminal() || alloc.desired_transition.migrate || self.is_cut_off(alloc)
    }

    /// Whether a drain has yet to move one of the group's allocations.
    pub fn is_being_drained(&self, job: &JobKey, group: &GroupName) -> bool {
        self.draining_nodes().next().is_some()
            && self.job_allocs(job).any(|alloc| {
                alloc.task_group == *group
                    && !alloc.is_terminal()
                    && self.node(alloc.node_id).is_some_and(|node| node.drain_strategy.is_some())
            })
    }

    pub(super) fn rebalance_changed(&mut self, change: RowChange<Arc<Rebalance>>, _: &mut Topics) {
        let running = &mut self.rebalances.indexes.running;
        change.update_set(running, |it| it.is_running().then(|| it.job_key()));
    }
}
