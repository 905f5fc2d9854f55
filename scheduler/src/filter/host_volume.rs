//! Whether a node has the host volumes that a group asks for, and which claims bind the group.

use std::collections::{BTreeMap, HashSet};

use drover_model::{
    AllocId, HostVolumeClaim, HostVolumeId, HostVolumeMount, HostVolumeState, Job, MountAccess,
    Node, Slot, TaskGroup, VolumeClaimId, VolumeRequest,
};
use drover_storage::{Ledger, State};

use super::Mismatch;
use crate::random::Random;

/// Why a node's volume of the right name will not do.
#[derive(Clone, Copy)]
pub enum VolumeFault<'a> {
    /// The node has none, or none in the job's namespace.
    Missing,
    ReadOnly,
    NotReady(HostVolumeState),
    LacksModes,
    /// The slot's data is in the volume of this claim.
    DataElsewhere(&'a HostVolumeClaim),
    /// It has the data of another slot, whose allocation will not share it.
    ClaimedBy(&'a HostVolumeClaim),
    WrittenBy(AllocId),
}

pub struct HostVolumes<'a> {
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    /// The group's claims, by the volume's name and the slot.
    claims: BTreeMap<(&'a str, Slot), &'a HostVolumeClaim>,
    /// Those of empty slots beyond the count, and of groups that were renamed. A slot without a claim
    /// must take one of these over.
    spare: Vec<&'a HostVolumeClaim>,
}

impl<'a> HostVolumes<'a> {
    pub fn new(state: &'a State, job: &'a Job, group: &'a TaskGroup) -> Self {
        let mut volumes = Self { state, job, group, claims: BTreeMap::new(), spare: Vec::new() };
        if volumes.has_sticky() {
            let key = job.key();
            let of_job = state.job_volume_claims(&key).map(|claim| &**claim);
            let mut claims = Vec::from_iter(of_job.filter(|it| it.task_group_name == group.name));
            claims.sort_by_key(|claim| claim.modify_index);
            volumes.claims = claims
                .into_iter()
                .map(|it| ((&*it.volume_name, it.alloc_name.slot()), it))
                .collect();

            let live = state.job_allocs(&key).filter(|it| !it.is_terminal());
            let filled: HashSet<_> =
                live.filter(|it| it.task_group == group.name).map(|it| it.slot()).collect();
            let is_spare = |slot: Slot| slot.0 >= group.count && !filled.contains(&slot);
            let claims = volumes.claims.values().copied();
            volumes.spare = claims.filter(|claim| is_spare(claim.alloc_name.slot())).collect();

            let of_job = state.job_volume_claims(&key).map(|claim| &**claim);
            let orphans = of_job.filter(|claim| job.group(&claim.task_group_name).is_none());
            let inherits = |claim: &&HostVolumeClaim| {
                heir(state, job, &claim.volume_name).is_some_and(|heir| heir.name == group.name)
            };
            volumes.spare.extend(orphans.filter(inherits));
        }
        volumes
    }

    pub fn has_sticky(&self) -> bool {
        self.group.host_volumes().any(|asked| self.is_sticky(asked))
    }

    /// An allocation of a job that runs on every node has no other node to go to.
    fn is_sticky(&self, asked: &VolumeRequest) -> bool {
        asked.sticky && !self.job.kind.on_every_node()
    }

    pub fn mismatches(&self, node: &Node, slot: Slot) -> impl Iterator<Item = Mismatch<'a>> {
        self.group.host_volumes().filter_map(move |asked| {
            let fault = self.find(node, asked, slot).err()?;
            Some(Mismatch::HostVolume(asked.host_volume_name(slot), fault))
        })
    }

    /// Names a writer that an allocation which follows `previous` could not run beside.
    pub fn admit_writer(
        &self,
        node: &Node,
        slot: Slot,
        previous: AllocId,
        ledger: &Ledger,
    ) -> Result<(), Mismatch<'a>> {
        for asked in self.group.host_volumes() {
            if let Ok(Some(mount)) = self.find(node, asked, slot)
                && let Some(writer) = ledger.rival_writer(mount, previous)
            {
                let fault = VolumeFault::WrittenBy(writer);
                return Err(Mismatch::HostVolume(asked.host_volume_name(slot), fault));
            }
        }
        Ok(())
    }

    /// What the slot's allocation mounts on a node that suits it. Its claims stop being spare.
    pub fn mount(&mut self, node: &Node, slot: Slot, random: &mut Random) -> Vec<HostVolumeMount> {
        let mut mounts = Vec::new();
        for asked in self.group.host_volumes() {
            if let Ok(Some(mut mount)) = self.find(node, asked, slot) {
                if self.is_sticky(asked) && mount.claim.is_unset() {
                    mount.claim = random.id();
                }
                mount.add_to(&mut mounts);
            }
        }
        self.spare.retain(|claim| mounts.iter().all(|mount| mount.claim != claim.id));
        mounts
    }

    /// `None` for a static volume, which needs no mount.
    fn find(
        &self,
        node: &Node,
        asked: &VolumeRequest,
        slot: Slot,
    ) -> Result<Option<HostVolumeMount>, VolumeFault<'a>> {
        let offered = node.host_volumes.get(&*asked.host_volume_name(slot));
        let id = offered.map(|offered| offered.id).unwrap_or_default();
        let claim =
            if self.is_sticky(asked) { self.claim(id, asked, slot)? } else { Default::default() };
        if offered.ok_or(VolumeFault::Missing)?.read_only && !asked.read_only {
            return Err(VolumeFault::ReadOnly);
        }
        if id.is_unset() {
            return Ok(None);
        }

        let volume = self.state.host_volume(id);
        let volume =
            volume.filter(|it| it.namespace == self.job.namespace && it.node_id == node.id);
        let volume = volume.ok_or(VolumeFault::Missing)?;
        if volume.state != HostVolumeState::Ready {
            return Err(VolumeFault::NotReady(volume.state));
        }
        if !asked.host_capability().is_some_and(|it| volume.requested_capabilities.contains(&it)) {
            return Err(VolumeFault::LacksModes);
        }
        Ok(Some(HostVolumeMount { volume: id, access: asked.mount_access(), claim }))
    }

    /// The claim under which the slot may use this volume. It is unset if a new one is needed.
    fn claim(
        &self,
        volume: HostVolumeId,
        asked: &VolumeRequest,
        slot: Slot,
    ) -> Result<VolumeClaimId, VolumeFault<'a>> {
        let own = self.claims.get(&(&*asked.source, slot)).copied();
        let spare = self.spare.iter().copied().filter(|it| it.volume_name == asked.source);
        // A renamed group's slots each keep their own data.
        let own = own.or_else(|| spare.clone().find(|it| it.alloc_name.slot() == slot));
        let mut binding = own.into_iter().chain(spare.take_while(|_| own.is_none())).peekable();
        if let Some(first) = binding.peek().copied() {
            let here = binding.find(|claim| claim.volume_id == volume);
            return here.map(|claim| claim.id).ok_or(VolumeFault::DataElsewhere(first));
        }

        let is_sibling = |claim: &HostVolumeClaim| {
            claim.job_id == self.job.id && claim.task_group_name == self.group.name
        };
        match self.state.claims_on_host_volume(volume).find(|claim| is_sibling(claim)) {
            Some(claim) if asked.mount_access() == MountAccess::SoleWrite => {
                Err(VolumeFault::ClaimedBy(claim))
            }
            _ => Ok(VolumeClaimId::default()),
        }
    }
}

/// The first group that wants a sticky volume of this name, and has fewer claims on one than slots.
fn heir<'a>(state: &State, job: &'a Job, volume: &str) -> Option<&'a TaskGroup> {
    let key = job.key();
    job.task_groups.iter().map(|group| &**group).find(|group| {
        let claims = state.job_volume_claims(&key);
        let own = claims.filter(|it| it.task_group_name == group.name && it.volume_name == volume);
        group.host_volumes().any(|it| it.sticky && it.source == volume)
            && own.count() < group.count as usize
    })
}
