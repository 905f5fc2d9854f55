//! Whether a node can mount the CSI volumes that an allocation asks for.
//!
//! Only another job's claim keeps an allocation away. One that replaces a holder is placed, and its
//! client waits for the claim.

use std::collections::BTreeSet;
use std::fmt;

use drover_model::{
    CsiClaim, CsiPluginId, CsiRole, CsiVolume, CsiVolumeId, CsiVolumeKey, Index, Job, Node, Slot,
    TaskGroup, VolumeRequest,
};
use drover_storage::State;

use super::QUOTED;

/// It prints as Nomad reports it, without the node's ID, so that nodes are counted together.
pub enum CsiMismatch<'a> {
    NoVolume(CsiVolumeId),
    NoPlugin(&'a CsiPluginId),
    UnhealthyPlugin(&'a CsiPluginId),
    NoController(&'a CsiVolume),
    TooManyVolumes(&'a CsiPluginId),
    Topology(&'a CsiVolume),
    ReadOnly(&'a CsiVolume),
    Held { by: &'a CsiClaim, from_reader: bool },
}

impl fmt::Display for CsiMismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoVolume(id) => write!(f, "missing CSI Volume {id:.QUOTED$}"),
            Self::NoPlugin(id) => write!(f, "CSI plugin {id} is missing from client"),
            Self::UnhealthyPlugin(id) => write!(f, "CSI plugin {id} is unhealthy on client"),
            Self::NoController(volume) => write!(f, "CSI volume {} is unschedulable", volume.id),
            Self::TooManyVolumes(id) => {
                write!(f, "CSI plugin {id} has the maximum number of volumes on client")
            }
            Self::Topology(_) => f.write_str("did not meet topology requirement"),
            Self::ReadOnly(volume) => write!(f, "CSI volume {} is read-only", volume.id),
            Self::Held { by, from_reader } => {
                let role = if *from_reader { "reader" } else { "writer" };
                write!(f, "CSI volume {} has exhausted its available {role} claims", by.volume.id)
            }
        }
    }
}

pub fn check<'a>(
    state: &'a State,
    job: &Job,
    request: &VolumeRequest,
    node: &Node,
    slot: Slot,
) -> Result<(), CsiMismatch<'a>> {
    let key = CsiVolumeKey::new(&job.namespace, request.csi_volume(slot));
    let Some(volume) = state.csi_volume(&key) else { return Err(CsiMismatch::NoVolume(key.id)) };
    let (plugin, usage) = (&volume.plugin_id, request.csi_use());
    let info = node.csi_node_info(plugin).ok_or(CsiMismatch::NoPlugin(plugin))?;
    if state.working_csi_instance(node, plugin, CsiRole::Node).is_none() {
        return Err(CsiMismatch::UnhealthyPlugin(plugin));
    }
    if !volume.is_reachable_from(info.accessible_topology.as_ref()) {
        return Err(CsiMismatch::Topology(volume));
    }
    if state.csi_plugin(plugin).is_none_or(|summary| !summary.is_ready()) {
        return Err(CsiMismatch::NoController(volume));
    }
    if !usage.read_only && !volume.is_writable() {
        return Err(CsiMismatch::ReadOnly(volume));
    }
    if let Some(by) =
        state.excluding_csi_claims(volume, usage, node.id).find(|it| it.job_id != job.id)
    {
        return Err(CsiMismatch::Held { by, from_reader: usage.read_only });
    }
    if info.volume_limit().is_some_and(|limit| others_on(state, node, volume) >= limit) {
        return Err(CsiMismatch::TooManyVolumes(plugin));
    }
    Ok(())
}

/// How many other volumes of the same plugin the node holds, or is about to.
fn others_on(state: &State, node: &Node, volume: &CsiVolume) -> usize {
    let mut keys = BTreeSet::from_iter(state.node_csi_claims(node.id).map(|it| it.volume.clone()));
    for alloc in state.node_allocs(node.id).filter(|alloc| !alloc.is_terminal()) {
        keys.extend(state.csi_requests_of(alloc).map(|(key, _)| key));
    }
    keys.remove(&volume.key());
    let others = keys.iter().filter_map(|key| state.csi_volume(key));
    others.filter(|other| other.plugin_id == volume.plugin_id).count()
}

/// Whether a volume that these slots ask for, or its plugin, has changed after `since`.
pub fn has_changed(
    state: &State,
    job: &Job,
    group: &TaskGroup,
    slots: &[Slot],
    since: Index,
) -> bool {
    let ids = group.csi_requests().flat_map(|request| {
        let distinct = if request.per_alloc { slots } else { &[Slot(0)] };
        distinct.iter().map(move |slot| request.csi_volume(*slot))
    });
    let mut volumes = ids.filter_map(|id| state.csi_volume(&CsiVolumeKey::new(&job.namespace, id)));
    volumes.any(|volume| {
        state.csi_aliases(volume).any(|same| same.modify_index > since)
            || state.csi_plugin(&volume.plugin_id).is_some_and(|it| it.modify_index > since)
    })
}
