//! `CSIPlugin.*`

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{CsiInstance, CsiPluginId, CsiPluginSummary, NodeId};

use super::alloc::AllocStub;
use super::{messages, methods};

methods! {
    Read "CSIPlugin.List": List => Plugins;
    Read "CSIPlugin.Get": Get => OnePlugin;
}

messages! {
    List {}

    Plugins { plugins: Vec<Arc<CsiPluginSummary>> }

    Get { #[serde(rename = "ID")] id: CsiPluginId }

    OnePlugin { plugin: Option<PluginView> }

    PluginView {
        #[serde(flatten)] summary: Arc<CsiPluginSummary>,
        controllers: BTreeMap<NodeId, CsiInstance>,
        nodes: BTreeMap<NodeId, CsiInstance>,
        allocations: Vec<AllocStub>,
    }
}
