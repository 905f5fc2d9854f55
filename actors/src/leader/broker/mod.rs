//! The actor that hands open evaluations to scheduler workers.

mod order;
mod queue;

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use drover_model::{EvalStatus, Timestamp};
use drover_scheduler::InFlight;
use drover_storage::State;

pub(super) use self::order::{QueuePosition, Waiting, blocked_jobs};
use self::queue::Queue;
pub(super) use self::queue::RunResult;
use super::applier::PlanApplier;
use super::term::Term;
use super::worker::{Evaluate, FindJobsToWake, SchedulerWorker};
use crate::Threads;
use crate::mailbox::{Envelope, Mailbox, Request};

/// How often delayed evaluations are looked at, and freed capacity is offered to blocked ones.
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
                in_flight: InFlight::default(),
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
        self.queue.add_new_evals(&state, now);
        if state.scheduler_config().pause_eval_broker {
            return;
        }
        while let Some(worker) = self.idle.pop() {
            if let Some(waiting) = self.queue.start_wake_check(&state) {
                self.ask(ctx, worker, FindJobsToWake(waiting), |queue, _, woken| {
                    queue.finish_wake_check(&woken.unwrap_or_default());
                });
                continue;
            }
            let Some((eval, position)) = self.queue.next(&state, now) else {
                return self.idle.push(worker);
            };
            // A blocked one has waited for room, and not for a worker.
            if eval.status == EvalStatus::Pending {
                let due = eval.modify_time.max(eval.wait_until.0);
                self.term.metrics().eval_wait.record((now - due).to_std());
            }
            let job = eval.job_key();
            self.ask(ctx, worker, Evaluate(eval, position), |queue, state, result| {
                queue.finished(state, job, result.unwrap_or(RunResult::Failed), Timestamp::now());
            });
        }
    }

    /// Keeps the worker busy until it answers. There is no answer if it has stopped.
    fn ask<R: Request>(
        &self,
        ctx: &mut Context<Self>,
        worker: Mailbox<SchedulerWorker>,
        request: R,
        on_answer: impl FnOnce(&mut Queue, &State, Option<R::Answer>) + 'static,
    ) where
        SchedulerWorker: Handler<Envelope<R>>,
    {
        let asked = async move { (worker.ask(request).await, worker) };
        ctx.spawn(asked.into_actor(self).map(|(answer, worker), broker, ctx| {
            on_answer(&mut broker.queue, &broker.term.store().state(), answer.ok());
            broker.idle.insert(0, worker);
            broker.dispatch(ctx);
        }));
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
