//! Dynamic host volumes, the allocations that hold them, and sticky claims.

use std::sync::Arc;

use drover_model::{
    AllocId, ClaimTarget, HostVolume, HostVolumeClaim, HostVolumeId, HostVolumeMount,
    HostVolumeState, JobKey, MountAccess, Namespace, Node, NodeId, VolumeClaimId,
};
use imbl::{OrdMap, OrdSet};

use super::{EventTopic, EventType, Row, RowChange, State, Topic, Topics};
use crate::event::{Events, is_about_nodes};
use crate::{EventPayload, EventSubject};

pub(super) const EVENTS: Events<Arc<HostVolume>> = Events {
    written: |_, cause| {
        let of_node = cause.filter(|cause| is_about_nodes(*cause));
        Some((EventTopic::HostVolume, of_node.unwrap_or(EventType::HostVolumeRegistered)))
    },
    removed: |_, _| Some((EventTopic::HostVolume, EventType::HostVolumeDeleted)),
    subject: |it| {
        let subject = EventSubject::new(it.id, EventPayload::Row(Row::HostVolume(it.clone())));
        Some(subject.within(&it.namespace).also(it.id).also(&it.name).also(&it.plugin_id))
    },
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    by_node: OrdSet<(NodeId, HostVolumeId)>,
    by_namespace: OrdSet<(Namespace, HostVolumeId)>,
    /// The allocations that mount each volume, until their clients have stopped them.
    holders: OrdMap<(HostVolumeId, AllocId), MountAccess>,
}

#[derive(Clone, Default)]
pub(super) struct ClaimIndexes {
    by_job: OrdSet<(JobKey, VolumeClaimId)>,
    by_volume: OrdSet<(HostVolumeId, VolumeClaimId)>,
}

impl State {
    pub fn host_volume(&self, id: HostVolumeId) -> Option<&Arc<HostVolume>> {
        self.host_volumes.get(&id)
    }

    pub fn node_host_volumes(&self, node: NodeId) -> impl Iterator<Item = &Arc<HostVolume>> {
        let ids = (node, HostVolumeId::MIN)..=(node, HostVolumeId::MAX);
        self.host_volumes.indexes.by_node.range(ids).filter_map(|(_, id)| self.host_volume(*id))
    }

    pub fn namespace_host_volumes(
        &self,
        namespace: &Namespace,
    ) -> impl Iterator<Item = &Arc<HostVolume>> + use<'_> {
        let ids = (namespace.clone(), HostVolumeId::MIN)..=(namespace.clone(), HostVolumeId::MAX);
        let listed = self.host_volumes.indexes.by_namespace.range(ids);
        listed.filter_map(|(_, id)| self.host_volume(*id))
    }

    /// Whether the node has a static or a dynamic volume of that name, in any namespace.
    pub fn has_host_volume_named(&self, node: &Node, name: &str) -> bool {
        node.host_volumes.get(name).is_some_and(|offered| offered.id.is_unset())
            || self.node_host_volumes(node.id).any(|volume| volume.name == name)
    }

    pub fn host_volume_holders(
        &self,
        id: HostVolumeId,
    ) -> impl Iterator<Item = (AllocId, MountAccess)> {
        let held = self.host_volumes.indexes.holders.range((id, AllocId::MIN)..=(id, AllocId::MAX));
        held.map(|((_, alloc), access)| (*alloc, *access))
    }

    pub fn host_volume_claim(&self, id: VolumeClaimId) -> Option<&Arc<HostVolumeClaim>> {
        self.host_volume_claims.get(&id)
    }

    pub fn job_volume_claims(
        &self,
        job: &JobKey,
    ) -> impl Iterator<Item = &Arc<HostVolumeClaim>> + use<'_> {
        let ids = (job.clone(), VolumeClaimId::MIN)..=(job.clone(), VolumeClaimId::MAX);
        let listed = self.host_volume_claims.indexes.by_job.range(ids);
        listed.filter_map(|(_, id)| self.host_volume_claim(*id))
    }

    pub fn claims_on_host_volume(
        &self,
        id: HostVolumeId,
    ) -> impl Iterator<Item = &Arc<HostVolumeClaim>> {
        let ids = (id, VolumeClaimId::MIN)..=(id, VolumeClaimId::MAX);
        let listed = self.host_volume_claims.indexes.by_volume.range(ids);
        listed.filter_map(|(_, id)| self.host_volume_claim(*id))
    }

    /// Whether collecting the job would lose track of its data. A child job never runs again.
    pub fn is_kept_for_claims(&self, job: &JobKey) -> bool {
        self.job_volume_claims(job).next().is_some()
            && self.job_record(job).is_some_and(|record| record.parent.is_empty())
    }

    pub(super) fn count_mount(
        &mut self,
        holder: AllocId,
        mount: HostVolumeMount,
        is_held: bool,
        topics: &mut Topics,
    ) {
        let holders = &mut self.host_volumes.indexes.holders;
        super::table::replace(holders, &(mount.volume, holder), is_held.then_some(&mount.access));
        self.touch(Topic::HostVolumes, topics);
    }

    pub(super) fn host_volume_changed(
        &mut self,
        change: RowChange<Arc<HostVolume>>,
        topics: &mut Topics,
    ) {
        let Indexes { by_node, by_namespace, .. } = &mut self.host_volumes.indexes;
        change.update_set(by_node, |it| Some((it.node_id, it.id)));
        change.update_set(by_namespace, |it| Some((it.namespace.clone(), it.id)));
        self.count_host_volume_in_quota(&change, topics);
        if let Some(ready) = change.new.filter(|it| it.state == HostVolumeState::Ready) {
            self.note_freed(ClaimTarget::Node(ready.node_id), topics);
        }
    }

    pub(super) fn host_volume_claim_changed(
        &mut self,
        change: RowChange<Arc<HostVolumeClaim>>,
        _: &mut Topics,
    ) {
        let ClaimIndexes { by_job, by_volume } = &mut self.host_volume_claims.indexes;
        change.update_set(by_job, |it| Some((it.job_key(), it.id)));
        change.update_set(by_volume, |it| Some((it.volume_id, it.id)));
    }
}
