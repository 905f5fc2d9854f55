//! Dynamic host volumes, the allocations that mount them, and the claims of sticky groups.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    AllocId, AllocName, Allocation, Constraint, GroupName, HostVolumeId, Index, JobId, JobKey,
    Namespace, Node, NodeId, Slot, TaskGroup, Timestamp, VolumeClaimId, VolumeRequest,
};

keywords! {
    HostVolumeState "invalid host volume state" {
        /// Its node has yet to report it.
        Pending = "pending",
        Ready = "ready",
        /// Its node is silent or no longer reports it, or it is being deleted.
        Unavailable = "unavailable",
    }

    HostAccessMode "invalid access mode" {
        /// Despite its name, it allows any number of writers.
        Writer = "single-node-writer",
        ReaderOnly = "single-node-reader-only",
        SingleWriter = "single-node-single-writer",
        MultiWriter = "single-node-multi-writer",
    }

    HostAttachmentMode "invalid attachment mode" {
        FileSystem = "file-system",
        BlockDevice = "block-device",
    }

    /// What an allocation does with a volume, from the least demanding to the most.
    MountAccess "invalid mount access" {
        Read = "read",
        Write = "write",
        SoleWrite = "sole-write",
    }
}

/// A directory or a device on one node, which was made or registered through the API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HostVolume {
    #[serde(rename = "ID")]
    pub id: HostVolumeId,
    /// What jobs ask for. Volumes on different nodes may share it.
    pub name: String,
    pub namespace: Namespace,
    /// Empty for a volume that was only registered.
    #[serde(rename = "PluginID")]
    pub plugin_id: String,
    pub node_pool: String,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub constraints: Vec<Constraint>,
    pub requested_capacity_min_bytes: i64,
    pub requested_capacity_max_bytes: i64,
    pub capacity_bytes: i64,
    pub requested_capabilities: Vec<HostVolumeCapability>,
    pub parameters: BTreeMap<String, String>,
    /// Empty until its node has answered the request to make or register it.
    pub host_path: String,
    pub state: HostVolumeState,
    /// Its node is being asked to delete it, so nothing more may be placed on it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deleting: bool,
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HostVolumeCapability {
    pub access_mode: HostAccessMode,
    pub attachment_mode: HostAttachmentMode,
}

impl HostVolume {
    /// The bytes that it counts for in a quota. Its plugin may give it the most that it asks for.
    pub fn quota_size(&self) -> i64 {
        let asked = self.requested_capacity_min_bytes.max(self.requested_capacity_max_bytes);
        self.capacity_bytes.max(asked).max(0)
    }

    pub fn is_offered_by(&self, node: &Node) -> bool {
        node.host_volumes.get(&self.name).is_some_and(|offered| offered.id == self.id)
    }

    /// The state that follows from its present one, and from what its node reports.
    pub fn state_on(&self, node: Option<&Node>) -> HostVolumeState {
        match node.filter(|node| !node.status.is_silent() && !self.deleting) {
            Some(node) if self.is_offered_by(node) && !self.host_path.is_empty() => {
                HostVolumeState::Ready
            }
            Some(_) if self.state == HostVolumeState::Pending => HostVolumeState::Pending,
            _ => HostVolumeState::Unavailable,
        }
    }
}

/// An allocation's use of a dynamic host volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HostVolumeMount {
    #[serde(rename = "VolumeID")]
    pub volume: HostVolumeId,
    pub access: MountAccess,
    /// The claim that the allocation makes or takes over. It is unset unless the volume is sticky.
    #[serde(rename = "ClaimID")]
    pub claim: VolumeClaimId,
}

impl HostVolumeMount {
    /// Adds it to an allocation's mounts. A group that asks for a volume twice gets one mount.
    pub fn add_to(self, mounts: &mut Vec<Self>) {
        match mounts.iter_mut().find(|mount| mount.volume == self.volume) {
            Some(mount) => {
                mount.access = mount.access.max(self.access);
                mount.claim = mount.claim.get().unwrap_or(self.claim);
            }
            None => mounts.push(self),
        }
    }
}

impl MountAccess {
    pub fn conflicts_with(self, other: Self) -> bool {
        self.min(other) != Self::Read && self.max(other) == Self::SoleWrite
    }
}

/// Binds one slot of a group to the volume that has its data. It outlives the allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HostVolumeClaim {
    #[serde(rename = "ID")]
    pub id: VolumeClaimId,
    pub namespace: Namespace,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    pub task_group_name: GroupName,
    /// The latest allocation to hold it.
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    /// That allocation's name, which tells the slot.
    pub alloc_name: AllocName,
    #[serde(rename = "VolumeID")]
    pub volume_id: HostVolumeId,
    pub volume_name: String,
    pub create_index: Index,
    pub modify_index: Index,
}

impl HostVolumeClaim {
    /// It has the indexes at which `alloc` was placed.
    pub fn new(id: VolumeClaimId, alloc: &Allocation, volume: &HostVolume) -> Self {
        Self {
            id,
            namespace: alloc.namespace.clone(),
            job_id: alloc.job_id.clone(),
            task_group_name: alloc.task_group.clone(),
            alloc_id: alloc.id,
            alloc_name: alloc.name.clone(),
            volume_id: volume.id,
            volume_name: volume.name.clone(),
            create_index: alloc.create_index,
            modify_index: alloc.create_index,
        }
    }

    pub fn job_key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.job_id.clone() }
    }
}

impl TaskGroup {
    pub fn host_volumes(&self) -> impl Iterator<Item = &VolumeRequest> {
        self.volumes.values().filter(|volume| volume.kind != "csi")
    }
}

impl VolumeRequest {
    /// The name of the host volume that the allocation in `slot` mounts.
    pub fn host_volume_name(&self, slot: Slot) -> Cow<'_, str> {
        let source = &*self.source;
        if self.per_alloc { format!("{source}[{slot}]").into() } else { source.into() }
    }

    /// What a dynamic host volume must be able to do, or `None` if no volume can.
    pub fn host_capability(&self) -> Option<HostVolumeCapability> {
        let access_mode = match &*self.access_mode {
            "" if self.read_only => HostAccessMode::ReaderOnly,
            "" => HostAccessMode::Writer,
            word => word.parse().ok()?,
        };
        let attachment_mode = match &*self.attachment_mode {
            "" => HostAttachmentMode::FileSystem,
            word => word.parse().ok()?,
        };
        (self.read_only || access_mode != HostAccessMode::ReaderOnly)
            .then_some(HostVolumeCapability { access_mode, attachment_mode })
    }

    pub fn mount_access(&self) -> MountAccess {
        if self.read_only {
            MountAccess::Read
        } else if self.access_mode == HostAccessMode::SingleWriter.as_str() {
            MountAccess::SoleWrite
        } else {
            MountAccess::Write
        }
    }
}
