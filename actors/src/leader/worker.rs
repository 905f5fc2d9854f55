//! The actors that run the scheduler, one on each scheduler thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use drover_model::{EvalStatus, Evaluation, JobKey, Plan, Timestamp};
use drover_scheduler::Underway;
use drover_storage::State;

use super::applier::{PlanApplier, Submit, Verdict};
use super::broker::{Progress, Turn};
use super::term::Term;
use crate::mailbox::{Envelope, Mailbox, messages, metered};

pub(super) struct SchedulerWorker {
    pub term: Term,
    pub applier: Mailbox<PlanApplier>,
    /// Its own plans that have no verdict yet.
    pub underway: Underway,
}

pub(super) struct Evaluate(pub Arc<Evaluation>, pub Turn);

messages! {
    Evaluate => Progress;
}

metered!(SchedulerWorker);

impl Actor for SchedulerWorker {
    type Context = Context<Self>;
}

impl Handler<Envelope<Evaluate>> for SchedulerWorker {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Evaluate(eval, turn), reply): Envelope<Evaluate>,
        ctx: &mut Context<Self>,
    ) {
        let state = self.term.store().state();
        let (seen, start) = (state.index(), Instant::now());
        let plan = plan(&state, &self.underway, &eval, &turn);
        self.term.metrics().scheduler(eval.kind).since(start);
        let plan = match plan {
            Ok(plan) => plan,
            Err(ahead) => return reply.send(Progress::Yielded(ahead)),
        };
        if plan.is_empty() {
            return reply.send(Progress::Settled { seen });
        }
        // A plan that leaves its evaluation out has more to place than one plan may hold.
        let concludes = plan.evals.iter().any(|planned| planned.id == eval.id);
        let (applier, start) = (self.applier.clone(), Instant::now());
        let claim = self.underway.add(&plan);
        // The next evaluation is planned while this one is committed.
        let submitted = async move { applier.ask(Submit(plan)).await };
        ctx.spawn(submitted.into_actor(self).map(move |verdict, worker, _| {
            worker.underway.remove(claim);
            worker.term.metrics().plan_submit.since(start);
            reply.send(match verdict {
                Ok(Ok(Verdict::Whole)) if concludes => Progress::Settled { seen },
                Ok(Ok(_)) => Progress::Unfinished,
                Ok(Err(_)) | Err(_) => Progress::Failed,
            });
        }));
    }
}

/// The error names a job that has to go first.
///
/// A job that trips a bug fails alone. Ending the process would end each next leader as well.
fn plan(
    state: &State,
    underway: &Underway,
    eval: &Evaluation,
    turn: &Turn,
) -> Result<Plan, JobKey> {
    let (now, seed) = (Timestamp::now(), rand::random());
    let schedule = AssertUnwindSafe(|| {
        let plan = drover_scheduler::schedule(state, underway, eval, now, seed);
        match drover_scheduler::yields_to(state, &plan, turn.priority(), turn.ahead()) {
            Some(ahead) => Err(ahead.clone()),
            None => Ok(plan),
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
        Ok(Plan { job: eval.job_key(), job_modify_index, evals: vec![failed], ..Plan::default() })
    })
}
