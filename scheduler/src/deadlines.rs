//! Finds the deployments that have run out of time.

use drover_model::{DeploymentId, Span, Timestamp};
use drover_storage::State;

/// How long a new leader waits for the reports that clients could not deliver before it.
const FAILOVER_GRACE: Span = Span::secs(20);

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
