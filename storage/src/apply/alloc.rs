//! What clients report of allocations, and requests to move them.

use drover_model::{
    AllocId, AllocReport, Allocation, ClientStatus, DesiredStatus, DesiredTransition, Job, NodeId,
    Trigger,
};

use super::Txn;
use crate::EntryVersion;

impl Txn<'_> {
    /// A report that cannot be used is skipped, since the client would send it again for ever.
    pub(super) fn report(&mut self, report: AllocReport) {
        let Some(old) = self.state.alloc(report.id).cloned() else { return };
        let foreign = report.node_id.get().is_some_and(|node| node != old.node_id);
        let revives = old.client_status.is_terminal() && !report.client_status.is_terminal();
        if foreign {
            return;
        }
        if revives {
            return self.remind_of_end(&old);
        }
        // A client that is reminded stops the task, and reports that as a success.
        let hides_failure = old.client_status == ClientStatus::Failed
            && report.client_status == ClientStatus::Complete;
        if self.version >= EntryVersion::V2 && hides_failure {
            return;
        }
        let mut alloc = Allocation {
            client_status: report.client_status,
            client_description: report.client_description,
            task_states: report.task_states,
            network_status: report.network_status,
            awaits_report: false,
            ..Allocation::clone(&old)
        };
        if self.version >= EntryVersion::V2 && self.must_fetch_again(&old, &alloc) {
            alloc.alloc_modify_index = self.index;
        }
        self.record_reported_health(&mut alloc, report.deployment_status);
        if let Some(job) = self.state.serving_version(&alloc.job_key()).cloned() {
            let has_changed = alloc.client_status != old.client_status;
            if has_changed && old.client_status == ClientStatus::Unknown {
                self.evaluate(&job, Trigger::Reconnect);
            } else if has_changed && needs_replacement(&alloc, &job) {
                self.evaluate(&job, Trigger::AllocFailure);
            } else if became_available(&old, &alloc, &job) && self.state.runs_older_version(&job) {
                match self.state.deployment(alloc.deployment_id).map(|d| d.eval_priority) {
                    Some(priority) => {
                        self.evaluate(&job, Trigger::DeploymentWatcher).priority = priority;
                    }
                    None => _ = self.evaluate(&job, Trigger::RollingUpdate),
                }
            }
        }
        self.put_alloc(alloc);
    }

    /// The report is most likely late. But a restore can have started the task again before a late
    /// report ended it here, and its client stops it only if it fetches the allocation.
    fn remind_of_end(&mut self, ended: &Allocation) {
        let (index, is_told) = (self.index, ended.alloc_modify_index == ended.modify_index);
        if self.version >= EntryVersion::V2
            && ended.desired_status == DesiredStatus::Run
            && !is_told
        {
            self.change_alloc(ended.id, |alloc| alloc.alloc_modify_index = index);
        }
    }

    /// A stock client answers an `unknown` allocation with a report, and drops all else that it
    /// fetched with it. A restored allocation is served as `unknown` too.
    fn must_fetch_again(&self, old: &Allocation, reported: &Allocation) -> bool {
        let was_unknown = old.client_status == ClientStatus::Unknown
            || old.awaits_report
            || old.alloc_modify_index == self.state.position.restores.last;
        was_unknown && reported.client_status != ClientStatus::Unknown && !reported.is_terminal()
    }

    pub(super) fn migrate_allocs(
        &mut self,
        ids: &[AllocId],
        trigger: Trigger,
        no_shutdown_delay: bool,
    ) {
        let ids = if trigger == Trigger::NodeDrain { &self.still_draining(ids) } else { ids };
        self.transition(ids, trigger, |transition| {
            transition.migrate = true;
            transition.no_shutdown_delay |= no_shutdown_delay;
        });
    }

    pub(super) fn start_replacements_first(&mut self, ids: &[AllocId]) {
        let ids = self.still_draining(ids);
        self.transition(&ids, Trigger::NodeDrain, |transition| transition.start_first = true);
    }

    /// Leaves out those whose drain has ended since the drainer looked.
    fn still_draining(&self, ids: &[AllocId]) -> Vec<AllocId> {
        let drains = |id: &AllocId| {
            let node = self.state.alloc(*id).and_then(|alloc| self.state.node(alloc.node_id));
            node.is_some_and(|node| node.drain_strategy.is_some())
        };
        ids.iter().copied().filter(drains).collect()
    }

    /// The node's drain is cancelled, so what was waiting for its replacement may stay after all.
    pub(super) fn cancel_start_first(&mut self, node: NodeId) {
        let live = self.state.node_allocs(node).filter(|alloc| !alloc.is_terminal());
        let by_drain = |it: DesiredTransition| it.start_first && it.move_to.is_none();
        let ids: Vec<_> = live.filter(|a| by_drain(a.desired_transition)).map(|a| a.id).collect();
        self.transition(&ids, Trigger::NodeDrain, |transition| transition.start_first = false);
    }

    pub(super) fn transition(
        &mut self,
        ids: &[AllocId],
        trigger: Trigger,
        change: impl Fn(&mut DesiredTransition),
    ) {
        for id in ids {
            if let Some(job) = self.state.alloc(*id).and_then(|alloc| self.job_for(alloc)) {
                self.evaluate(&job, trigger);
            }
            self.change_alloc(*id, |alloc| change(&mut alloc.desired_transition));
        }
    }
}

/// Whether its client has ended an allocation that the job may replace.
fn needs_replacement(alloc: &Allocation, job: &Job) -> bool {
    let Some(group) = job.group(&alloc.task_group) else { return false };
    let leaves_a_gap = match alloc.client_status {
        ClientStatus::Failed => group.reschedule_policy.is_some_and(|policy| policy.is_enabled()),
        ClientStatus::Complete => !job.kind.runs_to_completion(),
        _ => false,
    };
    leaves_a_gap && alloc.desired_status == DesiredStatus::Run && alloc.next_allocation.is_unset()
}

/// Whether an allocation has just become available, which lets a rolling update go on.
fn became_available(old: &Allocation, new: &Allocation, job: &Job) -> bool {
    !old.is_available(job.kind) && new.is_available(job.kind)
}
