//! The actor that checks plans against the latest state, and commits what still fits.
//!
//! Schedulers work side by side from states that may be old. Only this actor gives room away, and
//! it has one command in flight at a time, so no node is overcommitted.

use std::time::Instant;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use actix_rt::ArbiterHandle;
use drover_model::Plan;
use drover_rpc::Error;
use drover_scheduler::PlanCheck;
use drover_storage::Command;

use super::term::Term;
use crate::mailbox::{Envelope, Mailbox, Reply, messages, metered};

const MAX_PLANS: usize = 64;

pub(super) struct PlanApplier {
    term: Term,
    waiting: Vec<(Plan, Reply<Result<PlanResult, Error>>)>,
    in_flight: bool,
}

pub(super) struct Submit(pub Plan);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlanResult {
    Committed,
    /// Some or all of it was rejected, so the job has to be scheduled again.
    Partial,
}

messages! {
    Submit => Result<PlanResult, Error>;
}

impl PlanApplier {
    pub fn start(thread: &ArbiterHandle, term: &Term) -> Mailbox<Self> {
        Mailbox::start(
            thread,
            MAX_PLANS,
            &term.metrics().mailboxes.plan_applier,
            Self { term: term.clone(), waiting: Vec::new(), in_flight: false },
        )
    }

    fn apply_waiting(&mut self, ctx: &mut Context<Self>) {
        let state = self.term.store().state();
        let mut check = PlanCheck::new(&state);
        let (mut plans, mut callers) = (Vec::new(), Vec::new());
        for (plan, caller) in self.waiting.drain(..) {
            let (metrics, start) = (self.term.metrics(), Instant::now());
            let (plan, rejections) = check.admit(plan);
            metrics.plan_check.since(start);
            metrics.rejected_placements.add(rejections.len());
            for rejection in &rejections {
                tracing::debug!(job = %plan.job, %rejection, "a placement was overtaken");
            }
            if plan.is_empty() {
                caller.send(Ok(PlanResult::Partial));
            } else {
                callers.push((caller, rejections.is_empty()));
                plans.push(plan);
            }
        }
        self.in_flight = !plans.is_empty();
        if !self.in_flight {
            return;
        }
        let (term, start) = (self.term.clone(), Instant::now());
        let commit = async move { term.commit(Command::ApplyPlans(plans)).await };
        ctx.spawn(commit.into_actor(self).map(move |result, applier, ctx| {
            applier.term.metrics().plan_commit.since(start);
            for (position, (caller, admitted)) in callers.into_iter().enumerate() {
                caller.send(result.as_ref().map_err(Error::clone).map(|applied| {
                    let is_whole = admitted && !applied.void_plans.contains(&position);
                    if is_whole { PlanResult::Committed } else { PlanResult::Partial }
                }));
            }
            applier.apply_waiting(ctx);
        }));
    }
}

metered!(PlanApplier);

impl Actor for PlanApplier {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.term.bind(ctx);
    }
}

impl Handler<Envelope<Submit>> for PlanApplier {
    type Result = ();

    fn handle(&mut self, Envelope(Submit(plan), reply): Envelope<Submit>, ctx: &mut Context<Self>) {
        self.waiting.push((plan, reply));
        if !self.in_flight {
            self.apply_waiting(ctx);
        }
    }
}
