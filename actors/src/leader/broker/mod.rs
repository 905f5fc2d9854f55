//! The actor that hands open evaluations to scheduler workers.

mod order;
mod queue;

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, WrapFuture};
use drover_model::{EvalStatus, Timestamp};
use drover_scheduler::Underway;

pub(super) use self::order::Turn;
pub(super) use self::queue::Progress;
use self::queue::Queue;
use super::applier::PlanApplier;
use super::term::Term;
use super::worker::{Evaluate, SchedulerWorker};
use crate::Threads;
use crate::mailbox::Mailbox;

/// How often delayed evaluations are looked at, and blocked ones tried again if room was freed.
const TICK: Duration = Duration::from_millis(200);
/// Evaluations that one worker has between planning and commit. More share a commit, but are
/// likelier to choose the same room.
const RUNS_PER_WORKER: usize = 4;

struct EvalBroker {
    term: Term,
    queue: Queue,
    /// A worker for each run that may start now.
    idle: Vec<Mailbox<SchedulerWorker>>,
}

/// Starts the broker with its workers and the plan applier.
pub(super) fn start(threads: &Threads, term: &Term) {
    let applier = PlanApplier::start(&threads.leader, term);
    let workers: Vec<_> = (threads.schedulers.iter())
        .map(|thread| {
            let worker = SchedulerWorker {
                term: term.clone(),
                applier: applier.clone(),
                underway: Underway::default(),
            };
            Mailbox::start(
                thread,
                RUNS_PER_WORKER,
                &term.metrics().mailboxes.scheduler_worker,
                worker,
            )
        })
        .collect();
    let idle = workers.iter().cycle().take(workers.len() * RUNS_PER_WORKER).cloned().collect();
    let broker = EvalBroker { term: term.clone(), queue: Queue::default(), idle };
    EvalBroker::start_in_arbiter(&threads.leader, |_| broker);
}

impl EvalBroker {
    fn follow_state(&mut self, ctx: &mut Context<Self>) {
        let store = self.term.store().clone();
        let seen = store.state().index();
        self.dispatch(ctx);
        let advanced = async move { store.reaches(seen + 1).await };
        ctx.spawn(advanced.into_actor(self).map(|(), broker, ctx| broker.follow_state(ctx)));
    }

    fn dispatch(&mut self, ctx: &mut Context<Self>) {
        let (state, now) = (self.term.store().state(), Timestamp::now());
        self.queue.take_in(&state, now);
        if state.scheduler_config().pause_eval_broker {
            return;
        }
        while let Some(worker) = self.idle.pop() {
            let Some((eval, turn)) = self.queue.next(&state, now) else {
                return self.idle.push(worker);
            };
            // A blocked one has waited for room, and not for a worker.
            if eval.status == EvalStatus::Pending {
                let due = eval.modify_time.max(eval.wait_until.0);
                self.term.metrics().eval_wait.record((now - due).to_std());
            }
            let job = eval.job_key();
            let run = async move { (worker.ask(Evaluate(eval, turn)).await, worker) };
            ctx.spawn(run.into_actor(self).map(move |(progress, worker), broker, ctx| {
                let (state, progress) =
                    (broker.term.store().state(), progress.unwrap_or(Progress::Failed));
                broker.queue.finished(&state, job, progress, Timestamp::now());
                broker.idle.insert(0, worker);
                broker.dispatch(ctx);
            }));
        }
    }
}

impl Actor for EvalBroker {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.term.bind(ctx);
        self.follow_state(ctx);
        ctx.run_interval(TICK, |broker, ctx| {
            broker.queue.tick(&broker.term.store().state(), Timestamp::now());
            broker.dispatch(ctx);
            broker.queue.measure(broker.term.metrics());
        });
    }
}
