//! The commands that change CSI volumes and their claims, and the upkeep of plugins' rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{
    AllocId, ClientStatus, CsiClaim, CsiClaimKey, CsiClaimState, CsiVolume, CsiVolumeId,
    CsiVolumeKey, DesiredStatus, InvalidCsiVolume, Job, JobId, MaybeKeyword, Namespace, Trigger,
    VolumeRequest,
};

use super::Txn;
use crate::command::commands;
use crate::refusal::refusals;
use crate::state::adjust;
use crate::{EntryVersion, Key, Row, State, Topic};

/// How many of the nodes that a volume was detached from are remembered.
const MAX_DETACHED_FROM: usize = 4;

commands! { for txn; pub enum CsiCommand {
    /// With a `create_index`, it updates that very registration and makes no new one.
    PutVolume(volume: Arc<CsiVolume>) since V2, cause Some(CsiVolumeRegistered)
        => txn.register_csi_volume(&volume)?;
    /// `force` also drops the claims that are due, with no release.
    RemoveVolume { volume: CsiVolumeKey, force: bool } since V2, cause Some(CsiVolumeDeregistered)
        => txn.deregister_csi_volume(&volume, force)?;
    Claim { key: CsiClaimKey, attached_to: Option<String> } since V2, cause Some(CsiVolumeClaim)
        => txn.claim_csi_volume(&key, attached_to)?;
    /// This and the next are the steps of a release. Each can be repeated.
    MarkUnmounted(key: CsiClaimKey) since V2, cause Some(CsiVolumeClaim)
        => txn.mark_unmounted(&key);
    Release(key: CsiClaimKey) since V2, cause Some(CsiVolumeClaim) => txn.release_csi_claim(key);
}}

refusals! { #[derive(thiserror::Error)] pub enum CsiRefusal {
    #[error("volume not found: {0}")]
    NoVolume(CsiVolumeId) => NotFound,
    #[error("volume {0} is in nonexistent namespace {1}")]
    NoNamespace(CsiVolumeId, Namespace) => Invalid,
    #[error("namespace {:?} contains at least one CSI volume", &**.0)]
    NamespaceHasVolumes(Namespace) => Invalid,
    #[error("{0}")]
    BadUpdate(InvalidCsiVolume) => Invalid,
    #[error("volume in use: {volume} is held by allocation {alloc} of job {job}")]
    InUse { volume: CsiVolumeId, alloc: AllocId, job: JobId } => Conflict,
    /// A client that reads these first words tries again.
    #[error("volume max claims reached: {volume} is held by allocation {alloc} of job {job}")]
    MaxClaims { volume: CsiVolumeId, alloc: AllocId, job: JobId } => Conflict,
    #[error("volume {0} has no capability that allows writing")]
    ReadOnly(CsiVolumeId) => Invalid,
    #[error("Permission denied: the allocation's group does not ask for volume {0}")]
    NotRequested(CsiVolumeId) => Denied,
    #[error("allocation {0} has ended, and cannot claim a volume")]
    AllocEnded(AllocId) => Invalid,
}}

impl CsiRefusal {
    pub fn in_use(by: &CsiClaim) -> Self {
        Self::InUse { volume: by.volume.id.clone(), alloc: by.alloc_id, job: by.job_id.clone() }
    }

    pub(crate) fn held_by(by: &CsiClaim) -> Self {
        Self::MaxClaims { volume: by.volume.id.clone(), alloc: by.alloc_id, job: by.job_id.clone() }
    }
}

type Checked = Result<(), CsiRefusal>;

