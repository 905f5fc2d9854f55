//! The `CSIVolume` methods about what only the storage system knows: its snapshots, and its own
//! list of volumes.

use std::sync::Arc;

use drover_model::{CsiControllerInfo, CsiPluginId};
use drover_rpc::Meta;
use drover_rpc::methods::csi_client as plugin;
use drover_rpc::methods::csi_volume::*;
use drover_storage::Topic;

use super::volume_key;
use super::write::require_count;
use crate::csi::Csi;
use crate::resources::prelude::*;

/// Passes the read gate, for a list that a controller gives.
async fn begin_list(
    call: &Call<'_>,
    plugin: &CsiPluginId,
    what: &str,
    can: fn(CsiControllerInfo) -> bool,
) -> Result<(Arc<Csi>, Meta), Error> {
    require(!plugin.is_empty(), "missing plugin ID")?;
    let Answer { meta, .. } = call.read(Topic::CsiPlugins, |_| Ok(())).await?;
    let csi = Csi::of(call)?;
    csi.require_controller(plugin, what, can)?;
    Ok((csi, meta))
}

fn page_size(call: &Call<'_>) -> i32 {
    call.options.per_page.try_into().unwrap_or(i32::MAX)
}

impl Endpoint for ListExternal {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::Leader;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (csi, meta) =
            begin_list(call, &self.plugin_id, "listing volumes", |it| it.supports_list_volumes)
                .await?;
        let starting_token = call.options.next_token.clone();
        let list = plugin::ListVolumes { max_entries: page_size(call), starting_token };
        let page = csi.call_controller(&self.plugin_id, list).await?;
        let meta = Meta { next_token: page.next_token, ..meta };
        Ok(Answer { meta, value: ExternalVolumes { volumes: page.entries } })
    }
}

impl Endpoint for ListSnapshots {
    const ANSWERED_BY: AnsweredBy = AnsweredBy::Leader;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (csi, meta) =
            begin_list(call, &self.plugin_id, "listing snapshots", |it| it.supports_list_snapshots)
                .await?;
        let list = plugin::ListSnapshots {
            max_entries: page_size(call),
            starting_token: call.options.next_token.clone(),
            secrets: self.secrets.clone(),
        };
        let page = csi.call_controller(&self.plugin_id, list).await?;
        let meta = Meta { next_token: page.next_token, ..meta };
        Ok(Answer { meta, value: Snapshots { snapshots: page.entries } })
    }
}

impl Endpoint for CreateSnapshot {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_count(self.snapshots.len(), "snapshots")?;
        let (csi, mut snapshots) = (Csi::of(call)?, Vec::new());
        for asked in &self.snapshots {
            let volume = csi.volume(&volume_key(call, &asked.source_volume_id)?)?;
            let plugin_id = volume.plugin_id.clone();
            let is_its_own = asked.plugin_id.is_empty() || asked.plugin_id == plugin_id;
            require(is_its_own, "the volume belongs to another plugin")?;
            csi.require_controller(&plugin_id, "snapshots", |it| {
                it.supports_create_delete_snapshot
            })?;
            let create = plugin::CreateSnapshot {
                volume: volume.remote_id().to_owned(),
                name: asked.name.clone(),
                secrets: volume.secrets.overridden_by(&asked.secrets),
                parameters: asked.parameters.clone(),
            };
            let made = csi.call_controller(&plugin_id, create).await?;
            let (source_volume_id, name) = (volume.id.clone(), asked.name.clone());
            snapshots.push(Snapshot { source_volume_id, plugin_id, name, ..made });
        }
        Ok(Answer::at(call.core.index(), Snapshots { snapshots }))
    }
}

impl Endpoint for DeleteSnapshot {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_count(self.snapshots.len(), "snapshots")?;
        let csi = Csi::of(call)?;
        for Snapshot { id, plugin_id, secrets, .. } in self.snapshots.clone() {
            require(!id.is_empty(), "missing snapshot ID")?;
            csi.require_controller(&plugin_id, "snapshots", |it| {
                it.supports_create_delete_snapshot
            })?;
            csi.call_controller(&plugin_id, plugin::DeleteSnapshot { id, secrets }).await?;
        }
        Ok(Answer::at(call.core.index(), Empty {}))
    }
}
