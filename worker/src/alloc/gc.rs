//! Deletes the directories of finished allocations, before the servers forget them.

use std::collections::BTreeSet;

use drover_config::ClientConfig;
use drover_model::{AllocId, Span, Timestamp};
use drover_rpc::Error;
use drover_rpc::methods::client::HostDisk;

use super::allocs::Allocs;
use super::handle::AllocHandle;
use crate::host;
use crate::runtime::blocking;

/// How long a sticky disk is kept for a replacement that has not arrived yet.
const STICKY_GRACE: Span = Span::mins(10);

/// Runs for ever.
pub async fn run(allocs: &Allocs) {
    let config = &allocs.ctx.config;
    loop {
        for handle in collectable(allocs, Timestamp::now()) {
            let root = allocs.ctx.alloc_root.clone();
            let disk = blocking(move || host::disk(&root)).await.unwrap_or_default();
            let Some(reason) = pressure(config, allocs.count(), &disk) else { break };
            let alloc_id = handle.assignment().id;
            tracing::info!(%alloc_id, "collecting an allocation, because of {reason}");
            handle.delete_files().await;
        }
        collect_images(allocs).await;
        // Look again after the interval, or as soon as a new allocation arrives.
        let _ = tokio::time::timeout(config.gc_interval, allocs.arrivals.notified()).await;
    }
}

/// Images that no task uses go, the longest unused first, while their disk is too full.
async fn collect_images(allocs: &Allocs) {
    let ctx = allocs.ctx.clone();
    if !ctx.drivers.runtime().is_ok_and(|it| it.config.docker.collect_images) {
        return;
    }
    let collected = blocking(move || {
        let disk = || host::disk(&ctx.store.image_dir()).unwrap_or_default();
        let needs_room = || pressure(&ctx.config, 0, &disk()).is_some();
        ctx.drivers.runtime().map_or(Ok(0), |runtime| runtime.images.collect(needs_room))
    });
    match collected.await {
        Ok(0) => {}
        Ok(layers) => tracing::info!(layers, "collected the layers of unused images"),
        Err(error) => tracing::warn!(%error, "cannot collect images"),
    }
}

/// Collects one allocation, for an operator.
pub async fn collect(handle: &AllocHandle) -> Result<(), Error> {
    if !handle.is_finished() {
        return Err(Error::invalid(
            "No such allocation on client, or allocation not eligible for GC",
        ));
    }
    handle.delete_files().await;
    Ok(())
}

/// Collects every allocation that nothing waits for, for an operator.
pub async fn collect_all(allocs: &Allocs) {
    for handle in collectable(allocs, Timestamp::now() + STICKY_GRACE) {
        handle.delete_files().await;
    }
}

/// The finished allocations whose disks nobody is waiting for, oldest first.
fn collectable(allocs: &Allocs, now: Timestamp) -> Vec<AllocHandle> {
    let (mut finished, living): (Vec<_>, Vec<_>) =
        allocs.all().into_iter().partition(AllocHandle::is_finished);
    // A replacement that has only just arrived holds no lease yet, so look for those too.
    let replacements = living.iter().filter(|handle| {
        handle.assignment().is_sticky()
            && handle.report().task_states.values().all(|task| task.started_at.get().is_none())
    });
    let awaited: BTreeSet<AllocId> =
        replacements.filter_map(|handle| handle.assignment().previous()).collect();
    finished.retain(|handle| {
        let assignment = handle.assignment();
        // No other node could fetch it while this agent was down.
        let is_spared =
            assignment.is_sticky() && now < handle.finished_at().max(allocs.started) + STICKY_GRACE;
        !is_spared && !awaited.contains(&assignment.id) && handle.leases.is_closed()
    });
    finished.sort_by_cached_key(AllocHandle::finished_at);
    finished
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
