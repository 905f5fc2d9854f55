//! Moves work off draining nodes.

use std::time::Duration;

use drover_model::{Timestamp, Trigger};
use drover_rpc::Error;
use drover_scheduler::drain;
use drover_storage::{Command, Topic};

use super::{LeaderTask, Wake};
use crate::Term;

const MAX_MIGRATIONS_PER_COMMAND: usize = 4096;

#[derive(Clone)]
pub struct Drainer;

impl LeaderTask for Drainer {
    const NAME: &str = "drainer";
    const PACE: Duration = Duration::from_millis(100);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        if term.store().state().draining_nodes().next().is_none() {
            return Ok(Wake::on(Topic::Nodes));
        }
        let review = drain::review(&term.store().state(), Timestamp::now());
        for allocs in review.migrate.chunks(MAX_MIGRATIONS_PER_COMMAND) {
            let (allocs, trigger) = (allocs.to_vec(), Trigger::NodeDrain);
            term.commit(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false })
                .await?;
        }
        for allocs in review.start_first.chunks(MAX_MIGRATIONS_PER_COMMAND) {
            term.commit(Command::HandOverAllocs(allocs.to_vec())).await?;
        }
        for (node, started_at, deadline_reached) in review.finished {
            term.commit(Command::FinishDrain { node, started_at, deadline_reached }).await?;
            tracing::info!(%node, deadline_reached, "the node's drain is complete");
        }
        Ok(Wake::ON_ANY_CHANGE.or_at(review.next_deadline))
    }
}