impl Txn<'_> {
    fn register_csi_volume(&mut self, new: &CsiVolume) -> Checked {
        let CsiVolume { id, namespace, create_index, .. } = new;
        if self.state.namespace(namespace).is_none() {
            return Err(CsiRefusal::NoNamespace(id.clone(), namespace.clone()));
        }
        let volume = match self.state.csi_volume(&new.key()) {
            Some(known) if [0, known.create_index].contains(create_index) => {
                known.updated(new).map_err(CsiRefusal::BadUpdate)?
            }
            None if *create_index == 0 => {
                CsiVolume { create_index: self.index, create_time: self.now, ..new.clone() }
            }
            _ => return Err(CsiRefusal::NoVolume(id.clone())),
        };
        self.put_csi_volume(volume);
        self.evaluate_csi_system_jobs(|job, request| {
            job.namespace == *namespace && request.source == **id
        });
        Ok(())
    }

    fn deregister_csi_volume(&mut self, key: &CsiVolumeKey, force: bool) -> Checked {
        self.state.csi_volume(key).ok_or_else(|| CsiRefusal::NoVolume(key.id.clone()))?;
        let state = &*self.state;
        if let Some(claim) =
            state.csi_claims(key).find(|it| !force || !state.is_due_for_release(it))
        {
            return Err(CsiRefusal::in_use(claim));
        }
        self.drop_csi_claims(key);
        self.remove(Key::CsiVolume(key.clone()));
        Ok(())
    }

    fn drop_csi_claims(&mut self, volume: &CsiVolumeKey) {
        for key in Vec::from_iter(self.state.csi_claims(volume).map(|claim| claim.key())) {
            self.remove(Key::CsiClaim(key));
        }
    }

    fn claim_csi_volume(&mut self, key: &CsiClaimKey, attached_to: Option<String>) -> Checked {
        let mut claim = self.state.check_csi_claim(key)?;
        claim.attached_to = claim.attached_to.or(attached_to);
        if self.state.csi_claim(key).is_none() {
            claim.create_index = self.index;
            self.count_csi_claim(&claim, 1);
        }
        self.put_csi_claim(claim);
        Ok(())
    }

    fn mark_unmounted(&mut self, key: &CsiClaimKey) {
        if let Some(claim) = self.state.csi_claim(key) {
            let state = CsiClaimState::Unmounted;
            self.put_csi_claim(CsiClaim { state, ..CsiClaim::clone(claim) });
        }
    }

    fn release_csi_claim(&mut self, key: CsiClaimKey) {
        let claim = self.state.csi_claim(&key).filter(|it| it.state == CsiClaimState::Unmounted);
        let Some(claim) = claim.cloned() else { return };
        self.remove(Key::CsiClaim(key));
        self.count_csi_claim(&claim, -1);
        let CsiVolumeKey { namespace, id } = &claim.volume;
        self.evaluate_csi_system_jobs(|job, request| {
            job.namespace == *namespace && job.id != claim.job_id && request.source == **id
        });
    }

    fn count_csi_claim(&mut self, claim: &CsiClaim, step: i32) {
        let Some(volume) = self.state.csi_volume(&claim.volume) else { return };
        let (mut volume, usage) = (CsiVolume::clone(volume), claim.usage);
        if !volume.is_claimed() {
            volume.access_mode = MaybeKeyword::Known(usage.access_mode);
            volume.attachment_mode = MaybeKeyword::Known(usage.attachment_mode);
        }
        let CsiVolume { current_readers: readers, current_writers: writers, .. } = &mut volume;
        adjust(if usage.read_only { readers } else { writers }, step);
        if !volume.is_claimed() {
            (volume.access_mode, volume.attachment_mode) = Default::default();
        }
        if let Some(node) = claim.attached_to.as_ref().filter(|_| step < 0) {
            volume.detached_from.retain(|other| other != node);
            volume.detached_from.insert(0, node.clone());
            volume.detached_from.truncate(MAX_DETACHED_FROM);
        }
        self.put_csi_volume(volume);
    }

    fn put_csi_volume(&mut self, volume: CsiVolume) {
        let volume = CsiVolume { modify_index: self.index, modify_time: self.now, ..volume };
        self.put(Row::CsiVolume(Arc::new(volume)));
    }

    fn put_csi_claim(&mut self, claim: CsiClaim) {
        self.put(Row::CsiClaim(Arc::new(CsiClaim { modify_index: self.index, ..claim })));
    }

    /// A system job that suits no node is not blocked, so nothing else would wake it.
    fn evaluate_csi_system_jobs(&mut self, waits_for: impl Fn(&Job, &VolumeRequest) -> bool) {
        let jobs = self.state.system_jobs().filter(|job| {
            let mut requests = job.task_groups.iter().flat_map(|group| group.csi_requests());
            requests.any(|request| waits_for(job, request))
        });
        for job in Vec::from_iter(jobs.cloned()) {
            self.evaluate(&job, Trigger::QueuedAllocs);
        }
    }

    /// Brings the plugins' rows up to date, if this command has changed what they sum up.
    pub(super) fn summarize_csi_plugins(&mut self) {
        if self.version < EntryVersion::V2 || self.state.index_of(&Topic::CsiPlugins) < self.index {
            return;
        }
        for id in self.state.csi_plugin_ids() {
            let old = self.state.csi_plugin(&id).cloned();
            match self.state.summarize_csi_plugin(&id) {
                new if new.as_ref() == old.as_deref() => {}
                None => self.remove(Key::CsiPlugin(id)),
                Some(mut new) => {
                    if new.is_ready() && old.as_ref().is_none_or(|old| !old.is_ready()) {
                        self.evaluate_csi_system_jobs(|_, _| true);
                    }
                    new.create_index = old.map_or(self.index, |old| old.create_index);
                    new.modify_index = self.index;
                    self.put(Row::CsiPlugin(Arc::new(new)));
                }
            }
        }
    }

    /// A restore does not move storage, so the claims that stood before it are the true ones. Those
    /// of allocations that the snapshot lacks are then released in the usual way.
    pub(super) fn keep_csi_claims_of(&mut self, old: &State) {
        let mut kept = BTreeSet::new();
        for volume in old.csi_volumes(..) {
            let key = volume.key();
            let settings = match self.state.csi_volume(&key) {
                Some(restored) if restored.modify_index >= volume.modify_index => continue,
                Some(restored) if restored.create_index == volume.create_index => restored,
                _ if volume.is_claimed() => volume,
                _ => continue,
            };
            self.put_csi_volume(CsiVolume {
                access_mode: volume.access_mode.clone(),
                attachment_mode: volume.attachment_mode.clone(),
                current_readers: volume.current_readers,
                current_writers: volume.current_writers,
                detached_from: volume.detached_from.clone(),
                ..CsiVolume::clone(settings)
            });
            self.drop_csi_claims(&key);
            old.csi_claims(&key).for_each(|claim| self.put_csi_claim(CsiClaim::clone(claim)));
            kept.insert(key);
        }
        if !kept.is_empty() {
            self.keep_lost_holders(old, &kept);
        }
    }

    /// An allocation that was given up may still run, but its volumes were taken away from it.
    fn keep_lost_holders(&mut self, old: &State, volumes: &BTreeSet<CsiVolumeKey>) {
        let state = &*self.state;
        let lost = state.allocs(..).filter(|alloc| {
            alloc.holds_resources()
                && old.alloc(alloc.id).is_none_or(|it| it.client_status == ClientStatus::Lost)
                && state.csi_requests_of(alloc).any(|(key, _)| volumes.contains(&key))
        });
        for alloc in Vec::from_iter(lost.cloned()) {
            if let Some(job) = self.job_for(&alloc) {
                self.evaluate(&job, Trigger::NodeUpdate);
            }
            self.change_alloc(alloc.id, |alloc| {
                alloc.desired_status = DesiredStatus::Stop;
                "alloc lost its volume after the snapshot was taken"
                    .clone_into(&mut alloc.desired_description);
                super::restore::give_up(alloc);
            });
        }
    }
}
