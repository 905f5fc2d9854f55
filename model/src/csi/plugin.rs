//! A CSI plugin, and what each node says of its own instance.

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{AllocId, CsiPluginId, CsiTopology, Index, Job, Node, SharedMap, TaskGroup, Time};

keywords! {
    /// The `type` of a `csi_plugin` block.
    CsiPluginType "unknown CSI plugin type" {
        Node = "node",
        Controller = "controller",
        Monolith = "monolith",
    }
}

/// A monolith has both roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CsiRole {
    /// Creates volumes, and attaches them to any node.
    Controller,
    /// Mounts volumes on its own node.
    Node,
}

impl CsiRole {
    pub const ALL: [Self; 2] = [Self::Controller, Self::Node];
}

impl CsiPluginType {
    pub fn has(self, role: CsiRole) -> bool {
        self != match role {
            CsiRole::Controller => Self::Node,
            CsiRole::Node => Self::Controller,
        }
    }
}

/// A summary of the nodes that run a plugin and of the jobs that declare it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiPluginSummary {
    #[serde(rename = "ID")]
    pub id: CsiPluginId,
    pub provider: String,
    pub version: String,
    /// It outlasts the controller that said so, since that one may only be restarting.
    pub controller_required: bool,
    pub controllers_healthy: u32,
    pub controllers_expected: u32,
    pub nodes_healthy: u32,
    pub nodes_expected: u32,
    pub create_index: Index,
    pub modify_index: Index,
}

impl CsiPluginSummary {
    /// Whether its volumes can be mounted anywhere.
    pub fn is_ready(&self) -> bool {
        self.nodes_healthy > 0 && (!self.controller_required || self.controllers_healthy > 0)
    }
}

/// A plugin in one role on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiInstance {
    #[serde(rename = "PluginID")]
    pub plugin_id: CsiPluginId,
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    pub healthy: bool,
    pub health_description: String,
    pub update_time: Time,
    pub provider: String,
    pub provider_version: String,
    pub requires_controller_plugin: bool,
    pub requires_topologies: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_info: Option<CsiControllerInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_info: Option<CsiNodeInfo>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiControllerInfo {
    pub supports_create_delete: bool,
    pub supports_attach_detach: bool,
    pub supports_list_volumes: bool,
    pub supports_get_capacity: bool,
    pub supports_create_delete_snapshot: bool,
    pub supports_list_snapshots: bool,
    pub supports_clone: bool,
    pub supports_read_only_attach: bool,
    pub supports_expand: bool,
    pub supports_list_volumes_attached_nodes: bool,
    pub supports_condition: bool,
    pub supports_get: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiNodeInfo {
    /// The storage system's name for the node.
    #[serde(rename = "ID")]
    pub id: String,
    pub max_volumes: i64,
    pub accessible_topology: Option<CsiTopology>,
    pub requires_node_stage_volume: bool,
    pub supports_stats: bool,
    pub supports_expand: bool,
    pub supports_condition: bool,
}

impl CsiNodeInfo {
    /// How many volumes the node can hold. Plugins say zero for no limit, and clients the most.
    pub fn volume_limit(&self) -> Option<usize> {
        usize::try_from(self.max_volumes).ok().filter(|_| (1..i64::MAX).contains(&self.max_volumes))
    }
}

impl Node {
    /// By the plugin's ID.
    pub fn csi_instances(&self, role: CsiRole) -> &SharedMap<CsiInstance> {
        match role {
            CsiRole::Controller => &self.csi_controller_plugins,
            CsiRole::Node => &self.csi_node_plugins,
        }
    }

    pub fn csi_node_info(&self, plugin: &CsiPluginId) -> Option<&CsiNodeInfo> {
        self.csi_node_plugins.get(plugin)?.node_info.as_ref()
    }
}

impl TaskGroup {
    pub fn csi_plugins(&self) -> impl Iterator<Item = (&str, CsiPluginType)> {
        let blocks = self.tasks.iter().filter_map(|task| task.csi_plugin.as_deref());
        blocks.filter_map(|block| Some((block.id.as_str(), block.kind.parse().ok()?)))
    }
}

impl Job {
    pub fn runs_csi_plugin(&self) -> bool {
        self.task_groups.iter().any(|group| group.csi_plugins().next().is_some())
    }

    pub fn mounts_csi_volume(&self) -> bool {
        self.task_groups.iter().any(|group| group.csi_requests().next().is_some())
    }

    pub fn uses_csi(&self) -> bool {
        self.runs_csi_plugin() || self.mounts_csi_volume()
    }
}
