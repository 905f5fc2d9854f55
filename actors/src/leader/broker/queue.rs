//! Which job is scheduled next.
//!
//! It queues jobs, not evaluations. One run sees the whole state, so it answers all of a job's
//! pending evaluations, and its plan cancels the rest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use drover_meters::Metrics;
use drover_model::{EvalStatus, Evaluation, Index, JobKey, Span, Timestamp, Trigger};
use drover_scheduler::Blocked;
use drover_storage::{State, Topic};

use super::order::{QueuePosition, Rank, Waiting, blocked_jobs};

const RETRY_AFTER: Span = Span::secs(1);

/// How a run of the scheduler ended.
pub(in crate::leader) enum RunResult {
    /// It did all that the state allowed, and found what the job still lacks.
    Finished(Blocked),
    Unfinished,
    /// Its plan would have taken room from this job, which is ahead of it.
    Yielded(JobKey),
    Failed,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Evaluations written up to this index have been added.
    seen: Index,
    waiting: Waiting,
    /// Where each job is in `waiting`.
    ranks: HashMap<JobKey, Rank>,
    ready: BTreeSet<Rank>,
    /// It includes the jobs that have yielded or failed, since their runs are not over.
    running: HashSet<JobKey>,
    /// The jobs that have yielded, by the job whose run they wait for.
    yielded: HashMap<JobKey, Vec<JobKey>>,
    delayed: BTreeSet<(Timestamp, JobKey)>,
    /// When each job whose plan could not be committed runs again. It keeps its place meanwhile.
    failed: BTreeSet<(Timestamp, JobKey)>,
    wake_check: WakeCheck,
}

/// A worker finds out which blocked jobs to wake, since that runs the jobs' constraints. There is
/// one such check at a time.
#[derive(Default, PartialEq)]
enum WakeCheck {
    #[default]
    Idle,
    Due,
    Running,
}

impl Queue {
    /// Adds the evaluations that are new in `state`.
    pub fn add_new_evals(&mut self, state: &State, now: Timestamp) {
        let seen = std::mem::replace(&mut self.seen, state.index());
        state.open_evals_after(seen).for_each(|eval| self.enqueue(eval, now));
    }

    /// Readies the jobs whose delay is over, and asks for a check of the blocked ones.
    pub fn tick(&mut self, state: &State, now: Timestamp) {
        while self.delayed.first().is_some_and(|(at, _)| *at <= now) {
            if let Some((_, job)) = self.delayed.pop_first() {
                self.review(state, &job, now);
            }
        }
        while self.failed.first().is_some_and(|(at, _)| *at <= now) {
            if let Some((_, job)) = self.failed.pop_first() {
                self.run_again(state, &job, now);
            }
        }
        // Priorities can change while a job waits for another, so no such wait lasts.
        for job in std::mem::take(&mut self.yielded).into_values().flatten() {
            self.run_again(state, &job, now);
        }
        self.request_wake_check();
    }

    fn request_wake_check(&mut self) {
        if self.wake_check == WakeCheck::Idle {
            self.wake_check = WakeCheck::Due;
        }
    }

    /// The jobs to check, if a check is due and something was freed since one of them was checked.
    pub fn start_wake_check(&mut self, state: &State) -> Option<Waiting> {
        if self.wake_check != WakeCheck::Due {
            return None;
        }
        let freed = state.index_of(&Topic::Capacity);
        let is_needed = blocked_jobs(&self.waiting).any(|(_, job)| job.checked_at() < freed);
        self.wake_check = if is_needed { WakeCheck::Running } else { WakeCheck::Idle };
        is_needed.then(|| self.waiting.clone())
    }

    pub fn finish_wake_check(&mut self, woken: &[JobKey]) {
        self.wake_check = WakeCheck::Idle;
        woken.iter().for_each(|job| self.wake(job));
    }

    /// The evaluation to run next. Its job gets no other until it is [`Queue::finished`].
    pub fn next(
        &mut self,
        state: &State,
        now: Timestamp,
    ) -> Option<(Arc<Evaluation>, QueuePosition)> {
        loop {
            let rank = self.ready.pop_first()?;
            if let Some(eval) = choose(state, &rank.job, now) {
                self.running.insert(rank.job.clone());
                return Some((eval.clone(), QueuePosition { rank, waiting: self.waiting.clone() }));
            }
            self.leave(&rank.job);
            self.resume_yielded(state, &rank.job, now);
        }
    }

