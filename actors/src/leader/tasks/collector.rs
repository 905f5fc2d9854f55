//! Forgets old jobs, evaluations, allocations, deployments and nodes.

use std::time::Duration;

use drover_config::ServerConfig;
use drover_model::Timestamp;
use drover_rpc::Error;
use drover_scheduler::collect::{self, Thresholds};
use drover_storage::{Command, Garbage};

use super::{LeaderTask, Wake};
use crate::Term;

/// Ends a sweep that a busy cluster would keep going. The next one takes the rest.
const MAX_ROUNDS: usize = 1000;

#[derive(Clone)]
pub struct Collector(pub ServerConfig);

impl LeaderTask for Collector {
    const NAME: &str = "garbage_collector";

    fn delay(&self) -> Duration {
        self.0.job_gc_interval
    }

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let thresholds = Thresholds {
            node: self.0.node_gc_threshold.into(),
            job: self.0.job_gc_threshold.into(),
            eval: self.0.eval_gc_threshold.into(),
            batch_eval: self.0.batch_eval_gc_threshold.into(),
        };
        sweep(term.clone(), thresholds).await?;
        Ok(Wake::after(self.delay()))
    }
}

pub async fn sweep(term: Term, thresholds: Thresholds) -> Result<(), Error> {
    for _ in 0..MAX_ROUNDS {
        let garbage = collect::garbage(&term.store().state(), Timestamp::now(), &thresholds);
        if garbage == Garbage::default() {
            break;
        }
        term.commit(Command::Collect(garbage)).await?;
    }
    Ok(())
}
