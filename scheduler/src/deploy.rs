//! Puts the job's deployment into a plan, and finds the deployments that have run out of time.

use std::collections::BTreeMap;

use drover_model::{Deployment, DeploymentId, DeploymentStatus, GroupName, Plan, Span, Timestamp};
use drover_storage::State;

use crate::random::Random;

/// How long a new leader waits for the reports that clients could not deliver before it.
const FAILOVER_GRACE: Span = Span::secs(20);

/// `unsuitable` counts the nodes that a system group turned out not to belong on.
pub(crate) fn record(
    state: &State,
    plan: &mut Plan,
    deployment: Option<Deployment>,
    unsuitable: &BTreeMap<GroupName, u32>,
    random: &mut Random,
) {
    let running = deployment.filter(|deployment| deployment.status == DeploymentStatus::Running);
    let Some(mut deployment) = running else { return };
    let is_new = deployment.id.is_unset();
    deployment.task_groups.retain(|name, group| {
        let suitable = group.desired_total.saturating_sub(*unsuitable.get(name).unwrap_or(&0));
        // A version that has lost all its nodes has not thereby succeeded.
        group.desired_total = suitable.max(1);
        suitable > 0 || !is_new
    });
    let is_news = match state.deployment(deployment.id) {
        Some(known) => **known != deployment || !plan.placements.is_empty(),
        None => !deployment.task_groups.is_empty(),
    };
    if is_news {
        deployment.id = deployment.id.get().unwrap_or_else(|| random.id());
        plan.deployment = Some(deployment);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeadlineReview {
    pub overdue: Vec<DeploymentId>,
    /// When to review again if nothing changes.
    pub next_deadline: Option<Timestamp>,
}

/// `leading_since` is when the caller began to lead.
pub fn review(state: &State, leading_since: Timestamp, now: Timestamp) -> DeadlineReview {
    let mut review = DeadlineReview::default();
    for deployment in state.running_deployments() {
        let Some(mut due) = state.progress_deadline(deployment) else { continue };
        if deployment.create_time < leading_since {
            due = due.max(leading_since + FAILOVER_GRACE);
        }
        if due <= now {
            review.overdue.push(deployment.id);
        } else {
            review.next_deadline = review.next_deadline.into_iter().chain([due]).min();
        }
    }
    review
}