    pub fn finished(&mut self, state: &State, job: JobKey, result: RunResult, now: Timestamp) {
        match result {
            RunResult::Yielded(ahead) if self.ranks.contains_key(&ahead) => {
                self.wake(&ahead);
                self.request_wake_check();
                return self.yielded.entry(ahead).or_default().push(job);
            }
            RunResult::Unfinished | RunResult::Yielded(_) => self.run_again(state, &job, now),
            RunResult::Finished(blocked) => {
                self.leave(&job);
                let mut open = state.open_job_evals(&job);
                if let Some(eval) = open.find(|eval| eval.status == EvalStatus::Blocked) {
                    self.join(eval, Some(blocked.into()));
                }
                self.review(state, &job, now);
            }
            RunResult::Failed => _ = self.failed.insert((now + RETRY_AFTER, job.clone())),
        }
        self.resume_yielded(state, &job, now);
    }

    pub fn measure(&self, metrics: &Metrics) {
        metrics.evals_ready.set(self.ready.len());
        metrics.evals_running.set(self.running.len());
        metrics.evals_delayed.set(self.delayed.len());
        metrics.evals_blocked.set(self.waiting.len() - self.ready.len() - self.running.len());
    }

    /// Readies a job that is in the queue. One that is running is checked again after its run.
    fn wake(&mut self, job: &JobKey) {
        self.ready.extend(self.ranks.get(job).filter(|_| !self.running.contains(job)).cloned());
    }

    /// Readies the jobs that have yielded to this one.
    fn resume_yielded(&mut self, state: &State, job: &JobKey, now: Timestamp) {
        for behind in self.yielded.remove(job).unwrap_or_default() {
            self.run_again(state, &behind, now);
        }
    }

    fn run_again(&mut self, state: &State, job: &JobKey, now: Timestamp) {
        self.leave(job);
        self.review(state, job, now);
        self.wake(job);
    }

    /// Ends the job's run, and gives up its place.
    fn leave(&mut self, job: &JobKey) {
        self.running.remove(job);
        if let Some(rank) = self.ranks.remove(job) {
            self.waiting.remove(&rank);
        }
    }

    fn review(&mut self, state: &State, job: &JobKey, now: Timestamp) {
        state.open_job_evals(job).for_each(|eval| self.enqueue(eval, now));
    }

    fn enqueue(&mut self, eval: &Evaluation, now: Timestamp) {
        let job = eval.job_key();
        if self.running.contains(&job) {
            // It is reviewed when its run ends.
        } else if eval.status == EvalStatus::Blocked {
            self.join(eval, Some(Blocked::since(eval.snapshot_index).into()));
        } else if eval.wait_until.0 > now {
            self.delayed.insert((eval.wait_until.0, job));
        } else {
            self.join(eval, None);
        }
    }

    /// Gives the job the best rank among its evaluations. It is ready unless all are blocked, and
    /// then it keeps what is already known of its needs.
    fn join(&mut self, eval: &Evaluation, mut blocked: Option<Arc<Blocked>>) {
        let (mut rank, mut is_ready) = (Rank::of(eval), blocked.is_none());
        if let Some(held) = self.ranks.remove(&rank.job) {
            blocked = blocked.and(self.waiting.remove(&held).flatten());
            is_ready |= self.ready.remove(&held);
            rank = rank.min(held);
        }
        self.ready.extend(is_ready.then(|| rank.clone()));
        self.ranks.insert(rank.job.clone(), rank.clone());
        self.waiting.insert(rank, blocked);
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
            self.queue.add_new_evals(&self.state, NOW);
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
            if let Some(waiting) = self.queue.start_wake_check(&self.state) {
                let woken = drover_scheduler::jobs_to_wake(&self.state, blocked_jobs(&waiting));
                self.queue.finish_wake_check(&woken);
            }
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
            self.queue.finished(&self.state, job, RunResult::Finished(Blocked::since(seen)), NOW);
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
    fn a_job_whose_commit_failed_keeps_its_place_until_it_runs_again() {
        let mut fixture = Fixture::new();
        fixture.submit("first", 50);
        let first = fixture.next(NOW).unwrap();
        fixture.queue.finished(&fixture.state, first.job_key(), RunResult::Failed, NOW);
        fixture.submit("second", 50);
        let (_, position) = fixture.queue.next(&fixture.state, NOW).unwrap();
        assert_eq!(position.ahead().count(), 1);
        assert_eq!(fixture.next(NOW), None);
        assert_eq!(fixture.next(NOW + RETRY_AFTER).unwrap().id, first.id);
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
    fn a_new_leader_wakes_a_blocked_evaluation_for_what_was_freed_before_the_election() {
        let mut fixture = Fixture::new();
        fixture.submit("web", 50);
        let (eval, snapshot_index) = (fixture.next(NOW).unwrap(), fixture.state.index());
        fixture.finish(Evaluation { status: EvalStatus::Blocked, snapshot_index, ..eval });
        let node = Node { id: NodeId::random(), status: NodeStatus::Ready, ..Node::default() };
        fixture.apply(Command::RegisterNode(node.into()));
        fixture.queue = Queue::default();
        fixture.queue.add_new_evals(&fixture.state, NOW);
        assert_eq!(fixture.next(NOW).unwrap().status, EvalStatus::Blocked);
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
