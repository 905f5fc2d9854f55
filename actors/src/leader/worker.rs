//! The actors that run the scheduler, one on each scheduler thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use drover_model::{EvalStatus, Evaluation, JobKey, Plan, Timestamp};
use drover_scheduler::{Blocked, InFlight, Scheduled};
use drover_storage::State;

use super::applier::{PlanApplier, PlanResult, Submit};
use super::broker::{QueuePosition, RunResult, Waiting, blocked_jobs};
use super::term::Term;
use crate::mailbox::{Envelope, Mailbox, messages, metered};

pub(super) struct SchedulerWorker {
    pub term: Term,
    pub applier: Mailbox<PlanApplier>,
    /// Its own plans that the applier has not answered yet.
    pub in_flight: InFlight,
}

pub(super) struct Evaluate(pub Arc<Evaluation>, pub QueuePosition);

pub(super) struct FindJobsToWake(pub Waiting);

messages! {
    Evaluate => RunResult;
    FindJobsToWake => Vec<JobKey>;
}

metered!(SchedulerWorker);

impl Actor for SchedulerWorker {
    type Context = Context<Self>;
}

impl Handler<Envelope<Evaluate>> for SchedulerWorker {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Evaluate(eval, position), reply): Envelope<Evaluate>,
        ctx: &mut Context<Self>,
    ) {
        let state = self.term.store().state();
        let start = Instant::now();
        let scheduled = schedule(&state, &self.in_flight, &eval, &position);
        self.term.metrics().scheduler(eval.kind).since(start);
        let Scheduled { plan, blocked } = match scheduled {
            Ok(scheduled) => scheduled,
            Err(ahead) => return reply.send(RunResult::Yielded(ahead)),
        };
        if plan.is_empty() {
            return reply.send(RunResult::Finished(blocked));
        }
        // A plan that leaves its evaluation out has more to place than one plan may hold.
        let concludes = plan.evals.iter().any(|planned| planned.id == eval.id);
        let (applier, start) = (self.applier.clone(), Instant::now());
        let added = self.in_flight.add(&plan);
        // The next evaluation is planned while this one is committed.
        let submitted = async move { applier.ask(Submit(plan)).await };
        ctx.spawn(submitted.into_actor(self).map(move |result, worker, _| {
            worker.in_flight.remove(added);
            worker.term.metrics().plan_submit.since(start);
            reply.send(match result {
                Ok(Ok(PlanResult::Committed)) if concludes => RunResult::Finished(blocked),
                Ok(Ok(_)) => RunResult::Unfinished,
                Ok(Err(_)) | Err(_) => RunResult::Failed,
            });
        }));
    }
}

impl Handler<Envelope<FindJobsToWake>> for SchedulerWorker {
    type Result = ();

    fn handle(&mut self, request: Envelope<FindJobsToWake>, _: &mut Context<Self>) {
        let Envelope(FindJobsToWake(waiting), reply) = request;
        let state = self.term.store().state();
        let find = || drover_scheduler::jobs_to_wake(&state, blocked_jobs(&waiting));
        // After a panic all are woken, so that the job which caused it fails alone.
        let all = |_| blocked_jobs(&waiting).map(|(job, _)| job.clone()).collect();
        reply.send(catch_unwind(AssertUnwindSafe(find)).unwrap_or_else(all));
    }
}

/// The error names a job that has to go first.
///
/// A job that trips a bug fails alone. Ending the process would end each next leader as well.
fn schedule(
    state: &State,
    in_flight: &InFlight,
    eval: &Evaluation,
    position: &QueuePosition,
) -> Result<Scheduled, JobKey> {
    let (now, seed) = (Timestamp::now(), rand::random());
    let schedule = AssertUnwindSafe(|| {
        let scheduled = drover_scheduler::schedule(state, in_flight, eval, now, seed);
        match drover_scheduler::yields_to(
            state,
            &scheduled.plan,
            position.priority(),
            position.ahead(),
        ) {
            Some(ahead) => Err(ahead.clone()),
            None => Ok(scheduled),
        }
    });
    catch_unwind(schedule).unwrap_or_else(|_| {
        tracing::error!(eval = %eval.id, job = %eval.job_key(), seed, "the scheduler panicked");
        let failed = Evaluation {
            status: EvalStatus::Failed,
            status_description: "the scheduler failed; the leader's log has the details".to_owned(),
            ..eval.clone()
        };
        let job_modify_index = state.job(&eval.job_key()).map_or(0, |job| job.job_modify_index);
        let plan =
            Plan { job: eval.job_key(), job_modify_index, evals: vec![failed], ..Plan::default() };
        Ok(Scheduled { plan, blocked: Blocked::since(state.index()) })
    })
}
