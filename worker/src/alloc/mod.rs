//! The allocations on this node. Each has a runner, which carries out what its progress decides.

mod admission;
mod background;
mod gc;
mod handle;
pub mod launch;
mod predecessors;
mod record;
mod runner;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{AllocId, AllocReport, ClientStatus, Index, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::admission::UNSUPPORTED;
pub use self::handle::{DiskLease, Handle, Wishes};
use self::handle::{Fate, Wish};
pub use self::launch::build_directories;
use self::runner::Runner;
use crate::assignment::Assignment;
use crate::context::Site;
use crate::state::Progress;

pub struct Allocs {
    site: Arc<Site>,
    /// One that is being removed stays until it has stopped, since others may be waiting for it.
    handles: Mutex<BTreeMap<AllocId, Handle>>,
    /// Those that the servers still list, and whose files are gone. Each has its last report
    /// here if that could not be saved. It is locked after `handles`.
    collected: Mutex<BTreeMap<AllocId, Option<AllocReport>>>,
    started: Timestamp,
    arrivals: Notify,
}

impl Allocs {
    pub fn new(site: Arc<Site>) -> Self {
        Self {
            site,
            handles: Mutex::default(),
            collected: Mutex::default(),
            started: Timestamp::now(),
            arrivals: Notify::new(),
        }
    }

    pub fn restore(
        self: &Arc<Self>,
        saved: Vec<(Assignment, Progress)>,
        collected: BTreeSet<AllocId>,
    ) {
        *self.collected.lock() = collected.into_iter().map(|id| (id, None)).collect();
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
            } else if let Some(unsaved) = self.collected.lock().get(&assignment.id) {
                self.repeat_last_report(&assignment, unsaved.clone());
            } else if !assignment.client_status.is_terminal() || self.site.store.has(assignment.id)
            {
                handles.insert(assignment.id, self.spawn(assignment, None));
                self.arrivals.notify_one();
            }
        }
    }

    /// The servers may never have heard it, or have gone back to a snapshot.
    fn repeat_last_report(&self, assignment: &Assignment, unsaved: Option<AllocReport>) {
        let Assignment { id, client_status, .. } = assignment;
        if !client_status.is_terminal() {
            let report = unsaved.map_or_else(|| self.site.store.last_report(*id), Ok);
            self.site.outbox.put(report.unwrap_or_else(|error| AllocReport {
                id: *id,
                node_id: self.site.node().id,
                client_status: ClientStatus::Failed,
                client_description: format!("It has ended, and its record is damaged: {error}"),
                ..AllocReport::default()
            }));
        }
    }

    fn spawn(self: &Arc<Self>, assignment: Assignment, saved: Option<Progress>) -> Handle {
        let (confirmed, fate) = (saved.is_none(), Fate::AsAssigned);
        let wish = Wish { assignment: Arc::new(assignment), confirmed, fate };
        let (runner, handle) = Runner::new(self.clone(), wish, saved);
        tokio::spawn(runner.run());
        handle
    }

    pub fn confirm(&self, id: AllocId) {
        if let Some(handle) = self.handles.lock().get(&id) {
            handle.wish.send_if_modified(|wish| !std::mem::replace(&mut wish.confirmed, true));
        }
    }

    /// Stops an allocation that the servers have forgotten, and deletes its files.
    pub fn remove(&self, id: AllocId) {
        let handles = self.handles.lock();
        handles.get(&id).inspect(|handle| handle.seal(Fate::Remove));
        if self.collected.lock().remove(&id).is_some() && !handles.contains_key(&id) {
            self.site.store.forget_last_report(id);
            self.site.outbox.forget(id);
        }
    }

    /// For a runner that has deleted its files.
    fn retire(&self, id: AllocId, unsaved: Option<AllocReport>) {
        let mut handles = self.handles.lock();
        if handles.remove(&id).is_some_and(|handle| handle.wish.borrow().fate == Fate::Collect) {
            self.collected.lock().insert(id, unsaved);
        } else {
            self.site.store.forget_last_report(id);
            self.site.outbox.forget(id);
        }
    }

    fn is_collected(&self, id: AllocId) -> bool {
        self.collected.lock().contains_key(&id)
    }

    pub fn get(&self, id: AllocId) -> Option<Handle> {
        self.handles.lock().get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.handles.lock().len()
    }

    /// A collected one has version zero, and so is fetched once to see what the servers hold of it.
    pub fn versions(&self) -> BTreeMap<AllocId, Index> {
        let handles = self.handles.lock();
        let kept = handles.iter().map(|(id, handle)| (*id, handle.assignment().alloc_modify_index));
        self.collected.lock().keys().map(|id| (*id, 0)).chain(kept).collect()
    }

    /// Stops every task, and waits until all are dead.
    pub async fn halt(&self) {
        let handles = self.all();
        handles.iter().for_each(|handle| handle.seal(Fate::Halt));
        for handle in handles {
            tokio::select! {
                () = handle.finished() => {}
                () = handle.requests.closed() => {}
            }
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
