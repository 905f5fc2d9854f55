//! The table of the allocations on this node.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{AllocId, AllocReport, Index, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::handle::AllocHandle;
use crate::context::NodeContext;
use crate::desired::Teardown;

pub struct Allocs {
    pub(super) ctx: Arc<NodeContext>,
    /// An allocation that is being removed stays until it has stopped, since others may wait for
    /// it.
    pub(super) handles: Mutex<BTreeMap<AllocId, AllocHandle>>,
    /// The allocations whose files are deleted but which the servers still list, each with its last
    /// report if that could not be saved. Lock this after `handles`.
    pub(super) collected: Mutex<BTreeMap<AllocId, Option<AllocReport>>>,
    pub(super) started: Timestamp,
    pub(super) arrivals: Notify,
}

impl Allocs {
    pub fn new(ctx: Arc<NodeContext>) -> Self {
        Self {
            ctx,
            handles: Mutex::default(),
            collected: Mutex::default(),
            started: Timestamp::now(),
            arrivals: Notify::new(),
        }
    }

    pub fn confirm(&self, id: AllocId) {
        if let Some(handle) = self.handles.lock().get(&id) {
            handle
                .desired
                .send_if_modified(|desired| !std::mem::replace(&mut desired.confirmed, true));
        }
    }

    /// Stops an allocation that the servers have forgotten, and deletes its files.
    pub fn remove(&self, id: AllocId) {
        let handles = self.handles.lock();
        handles.get(&id).inspect(|handle| handle.tear_down(Teardown::Remove));
        if self.collected.lock().remove(&id).is_some() && !handles.contains_key(&id) {
            self.ctx.store.forget_last_report(id);
            self.ctx.outbox.forget(id);
        }
    }

    /// Removes the entry of a runner that has deleted its files.
    pub(super) fn retire(&self, id: AllocId, unsaved: Option<AllocReport>) {
        let mut handles = self.handles.lock();
        if handles
            .remove(&id)
            .is_some_and(|handle| handle.desired.borrow().teardown == Teardown::Collect)
        {
            self.collected.lock().insert(id, unsaved);
        } else {
            self.ctx.store.forget_last_report(id);
            self.ctx.outbox.forget(id);
        }
    }

    pub(super) fn is_collected(&self, id: AllocId) -> bool {
        self.collected.lock().contains_key(&id)
    }

    pub fn get(&self, id: AllocId) -> Option<AllocHandle> {
        self.handles.lock().get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.handles.lock().len()
    }

    /// Collected allocations get version zero, so each is fetched once to see whether its last
    /// report arrived.
    pub fn versions(&self) -> BTreeMap<AllocId, Index> {
        let handles = self.handles.lock();
        let kept = handles.iter().map(|(id, handle)| (*id, handle.assignment().alloc_modify_index));
        self.collected.lock().keys().map(|id| (*id, 0)).chain(kept).collect()
    }

    /// Stops every task, and waits until all are dead.
    pub async fn halt(&self) {
        let handles = self.all();
        handles.iter().for_each(|handle| handle.tear_down(Teardown::Halt));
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

    pub fn all(&self) -> Vec<AllocHandle> {
        self.handles.lock().values().cloned().collect()
    }
}
