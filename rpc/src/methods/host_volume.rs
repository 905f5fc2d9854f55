//! `HostVolume.*` and `TaskGroupHostVolumeClaim.*`

use std::sync::Arc;

use drover_model::{
    GroupName, HostVolume, HostVolumeClaim, HostVolumeId, HostVolumeState, Index, JobId, Namespace,
    NodeId, Timestamp, VolumeClaimId,
};

use super::alloc::AllocStub;
use super::{messages, methods};
use crate::Empty;

methods! {
    Write "HostVolume.Create": Create => Stored;
    Write "HostVolume.Register": Register => Stored;
    Write "HostVolume.Delete": Delete => Empty;
    Read "HostVolume.Get": Get => OneVolume;
    Read "HostVolume.List": List => VolumeStubs;
    Read "TaskGroupHostVolumeClaim.List": ListClaims => VolumeClaims;
    Write "TaskGroupHostVolumeClaim.Delete": DeleteClaim => Empty;
}

messages! {
    Create { volume: HostVolume }

    Register { volume: HostVolume }

    Stored { volume: Arc<HostVolume> }

    Delete {
        #[serde(rename = "VolumeID")] volume_id: HostVolumeId,
        /// Forgets the volume even if its node cannot delete it.
        force: bool,
    }

    Get { #[serde(rename = "ID")] id: HostVolumeId }

    OneVolume { volume: Option<VolumeView> }

    VolumeView { #[serde(flatten)] volume: Arc<HostVolume>, allocations: Vec<AllocStub> }

    List { #[serde(rename = "NodeID")] node_id: NodeId, node_pool: String }

    VolumeStubs { volumes: Vec<VolumeStub> }

    VolumeStub {
        #[serde(rename = "ID")] id: HostVolumeId,
        name: String,
        namespace: Namespace,
        #[serde(rename = "PluginID")] plugin_id: String,
        node_pool: String,
        #[serde(rename = "NodeID")] node_id: NodeId,
        capacity_bytes: i64,
        state: HostVolumeState,
        create_index: Index,
        modify_index: Index,
        create_time: Timestamp,
        modify_time: Timestamp,
    }

    /// What is empty matches any claim.
    ListClaims { #[serde(rename = "JobID")] job_id: JobId, task_group: GroupName, volume_name: String }

    VolumeClaims { claims: Vec<Arc<HostVolumeClaim>> }

    DeleteClaim { #[serde(rename = "ClaimID")] claim_id: VolumeClaimId }
}

impl From<&HostVolume> for VolumeStub {
    fn from(volume: &HostVolume) -> Self {
        Self {
            id: volume.id,
            name: volume.name.clone(),
            namespace: volume.namespace.clone(),
            plugin_id: volume.plugin_id.clone(),
            node_pool: volume.node_pool.clone(),
            node_id: volume.node_id,
            capacity_bytes: volume.capacity_bytes,
            state: volume.state,
            create_index: volume.create_index,
            modify_index: volume.modify_index,
            create_time: volume.create_time,
            modify_time: volume.modify_time,
        }
    }
}

/// What a server asks of a node. The arguments of each are some of the volume's own fields.
pub mod on_node {
    use drover_model::HostVolume;

    use crate::Empty;
    use crate::methods::{messages, methods};

    methods! {
        Write "HostVolume.Create": Create => Created;
        Write "HostVolume.Register": Register => Empty;
        Write "HostVolume.Delete": Delete => Empty;
    }

    messages! {
        Create { #[serde(flatten)] volume: HostVolume }

        Created { host_path: String, capacity_bytes: i64 }

        Register { #[serde(flatten)] volume: HostVolume }

        Delete { #[serde(flatten)] volume: HostVolume }
    }
}
