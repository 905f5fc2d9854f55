//! A sticky group stays with its data, and a single writer has its host volume to itself.

use std::collections::BTreeSet;

use drover_model::{Allocation, HostVolumeClaim, Job};
use drover_storage::State;

use super::state::{largest_memory, live_allocs, room};
use super::step::Step;
use super::{Check, require};
use crate::workload::{group, is_sticky};

/// Each node has one host volume, so a node stands for its volume.
pub fn writers_are_alone(state: &State) {
    let mut written = BTreeSet::new();
    for alloc in live_allocs(state) {
        let job = state.job_of(alloc).expect("an allocation's version is kept");
        if group(job).host_volumes().any(|it| it.access_mode == "single-node-single-writer") {
            let node = alloc.node_id;
            require!(
                written.insert(node),
                Check::DataIsKept,
                "{node} has two writers: {}",
                alloc.id
            );
        }
    }
}

/// No operator deletes a claim, so only a purge ends one.
pub fn claims_last(Step { before, after, .. }: &Step) {
    for claim in before.host_volume_claims(..) {
        let created = |state: &State| state.job(&claim.job_key()).map(|job| job.create_index);
        let is_kept =
            after.host_volume_claim(claim.id).is_some_and(|it| it.volume_id == claim.volume_id);
        let is_purged = created(before) != created(after);
        require!(is_kept || is_purged, Check::DataIsKept, "a claim is lost or moved: {claim:?}");
    }
}

/// A new allocation has a claim on its node's volume, and that is the one which its slot had.
pub fn returns_to_its_data(step: &Step, alloc: &Allocation, job: &Job) {
    let Step { before, after, .. } = *step;
    let is_purged = after.job(&job.key()).is_none_or(|now| now.create_index > alloc.create_index);
    if !is_sticky(job) || is_purged {
        return;
    }
    let is_here = |claim: &HostVolumeClaim| {
        after.host_volume(claim.volume_id).is_some_and(|volume| volume.node_id == alloc.node_id)
    };
    let claims = after.job_volume_claims(&job.key());
    let is_claimed = claims.into_iter().any(|claim| is_here(claim));
    require!(is_claimed, Check::DataIsKept, "{} has no claim: {}", alloc.name, alloc.id);

    let earlier = before.job_volume_claims(&job.key()).filter(|claim| {
        let now = after.host_volume_claim(claim.id);
        claim.alloc_name == alloc.name && now.is_some_and(|now| now.alloc_name == alloc.name)
    });
    let earlier = Vec::from_iter(earlier);
    let returns = earlier.is_empty() || earlier.iter().any(|claim| is_here(claim));
    require!(returns, Check::DataIsKept, "{} is parted from its data: {}", alloc.name, alloc.id);
}

/// Whether each of these slots has a claim on a volume that is free, on a node with room.
pub fn could_fill(state: &State, job: &Job, slots: &[u32]) -> bool {
    let (room, needed) = (room(state), largest_memory(state, job));
    let is_open = |claim: &HostVolumeClaim| {
        let node = state.host_volume(claim.volume_id).map(|volume| volume.node_id);
        node.and_then(|node| room.get(&node)).is_some_and(|free| *free >= needed)
            && state.host_volume_holders(claim.volume_id).next().is_none()
    };
    slots.iter().all(|slot| {
        let claims = state.job_volume_claims(&job.key());
        let own = Vec::from_iter(claims.filter(|claim| claim.alloc_name.slot().0 == *slot));
        !own.is_empty() && own.iter().all(|claim| is_open(claim))
    })
}
