//! Forgets old jobs, evaluations, allocations, deployments and nodes.

use drover_config::ServerConfig;
use drover_model::Timestamp;
use drover_rpc::Error;
use drover_scheduler::collect::{self, Thresholds};
use drover_storage::{Command, Garbage};

use super::term::Term;

/// Ends a sweep that a busy cluster would keep going. The next one takes the rest.
const MAX_ROUNDS: usize = 1000;

pub(super) async fn run(term: Term, settings: ServerConfig) {
    loop {
        tokio::time::sleep(settings.job_gc_interval).await;
        let thresholds = Thresholds {
            node: settings.node_gc_threshold.into(),
            job: settings.job_gc_threshold.into(),
            eval: settings.eval_gc_threshold.into(),
            batch_eval: settings.batch_eval_gc_threshold.into(),
        };
        if let Err(error) = sweep(term.clone(), thresholds).await {
            tracing::warn!(%error, "garbage collection failed");
        }
    }
}

pub(super) async fn sweep(term: Term, thresholds: Thresholds) -> Result<(), Error> {
    for _ in 0..MAX_ROUNDS {
        let garbage = collect::garbage(&term.store().state(), Timestamp::now(), &thresholds);
        if garbage == Garbage::default() {
            break;
        }
        term.commit(Command::Collect(garbage)).await?;
    }
    Ok(())
}
