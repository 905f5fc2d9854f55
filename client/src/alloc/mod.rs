//! The allocations on this node. Each has a runner, which carries out what its progress decides.

mod dir;
mod env;
mod event;
mod health;
mod needs;
mod progress;
mod raw_exec;
mod restart;
mod runner;
mod task;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_model::{AllocId, AllocReport, Index, Node, Region, Span};
use drover_rpc::Error;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub use self::dir::{AllocDir, entry_names, open_path, prepare_root};
pub use self::progress::{Progress, Selection};
pub use self::raw_exec::RAW_EXEC;
use self::runner::Runner;
use crate::assignment::Assignment;
use crate::link::Outbox;
use crate::store::Store;

/// Operators' requests that may wait for one allocation. Further callers wait their turn.
const MAX_REQUESTS: usize = 4;

/// The node, as all of the worker's parts see it.
pub struct Site {
    pub node: Node,
    pub region: Region,
    pub max_kill_timeout: Span,
    pub boot_id: String,
    pub store: Store,
    pub alloc_root: PathBuf,
    pub outbox: Outbox,
    /// Tells everything to return, and to leave the tasks as they are.
    pub detach: CancellationToken,
}

impl Site {
    pub fn alloc_dir(&self, id: AllocId) -> AllocDir {
        AllocDir::at(self.alloc_root.join(id.to_string()))
    }
}

/// What is wanted of an allocation. A runner acts on the latest, so nothing queues.
#[derive(Clone)]
struct Wish {
    assignment: Arc<Assignment>,
    /// A server has listed it since the worker started.
    confirmed: bool,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    AsAssigned,
    Halt,
    /// Halt, and then delete its files.
    Remove,
}

enum Request {
    Restart(Selection),
    Signal(Selection, Signal),
}

type Pending = (Request, oneshot::Sender<Result<(), String>>);

#[derive(Clone)]
pub struct Handle {
    wish: watch::Sender<Wish>,
    requests: mpsc::Sender<Pending>,
    report: watch::Receiver<AllocReport>,
}

impl Handle {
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

    fn is_finished(&self) -> bool {
        self.report.borrow().client_status.is_terminal() || self.requests.is_closed()
    }

    async fn finished(&self) {
        // An error means that the runner is gone, which ends the wait as well.
        let _ = self.report.clone().wait_for(|report| report.client_status.is_terminal()).await;
    }

    fn seal(&self, fate: Fate) {
        self.wish.send_modify(|wish| wish.fate = wish.fate.max(fate));
    }
}

pub struct Allocs {
    site: Arc<Site>,
    /// One that is being removed stays until it has stopped, since others may be waiting for it.
    handles: Mutex<BTreeMap<AllocId, Handle>>,
}

impl Allocs {
    pub fn new(site: Arc<Site>) -> Self {
        Self { site, handles: Mutex::default() }
    }

    pub fn restore(self: &Arc<Self>, saved: Vec<(Assignment, Progress)>) {
        // The lock is held throughout, so that each runner finds its predecessors.
        let mut handles = self.handles.lock();
        for (assignment, progress) in saved {
            handles.insert(assignment.id, self.spawn(assignment, Some(progress)));
        }
    }

    /// Takes new allocations, and new versions of known ones.
    pub fn assign(self: &Arc<Self>, assignments: Vec<Assignment>) {
        let mut handles = self.handles.lock();
        for assignment in assignments.into_iter().map(Assignment::trimmed) {
            if let Some(handle) = handles.get(&assignment.id) {
                handle.wish.send_modify(|wish| {
                    wish.assignment = Arc::new(assignment.succeeding(&wish.assignment));
                });
            } else if !assignment.client_status.is_terminal() || self.site.store.has(assignment.id)
            {
                handles.insert(assignment.id, self.spawn(assignment, None));
            }
        }
    }

    fn spawn(self: &Arc<Self>, assignment: Assignment, saved: Option<Progress>) -> Handle {
        let (confirmed, fate) = (saved.is_none(), Fate::AsAssigned);
        let (wish, wishes) =
            watch::channel(Wish { assignment: Arc::new(assignment), confirmed, fate });
        let (requests, asked) = mpsc::channel(MAX_REQUESTS);
        let (reports, report) = watch::channel(AllocReport::default());
        tokio::spawn(Runner::new(self.clone(), wishes, asked, reports, saved).run());
        Handle { wish, requests, report }
    }

    pub fn confirm(&self, id: AllocId) {
        if let Some(handle) = self.handles.lock().get(&id) {
            handle.wish.send_if_modified(|wish| !std::mem::replace(&mut wish.confirmed, true));
        }
    }

    /// Stops an allocation that the servers have forgotten, and deletes its files.
    pub fn remove(&self, id: AllocId) {
        self.handles.lock().get(&id).inspect(|handle| handle.seal(Fate::Remove));
    }

    pub fn get(&self, id: AllocId) -> Option<Handle> {
        self.handles.lock().get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.handles.lock().len()
    }

    pub fn versions(&self) -> BTreeMap<AllocId, Index> {
        let version = |handle: &Handle| handle.wish.borrow().assignment.alloc_modify_index;
        self.handles.lock().iter().map(|(id, handle)| (*id, version(handle))).collect()
    }

    /// Stops every task, and waits until all are dead.
    pub async fn halt(&self) {
        let handles = self.all();
        handles.iter().for_each(|handle| handle.seal(Fate::Halt));
        for handle in handles {
            handle.finished().await;
        }
    }

    /// Waits until every runner has returned.
    pub async fn detached(&self) {
        for handle in self.all() {
            handle.requests.closed().await;
        }
    }

    fn all(&self) -> Vec<Handle> {
        self.handles.lock().values().cloned().collect()
    }
}
