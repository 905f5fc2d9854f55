//! The lists of host volumes and of CSI volumes.

use drover_model::{Access, CsiVolume};
use drover_rpc::methods::browse::*;
use drover_rpc::methods::csi_volume::VolumeStub;
use drover_storage::Topic;

use super::{Keywords, NaturalOrder, paginate};
use crate::resources::csi_volume::plugin_health;
use crate::resources::prelude::*;

impl Endpoint for HostVolumes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::HostVolumes, move |scan| {
            let (state, search) = (&scan.state, Keywords::new(&asked.sieve)?);
            let may_read_nodes = scan.caller().may_on_nodes(Access::Read);
            let node_name =
                |id| state.node(id).filter(|_| may_read_nodes).map_or("", |node| &*node.name);
            let found = scan.walk(state.host_volumes(..)).filter(|it| {
                scan.covers(&it.namespace)
                    && search.matches(it.id, &[&it.name, node_name(it.node_id)])
            });
            paginate(
                scan,
                &asked.sieve,
                found,
                |it| it.state.as_str(),
                |it| (NaturalOrder(&it.name), NaturalOrder(node_name(it.node_id)), it.id),
                |it| {
                    Some(HostVolumeRow {
                        volume: (&**it).into(),
                        node_name: node_name(it.node_id).to_owned(),
                        holders: state.host_volume_holders(it.id).count(),
                        claims: state.claims_on_host_volume(it.id).count(),
                    })
                },
            )
        })
        .await
    }
}

impl Endpoint for CsiVolumes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::CsiVolumes, move |scan| {
            let (state, search) = (&scan.state, Keywords::new(&asked.sieve)?);
            let found = scan.walk(state.csi_volumes(..)).filter(|it| {
                scan.covers(&it.namespace)
                    && search.matches_name(&[&it.id, &it.name, &it.plugin_id])
            });
            let is_ready = |it: &CsiVolume| {
                state.csi_plugin(&it.plugin_id).is_some_and(|plugin| plugin.is_ready())
            };
            paginate(
                scan,
                &asked.sieve,
                found,
                |it| if is_ready(it) { "ready" } else { "unavailable" },
                |it| (NaturalOrder(&it.id), &it.namespace),
                |it| Some(VolumeStub::new(it, plugin_health(state, it))),
            )
        })
        .await
    }
}
