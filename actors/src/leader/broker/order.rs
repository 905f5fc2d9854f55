//! The order in which jobs are scheduled, and get room: by priority, then by submission.

use std::cmp::Reverse;
use std::sync::Arc;

use drover_model::{Evaluation, Index, JobKey};
use drover_scheduler::{Blocked, WaitingJob};
use imbl::OrdMap;

/// A job's place in the order. It follows from the state alone, so it outlasts an election.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::leader) struct Rank {
    priority: Reverse<i32>,
    submitted: Index,
    pub job: JobKey,
}

impl Rank {
    pub fn of(eval: &Evaluation) -> Self {
        let (priority, submitted) = (Reverse(eval.priority), eval.job_modify_index);
        Self { priority, submitted, job: eval.job_key() }
    }
}

/// The jobs that are ready, running or blocked. Those whose only due evaluation is blocked come
/// with what they lack.
pub(in crate::leader) type Waiting = OrdMap<Rank, Option<Arc<Blocked>>>;

pub(in crate::leader) fn blocked_jobs(
    waiting: &Waiting,
) -> impl Iterator<Item = (&JobKey, &Blocked)> {
    waiting.iter().filter_map(|(rank, blocked)| Some((&rank.job, blocked.as_deref()?)))
}

/// Where a job stood when its run began. It shares structure with the queue.
pub(in crate::leader) struct QueuePosition {
    pub(super) rank: Rank,
    pub(super) waiting: Waiting,
}

impl QueuePosition {
    pub fn priority(&self) -> i32 {
        self.rank.priority.0
    }

    pub fn ahead(&self) -> impl Iterator<Item = WaitingJob<'_>> {
        self.waiting.range::<_, Rank>(..&self.rank).map(|(rank, blocked)| WaitingJob {
            job: &rank.job,
            priority: rank.priority.0,
            blocked_at: blocked.as_deref().map(Blocked::checked_at),
        })
    }
}
