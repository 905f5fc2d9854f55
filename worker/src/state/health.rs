//! Decides whether an allocation is healthy. Drains and rolling updates wait for the result.

use drover_model::{DeploymentId, Health, HealthCheck, JobType, Span, Time, Timestamp};
use serde::{Deserialize, Serialize};

use super::task::{Phase, Role, TaskRun};
use crate::assignment::Assignment;

/// For a group without a `migrate` block.
const DEFAULT_MIN_HEALTHY_TIME: Span = Span::secs(10);
const DEFAULT_HEALTHY_DEADLINE: Span = Span::mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthWatch {
    pub deployment: DeploymentId,
    began: Timestamp,
    min_healthy_time: Span,
    healthy_deadline: Span,
    #[serde(default)]
    needs_checks: bool,
    #[serde(rename = "verdict")]
    pub result: Option<Health>,
}

/// What an allocation's health depends on.
pub struct HealthInputs<'a> {
    pub tasks: Vec<&'a TaskRun>,
    /// Since when all checks have passed, if they do.
    pub checks: Option<Timestamp>,
}

impl HealthWatch {
    /// `None` if the allocation's health is not the node's to judge.
    pub fn begin(assignment: &Assignment, now: Timestamp) -> Option<Self> {
        let (group, deployment) = (assignment.group()?, assignment.deployment_id);
        let (check, min_healthy_time, healthy_deadline) =
            match (assignment.job.kind, deployment.get()) {
                (JobType::Service | JobType::System, Some(_)) => (group.update)
                    .filter(|update| update.health_check != HealthCheck::Manual)
                    .map(|update| {
                        (update.health_check, update.min_healthy_time, update.healthy_deadline)
                    })?,
                (JobType::Service, None) => (group.migrate).map_or(
                    (HealthCheck::Checks, DEFAULT_MIN_HEALTHY_TIME, DEFAULT_HEALTHY_DEADLINE),
                    |migrate| {
                        (migrate.health_check, migrate.min_healthy_time, migrate.healthy_deadline)
                    },
                ),
                _ => return None,
            };
        Some(Self {
            deployment,
            began: now,
            min_healthy_time,
            healthy_deadline,
            needs_checks: check == HealthCheck::Checks,
            result: None,
        })
    }

    /// Sets the result if it is due. Returns the reason if the allocation has just become
    /// unhealthy.
    pub fn evaluate(&mut self, inputs: &HealthInputs, now: Timestamp) -> Option<String> {
        if self.result.is_some() {
            return None;
        }
        let fault = if inputs.tasks.iter().any(|task| task.state.failed) {
            Some("Unhealthy because of failed task".to_owned())
        } else if self.healthy_at(inputs).is_some_and(|at| at <= now) {
            None
        } else if self.began + self.healthy_deadline <= now {
            let is_checks = self.needs_checks && inputs.checks.is_none();
            let what = if is_checks { "Checks not passing" } else { "Task not running" };
            Some(format!(
                "{what} for min_healthy_time of {} by healthy_deadline of {}",
                self.min_healthy_time, self.healthy_deadline
            ))
        } else {
            return None;
        };
        let healthy = Some(fault.is_none());
        self.result = Some(Health { healthy, timestamp: Time(now), ..Health::default() });
        fault
    }

    pub fn deadline(&self, inputs: &HealthInputs) -> Option<Timestamp> {
        let last = self.began + self.healthy_deadline;
        self.result.is_none().then(|| self.healthy_at(inputs).map_or(last, |at| at.min(last)))
    }

    /// When the tasks will have run long enough, if they are all running and well.
    fn healthy_at(&self, inputs: &HealthInputs) -> Option<Timestamp> {
        let mut since = if self.needs_checks { self.began.max(inputs.checks?) } else { self.began };
        for task in inputs.tasks.iter().filter(|task| task.role != Role::Poststop) {
            match task.phase {
                Phase::Running => since = since.max(task.state.started_at.0),
                Phase::Dead if task.role.runs_once(JobType::Service) => {}
                _ => return None,
            }
        }
        Some(since + self.min_healthy_time)
    }
}
