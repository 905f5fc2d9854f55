//! Launches periodic jobs when their time comes.

use std::time::Duration;

use drover_model::Timestamp;
use drover_rpc::Error;
use drover_scheduler::LaunchSchedule;
use drover_storage::{Command, Topic};

use super::{LeaderTask, Wake};
use crate::Term;

/// Schedules follow the wall clock, which can be set while this sleeps.
const MAX_SLEEP: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct PeriodicLauncher(LaunchSchedule);

impl LeaderTask for PeriodicLauncher {
    const NAME: &str = "periodic_launcher";
    const PACE: Duration = Duration::from_millis(50);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (due, next) = self.0.review(&term.store().state(), Timestamp::now());
        if due.is_empty() {
            return Ok(Wake::on(Topic::Schedules).or_at(next).or_after(MAX_SLEEP));
        }
        term.commit(Command::LaunchJobs(due)).await?;
        Ok(Wake::NOW)
    }
}
