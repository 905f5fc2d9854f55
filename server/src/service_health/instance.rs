//! An instance that has checks, and what its node's results say of it.

use std::time::Duration;

use drover_model::{
    Allocation, ClientStatus, HealthDamper, REPORTS_HEALTH, Service, ServiceHealth,
    ServiceRegistration, Span, Task, TaskStatus, Timestamp, wildcard_match, with_wildcards,
};
use drover_rpc::methods::client::{CheckResult, CheckStatus, Checks};
use drover_storage::State;

/// A check that runs seldom is asked about more often, so that the two waits do not add up.
const LONGEST_INTERVAL: Span = Span::secs(30);

pub struct Instance<'a> {
    pub registration: &'a ServiceRegistration,
    block: &'a Service,
    tasks: &'a [Task],
}

impl<'a> Instance<'a> {
    /// A node that reports changes is asked only about what the servers have never been told.
    pub fn to_ask_about(state: &'a State, alloc: &'a Allocation) -> Vec<Self> {
        let node = state.node(alloc.node_id);
        let reports = node.is_some_and(|node| node.attributes.get(REPORTS_HEALTH).is_some());
        let is_wanted = |health: Option<ServiceHealth>| {
            !alloc.is_terminal()
                && (!reports || health.unwrap_or_default() == ServiceHealth::Unknown)
        };
        let checked = state.checked_services(alloc);
        let group = state.job_of(alloc).and_then(|job| job.group(&alloc.task_group));
        (state.alloc_services(alloc).filter(|registration| is_wanted(registration.health)))
            .filter_map(|it| {
                Some(Self { registration: it, block: checked.get(it)?, tasks: &group?.tasks })
            })
            .collect()
    }

    pub fn is_pending(&self) -> bool {
        self.registration.health == Some(ServiceHealth::Pending)
    }

    pub fn interval(&self) -> Option<Duration> {
        self.block.checks.iter().map(|check| check.interval.min(LONGEST_INTERVAL).to_std()).min()
    }

    pub fn judge(
        &self,
        alloc: &Allocation,
        checks: &Checks,
        damper: &mut HealthDamper,
        now: Timestamp,
    ) {
        let results = Vec::from_iter(checks.results.values().filter(|result| self.owns(result)));
        let is_starting = damper.health() == ServiceHealth::Pending;
        // A stock client keeps a result from before its task's restart until the check runs again.
        let status = |result: &&CheckResult| match is_starting && is_outdated(alloc, result) {
            true => CheckStatus::Pending,
            false => result.status,
        };
        if let Some(passes) = CheckStatus::all_pass(results.iter().map(status)) {
            let checked_at = results.iter().map(|it| it.timestamp).max().unwrap_or_default();
            let is_excused = (self.tasks.iter().filter(|task| task.may_look_up_services()))
                .filter_map(|task| alloc.task_states.get(&task.name))
                .any(|task| task.is_restarted_by_template(Timestamp::from_unix_secs(checked_at)));
            damper.observe_or_excuse(passes, is_excused, now);
        } else if is_starting && results.is_empty() && alloc.client_status == ClientStatus::Running
        {
            // Checks that the node does not run would keep the instance out for ever.
            *damper = HealthDamper::new(ServiceHealth::Unknown);
        }
    }

    /// A result names its service and its check, but not the registration.
    fn owns(&self, result: &CheckResult) -> bool {
        let names = [&*self.registration.service_name, self.block.name.as_str()];
        let is_named = |written: &str| wildcard_match(&with_wildcards(written), &result.check);
        names.contains(&result.service.as_str())
            && (result.task.is_empty() || result.task == self.block.task_name)
            && self.block.checks.iter().any(|check| is_named(&check.name))
    }
}

/// Both times are by the node's clock.
fn is_outdated(alloc: &Allocation, result: &CheckResult) -> bool {
    alloc.task_states.get(&result.task).is_some_and(|task| {
        task.state == TaskStatus::Pending || result.timestamp < task.started_at.0.unix_secs()
    })
}
