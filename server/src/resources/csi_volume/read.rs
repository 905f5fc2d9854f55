//! The `CSIVolume` methods that read the state.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::CsiVolume;
use drover_rpc::methods::alloc::{AllocStub, StubFields};
use drover_rpc::methods::csi_volume::*;
use drover_storage::{State, Topic};

use super::{in_range, volume_key};
use crate::resources::prelude::*;

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { plugin_id, node_id } = self.clone();
        let page = move |scan: &Scan| {
            let token = |volume: &Arc<CsiVolume>| name_token(&volume.namespace, &volume.id);
            let show = |volume: &Arc<CsiVolume>| {
                let is_asked_for = scan.has_prefix(&volume.id)
                    && (plugin_id.is_empty() || volume.plugin_id == plugin_id);
                if !is_asked_for {
                    return Ok(None);
                }
                scan.listed(
                    &volume.namespace,
                    &VolumeStub::new(volume, health(&scan.state, volume)),
                )
            };
            if node_id.is_unset() {
                return scan.page(in_range(scan)?, token, show);
            }
            let keys =
                BTreeSet::from_iter(scan.state.node_csi_claims(node_id).map(|it| &it.volume));
            scan.sorted_page(
                keys.into_iter().filter_map(|key| scan.state.csi_volume(key)),
                token,
                show,
            )
        };
        call.list(Topic::CsiVolumes, page, |volumes| VolumeStubs { volumes }).await
    }

    fn row_count(reply: &VolumeStubs) -> usize {
        reply.volumes.len()
    }
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = volume_key(call, &self.id)?;
        call.read(Topic::CsiVolumes, |state| {
            Ok(OneVolume { volume: state.csi_volume(&key).map(|volume| view(state, volume)) })
        })
        .await
    }
}

pub fn health(state: &State, volume: &CsiVolume) -> PluginHealth {
    state
        .csi_plugin(&volume.plugin_id)
        .map(|plugin| PluginHealth::from(&**plugin))
        .unwrap_or_default()
}

pub fn view(state: &State, volume: &CsiVolume) -> VolumeView {
    let mut view = VolumeView {
        volume: volume.redacted(),
        plugin: health(state, volume),
        ..Default::default()
    };
    for claim in state.csi_claims(&volume.key()) {
        let Some(alloc) = state.alloc(claim.alloc_id) else { continue };
        let Some(job) = state.job_of(alloc) else { continue };
        let stub = AllocStub::new(alloc, job, &StubFields::USUAL);
        let holders =
            if claim.usage.read_only { &mut view.read_allocs } else { &mut view.write_allocs };
        holders.insert(
            alloc.id,
            Holder { stub, job: HolderJob { kind: job.kind, version: job.version } },
        );
    }
    view
}
