//! An allocation's hold on a CSI volume, and which holds cannot stand together.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{
    AllocId, CsiAccessMode, CsiAttachmentMode, CsiVolume, CsiVolumeId, CsiVolumeKey, Index, JobId,
    NodeId, Slot, TaskGroup, VolumeRequest,
};

keywords! {
    /// A claim counts against its volume's limits in either state.
    CsiClaimState "invalid claim state" {
        Taken = "taken",
        /// Its node is done with it, or is out of reach. The controller has yet to detach it.
        Unmounted = "unmounted",
    }
}

/// How a group asks to use a volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiUse {
    pub access_mode: CsiAccessMode,
    pub attachment_mode: CsiAttachmentMode,
    pub read_only: bool,
}

pub type CsiClaimKey = (CsiVolumeKey, AllocId);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiClaim {
    pub volume: CsiVolumeKey,
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    /// The storage system's name for the node, if a controller attaches the volume. It is kept here
    /// because the node may be gone by the time of the release.
    pub attached_to: Option<String>,
    pub usage: CsiUse,
    pub state: CsiClaimState,
    pub create_index: Index,
    pub modify_index: Index,
}

impl CsiClaim {
    pub fn key(&self) -> CsiClaimKey {
        (self.volume.clone(), self.alloc_id)
    }
}

impl CsiVolume {
    /// Whether `held` keeps an allocation on `node` from using the volume as `wanted`. The volume's
    /// capabilities count too, so no job can ask its way past them.
    pub fn excludes(&self, held: &CsiClaim, wanted: CsiUse, node: NodeId) -> bool {
        let shares_writing = held.usage.access_mode.shares_writing()
            && wanted.access_mode.shares_writing()
            && self.allows(CsiAccessMode::shares_writing);
        let is_kept_read_only = self.access_mode.known().is_some_and(CsiAccessMode::is_read_only);
        let bars_writer = is_kept_read_only || !(held.usage.read_only || shares_writing);
        (bars_writer && !wanted.read_only)
            || (held.node_id != node && !self.allows(CsiAccessMode::spans_nodes))
    }

    /// Whether its counts alone show that no claim excludes `wanted`. A writer that does not share
    /// is never one of several.
    pub fn is_open_to(&self, wanted: CsiUse) -> bool {
        let joins_writers = self.current_writers > 1
            && wanted.access_mode.shares_writing()
            && self.allows(CsiAccessMode::shares_writing);
        self.allows(CsiAccessMode::spans_nodes) && (wanted.read_only || joins_writers)
    }
}

impl VolumeRequest {
    /// Of whom a CSI volume takes only one, if there is such a limit.
    pub(crate) fn sole_user(&self) -> Option<&'static str> {
        match self.csi_use().access_mode {
            CsiAccessMode::SingleNodeReaderOnly => Some("reader"),
            CsiAccessMode::SingleNodeWriter => Some("reader or writer"),
            CsiAccessMode::MultiNodeSingleWriter if !self.read_only => Some("writer"),
            _ => None,
        }
    }

    pub fn is_csi(&self) -> bool {
        self.kind == "csi"
    }

    pub fn csi_volume(&self, slot: Slot) -> CsiVolumeId {
        let source = self.source.as_str();
        if self.per_alloc { format!("{source}[{slot}]").into() } else { source.into() }
    }

    /// A mode that is not known counts as the default one here, and the node refuses to mount it.
    pub fn csi_use(&self) -> CsiUse {
        CsiUse {
            access_mode: self.access_mode.parse().unwrap_or_default(),
            attachment_mode: self.attachment_mode.parse().unwrap_or_default(),
            read_only: self.read_only,
        }
    }
}

impl TaskGroup {
    pub fn csi_requests(&self) -> impl Iterator<Item = &VolumeRequest> {
        self.volumes.values().filter(|volume| volume.is_csi())
    }
}

#[cfg(test)]
mod tests {
    use super::CsiAccessMode::*;
    use super::*;
    use crate::{CsiCapability, Id, MaybeKeyword};

    #[test]
    fn a_claim_excludes_what_the_modes_and_the_capabilities_rule_out() {
        let (single, one, many) = (SingleNodeWriter, MultiNodeSingleWriter, MultiNodeMultiWriter);
        let (reads, writes) = (true, false);
        // The volume's capability, what is held, what is wanted, and the verdict here and elsewhere.
        for (capability, held, wanted, expected) in [
            (single, (single, writes), (single, writes), [true, true]),
            (single, (single, writes), (single, reads), [false, true]),
            (single, (single, reads), (single, writes), [false, true]),
            (single, (many, writes), (many, writes), [true, true]),
            (one, (one, writes), (one, writes), [true, true]),
            (one, (one, writes), (MultiNodeReaderOnly, reads), [false, false]),
            (one, (one, reads), (one, writes), [false, false]),
            (one, (MultiNodeReaderOnly, reads), (one, writes), [true, true]),
            (one, (many, writes), (many, writes), [true, true]),
            (many, (many, writes), (many, writes), [false, false]),
            (many, (single, writes), (many, writes), [true, true]),
            (many, (many, writes), (one, writes), [true, true]),
        ] {
            let [held, wanted] = [held, wanted].map(|(access_mode, read_only)| CsiUse {
                access_mode,
                read_only,
                ..CsiUse::default()
            });
            let access_mode = MaybeKeyword::Known(capability);
            let volume = CsiVolume {
                requested_capabilities: vec![CsiCapability { access_mode, ..Default::default() }],
                access_mode: MaybeKeyword::Known(held.access_mode),
                ..CsiVolume::default()
            };
            let claim = CsiClaim { node_id: Id::from_bits(1), usage: held, ..CsiClaim::default() };
            let verdicts = [1, 2].map(|node| volume.excludes(&claim, wanted, Id::from_bits(node)));
            assert_eq!(verdicts, expected, "{capability}: {held:?}, {wanted:?}");
        }
    }
}
