//! The commands that change dynamic host volumes, and what other commands do to them.

use std::sync::Arc;

use drover_model::{
    AllocId, AllocName, Allocation, HostVolume, HostVolumeClaim, HostVolumeId, HostVolumeState,
    JobKey, Namespace, Node, NodeId, QuotaResource, Trigger, VolumeClaimId,
};

use super::Txn;
use crate::command::commands;
use crate::refusal::refusals;
use crate::{EntryVersion, Key, Refusal, Row, State};

commands! { for txn; pub enum HostVolumeCommand {
    /// Records a volume before its node is asked for it, so that no volume is ever without a row.
    Add(volume: Arc<HostVolume>) since V2, cause None => txn.store_host_volume(&volume)?;
    Update(volume: Arc<HostVolume>) since V2, cause Some(EvaluationUpdated) => {
        txn.host_volume(volume.id)?;
        txn.store_host_volume(&volume)?;
    };
    /// Closes an unused volume to allocations while its node deletes it, or opens it again.
    SetDeleting { id: HostVolumeId, deleting: bool } since V2, cause Some(EvaluationUpdated) => {
        let volume = txn.unused_host_volume(id)?;
        txn.put_host_volume(HostVolume { deleting, ..volume });
    };
    Remove(id: HostVolumeId) since V2, cause None => {
        txn.unused_host_volume(id)?;
        txn.remove(Key::HostVolume(id));
    };
    ReleaseClaim(id: VolumeClaimId) since V2, cause Some(EvaluationUpdated)
        => txn.release_volume_claim(id)?;
}}

refusals! { #[derive(thiserror::Error)] pub enum HostVolumeRefusal {
    #[error("no such volume: {0}")]
    NotFound(HostVolumeId) => NotFound,
    #[error("volume validation failed: no such namespace {:?}", &**.0)]
    NoNamespace(Namespace) => Invalid,
    #[error("volume name {name:?} already exists on node {node}")]
    NameTaken { name: String, node: NodeId } => Invalid,
    #[error("the {0} of a volume cannot be updated")]
    FieldChanged(String) => Invalid,
    #[error("capacity_max ({max}) cannot be less than the volume's present capacity ({capacity})")]
    Shrinks { max: i64, capacity: i64 } => Invalid,
    #[error("volume {id} in use by allocations: {allocs:?}")]
    InUse { id: HostVolumeId, allocs: Vec<AllocId> } => Invalid,
    #[error("volume {id} has the data of {by}: purge that job, or first delete its claim {claim}")]
    Claimed { id: HostVolumeId, by: AllocName, claim: VolumeClaimId } => Invalid,
    #[error("Task group volume claim does not exist")]
    NoClaim => NotFound,
    #[error("namespace {:?} contains at least one host volume", &**.0)]
    InNamespace(Namespace) => Invalid,
}}

type Checked<T = ()> = Result<T, HostVolumeRefusal>;

impl State {
    /// Whether the volume may be stored, in place of any that has its ID.
    pub fn check_host_volume(&self, volume: &HostVolume) -> Result<(), Refusal> {
        if self.namespace(&volume.namespace).is_none() {
            return Err(HostVolumeRefusal::NoNamespace(volume.namespace.clone()).into());
        }
        let node = self.node(volume.node_id).ok_or(Refusal::NodeNotFound)?;
        if let Some(old) = self.host_volume(volume.id) {
            self.check_host_volume_update(old, volume)?;
        } else if self.has_host_volume_named(node, &volume.name) {
            let name = volume.name.clone();
            return Err(HostVolumeRefusal::NameTaken { name, node: node.id }.into());
        }
        // A new volume without a size must not pass a quota that allows none.
        let growth = match self.host_volume(volume.id) {
            Some(old) => volume.quota_size() - old.quota_size(),
            None => volume.quota_size().max(1),
        };
        Ok(self.check_storage_quota(&volume.namespace, QuotaResource::HostVolumes, growth)?)
    }

    fn check_host_volume_update(&self, old: &HostVolume, new: &HostVolume) -> Checked {
        let changes = [
            ("namespace", old.namespace != new.namespace),
            ("name", old.name != new.name),
            ("node ID", old.node_id != new.node_id),
            ("plugin", old.plugin_id != new.plugin_id),
        ];
        if let Some((field, _)) = changes.into_iter().find(|(_, differs)| *differs) {
            return Err(HostVolumeRefusal::FieldChanged(field.to_owned()));
        }
        // The path of a volume that a plugin makes is known only once it has.
        if ![&old.host_path, &new.host_path].contains(&&String::new())
            && old.host_path != new.host_path
        {
            self.check_unclaimed(old.id)?;
        }
        let (max, capacity) = (new.requested_capacity_max_bytes, old.capacity_bytes);
        if (1..capacity).contains(&max) {
            return Err(HostVolumeRefusal::Shrinks { max, capacity });
        }
        self.check_unmounted(old.id)
    }

