//! One unbroken stretch of leadership. All that the leader does ends with it.

use std::sync::Arc;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context};
use actix_rt::ArbiterHandle;
use drover_rpc::{Error, ErrorKind};
use drover_storage::{Applied, Command, CommandResult, Refusal, RefusalKind};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use crate::consensus::{Reign, outcome_unknown};
use crate::{Consensus, Metrics, Store};

#[derive(Clone)]
pub(super) struct Term {
    pub consensus: Consensus,
    pub reign: Reign,
    pub ended: CancellationToken,
    /// Shared by the commands that are on their way.
    writing: Arc<RwLock<()>>,
    /// The names of the servers that hold the latest entry version back.
    pub older_servers: Arc<Mutex<String>>,
}

impl Term {
    pub fn new(consensus: Consensus, reign: Reign) -> Self {
        Self {
            consensus,
            reign,
            ended: CancellationToken::new(),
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
        let outcome = self.ended.run_until_cancelled(self.consensus.propose(self.reign, command));
        outcome.await.ok_or_else(outcome_unknown)?
    }

    /// Returns once none of the term's commands can enter the log any more.
    pub async fn end(&self) {
        self.ended.cancel();
        drop(self.writing.write().await);
    }

    /// Ends the term with a command, which no other of the term's can follow in the log.
    pub async fn conclude(&self, command: Command) -> Result<Applied, Error> {
        self.end().await;
        self.consensus.propose(self.reign, command).await?.map_err(|refusal| refused(&refusal))
    }

    pub fn spawn(&self, lane: &ArbiterHandle, duty: impl Future<Output = ()> + Send + 'static) {
        let duty = self.ended.clone().run_until_cancelled_owned(duty);
        lane.spawn(duty.map(drop));
    }

    /// Stops the actor when the term ends.
    pub fn bind<A: Actor<Context = Context<A>>>(&self, ctx: &mut Context<A>) {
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
