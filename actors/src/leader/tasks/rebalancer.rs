//! Begins the moves of the rebalances that are running, and gives up those that are late.

use std::time::Duration;

use drover_model::Timestamp;
use drover_rpc::Error;
use drover_scheduler::rebalance;
use drover_storage::{Command, Topic};

use super::{LeaderTask, Wake};
use crate::Term;

/// Committing them leads to the next review, which takes the rest.
const MAX_STEPS_PER_COMMAND: usize = 256;

#[derive(Clone)]
pub struct Rebalancer {
    pub leading_since: Timestamp,
}

impl LeaderTask for Rebalancer {
    const NAME: &str = "rebalancer";
    const PACE: Duration = Duration::from_millis(250);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        if term.store().state().running_rebalances().next().is_none() {
            return Ok(Wake::on(Topic::Rebalances));
        }
        let mut review =
            rebalance::review(&term.store().state(), self.leading_since, Timestamp::now());
        review.steps.truncate(MAX_STEPS_PER_COMMAND);
        if !review.steps.is_empty() {
            term.commit(Command::StepMoves(review.steps)).await?;
        }
        Ok(Wake::ON_ANY_CHANGE.or_at(review.next_deadline))
    }
}
