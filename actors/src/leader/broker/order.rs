//! The order in which jobs are scheduled, and get room: by priority, then by submission.

use std::cmp::Reverse;

use drover_model::{Evaluation, Index, JobKey};
use drover_scheduler::Waiter;
use imbl::OrdMap;

/// A job's place in the order. It follows from the state alone, so it outlasts an election.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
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

/// The jobs that are ready, running or blocked. One that has only a blocked evaluation has the index
/// at which it last found no room.
pub(super) type Waiting = OrdMap<Rank, Option<Index>>;

/// Where a job stood when its run began. It shares structure with the queue.
pub(in crate::leader) struct Turn {
    pub(super) rank: Rank,
    pub(super) waiting: Waiting,
}

impl Turn {
    pub fn priority(&self) -> i32 {
        self.rank.priority.0
    }

    pub fn ahead(&self) -> impl Iterator<Item = Waiter<'_>> {
        self.waiting.range::<_, Rank>(..&self.rank).map(|(rank, &blocked_at)| Waiter {
            job: &rank.job,
            priority: rank.priority.0,
            blocked_at,
        })
    }
}
