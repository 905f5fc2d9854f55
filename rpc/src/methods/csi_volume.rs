//! `CSIVolume.*`

use std::collections::BTreeMap;

use drover_model::{
    AllocId, CsiAccessMode, CsiAttachmentMode, CsiPluginId, CsiPluginSummary, CsiSecrets,
    CsiTopology, CsiVolume, CsiVolumeId, Index, JobType, MaybeKeyword, Namespace, NodeId,
    Timestamp,
};

use super::alloc::AllocStub;
use super::{messages, methods};
use crate::Empty;

methods! {
    Read "CSIVolume.List": List => VolumeStubs;
    Read "CSIVolume.Get": Get => OneVolume;
    Write "CSIVolume.Register": Register => Volumes;
    Write "CSIVolume.Create": Create => Volumes;
    Write "CSIVolume.Deregister": Deregister => Empty;
    Write "CSIVolume.Delete": Delete => Empty;
    Write "CSIVolume.Claim": Claim => Claimed;
    Write "CSIVolume.Unpublish": Unpublish => Empty;
    Read "CSIVolume.ListExternal": ListExternal => ExternalVolumes;
    Write "CSIVolume.CreateSnapshot": CreateSnapshot => Snapshots;
    Write "CSIVolume.DeleteSnapshot": DeleteSnapshot => Empty;
    Read "CSIVolume.ListSnapshots": ListSnapshots => Snapshots;
}

messages! {
    List {
        #[serde(rename = "PluginID")] plugin_id: CsiPluginId,
        #[serde(rename = "NodeID")] node_id: NodeId,
    }

    VolumeStubs { volumes: Vec<VolumeStub> }

    VolumeStub {
        #[serde(rename = "ID")] id: CsiVolumeId,
        namespace: Namespace,
        name: String,
        #[serde(rename = "ExternalID")] external_id: String,
        #[serde(rename = "PluginID")] plugin_id: CsiPluginId,
        topologies: Vec<CsiTopology>,
        access_mode: MaybeKeyword<CsiAccessMode>,
        attachment_mode: MaybeKeyword<CsiAttachmentMode>,
        current_readers: u32,
        current_writers: u32,
        #[serde(flatten)] plugin: PluginHealth,
        create_index: Index,
        modify_index: Index,
        create_time: Timestamp,
        modify_time: Timestamp,
    }

    /// What a volume shows of its plugin.
    PluginHealth {
        schedulable: bool,
        provider: String,
        provider_version: String,
        controller_required: bool,
        controllers_healthy: u32,
        controllers_expected: u32,
        nodes_healthy: u32,
        nodes_expected: u32,
    }

    Get { #[serde(rename = "ID")] id: CsiVolumeId }

    OneVolume { volume: Option<VolumeView> }

    /// A volume without its secrets.
    VolumeView {
        #[serde(flatten)] volume: CsiVolume,
        #[serde(flatten)] plugin: PluginHealth,
        read_allocs: BTreeMap<AllocId, Holder>,
        write_allocs: BTreeMap<AllocId, Holder>,
    }

    /// As much of an allocation as a stock client's HTTP port needs in order to make its stub.
    Holder { #[serde(flatten)] stub: AllocStub, job: HolderJob }

    HolderJob { #[serde(rename = "Type")] kind: JobType, version: u64 }

    Register { volumes: Vec<CsiVolume> }

    Create { volumes: Vec<CsiVolume> }

    Volumes { volumes: Vec<VolumeView> }

    Deregister { #[serde(rename = "VolumeIDs")] volume_ids: Vec<CsiVolumeId>, force: bool }

    Delete { #[serde(rename = "VolumeIDs")] volume_ids: Vec<CsiVolumeId>, secrets: CsiSecrets }

    /// A client also sends the modes, but its allocation's job has the say.
    Claim {
        #[serde(rename = "VolumeID")] volume_id: CsiVolumeId,
        #[serde(rename = "AllocationID")] alloc_id: AllocId,
    }

    /// The volume has its secrets, which the node's plugin needs.
    Claimed { volume: CsiVolume, publish_context: BTreeMap<String, String> }

    /// A node says that an allocation has unmounted, or an operator detaches the volume from a node.
    Unpublish { #[serde(rename = "VolumeID")] volume_id: CsiVolumeId, claim: Option<Claimant> }

    Claimant {
        #[serde(rename = "AllocationID")] alloc_id: AllocId,
        #[serde(rename = "NodeID")] node_id: NodeId,
    }

    ListExternal { #[serde(rename = "PluginID")] plugin_id: CsiPluginId }

    ExternalVolumes { volumes: Vec<ExternalVolume> }

    /// A volume as the storage system lists it.
    ExternalVolume {
        #[serde(rename = "ExternalID")] external_id: String,
        capacity_bytes: i64,
        volume_context: BTreeMap<String, String>,
        #[serde(rename = "CloneID")] clone_id: String,
        #[serde(rename = "SnapshotID")] snapshot_id: String,
        #[serde(rename = "PublishedExternalNodeIDs")] attached_to: Vec<String>,
        is_abnormal: bool,
        status: String,
    }

    CreateSnapshot { snapshots: Vec<Snapshot> }

    DeleteSnapshot { snapshots: Vec<Snapshot> }

    ListSnapshots { #[serde(rename = "PluginID")] plugin_id: CsiPluginId, secrets: CsiSecrets }

    Snapshots { snapshots: Vec<Snapshot> }

    /// Only the storage system keeps these.
    Snapshot {
        #[serde(rename = "ID")] id: String,
        #[serde(rename = "ExternalSourceVolumeID")] external_source_volume_id: String,
        size_bytes: i64,
        /// Unix seconds.
        create_time: i64,
        is_ready: bool,
        #[serde(rename = "SourceVolumeID")] source_volume_id: CsiVolumeId,
        #[serde(rename = "PluginID")] plugin_id: CsiPluginId,
        name: String,
        secrets: CsiSecrets,
        parameters: BTreeMap<String, String>,
    }
}

impl From<&CsiPluginSummary> for PluginHealth {
    fn from(plugin: &CsiPluginSummary) -> Self {
        Self {
            schedulable: plugin.is_ready(),
            provider: plugin.provider.clone(),
            provider_version: plugin.version.clone(),
            controller_required: plugin.controller_required,
            controllers_healthy: plugin.controllers_healthy,
            controllers_expected: plugin.controllers_expected,
            nodes_healthy: plugin.nodes_healthy,
            nodes_expected: plugin.nodes_expected,
        }
    }
}

impl VolumeStub {
    pub fn new(volume: &CsiVolume, plugin: PluginHealth) -> Self {
        Self {
            id: volume.id.clone(),
            namespace: volume.namespace.clone(),
            name: volume.name.clone(),
            external_id: volume.external_id.clone(),
            plugin_id: volume.plugin_id.clone(),
            topologies: volume.topologies.clone(),
            access_mode: volume.access_mode.clone(),
            attachment_mode: volume.attachment_mode.clone(),
            current_readers: volume.current_readers,
            current_writers: volume.current_writers,
            plugin,
            create_index: volume.create_index,
            modify_index: volume.modify_index,
            create_time: volume.create_time,
            modify_time: volume.modify_time,
        }
    }
}