    fn check_unclaimed(&self, id: HostVolumeId) -> Checked {
        self.claims_on_host_volume(id).next().map_or(Ok(()), |claim| {
            Err(HostVolumeRefusal::Claimed { id, by: claim.alloc_name.clone(), claim: claim.id })
        })
    }

    fn check_unmounted(&self, id: HostVolumeId) -> Checked {
        let allocs = Vec::from_iter(self.host_volume_holders(id).map(|(alloc, _)| alloc));
        if allocs.is_empty() { Ok(()) } else { Err(HostVolumeRefusal::InUse { id, allocs }) }
    }
}

impl Txn<'_> {
    fn host_volume(&self, id: HostVolumeId) -> Checked<HostVolume> {
        let volume = self.state.host_volume(id).ok_or(HostVolumeRefusal::NotFound(id))?;
        Ok(HostVolume::clone(volume))
    }

    fn unused_host_volume(&self, id: HostVolumeId) -> Checked<HostVolume> {
        self.state.check_unmounted(id)?;
        self.state.check_unclaimed(id)?;
        self.host_volume(id)
    }

    fn store_host_volume(&mut self, volume: &HostVolume) -> Result<(), Refusal> {
        self.state.check_host_volume(volume)?;
        let old = self.state.host_volume(volume.id);
        let (create_index, create_time) =
            old.map_or((self.index, self.now), |old| (old.create_index, old.create_time));
        self.put_host_volume(HostVolume {
            state: HostVolumeState::Pending,
            deleting: false,
            create_index,
            create_time,
            ..volume.clone()
        });
        Ok(())
    }

    fn put_host_volume(&mut self, mut volume: HostVolume) {
        let node = self.state.node(volume.node_id).cloned();
        volume.state = volume.state_on(node.as_deref());
        (volume.modify_index, volume.modify_time) = (self.index, self.now);
        // A system job that lacked the volume is not blocked, so nothing else would wake it.
        if let Some(node) = node.filter(|_| volume.state == HostVolumeState::Ready) {
            self.evaluate_node(&node);
        }
        self.put(Row::HostVolume(Arc::new(volume)));
    }

    /// Brings the states of a node's volumes in line with its row, which has changed or gone.
    pub(super) fn sync_host_volumes(&mut self, id: NodeId) {
        let node = self.state.node(id).map(|node| &**node);
        let volumes = self.state.node_host_volumes(id);
        let outdated = volumes.filter(|volume| volume.state != volume.state_on(node));
        for volume in Vec::from_iter(outdated.map(|volume| HostVolume::clone(volume))) {
            self.put_host_volume(volume);
        }
    }

    /// V1 knows no dynamic volumes, and takes those that a node reports for static ones. They stay
    /// static, since they have no rows and jobs may depend on them.
    pub(super) fn keep_static_volumes(&self, described: &mut Node) {
        let known = self.state.node(described.id);
        for (name, volume) in &mut described.host_volumes {
            let old = known.and_then(|node| node.host_volumes.get(name));
            let was_static = old.is_some_and(|old| old.id.is_unset() && old.path == volume.path);
            if self.version < EntryVersion::V2 || was_static {
                volume.id = HostVolumeId::default();
            }
        }
    }

    /// Makes or takes over the claims that the scheduler has given the allocation.
    pub(super) fn put_volume_claims(&mut self, alloc: &Allocation) {
        for mount in alloc.host_volume_mounts.iter().filter(|mount| !mount.claim.is_unset()) {
            let Some(volume) = self.state.host_volume(mount.volume) else { continue };
            let old = self.state.host_volume_claim(mount.claim);
            let claim = HostVolumeClaim {
                create_index: old.map_or(self.index, |old| old.create_index),
                modify_index: self.index,
                ..HostVolumeClaim::new(mount.claim, alloc, volume)
            };
            self.put(Row::HostVolumeClaim(Arc::new(claim)));
        }
    }

    fn release_volume_claim(&mut self, id: VolumeClaimId) -> Checked {
        let key = self.state.host_volume_claim(id).ok_or(HostVolumeRefusal::NoClaim)?.job_key();
        self.remove(Key::HostVolumeClaim(id));
        let waits = self.state.open_job_evals(&key).next().is_some();
        if let Some(job) = self.state.job(&key).filter(|_| waits).cloned() {
            self.evaluate(&job, Trigger::QueuedAllocs);
        }
        Ok(())
    }

    pub(super) fn drop_volume_claims(&mut self, job: &JobKey) {
        for id in Vec::from_iter(self.state.job_volume_claims(job).map(|claim| claim.id)) {
            self.remove(Key::HostVolumeClaim(id));
        }
    }
}
