//! What clients report of allocations, and requests to move them.

use drover_model::{
    AllocId, AllocReport, Allocation, ClientStatus, DesiredStatus, Health, Job, Trigger,
};

use super::Txn;

impl Txn<'_> {
    /// A report that cannot be used is skipped, since the client would send it again for ever.
    pub(super) fn report(&mut self, report: AllocReport) {
        let Some(old) = self.state.alloc(report.id).cloned() else { return };
        let foreign = report.node_id.get().is_some_and(|node| node != old.node_id);
        let revives = old.client_status.is_terminal() && !report.client_status.is_terminal();
        if foreign || revives {
            return;
        }
        let verdict = report.deployment_status.filter(|health| health.healthy.is_some());
        let alloc = Allocation {
            client_status: report.client_status,
            client_description: report.client_description,
            task_states: report.task_states,
            network_status: report.network_status,
            deployment_status: match verdict {
                Some(health) if health.healthy != old.healthy() => {
                    Some(Health { modify_index: self.index, ..health })
                }
                _ => old.deployment_status.clone(),
            },
            ..Allocation::clone(&old)
        };
        if let Some(job) = self.state.job(&alloc.job_key()).filter(|job| !job.stop).cloned() {
            if alloc.client_status != old.client_status && wants_successor(&alloc, &job) {
                self.evaluate(&job, Trigger::AllocFailure);
            } else if came_up(&old, &alloc, &job) && self.state.runs_older_version(&job) {
                self.evaluate(&job, Trigger::RollingUpdate);
            }
        }
        self.put_alloc(alloc);
    }

    pub(super) fn migrate_allocs(
        &mut self,
        ids: &[AllocId],
        trigger: Trigger,
        no_shutdown_delay: bool,
    ) {
        for id in ids {
            let Some(mut alloc) = self.state.alloc(*id).map(|a| Allocation::clone(a)) else {
                continue;
            };
            if let Some(job) = self.job_for(&alloc) {
                self.evaluate(&job, trigger);
            }
            alloc.desired_transition.migrate = true;
            alloc.desired_transition.no_shutdown_delay |= no_shutdown_delay;
            self.put_alloc(alloc);
        }
    }
}

/// Whether its client has ended an allocation that the job may fill in for.
fn wants_successor(alloc: &Allocation, job: &Job) -> bool {
    let Some(group) = job.group(&alloc.task_group) else { return false };
    let leaves_a_gap = match alloc.client_status {
        ClientStatus::Failed => group.reschedule_policy.is_some_and(|policy| policy.is_enabled()),
        ClientStatus::Complete => !job.kind.runs_to_completion(),
        _ => false,
    };
    leaves_a_gap && alloc.desired_status == DesiredStatus::Run && alloc.next_allocation.is_unset()
}

/// Whether an allocation has just given a rolling update leave to go on.
fn came_up(old: &Allocation, new: &Allocation, job: &Job) -> bool {
    !old.is_available(job.kind) && new.is_available(job.kind)
}
