//! How the rest of the worker reaches one allocation's runner.

use std::sync::Arc;

use drover_model::{AllocReport, Timestamp};
use drover_rpc::Error;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot, watch};

use crate::assignment::Assignment;
use crate::desired::{DesiredState, Teardown};
use crate::service::Results;
use crate::state::{RequestError, TaskSelector};

/// How many operators' requests may queue for one allocation. Further callers wait.
pub(super) const MAX_REQUESTS: usize = 4;

pub(super) enum Request {
    Restart(TaskSelector),
    Signal(TaskSelector, Signal),
}

pub(super) type QueuedRequest = (Request, oneshot::Sender<Result<(), RequestError>>);

#[derive(Clone)]
pub struct AllocHandle {
    pub(super) desired: watch::Sender<DesiredState>,
    pub(super) requests: mpsc::Sender<QueuedRequest>,
    pub(super) report: watch::Receiver<AllocReport>,
    pub(super) checks: watch::Receiver<Results>,
    /// Has a receiver for each [`DiskLease`].
    pub(super) leases: watch::Sender<()>,
}

/// Keeps an allocation's files from being deleted.
pub struct DiskLease {
    _held: watch::Receiver<()>,
}

impl AllocHandle {
    pub fn assignment(&self) -> Arc<Assignment> {
        self.desired.borrow().assignment.clone()
    }

    pub fn checks(&self) -> Results {
        self.checks.borrow().clone()
    }

    pub fn report(&self) -> AllocReport {
        self.report.borrow().clone()
    }

    pub async fn restart(&self, tasks: TaskSelector) -> Result<(), Error> {
        self.ask(Request::Restart(tasks)).await
    }

    pub async fn signal(&self, tasks: TaskSelector, signal: Signal) -> Result<(), Error> {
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
        // Subscribe before checking, because a runner reads its teardown before it waits for
        // leases.
        let lease = DiskLease { _held: self.leases.subscribe() };
        (self.desired.borrow().teardown < Teardown::Collect).then_some(lease)
    }

    /// When its last task ended.
    pub(super) fn finished_at(&self) -> Timestamp {
        self.report().task_states.values().map(|task| task.finished_at.0).max().unwrap_or_default()
    }

    /// Has the runner of a finished allocation delete its files, and waits for that.
    pub(super) async fn delete_files(&self) {
        self.tear_down(Teardown::Collect);
        self.requests.closed().await;
    }

    pub(super) fn tear_down(&self, teardown: Teardown) {
        self.desired.send_modify(|desired| desired.teardown = desired.teardown.max(teardown));
    }
}
