//! Deletes the directories of finished allocations, before the servers forget them.

use std::collections::BTreeSet;

use drover_config::ClientConfig;
use drover_model::{AllocId, Span, Timestamp};
use drover_rpc::Error;
use drover_rpc::methods::client::HostDisk;

use super::Allocs;
use super::handle::{Fate, Handle};
use crate::{blocking, host};

/// How long a sticky disk is kept for a replacement that has not shown itself.
const STICKY_GRACE: Span = Span::mins(10);

impl Allocs {
    /// Never ends.
    pub async fn collect_as_needed(&self) {
        let config = &self.site.config;
        loop {
            for handle in self.collectable(Timestamp::now()) {
                let root = self.site.alloc_root.clone();
                let disk = blocking(move || host::disk(&root)).await.unwrap_or_default();
                let Some(reason) = pressure(config, self.count(), &disk) else { break };
                let alloc_id = handle.assignment().id;
                tracing::info!(%alloc_id, "collecting an allocation, because of {reason}");
                handle.collect().await;
            }
            // Either the time or a new allocation is a reason to look again.
            let _ = tokio::time::timeout(config.gc_interval, self.arrivals.notified()).await;
        }
    }

    /// At an operator's wish.
    pub async fn collect(&self, handle: &Handle) -> Result<(), Error> {
        if !handle.is_finished() {
            return Err(Error::invalid(
                "No such allocation on client, or allocation not eligible for GC",
            ));
        }
        handle.collect().await;
        Ok(())
    }

    /// At an operator's wish.
    pub async fn collect_all(&self) {
        for handle in self.collectable(Timestamp::now() + STICKY_GRACE) {
            handle.collect().await;
        }
    }

    /// The finished ones whose disks nobody is waiting for, oldest first.
    fn collectable(&self, now: Timestamp) -> Vec<Handle> {
        let (mut finished, living): (Vec<_>, Vec<_>) =
            self.all().into_iter().partition(Handle::is_finished);
        // A replacement takes its lease only once its runner has got to work.
        let heirs = living.iter().filter(|handle| {
            handle.assignment().is_sticky()
                && handle.report().task_states.values().all(|task| task.started_at.get().is_none())
        });
        let awaited: BTreeSet<AllocId> =
            heirs.filter_map(|handle| handle.assignment().previous()).collect();
        finished.retain(|handle| {
            let assignment = handle.assignment();
            // No other node could fetch it while this agent was down.
            let is_spared =
                assignment.is_sticky() && now < handle.end().max(self.started) + STICKY_GRACE;
            !is_spared && !awaited.contains(&assignment.id) && handle.leases.is_closed()
        });
        finished.sort_by_cached_key(Handle::end);
        finished
    }
}

impl Handle {
    fn end(&self) -> Timestamp {
        self.report().task_states.values().map(|task| task.finished_at.0).max().unwrap_or_default()
    }

    async fn collect(&self) {
        self.seal(Fate::Collect);
        self.requests.closed().await;
    }
}

/// The setting that is exceeded, if any.
fn pressure(config: &ClientConfig, count: usize, disk: &HostDisk) -> Option<&'static str> {
    let limits = [
        ("gc_max_allocs", count > config.gc_max_allocs),
        ("gc_disk_usage_threshold", disk.used_percent > config.gc_disk_usage_threshold.into()),
        (
            "gc_inode_usage_threshold",
            disk.inodes_used_percent > config.gc_inode_usage_threshold.into(),
        ),
    ];
    limits.into_iter().find(|(_, is_exceeded)| *is_exceeded).map(|(setting, _)| setting)
}
