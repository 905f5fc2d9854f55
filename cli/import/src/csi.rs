//! CSI plugins, volumes and claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use drover_model::{
    AllocId, CsiCapability, CsiClaim, CsiClaimState, CsiPluginId, CsiPluginSummary, CsiRole,
    CsiUse, CsiVolume, Index, MaybeKeyword, NodeId,
};
use drover_rpc::Body;
use drover_storage::Row;
use serde::Deserialize;

use crate::Import;

/// Nomad's numbers for a claim whose node has unmounted, and for two whose controller has detached.
const NODE_DETACHED: u8 = 1;
const CONTROLLER_DETACHED: [u8; 2] = [2, 3];

#[derive(Default)]
pub struct CsiRecords {
    plugins: Vec<NomadPlugin>,
    volumes: Vec<(CsiVolume, NomadClaims)>,
}

/// Its counts are left out, since Nomad's drift.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NomadPlugin {
    #[serde(rename = "ID")]
    id: CsiPluginId,
    provider: String,
    version: String,
    controller_required: bool,
    create_index: Index,
    modify_index: Index,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NomadClaims {
    read_claims: BTreeMap<AllocId, NomadClaim>,
    write_claims: BTreeMap<AllocId, NomadClaim>,
    /// Those that are being released. They may be among the others too.
    past_claims: BTreeMap<AllocId, NomadClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NomadClaim {
    #[serde(rename = "NodeID")]
    node_id: NodeId,
    #[serde(rename = "ExternalNodeID")]
    external_node_id: String,
    #[serde(flatten)]
    modes: CsiCapability,
    state: u8,
}

impl CsiRecords {
    pub fn add_plugin(&mut self, body: &Body) -> Result<()> {
        self.plugins.push(body.decode()?);
        Ok(())
    }

    pub fn add_volume(&mut self, body: &Body) -> Result<()> {
        self.volumes.push((body.decode()?, body.decode()?));
        Ok(())
    }
}

impl Import<'_> {
    /// The nodes, the jobs and the allocations are there already.
    pub(crate) fn add_csi(&mut self, CsiRecords { plugins, volumes }: CsiRecords) {
        for plugin in plugins {
            let NomadPlugin { id, provider, version, controller_required, .. } = plugin;
            self.state.load(Row::CsiPlugin(Arc::new(CsiPluginSummary {
                id,
                provider,
                version,
                controller_required,
                create_index: plugin.create_index,
                modify_index: plugin.modify_index,
                ..CsiPluginSummary::default()
            })));
        }
        volumes.into_iter().for_each(|(volume, claims)| self.add_csi_volume(volume, &claims));
        for id in self.state.csi_plugin_ids() {
            if let Some(summary) = self.state.summarize_csi_plugin(&id) {
                self.state.load(Row::CsiPlugin(Arc::new(summary)));
            }
        }
    }

    fn add_csi_volume(&mut self, mut volume: CsiVolume, claims: &NomadClaims) {
        // A volume from before Nomad 1.1 has only its one pair of modes.
        if volume.requested_capabilities.is_empty() {
            let (access_mode, attachment_mode) =
                (volume.access_mode.clone(), volume.attachment_mode.clone());
            volume.requested_capabilities.push(CsiCapability { access_mode, attachment_mode });
        }
        let NomadClaims { read_claims, write_claims, past_claims } = claims;
        let all = BTreeMap::from_iter(past_claims.iter().chain(read_claims).chain(write_claims));
        for (alloc_id, nomads) in all.into_iter().filter(|(id, _)| !id.is_unset()) {
            let alloc = self.state.alloc(*alloc_id);
            let is_live = alloc.is_some_and(|alloc| alloc.holds_resources());
            let progress = past_claims.get(alloc_id).filter(|_| !is_live).map(|past| past.state);
            if progress.is_some_and(|state| CONTROLLER_DETACHED.contains(&state)) {
                continue;
            }
            let is_unmounted = progress == Some(NODE_DETACHED);
            let CsiCapability { access_mode, attachment_mode } = &nomads.modes;
            let usage = CsiUse {
                access_mode: access_mode.known().or(volume.access_mode.known()).unwrap_or_default(),
                attachment_mode: (attachment_mode.known().or(volume.attachment_mode.known()))
                    .unwrap_or_default(),
                read_only: !write_claims.contains_key(alloc_id),
            };
            *if usage.read_only {
                &mut volume.current_readers
            } else {
                &mut volume.current_writers
            } += 1;
            let job_id = alloc.map(|alloc| alloc.job_id.clone()).unwrap_or_default();
            let claim = CsiClaim {
                volume: volume.key(),
                alloc_id: *alloc_id,
                job_id,
                node_id: nomads.node_id,
                attached_to: self.attached_to(&volume, nomads),
                usage,
                state: if is_unmounted { CsiClaimState::Unmounted } else { CsiClaimState::Taken },
                create_index: volume.modify_index,
                modify_index: volume.modify_index,
            };
            self.state.load(Row::CsiClaim(Arc::new(claim)));
        }
        if !volume.is_claimed() {
            (volume.access_mode, volume.attachment_mode) =
                (MaybeKeyword::Unset, MaybeKeyword::Unset);
        }
        self.state.load(Row::CsiVolume(Arc::new(volume)));
    }

    /// Nomad looks the node's name up only when it detaches.
    fn attached_to(&mut self, volume: &CsiVolume, claim: &NomadClaim) -> Option<String> {
        let (state, plugin) = (&self.state, &volume.plugin_id);
        state.csi_plugin(plugin).filter(|summary| summary.controller_required)?;
        let controller =
            state.csi_instances(plugin, CsiRole::Controller).find_map(|(_, it)| it.controller_info);
        if controller.is_some_and(|info| !info.supports_attach_detach) {
            return None;
        }
        let reported = state.node(claim.node_id).and_then(|node| node.csi_node_info(plugin));
        let name = reported.map_or(&claim.external_node_id, |info| &info.id).clone();
        if name.is_empty() {
            self.report.warn(format_args!(
                "CSI volume {:?} may be attached to node {}, whose name in the storage system is \
                 not known. Detach it there",
                &*volume.id, claim.node_id
            ));
        }
        Some(name).filter(|name| !name.is_empty())
    }
}
