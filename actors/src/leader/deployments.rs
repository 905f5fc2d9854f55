//! Fails the deployments that pass their progress deadline. Their other steps need no clock, and
//! are taken as commands are applied.

use std::time::Duration;

use drover_model::Timestamp;
use drover_scheduler::deadlines;
use drover_storage::{Command, Topic};
use tokio::time::{sleep, timeout};

use super::term::Term;

/// The least time between two reviews, however fast deployments change.
const PACE: Duration = Duration::from_millis(500);
const MAX_EXPIRIES_PER_COMMAND: usize = 256;

pub(super) async fn run(term: Term) {
    let (store, leading_since) = (term.store(), Timestamp::now());
    loop {
        let state = store.state();
        let seen = state.index();
        let mut review = deadlines::review(&state, leading_since, Timestamp::now());
        drop(state);
        if review.overdue.is_empty() {
            let wait =
                review.next_deadline.map_or(Duration::MAX, |at| (at - Timestamp::now()).to_std());
            drop(timeout(wait, store.changes(&Topic::Deployments, seen)).await);
        } else {
            review.overdue.truncate(MAX_EXPIRIES_PER_COMMAND);
            tracing::info!(deployments = ?review.overdue, "past the progress deadline");
            if let Err(error) = term.commit(Command::ExpireDeployments(review.overdue)).await {
                tracing::warn!(%error, "cannot fail overdue deployments; trying again");
            }
        }
        sleep(PACE).await;
    }
}
