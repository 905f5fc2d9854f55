//! Forgets old jobs, evaluations, allocations, deployments and nodes.

use std::time::Duration;

use drover_config::ServerConfig;
use drover_model::Timestamp;
use drover_rpc::Error;
use drover_scheduler::collect::{self, Thresholds};
use drover_storage::{Command, Garbage, Topic};
use tokio::time::timeout;

use super::{LeaderTask, Wake};
use crate::Term;

/// Ends a sweep that a busy cluster would keep going. The next one takes the rest.
const MAX_ROUNDS: usize = 1000;
/// How long a sweep is put off for a node that does not answer.
const STDERR_TIMEOUT: Duration = Duration::from_secs(10);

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
    let _ = timeout(STDERR_TIMEOUT, stderr_is_fetched(&term)).await;
    for _ in 0..MAX_ROUNDS {
        let garbage = collect::garbage(&term.store().state(), Timestamp::now(), &thresholds);
        if garbage == Garbage::default() {
            break;
        }
        term.commit(Command::Collect(garbage)).await?;
    }
    Ok(())
}

/// A node deletes the logs of an allocation that is collected. Later failures are not waited for.
async fn stderr_is_fetched(term: &Term) {
    let store = term.store();
    let awaited = Vec::from_iter(store.state().awaited_stderr(..).map(|run| run.alloc));
    for alloc in awaited {
        while let state = store.state()
            && state.awaits_stderr(alloc).is_some()
        {
            store.changes(&Topic::AwaitedStderr, state.index()).await;
        }
    }
}
