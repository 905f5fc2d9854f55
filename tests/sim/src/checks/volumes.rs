//! What must hold of CSI claims, in the state and in the storage system.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::{AllocId, ClientStatus, CsiAccessMode, CsiClaim, CsiClaimKey, CsiVolume};
use drover_storage::State;

use super::{Check, require};
use crate::storage::STORAGE;
use crate::world::now;

#[derive(Default)]
pub struct Volumes {
    claimed_at: BTreeMap<CsiClaimKey, Duration>,
    /// The servers have given these up, though their tasks may run on.
    lost: BTreeSet<AllocId>,
    pub releases: usize,
}

pub fn claims(state: &State) -> impl Iterator<Item = &CsiClaim> {
    state.csi_volumes(..).flat_map(|volume| state.csi_claims(&volume.key())).map(|claim| &**claim)
}

fn takes_one_writer(volume: &CsiVolume) -> bool {
    !volume.allows(CsiAccessMode::shares_writing)
}

impl Volumes {
    pub fn follow(&mut self, before: &State, after: &State) {
        let lost = after.allocs(..).filter(|alloc| alloc.client_status == ClientStatus::Lost);
        self.lost.extend(lost.map(|alloc| alloc.id));
        for volume in after.csi_volumes(..) {
            let (id, writers) = (&volume.id, after.csi_claims(&volume.key()).count());
            let is_counted = volume.current_writers as usize == writers;
            require!(
                is_counted,
                Check::VolumesHaveOneWriter,
                "{id} miscounts its {writers} writers"
            );
            let is_allowed = writers <= 1 || !takes_one_writer(volume);
            require!(is_allowed, Check::VolumesHaveOneWriter, "{id} has {writers} writers");
        }
        for claim in claims(after) {
            self.claimed_at.entry(claim.key()).or_insert_with(now);
        }
        for claim in claims(before).filter(|claim| after.csi_claim(&claim.key()).is_none()) {
            self.was_released(claim, [before, after]);
        }
    }

    fn was_released(&mut self, claim: &CsiClaim, states: [&State; 2]) {
        let (id, alloc) = (claim.volume.id.to_string(), claim.alloc_id);
        let is_mounted = STORAGE.lock().mounts.contains(&(id.clone(), alloc));
        let is_over = !is_mounted || self.is_given_up(states[1], alloc);
        require!(is_over, Check::VolumesHaveOneWriter, "{id} is taken from {alloc}, which uses it");

        let has_neighbor = states.into_iter().flat_map(claims).any(|other| {
            (&other.volume, other.node_id) == (&claim.volume, claim.node_id)
                && other.alloc_id != alloc
        });
        let place = (id.clone(), claim.attached_to.clone().unwrap_or_default());
        let detached_at = STORAGE.lock().detached_at.get(&place).copied();
        let is_detached = detached_at >= self.claimed_at.remove(&claim.key());
        require!(is_detached || has_neighbor, Check::VolumesAreReleased, "{id} stays with {alloc}");
        self.releases += 1;
    }

    fn is_given_up(&self, state: &State, alloc: AllocId) -> bool {
        self.lost.contains(&alloc) || state.alloc(alloc).is_none()
    }

    /// Takes the word of the nodes, whatever claims the state has.
    pub fn mounted(&self, state: &State, volume: &CsiVolume) {
        let storage = STORAGE.lock();
        let mounts = storage.mounts.iter().filter(|(id, _)| *id == *volume.id);
        let writers = Vec::from_iter(mounts.filter(|(_, alloc)| !self.is_given_up(state, *alloc)));
        let is_allowed = writers.len() <= 1 || !takes_one_writer(volume);
        require!(is_allowed, Check::VolumesHaveOneWriter, "two tasks write: {writers:?}");
    }
}
