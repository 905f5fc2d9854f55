//! Fails the deployments that pass their progress deadline. Their other steps need no clock, and
//! are taken as commands are applied.

use std::time::Duration;

use drover_model::Timestamp;
use drover_rpc::Error;
use drover_scheduler::deadlines;
use drover_storage::{Command, Topic};

use super::{LeaderTask, Wake};
use crate::Term;

const MAX_EXPIRIES_PER_COMMAND: usize = 256;

#[derive(Clone)]
pub struct DeploymentWatcher {
    pub leading_since: Timestamp,
}

impl LeaderTask for DeploymentWatcher {
    const NAME: &str = "deployment_watcher";
    const PACE: Duration = Duration::from_millis(500);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let mut review =
            deadlines::review(&term.store().state(), self.leading_since, Timestamp::now());
        if review.overdue.is_empty() {
            return Ok(Wake::on(Topic::Deployments).or_at(review.next_deadline));
        }
        review.overdue.truncate(MAX_EXPIRIES_PER_COMMAND);
        tracing::info!(deployments = ?review.overdue, "past the progress deadline");
        term.commit(Command::ExpireDeployments(review.overdue)).await?;
        Ok(Wake::NOW)
    }
}
