//! The actor that merges clients' allocation updates into one command.
//!
//! It commits at once when idle, and gathers while a commit is in flight. So a lone update is
//! quick, and a storm makes batches larger instead of more numerous.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, SpawnHandle, WrapFuture};
use actix_rt::ArbiterHandle;
use drover_model::{AllocReport, Index};
use drover_rpc::Error;
use drover_storage::Command;

use super::term::Term;
use crate::mailbox::{Envelope, Mailbox, Reply, messages, metered};

/// The longest that an update waits behind a commit in flight.
const MAX_WAIT: Duration = Duration::from_millis(50);
/// A batch is committed as soon as it has this many reports.
const MAX_BATCH: usize = 1024;
const MAX_CALLERS: usize = 8192;

pub(super) struct BatchUpdater {
    term: Term,
    reports: Vec<AllocReport>,
    callers: Vec<Reply<Result<Index, Error>>>,
    in_flight: usize,
    timer: Option<SpawnHandle>,
}

pub(super) struct Report(pub Vec<AllocReport>);

messages! {
    Report => Result<Index, Error>;
}

impl BatchUpdater {
    pub fn start(thread: &ArbiterHandle, term: &Term) -> Mailbox<Self> {
        let updater = Self {
            term: term.clone(),
            reports: Vec::new(),
            callers: Vec::new(),
            in_flight: 0,
            timer: None,
        };
        Mailbox::start(thread, MAX_CALLERS, &term.metrics().mailboxes.batch_updater, updater)
    }

    fn flush(&mut self, ctx: &mut Context<Self>) {
        if let Some(timer) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        if self.callers.is_empty() {
            return;
        }
        let command = Command::ReportAllocs(std::mem::take(&mut self.reports));
        let (term, callers) = (self.term.clone(), std::mem::take(&mut self.callers));
        self.in_flight += 1;
        let commit = async move { term.commit(command).await.map(|applied| applied.index) };
        ctx.spawn(commit.into_actor(self).map(|result, updater, ctx| {
            callers.into_iter().for_each(|caller| caller.send(result.clone()));
            updater.in_flight -= 1;
            updater.flush(ctx);
        }));
    }
}

metered!(BatchUpdater);

impl Actor for BatchUpdater {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.term.bind(ctx);
    }
}

impl Handler<Envelope<Report>> for BatchUpdater {
    type Result = ();

    fn handle(
        &mut self,
        Envelope(Report(reports), reply): Envelope<Report>,
        ctx: &mut Context<Self>,
    ) {
        self.reports.extend(reports);
        self.callers.push(reply);
        if self.in_flight == 0 || self.reports.len() >= MAX_BATCH {
            self.flush(ctx);
        } else if self.timer.is_none() {
            self.timer = Some(ctx.run_later(MAX_WAIT, Self::flush));
        }
    }
}
