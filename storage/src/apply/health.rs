//! Allocations' health, and the counts that their deployment keeps of it.

use drover_model::{
    Allocation, ClientStatus, Deployment, DeploymentId, Health, HealthCheck, JobType, Node, Time,
};

use super::Txn;
use crate::state::adjust;

/// The first version of Nomad whose clients report the health of system jobs.
const REPORTS_SYSTEM_JOB_HEALTH: (u32, u32) = (1, 11);

/// What one allocation adds to its deployment's counts.
#[derive(Default, PartialEq)]
struct Counts {
    placed: i32,
    healthy: i32,
    unhealthy: i32,
}

impl Counts {
    fn of(alloc: &Allocation) -> Self {
        let unhealthy = (alloc.healthy() == Some(false)).into();
        Self { placed: 1, healthy: alloc.is_proven().into(), unhealthy }
    }
}

impl Txn<'_> {
    /// The active deployment that an allocation of this version and group belongs in.
    fn deployment_for(&self, alloc: &Allocation) -> Option<DeploymentId> {
        let deployment = self.state.current_deployment(&alloc.job_key())?;
        let belongs = deployment.is_active()
            && deployment.job_modify_index == alloc.job_modify_index
            && deployment.task_groups.contains_key(&alloc.task_group);
        belongs.then_some(deployment.id)
    }

    pub(super) fn assign_deployment(&self, alloc: &mut Allocation) {
        alloc.deployment_id = self.deployment_for(alloc).unwrap_or_default();
    }

    /// An allocation that was updated in place has to become healthy again.
    pub(super) fn reassign_deployment(&self, alloc: &mut Allocation) {
        let deployment = self.deployment_for(alloc);
        let kind = self.state.job_of(alloc).map(|job| job.kind).unwrap_or_default();
        let was_available = alloc.is_available(kind);
        if let Some(health) = &mut alloc.deployment_status {
            health.canary = false;
        }
        let Some(deployment) = deployment else { return };
        alloc.deployment_id = deployment;
        let health = alloc.deployment_status.get_or_insert_default();
        health.was_healthy = health.last_reported().or(was_available.then_some(true));
        health.healthy = None;
        self.infer_health(alloc);
    }

    /// Records the health in a client's report, unless it is stale.
    pub(super) fn record_reported_health(&self, alloc: &mut Allocation, reported: Option<Health>) {
        // A report that was under way during an update in place repeats the earlier health.
        let is_stale = |health: &Health| {
            let known = alloc.deployment_status.as_ref().map(|health| health.timestamp);
            health.timestamp.get().is_some() && known == Some(health.timestamp)
        };
        match reported.filter(|health| health.healthy.is_some() && !is_stale(health)) {
            Some(health) => self.record_health(alloc, health),
            None => self.infer_health(alloc),
        }
    }

    pub(super) fn record_health(&self, alloc: &mut Allocation, health: Health) {
        if health.healthy != alloc.healthy() {
            let (canary, modify_index) = (alloc.is_canary(), self.index);
            alloc.deployment_status =
                Some(Health { canary, modify_index, was_healthy: None, ..health });
        }
    }

    /// An old client reports no health for a system job, so a running allocation counts as healthy.
    fn infer_health(&self, alloc: &mut Allocation) {
        let healthy = match alloc.client_status {
            _ if alloc.deployment_id.is_unset() || alloc.healthy().is_some() => return,
            ClientStatus::Running => Some(true),
            ClientStatus::Failed => Some(false),
            _ => return,
        };
        let job = self.state.job_of(alloc).filter(|job| job.kind == JobType::System);
        let update = job.and_then(|job| job.group(&alloc.task_group)?.update);
        if update.is_some_and(|update| update.health_check != HealthCheck::Manual)
            && self.state.node(alloc.node_id).is_some_and(|node| !reports_system_job_health(node))
        {
            self.record_health(
                alloc,
                Health { healthy, timestamp: Time(self.now), ..Health::default() },
            );
        }
    }

    /// Keeps the counts of an allocation's deployment in step with it. Call it before storing it.
    pub(super) fn count_in_deployment(&mut self, alloc: &Allocation) {
        let Some(id) = alloc.deployment_id.get() else { return };
        let old = self.state.alloc(alloc.id).filter(|old| old.deployment_id == id);
        let (before, after) =
            (old.map(|old| Counts::of(old)).unwrap_or_default(), Counts::of(alloc));
        if before == after {
            return;
        }
        let Some(stored) = self.state.deployment(id).filter(|it| it.is_active()) else { return };
        let deployment = self.recounted.entry(id).or_insert_with(|| Deployment::clone(stored));
        let Some(group) = deployment.task_groups.get_mut(&alloc.task_group) else { return };

        let (placed, healthy) = (after.placed - before.placed, after.healthy - before.healthy);
        // A group that had caught up is behind again once it loses a healthy allocation.
        let falls_behind = healthy < 0 && !self.state.needs_progress(group);
        if group.placed_allocs == 0 || healthy > 0 || falls_behind {
            group.restart_deadline(self.now);
        }
        adjust(&mut group.placed_allocs, placed);
        adjust(&mut group.healthy_allocs, healthy);
        adjust(&mut group.unhealthy_allocs, after.unhealthy - before.unhealthy);
        if placed > 0 && alloc.is_canary() {
            group.placed_canaries.push(alloc.id);
        }
    }

    pub(super) fn store_counts(&mut self) {
        while let Some((id, deployment)) = self.recounted.pop_first() {
            if self.state.deployment(id).is_some() {
                self.put_deployment(deployment);
            }
        }
    }
}

fn reports_system_job_health(node: &Node) -> bool {
    let version = node.attributes.get("nomad.version").and_then(|version| {
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        numbers.next()?.zip(numbers.next()?)
    });
    version.is_none_or(|version| version >= REPORTS_SYSTEM_JOB_HEALTH)
}
