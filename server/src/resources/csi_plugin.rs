//! `CSIPlugin.*`

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{Caller, Capability, CsiPluginId, CsiPluginSummary, CsiRole, Level};
use drover_rpc::methods::csi_plugin::*;
use drover_storage::{State, Topic};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    csi_plugin;
    List: Plugin(Level::List), none;
    Get: Plugin(Level::Read), one(id);
}

subject!(CsiPluginId, "CSIPlugin", |_, _| Scope::Request);

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            scan.sorted_page(
                scan.state.csi_plugins(..).filter(|plugin| scan.has_prefix(&plugin.id)),
                |plugin| plugin.id.to_string(),
                |plugin| Ok(scan.passes_filter(&[plugin])?.then(|| plugin.clone())),
            )
        };
        call.list(Topic::CsiPlugins, page, |plugins| Plugins { plugins }).await
    }
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.id.is_empty(), "missing plugin ID")?;
        call.read(Topic::CsiPlugins, |state| {
            let plugin = state.csi_plugin(&self.id).map(|it| view(state, &call.caller(), it));
            Ok(OnePlugin { plugin })
        })
        .await
    }

    fn row_count(reply: &OnePlugin) -> usize {
        reply.plugin.as_ref().map_or(0, |plugin| plugin.nodes.len())
    }
}

/// With the allocations that the caller may read.
fn view(state: &State, caller: &Caller, summary: &Arc<CsiPluginSummary>) -> PluginView {
    let [controllers, nodes] = CsiRole::ALL.map(|role| {
        let instances = state.csi_instances(&summary.id, role);
        BTreeMap::from_iter(instances.map(|(node, instance)| (node, instance.clone())))
    });
    let ids = BTreeSet::from_iter(controllers.values().chain(nodes.values()).map(|it| it.alloc_id));
    let allocs = (ids.into_iter().filter_map(|id| state.alloc(id)))
        .filter(|alloc| caller.may(Some(&alloc.namespace), Capability::ReadJob));
    let allocations = super::alloc::stubs(state, allocs).allocations;
    PluginView { summary: summary.clone(), controllers, nodes, allocations }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/plugins", async |r| {
        require(matches!(r.text("type"), "" | "csi"), "type must be csi")?;
        r.reply_with(List {}, |list| list.plugins).await
    });
    routes.get("/v1/plugin/csi/*", async |r| {
        r.reply_or_404(Get { id: r.name() }, "plugin", |one| one.plugin).await
    });
}

const SEARCH: Search = Search {
    context: Context::Plugins,
    is_allowed: |scan| scan.caller().may_on_plugins(Level::List),
    by_prefix: |scan, found| found.add(scan.state.csi_plugins(..), |plugin| Some(&plugin.id)),
    by_name: Some(|scan, found| {
        let plugins = scan.walk(scan.state.csi_plugins(..));
        plugins.for_each(|plugin| found.offer(Context::Plugins, &plugin.id, &[]));
        Ok(())
    }),
};
