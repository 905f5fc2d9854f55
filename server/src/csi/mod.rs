//! What the leader has CSI plugins do.
//!
//! A claim is committed before its volume is attached, and removed only after it is detached. So
//! the state always covers what the storage system may have done, and a new leader can carry on.

mod attach;
mod calls;
mod provision;
mod release;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use actix_rt::ArbiterHandle;
use drover_actors::Leader;
use drover_model::{CsiPluginId, CsiVolume, CsiVolumeKey};
use drover_rpc::Error;
use drover_storage::{CsiRefusal, Refusal, State};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub use self::provision::Storage;
use crate::Core;
use crate::pipeline::Call;

/// The handle for one term.
pub struct Csi {
    core: Arc<Core>,
    leader: Arc<Leader>,
    turns: Mutex<BTreeMap<CsiPluginId, Weak<tokio::sync::Mutex<()>>>>,
}

/// Makes the handle, and releases claims, in each term that this server leads.
pub async fn run(core: Arc<Core>, thread: ArbiterHandle) {
    while let Some(leader) = core.leadership.established().await {
        let csi =
            Arc::new(Csi { core: core.clone(), leader: leader.clone(), turns: Mutex::default() });
        *core.csi.lock() = Arc::downgrade(&csi);
        leader.term().run_task(&thread, release::Releaser::new(csi));
        leader.deposed().await;
    }
}

impl Csi {
    pub fn of(call: &Call<'_>) -> Result<Arc<Self>, Error> {
        let (leader, csi) = (call.leader()?, call.core.csi.lock().upgrade());
        csi.filter(|csi| Arc::ptr_eq(&csi.leader, &leader)).ok_or_else(Error::no_leader)
    }

    /// The leader's own state, from which commands are prepared.
    fn state(&self) -> Arc<State> {
        self.core.ungated_state()
    }

    pub fn volume(&self, key: &CsiVolumeKey) -> Result<Arc<CsiVolume>, Error> {
        let volume = self.state().csi_volume(key).cloned();
        volume.ok_or_else(|| refused(CsiRefusal::NoVolume(key.id.clone())))
    }

    /// Attaching, detaching, expanding and deleting go one at a time for each plugin, each with the
    /// look at the claims that it depends on. Some plugins cannot bear more.
    async fn turn(&self, plugin: &CsiPluginId) -> OwnedMutexGuard<()> {
        let lock = {
            let mut turns = self.turns.lock();
            turns.retain(|_, lock| lock.strong_count() > 0);
            let lock = turns.get(plugin).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(plugin.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Runs `work` until it or the term ends. A plugin goes on when its caller hangs up, so the
    /// work must too, or its turn would end early and its result be lost.
    async fn to_the_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let leader = self.leader.clone();
        let work = tokio::spawn(async move {
            tokio::select! {
                biased;
                () = leader.deposed() => Err(Error::outcome_unknown("the leader changed")),
                outcome = work => outcome,
            }
        });
        work.await.map_err(Error::failed)?
    }
}

fn refused(refusal: CsiRefusal) -> Error {
    drover_actors::refused(&Refusal::Csi(refusal))
}
