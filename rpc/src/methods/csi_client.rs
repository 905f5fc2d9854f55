//! `CSI.*`, which a stock client answers by calling a plugin that it runs.
//!
//! A controller knows volumes and nodes by the storage system's names, whatever a field is called.

use std::collections::BTreeMap;

use drover_model::{
    AllocId, CsiAccessMode, CsiAttachmentMode, CsiCapability, CsiPluginId, CsiSecrets, CsiTopology,
    CsiTopologyRequest, CsiUse, CsiVolumeId, MountOptions, Namespace, NodeId,
};
use serde::{Deserialize, Serialize};

use super::csi_volume::{ExternalVolume, Snapshot};
use super::{messages, methods};
use crate::{Empty, Kind, Method};

/// In an error, it means that another controller or a later try may succeed.
pub const RETRYABLE: &str = "CSI client error (retryable)";

methods! {
    Write "CSI.ControllerValidateVolume": ValidateVolume => Empty;
    Write "CSI.ControllerCreateVolume": CreateVolume => CreatedVolume;
    Write "CSI.ControllerDeleteVolume": DeleteVolume => Empty;
    Write "CSI.ControllerAttachVolume": AttachVolume => Attached;
    Write "CSI.ControllerDetachVolume": DetachVolume => Empty;
    Write "CSI.ControllerExpandVolume": ExpandVolume => Expanded;
    Write "CSI.ControllerListVolumes": ListVolumes => VolumePage;
    Write "CSI.ControllerCreateSnapshot": CreateSnapshot => Snapshot;
    Write "CSI.ControllerDeleteSnapshot": DeleteSnapshot => Empty;
    Write "CSI.ControllerListSnapshots": ListSnapshots => SnapshotPage;
    Write "CSI.NodeDetachVolume": UnmountVolume => Empty;
    Write "CSI.NodeExpandVolume": ExpandMountedVolume => Empty;
}

/// A controller's method, addressed to one instance.
#[derive(Serialize, Deserialize)]
pub struct ToController<M> {
    #[serde(flatten)]
    pub args: M,
    #[serde(rename = "PluginID")]
    pub plugin_id: CsiPluginId,
    #[serde(rename = "ControllerNodeID")]
    pub node_id: NodeId,
}

impl<M: Method> Method for ToController<M> {
    const NAME: &'static str = M::NAME;
    const KIND: Kind = M::KIND;
    type Reply = M::Reply;
}

messages! {
    ValidateVolume {
        #[serde(rename = "VolumeID")] volume: String,
        volume_capabilities: Vec<CsiCapability>,
        mount_options: Option<MountOptions>,
        secrets: CsiSecrets,
        parameters: BTreeMap<String, String>,
        context: BTreeMap<String, String>,
    }

    CreateVolume {
        name: String,
        volume_capabilities: Vec<CsiCapability>,
        mount_options: Option<MountOptions>,
        secrets: CsiSecrets,
        parameters: BTreeMap<String, String>,
        capacity_min: i64,
        capacity_max: i64,
        #[serde(rename = "SnapshotID")] snapshot_id: String,
        #[serde(rename = "CloneID")] clone_id: String,
        requested_topologies: Option<CsiTopologyRequest>,
    }

    CreatedVolume {
        #[serde(rename = "ExternalVolumeID")] volume: String,
        capacity_bytes: i64,
        volume_context: BTreeMap<String, String>,
        #[serde(deserialize_with = "CsiTopology::without_nils")] topologies: Vec<CsiTopology>,
    }

    DeleteVolume { #[serde(rename = "ExternalVolumeID")] volume: String, secrets: CsiSecrets }

    AttachVolume {
        #[serde(rename = "VolumeID")] volume: String,
        #[serde(rename = "ClientCSINodeID")] node: String,
        #[serde(flatten)] usage: CsiUse,
        mount_options: Option<AttachOptions>,
        secrets: CsiSecrets,
        volume_context: BTreeMap<String, String>,
    }

    AttachOptions { filesystem: String, mount_flags: Vec<String> }

    Attached { publish_context: BTreeMap<String, String> }

    DetachVolume {
        #[serde(rename = "VolumeID")] volume: String,
        #[serde(rename = "ClientCSINodeID")] node: String,
        secrets: CsiSecrets,
    }

    ExpandVolume {
        #[serde(rename = "ExternalVolumeID")] volume: String,
        capacity_range: CapacityRange,
        secrets: CsiSecrets,
        volume_capability: Option<NumberedCapability>,
    }

    CapacityRange { required_bytes: i64, limit_bytes: i64 }

    /// With the numbers that the CSI protocol and Nomad give the modes.
    NumberedCapability { access_type: u8, access_mode: u8, mount_volume: Option<MountOptions> }

    Expanded { capacity_bytes: i64, node_expansion_required: bool }

    ListVolumes { max_entries: i32, starting_token: String }

    VolumePage { entries: Vec<ExternalVolume>, next_token: String }

    CreateSnapshot {
        #[serde(rename = "ExternalSourceVolumeID")] volume: String,
        name: String,
        secrets: CsiSecrets,
        parameters: BTreeMap<String, String>,
    }

    DeleteSnapshot { #[serde(rename = "ID")] id: String, secrets: CsiSecrets }

    ListSnapshots { max_entries: i32, starting_token: String, secrets: CsiSecrets }

    SnapshotPage { entries: Vec<Snapshot>, next_token: String }

    /// What a node needs in order to find a volume's mounts.
    MountedVolume {
        #[serde(rename = "PluginID")] plugin_id: CsiPluginId,
        #[serde(rename = "VolumeID")] volume_id: CsiVolumeId,
        volume_namespace: Namespace,
        #[serde(rename = "ExternalID")] external_id: String,
    }

    UnmountVolume {
        #[serde(flatten)] volume: MountedVolume,
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        #[serde(rename = "NodeID")] node_id: NodeId,
        #[serde(flatten)] usage: CsiUse,
    }

    ExpandMountedVolume {
        #[serde(flatten)] volume: MountedVolume,
        capacity: CapacityRange,
        claim: NomadClaim,
    }

    /// A claim as Nomad has it.
    NomadClaim {
        #[serde(rename = "AllocationID")] alloc_id: AllocId,
        #[serde(rename = "NodeID")] node_id: NodeId,
        /// 0 to read, and 1 to write.
        mode: u8,
        access_mode: CsiAccessMode,
        attachment_mode: CsiAttachmentMode,
    }
}

impl NumberedCapability {
    pub fn new(usage: CsiUse, mount_volume: Option<MountOptions>) -> Self {
        let access_type = match usage.attachment_mode {
            CsiAttachmentMode::BlockDevice => 1,
            CsiAttachmentMode::FileSystem => 2,
        };
        let access_mode = match usage.access_mode {
            CsiAccessMode::SingleNodeWriter => 1,
            CsiAccessMode::SingleNodeReaderOnly => 2,
            CsiAccessMode::MultiNodeReaderOnly => 3,
            CsiAccessMode::MultiNodeSingleWriter => 4,
            CsiAccessMode::MultiNodeMultiWriter => 5,
        };
        Self { access_type, access_mode, mount_volume }
    }
}
