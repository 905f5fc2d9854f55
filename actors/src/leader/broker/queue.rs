//! Which job is scheduled next.
//!
//! It queues jobs, not evaluations. One run sees the whole state, so it answers all of a job's
//! pending evaluations, and its plan cancels the rest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use drover_meters::Metrics;
use drover_model::{EvalStatus, Evaluation, Index, JobKey, Span, Timestamp, Trigger};
use drover_storage::{State, Topic};

use super::order::{Rank, Turn, Waiting};

const RETRY_AFTER: Span = Span::secs(1);

/// How a run of the scheduler ended.
pub(in crate::leader) enum Progress {
    /// It did all that the state at `seen` allows.
    Settled {
        seen: Index,
    },
    Unfinished,
    /// Its plan would have taken room from this job, which is ahead of it.
    Yielded(JobKey),
    Failed,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Evaluations written up to this index have been taken in.
    seen: Index,
    waiting: Waiting,
    /// Where each job is in `waiting`.
    ranks: HashMap<JobKey, Rank>,
    ready: BTreeSet<Rank>,
    /// With those that have yielded, whose runs are not over.
    running: HashSet<JobKey>,
    /// By the job whose run they wait for.
    yielded: HashMap<JobKey, Vec<JobKey>>,
    delayed: BTreeSet<(Timestamp, JobKey)>,
    /// Jobs that lack room, each with the index at which it last looked.
    blocked: HashMap<JobKey, Index>,
}

impl Queue {
    /// Takes in the evaluations that are new in `state`.
    pub fn take_in(&mut self, state: &State, now: Timestamp) {
        let seen = std::mem::replace(&mut self.seen, state.index());
        state.open_evals_after(seen).for_each(|eval| self.file(eval, now));
    }

    /// Readies the jobs whose delay is over, and the blocked ones if room was freed.
    pub fn tick(&mut self, state: &State, now: Timestamp) {
        while self.delayed.first().is_some_and(|(at, _)| *at <= now) {
            if let Some((_, job)) = self.delayed.pop_first() {
                self.review(state, &job, now);
            }
        }
        // Priorities can change while a job waits for another, so no such wait lasts.
        for job in std::mem::take(&mut self.yielded).into_values().flatten() {
            self.run_again(state, &job, now);
        }
        let freed = state.index_of(&Topic::Capacity);
        let woken = self.blocked.extract_if(|_, looked| *looked < freed);
        self.ready.extend(woken.filter_map(|(job, _)| self.ranks.get(&job).cloned()));
    }

    /// The evaluation to run next. Its job gets no other until it is [`Queue::finished`].
    pub fn next(&mut self, state: &State, now: Timestamp) -> Option<(Arc<Evaluation>, Turn)> {
        loop {
            let rank = self.ready.pop_first()?;
            self.blocked.remove(&rank.job);
            if let Some(eval) = choose(state, &rank.job, now) {
                self.running.insert(rank.job.clone());
                return Some((eval.clone(), Turn { rank, waiting: self.waiting.clone() }));
            }
            self.leave(&rank.job);
            self.release_behind(state, &rank.job, now);
        }
    }

    pub fn finished(&mut self, state: &State, job: JobKey, progress: Progress, now: Timestamp) {
        match progress {
            Progress::Yielded(ahead) if self.wake_through(state, &ahead) => {
                return self.yielded.entry(ahead).or_default().push(job);
            }
            Progress::Unfinished | Progress::Yielded(_) => self.run_again(state, &job, now),
            Progress::Settled { seen } => {
                self.leave(&job);
                if state.open_job_evals(&job).any(|eval| eval.status == EvalStatus::Blocked) {
                    self.blocked.insert(job.clone(), seen);
                }
                self.review(state, &job, now);
            }
            Progress::Failed => {
                self.leave(&job);
                self.delayed.insert((now + RETRY_AFTER, job.clone()));
            }
        }
        self.release_behind(state, &job, now);
    }

    pub fn measure(&self, metrics: &Metrics) {
        metrics.evals_ready.set(self.ready.len());
        metrics.evals_running.set(self.running.len());
        metrics.evals_delayed.set(self.delayed.len());
        metrics.evals_blocked.set(self.blocked.len());
    }

    /// Readies `last`, and the blocked jobs ahead of it that have not seen the latest room. Returns
    /// whether `last` still waits.
    fn wake_through(&mut self, state: &State, last: &JobKey) -> bool {
        let Some(last) = self.ranks.get(last) else { return false };
        let freed = state.index_of(&Topic::Capacity);
        for (rank, blocked_at) in self.waiting.range::<_, Rank>(..=last) {
            let is_due = rank == last || blocked_at.is_some_and(|looked| looked < freed);
            if is_due && self.blocked.remove(&rank.job).is_some() {
                self.ready.insert(rank.clone());
            }
        }
        true
    }

    /// Readies the jobs that have yielded to this one.
    fn release_behind(&mut self, state: &State, job: &JobKey, now: Timestamp) {
        for behind in self.yielded.remove(job).unwrap_or_default() {
            self.run_again(state, &behind, now);
        }
    }

    fn run_again(&mut self, state: &State, job: &JobKey, now: Timestamp) {
        self.leave(job);
        self.review(state, job, now);
        self.blocked.remove(job);
        self.ready.extend(self.ranks.get(job).cloned());
    }

    /// Ends the job's run, and gives up its place.
    fn leave(&mut self, job: &JobKey) {
        self.running.remove(job);
        if let Some(rank) = self.ranks.remove(job) {
            self.waiting.remove(&rank);
        }
    }

