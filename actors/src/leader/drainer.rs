//! Moves work off draining nodes.

use std::time::Duration;

use drover_model::{Timestamp, Trigger};
use drover_rpc::Error;
use drover_scheduler::drain::{self, DrainReview};
use drover_storage::{Command, Topic};
use tokio::time::{sleep, timeout};

use super::term::Term;

/// The least time between two reviews, however fast allocations change.
const PACE: Duration = Duration::from_millis(100);
const MAX_MIGRATIONS_PER_COMMAND: usize = 4096;

pub(super) async fn run(term: Term) {
    let store = term.store();
    loop {
        let state = store.state();
        let (seen, draining) = (state.index(), state.draining_nodes().next().is_some());
        let review = drain::review(&state, Timestamp::now());
        drop(state);
        let wait =
            review.next_deadline.map_or(Duration::MAX, |at| (at - Timestamp::now()).to_std());
        match act(&term, review).await {
            Ok(()) if draining => drop(timeout(wait, store.reaches(seen + 1)).await),
            Ok(()) => store.changes(&Topic::Nodes, seen).await,
            Err(error) => tracing::warn!(%error, "cannot go on with a drain; trying again"),
        }
        sleep(PACE).await;
    }
}

async fn act(term: &Term, review: DrainReview) -> Result<(), Error> {
    for allocs in review.migrate.chunks(MAX_MIGRATIONS_PER_COMMAND) {
        let (allocs, trigger) = (allocs.to_vec(), Trigger::NodeDrain);
        term.commit(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false }).await?;
    }
    for allocs in review.hand_over.chunks(MAX_MIGRATIONS_PER_COMMAND) {
        term.commit(Command::HandOverAllocs(allocs.to_vec())).await?;
    }
    for (node, started_at, deadline_reached) in review.finished {
        term.commit(Command::FinishDrain { node, started_at, deadline_reached }).await?;
        tracing::info!(%node, deadline_reached, "the node's drain is complete");
    }
    Ok(())
}
