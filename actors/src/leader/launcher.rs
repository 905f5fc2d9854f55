//! Launches periodic jobs when their time comes.

use std::time::Duration;

use drover_model::Timestamp;
use drover_scheduler::Timetable;
use drover_storage::{Command, Topic};
use tokio::time::{sleep, timeout};

use super::term::Term;

/// Schedules follow the wall clock, which can be set while this sleeps.
const MAX_SLEEP: Duration = Duration::from_secs(10);
/// The least time between two looks at the schedules, however fast jobs are submitted.
const PACE: Duration = Duration::from_millis(50);

pub(super) async fn run(term: Term) {
    let store = term.store();
    let mut timetable = Timetable::default();
    loop {
        let state = store.state();
        let (seen, (due, next)) = (state.index(), timetable.review(&state, Timestamp::now()));
        drop(state);
        if due.is_empty() {
            let wait = next.map_or(MAX_SLEEP, |at| (at - Timestamp::now()).to_std().min(MAX_SLEEP));
            if timeout(wait, store.changes(&Topic::Schedules, seen)).await.is_ok() {
                sleep(PACE).await;
            }
        } else if let Err(error) = term.commit(Command::LaunchJobs(due)).await {
            tracing::warn!(%error, "cannot launch periodic jobs; trying again");
            sleep(PACE).await;
        }
    }
}