    fn review(&mut self, state: &State, job: &JobKey, now: Timestamp) {
        state.open_job_evals(job).for_each(|eval| self.file(eval, now));
    }

    fn file(&mut self, eval: &Evaluation, now: Timestamp) {
        let job = eval.job_key();
        if self.running.contains(&job) {
            // It is reviewed when its run ends.
        } else if eval.status == EvalStatus::Blocked {
            let looked = *self.blocked.entry(job).or_insert(eval.snapshot_index);
            self.join(eval, Some(looked));
        } else if eval.wait_until.0 > now {
            self.delayed.insert((eval.wait_until.0, job));
        } else {
            self.join(eval, None);
        }
    }

    /// Gives the job the best rank among its evaluations. It is ready unless all are blocked.
    fn join(&mut self, eval: &Evaluation, mut blocked_at: Option<Index>) {
        let (mut rank, mut is_ready) = (Rank::of(eval), blocked_at.is_none());
        if let Some(held) = self.ranks.remove(&rank.job) {
            blocked_at = blocked_at.min(self.waiting.remove(&held).flatten());
            is_ready |= self.ready.remove(&held);
            rank = rank.min(held);
        }
        self.ready.extend(is_ready.then(|| rank.clone()));
        self.ranks.insert(rank.job.clone(), rank.clone());
        self.waiting.insert(rank, blocked_at);
    }
}

/// Prefers an evaluation that an operator is likely watching, then the newest; a blocked one last.
fn choose<'a>(state: &'a State, job: &JobKey, now: Timestamp) -> Option<&'a Arc<Evaluation>> {
    state.open_job_evals(job).filter(|eval| eval.wait_until.0 <= now).max_by_key(|eval| {
        let asked_for = matches!(
            eval.triggered_by,
            Trigger::JobRegister
                | Trigger::JobDeregister
                | Trigger::JobScaling
                | Trigger::AllocStop
        );
        (eval.status == EvalStatus::Pending, asked_for, eval.create_index)
    })
}

#[cfg(test)]
mod tests {
    use drover_model::{EvalId, Job, Node, NodeId, NodeStatus, Plan, Time};
    use drover_storage::{Command, Position, Proposal};

    use super::*;

    const NOW: Timestamp = Timestamp(1_000_000_000_000);

    struct Fixture {
        state: State,
        queue: Queue,
    }

    impl Fixture {
        fn new() -> Self {
            Self { state: State::at(Position::default()), queue: Queue::default() }
        }

        fn apply(&mut self, command: Command) {
            self.state.apply_next(Proposal { at: NOW, seed: EvalId::random(), command }).unwrap();
            self.queue.take_in(&self.state, NOW);
        }

        fn submit(&mut self, id: &str, priority: i32) {
            let job =
                Job { id: id.into(), namespace: "default".into(), priority, ..Job::default() };
            self.apply(Command::RegisterJob {
                job: job.into(),
                source: None,
                enforce_index: None,
                eval_priority: None,
                preserve: None,
            });
        }

        fn next(&mut self, now: Timestamp) -> Option<Evaluation> {
            self.queue.tick(&self.state, now);
            self.queue.next(&self.state, now).map(|(eval, _)| Arc::unwrap_or_clone(eval))
        }

        /// Ends a run that left its evaluation like this.
        fn finish(&mut self, eval: Evaluation) {
            let (job, seen) = (eval.job_key(), self.state.index());
            let plan = Plan {
                job: job.clone(),
                job_modify_index: eval.job_modify_index,
                evals: vec![eval],
                ..Plan::default()
            };
            self.apply(Command::ApplyPlans(vec![plan]));
            self.queue.finished(&self.state, job, Progress::Settled { seen }, NOW);
        }
    }

    #[test]
    fn jobs_go_by_priority_and_then_by_arrival() {
        let mut fixture = Fixture::new();
        for (id, priority) in [("z", 50), ("a", 50), ("urgent", 90), ("z", 50)] {
            fixture.submit(id, priority);
        }
        let order: Vec<_> =
            std::iter::from_fn(|| fixture.next(NOW)).map(|eval| eval.job_id.to_string()).collect();
        assert_eq!(order, ["urgent", "z", "a"]);
    }

    #[test]
    fn a_job_has_one_run_at_a_time() {
        let mut fixture = Fixture::new();
        fixture.submit("web", 50);
        let first = fixture.next(NOW).unwrap();
        fixture.submit("web", 50);
        assert_eq!(fixture.next(NOW), None);
        fixture.finish(Evaluation { status: EvalStatus::Complete, ..first.clone() });
        assert_ne!(fixture.next(NOW).unwrap().id, first.id);
    }

    #[test]
    fn a_delayed_evaluation_waits_for_its_time() {
        let mut fixture = Fixture::new();
        fixture.submit("web", 50);
        let eval = fixture.next(NOW).unwrap();
        fixture.finish(Evaluation { wait_until: Time(NOW + Span::secs(30)), ..eval });
        assert_eq!(fixture.next(NOW + Span::secs(29)), None);
        assert!(fixture.next(NOW + Span::secs(30)).is_some());
    }

    #[test]
    fn a_blocked_evaluation_runs_again_when_there_is_new_room() {
        let mut fixture = Fixture::new();
        fixture.submit("web", 50);
        let eval = fixture.next(NOW).unwrap();
        fixture.finish(Evaluation { status: EvalStatus::Blocked, ..eval });
        assert_eq!(fixture.next(NOW), None);
        let node = Node { id: NodeId::random(), status: NodeStatus::Ready, ..Node::default() };
        fixture.apply(Command::RegisterNode(node.into()));
        assert_eq!(fixture.next(NOW).unwrap().status, EvalStatus::Blocked);
    }
}
