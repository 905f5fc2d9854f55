//! One unbroken stretch of leadership. All that the leader does ends with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context};
use actix_rt::ArbiterHandle;
use drover_meters::Metrics;
use drover_rpc::{Error, ErrorKind};
use drover_storage::{Applied, Command, CommandResult, Refusal, RefusalKind};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::tasks::TaskStatus;
use crate::consensus::{LeaderId, outcome_unknown};
use crate::{Consensus, Store};

#[derive(Clone)]
pub struct Term {
    pub(super) consensus: Consensus,
    pub(super) leader_id: LeaderId,
    pub(super) ended: CancellationToken,
    pub(super) tasks: Arc<Mutex<BTreeMap<&'static str, TaskStatus>>>,
    /// Shared by the commands that are on their way.
    writing: Arc<RwLock<()>>,
    /// The names of the servers that hold the latest entry version back.
    pub(super) older_servers: Arc<Mutex<String>>,
}

impl Term {
    pub(super) fn new(consensus: Consensus, leader_id: LeaderId) -> Self {
        Self {
            consensus,
            leader_id,
            ended: CancellationToken::new(),
            tasks: Arc::default(),
            writing: Arc::default(),
            older_servers: Arc::default(),
        }
    }

    pub fn store(&self) -> &Store {
        self.consensus.store()
    }

    pub fn metrics(&self) -> &Metrics {
        self.consensus.metrics()
    }

    /// Returns once the command is durable on a quorum and shows in the [`Store`], or the term ends.
    pub async fn commit(&self, command: Command) -> Result<Applied, Error> {
        self.try_commit(command).await?.map_err(|refusal| refused(&refusal))
    }

    pub async fn try_commit(&self, command: Command) -> Result<CommandResult, Error> {
        let _writing = self.writing.read().await;
        if self.ended.is_cancelled() {
            return Err(Error::no_leader());
        }
        if command.since() > self.store().state().version()
            && !matches!(command, Command::Upgrade(_))
        {
            return Err(Error::unsupported(format_args!(
                "this needs every server to run a newer Drover; upgrade or remove: {}",
                self.older_servers.lock()
            )));
        }
        let outcome =
            self.ended.run_until_cancelled(self.consensus.propose(self.leader_id, command));
        outcome.await.ok_or_else(outcome_unknown)?
    }

    /// Returns once none of the term's commands can enter the log any more.
    pub(super) async fn end(&self) {
        self.ended.cancel();
        drop(self.writing.write().await);
    }

    /// Ends the term with a command, which no other of the term's can follow in the log.
    pub(super) async fn conclude(&self, command: Command) -> Result<Applied, Error> {
        self.end().await;
        self.consensus.propose(self.leader_id, command).await?.map_err(|refusal| refused(&refusal))
    }

    pub(super) fn spawn(
        &self,
        thread: &ArbiterHandle,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let work = self.ended.clone().run_until_cancelled_owned(work);
        thread.spawn(work.map(drop));
    }

    /// Stops the actor when the term ends.
    pub(super) fn bind<A: Actor<Context = Context<A>>>(&self, ctx: &mut Context<A>) {
        let ended = actix::fut::wrap_future::<_, A>(self.ended.clone().cancelled_owned());
        ctx.spawn(ended.map(|(), _, ctx| ctx.stop()));
    }
}

/// The error that tells a caller of a refusal.
pub fn refused(refusal: &Refusal) -> Error {
    match refusal.kind() {
        RefusalKind::Invalid => Error::invalid(refusal),
        RefusalKind::NotFound => Error::not_found(refusal),
        RefusalKind::Denied => Error::new(ErrorKind::Denied, refusal),
        RefusalKind::Conflict => Error::new(ErrorKind::Conflict, refusal),
        RefusalKind::Retry => Error::retry(ErrorKind::Unavailable, refusal),
    }
}
