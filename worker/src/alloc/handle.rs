//! How the rest of the worker reaches one allocation's runner.

use std::sync::Arc;

use drover_model::AllocReport;
use drover_rpc::Error;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot, watch};

use crate::assignment::Assignment;
use crate::service::Results;
use crate::state::Selection;

/// Operators' requests that may wait for one allocation. Further callers wait their turn.
pub(super) const MAX_REQUESTS: usize = 4;

/// What is wanted of an allocation. A runner acts on the latest, so nothing queues.
#[derive(Clone)]
pub(super) struct Wish {
    pub(super) assignment: Arc<Assignment>,
    /// A server has listed it since the worker started.
    pub(super) confirmed: bool,
    pub(super) fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    AsAssigned,
    Halt,
    /// It has finished: delete its files, and remember that it ran.
    Collect,
    /// Halt, and then delete all trace of it.
    Remove,
}

/// Gives the latest version of an allocation.
#[derive(Clone)]
pub struct Wishes(pub(super) watch::Receiver<Wish>);

impl Wishes {
    pub fn assignment(&self) -> Arc<Assignment> {
        self.0.borrow().assignment.clone()
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

pub(super) enum Request {
    Restart(Selection),
    Signal(Selection, Signal),
}

pub(super) type Pending = (Request, oneshot::Sender<Result<(), String>>);

#[derive(Clone)]
pub struct Handle {
    pub(super) wish: watch::Sender<Wish>,
    pub(super) requests: mpsc::Sender<Pending>,
    pub(super) report: watch::Receiver<AllocReport>,
    pub(super) checks: watch::Receiver<Results>,
    /// Has a receiver for each [`DiskLease`].
    pub(super) leases: watch::Sender<()>,
}

/// Keeps an allocation's files from being deleted.
pub struct DiskLease {
    _held: watch::Receiver<()>,
}

impl Handle {
    pub fn assignment(&self) -> Arc<Assignment> {
        self.wish.borrow().assignment.clone()
    }

    pub fn checks(&self) -> Results {
        self.checks.borrow().clone()
    }

    pub fn report(&self) -> AllocReport {
        self.report.borrow().clone()
    }

    pub async fn restart(&self, tasks: Selection) -> Result<(), Error> {
        self.ask(Request::Restart(tasks)).await
    }

    pub async fn signal(&self, tasks: Selection, signal: Signal) -> Result<(), Error> {
        self.ask(Request::Signal(tasks, signal)).await
    }

    async fn ask(&self, request: Request) -> Result<(), Error> {
        let gone = || Error::failed("the allocation is being removed");
        let (reply, answer) = oneshot::channel();
        self.requests.send((request, reply)).await.map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?.map_err(Error::invalid)
    }

    pub fn is_finished(&self) -> bool {
        self.report.borrow().client_status.is_terminal()
    }

    pub async fn finished(&self) {
        if self.report.clone().wait_for(|it| it.client_status.is_terminal()).await.is_err() {
            // The worker is shutting down, and the tasks run on.
            std::future::pending().await
        }
    }

    /// `None` if the files are already being deleted.
    pub fn lease_disk(&self) -> Option<DiskLease> {
        // In this order, since a runner learns its fate first, and then waits for the leases.
        let lease = DiskLease { _held: self.leases.subscribe() };
        (self.wish.borrow().fate < Fate::Collect).then_some(lease)
    }

    pub(super) fn seal(&self, fate: Fate) {
        self.wish.send_modify(|wish| wish.fate = wish.fate.max(fate));
    }
}
