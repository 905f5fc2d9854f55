//! Takes a snapshot's rows through the log, and ends the term with the change to them.

use std::sync::Arc;

use actix_rt::ArbiterHandle;
use drover_model::Index;
use drover_rpc::{Body, Error, ErrorKind};
use drover_storage::{Applied, Command, RestoreStep, Row};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::term::Term;
use crate::Threads;
use crate::threads::run_on;

/// About what one entry of the log holds.
const BATCH_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Restorer {
    turn: Arc<Semaphore>,
    ask: mpsc::Sender<Ending>,
}

/// Why a term ends while this server still leads.
pub enum Ending {
    /// A restore's rows are all in the log.
    ChangeOver(oneshot::Sender<Result<Applied, Error>>),
    /// The state has gone back from this index, and the next term begins with [`own_state`].
    PutBack(Index),
}

pub struct Restore {
    term: Term,
    thread: ArbiterHandle,
    ask: mpsc::Sender<Ending>,
    _turn: OwnedSemaphorePermit,
}

impl Restorer {
    /// Whoever runs the term takes the other end.
    pub fn new() -> (Self, mpsc::Receiver<Ending>) {
        let (ask, asked) = mpsc::channel(1);
        (Self { turn: Arc::new(Semaphore::new(1)), ask }, asked)
    }

    pub fn begin(&self, term: &Term, threads: &Threads) -> Result<Restore, Error> {
        let busy = |_| Error::new(ErrorKind::Conflict, "another restore is under way");
        Ok(Restore {
            _turn: self.turn.clone().try_acquire_owned().map_err(busy)?,
            term: term.clone(),
            thread: threads.leader.clone(),
            ask: self.ask.clone(),
        })
    }

    pub fn restore_own_state(&self, seen: Index) {
        // If the term is ending already, the next one hears of the cause again.
        let _ = self.ask.try_send(Ending::PutBack(seen));
    }
}

impl Restore {
    /// `batches` end with an empty one. Gives the index of the new state. It goes on if the caller
    /// gives up, so that no rows are left half gathered.
    pub async fn run(
        self,
        snapshot_index: Index,
        batches: mpsc::Receiver<Result<Vec<Row>, Error>>,
    ) -> Result<Index, Error> {
        run_on(&self.thread.clone(), async move {
            if let Err(error) = self.gather(snapshot_index, batches).await {
                // If this fails, the term is over and the next leader does it.
                let _ = abandon(&self.term).await;
                let message = format_args!("nothing was restored: {error}");
                return Err(Error::new(error.kind, message));
            }
            self.change_over().await.ok_or_else(|| {
                let doubt = "the leader changed as the restore ended, and it may or may not stand";
                Error::new(ErrorKind::Interrupted, doubt)
            })
        })
        .await
    }

    async fn gather(
        &self,
        index: Index,
        mut batches: mpsc::Receiver<Result<Vec<Row>, Error>>,
    ) -> Result<(), Error> {
        let commit = async |step| {
            let committed = self.term.commit(Command::Restore(step)).await;
            committed.map_err(|_| Error::retry(ErrorKind::Unavailable, "the leader changed"))
        };
        commit(RestoreStep::Begin { index }).await?;
        loop {
            match batches.recv().await.ok_or_else(|| Error::failed("the rows broke off"))?? {
                none if none.is_empty() => return Ok(()),
                rows => commit(RestoreStep::Rows(rows)).await?,
            };
        }
    }

    async fn change_over(&self) -> Option<Index> {
        let (done, outcome) = oneshot::channel();
        self.ask.send(Ending::ChangeOver(done)).await.ok()?;
        Some(outcome.await.ok()?.ok()?.index)
    }
}

/// What was decided from the old state must not be applied to the new, so the term ends first.
pub(super) async fn finish(term: &Term) -> Result<Applied, Error> {
    term.conclude(Command::Restore(RestoreStep::Finish)).await
}

/// Restores the state over itself, so that nodes that have seen a later one listen again. It takes a
/// term of its own, since any other write would be lost.
pub(super) async fn own_state(term: &Term, seen: Index) -> Result<(), Error> {
    term.consensus.flush().await?;
    let state = term.store().state();
    tracing::warn!(
        index = state.index(),
        "the servers' data may have been put back from a copy, so it is treated as a restored \
         snapshot: any later write is lost, and nodes stop the work that it does not list"
    );
    term.commit(Command::Restore(RestoreStep::Begin { index: seen })).await?;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let history = term.consensus.disk().history(&state).map_err(Error::failed)?;
    for row in state.rows().map(Ok).chain(history.rows()) {
        let row = row.map_err(Error::failed)?;
        bytes += Body::encode(&row).len();
        batch.push(row);
        if bytes >= BATCH_BYTES {
            term.commit(Command::Restore(RestoreStep::Rows(std::mem::take(&mut batch)))).await?;
            bytes = 0;
        }
    }
    term.commit(Command::Restore(RestoreStep::Rows(batch))).await?;
    finish(term).await.map(drop)
}

/// Drops the rows of a restore that will not be finished.
pub(super) async fn abandon(term: &Term) -> Result<(), Error> {
    if term.store().state().position().restores.incoming.is_some() {
        tracing::warn!("abandoning an unfinished restore");
        term.commit(Command::Restore(RestoreStep::Abandon)).await?;
    }
    Ok(())
}
