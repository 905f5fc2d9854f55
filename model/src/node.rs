//! A client node, as it describes itself and as the servers see it.

use std::collections::BTreeMap;
use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::keyword::keywords;
use crate::{
    CsiInstance, HostVolumeId, Index, NodeId, NodePool, NodeResources, NodeSecret,
    ReservedResources, SharedMap, Span, Time, Timestamp,
};

pub const DEFAULT_NODE_POOL: &str = "default";
/// The pool that a job names to run in any pool.
pub const ALL_NODE_POOLS: &str = "all";
/// How many events a node keeps.
pub const MAX_NODE_EVENTS: usize = 10;

keywords! {
    NodeStatus "invalid status for node" {
        Initializing = "initializing",
        Ready = "ready",
        Down = "down",
        /// Silent like one that is down, but with allocations that wait for its return.
        Disconnected = "disconnected",
    }

    Eligibility "invalid scheduling eligibility" {
        Eligible = "eligible",
        Ineligible = "ineligible",
    }

    DrainStatus "invalid drain status" {
        Draining = "draining",
        Complete = "complete",
        Canceled = "canceled",
    }
}

impl NodeStatus {
    pub fn is_silent(self) -> bool {
        matches!(self, Self::Down | Self::Disconnected)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Node {
    #[serde(rename = "ID")]
    pub id: NodeId,
    #[serde(rename = "SecretID")]
    pub secret: NodeSecret,
    pub name: String,
    pub datacenter: String,
    pub node_class: String,
    pub node_pool: String,
    pub computed_class: String,
    #[serde(rename = "HTTPAddr")]
    pub http_addr: String,
    #[serde(rename = "TLSEnabled")]
    pub tls_enabled: bool,
    pub attributes: SharedMap,
    pub meta: SharedMap,
    pub links: BTreeMap<String, String>,
    pub cgroup_parent: String,
    pub drivers: SharedMap<Driver>,
    pub host_volumes: BTreeMap<String, NodeVolume>,
    pub host_networks: BTreeMap<String, HostNetwork>,
    #[serde(rename = "CSIControllerPlugins", skip_serializing_if = "SharedMap::is_empty")]
    pub csi_controller_plugins: SharedMap<CsiInstance>,
    #[serde(rename = "CSINodePlugins", skip_serializing_if = "SharedMap::is_empty")]
    pub csi_node_plugins: SharedMap<CsiInstance>,
    pub node_resources: NodeResources,
    pub reserved_resources: ReservedResources,
    /// Zero means no limit.
    pub node_max_allocs: u32,
    pub status: NodeStatus,
    pub status_description: String,
    /// Unix seconds.
    pub status_updated_at: i64,
    pub scheduling_eligibility: Eligibility,
    pub drain_strategy: Option<DrainStrategy>,
    pub last_drain: Option<DrainRecord>,
    pub events: Vec<NodeEvent>,
    pub create_index: Index,
    pub modify_index: Index,
}

impl Node {
    /// Whether new allocations may be placed here.
    pub fn accepts_work(&self) -> bool {
        self.status == NodeStatus::Ready
            && self.scheduling_eligibility == Eligibility::Eligible
            && self.drain_strategy.is_none()
    }

    /// Checks what a registration must hold, and fills in what it may leave out.
    pub fn admit(&mut self) -> Result<(), String> {
        let required = [
            (self.id.is_unset(), "node ID"),
            (self.datacenter.is_empty(), "datacenter"),
            (self.name.is_empty(), "node name"),
            (self.attributes.is_empty(), "attributes"),
            (self.secret.is_unset(), "node secret ID"),
        ];
        if let Some((_, what)) = required.iter().find(|(missing, _)| *missing) {
            return Err(format!("missing {what} for client registration"));
        }
        match self.node_pool.as_str() {
            "" => self.node_pool = DEFAULT_NODE_POOL.to_owned(),
            ALL_NODE_POOLS => {
                return Err(format!(
                    "node is not allowed to register in node pool {ALL_NODE_POOLS:?}"
                ));
            }
            pool => NodePool::check_name(pool)?,
        }
        self.computed_class = self.class_digest();
        Ok(())
    }

    /// Equal for nodes that differ only in what is unique to each. It is stored, so the hash and the
    /// bytes that it is given must never change.
    fn class_digest(&self) -> String {
        fn write_text(hasher: &mut SipHasher13, text: &str) {
            hasher.write(text.as_bytes());
            hasher.write(&[0xff]);
        }
        let mut hasher = SipHasher13::new();
        for text in [&self.datacenter, &self.node_class, &self.node_pool] {
            write_text(&mut hasher, text);
        }
        for map in [&self.attributes, &self.meta] {
            let shared = map.iter().filter(|(key, _)| !key.starts_with("unique."));
            hasher.write(&(shared.clone().count() as u64).to_le_bytes());
            for text in shared.flat_map(|(key, value)| [key, value]) {
                write_text(&mut hasher, text);
            }
        }
        format!("v1:{}", hasher.finish())
    }

    /// Holds no second copy of what `other` says too, which in a fleet is nearly everything.
    pub fn share_with(&mut self, other: &Self) {
        self.attributes.share_with(&other.attributes);
        self.meta.share_with(&other.meta);
        for (name, theirs) in &other.drivers {
            if let Some(ours) = self.drivers.get_mut(name) {
                ours.attributes.share_with(&theirs.attributes);
            }
        }
    }

    /// Appends an event, dropping the oldest beyond [`MAX_NODE_EVENTS`].
    pub fn record(&mut self, event: NodeEvent) {
        self.events.push(event);
        let excess = self.events.len().saturating_sub(MAX_NODE_EVENTS);
        self.events.drain(..excess);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Driver {
    pub attributes: SharedMap,
    pub detected: bool,
    pub healthy: bool,
    pub health_description: String,
    pub update_time: Time,
}

/// A host volume, as its node reports it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeVolume {
    /// Unset for a static volume, which comes from the node's configuration.
    #[serde(rename = "ID", skip_serializing_if = "HostVolumeId::is_unset")]
    pub id: HostVolumeId,
    pub name: String,
    pub path: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct HostNetwork {
    pub name: String,
    #[serde(rename = "CIDR")]
    pub cidr: String,
    pub interface: String,
    pub reserved_ports: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DrainStrategy {
    /// Negative drains at once; zero sets no deadline.
    pub deadline: Span,
    pub ignore_system_jobs: bool,
    pub force_deadline: Time,
    pub started_at: Time,
}

impl DrainStrategy {
    /// When whatever is left on the node is stopped, if ever.
    pub fn forced_at(&self) -> Option<Timestamp> {
        if self.deadline < Span::ZERO { Some(self.started_at.0) } else { self.force_deadline.get() }
    }
}

/// The latest drain of a node, running or over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DrainRecord {
    pub status: DrainStatus,
    pub started_at: Time,
    pub updated_at: Time,
    pub meta: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeEvent {
    pub subsystem: String,
    pub message: String,
    pub details: BTreeMap<String, String>,
    pub timestamp: Time,
    pub create_index: Index,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(change: impl FnOnce(&mut Node)) -> Result<Node, String> {
        let mut node = Node {
            id: NodeId::random(),
            secret: NodeSecret::random(),
            name: "n".into(),
            datacenter: "dc1".into(),
            attributes: [("kernel.name".into(), "linux".into())].into(),
            ..Node::default()
        };
        change(&mut node);
        node.admit().map(|()| node)
    }

    #[test]
    fn the_class_ignores_what_is_unique_to_a_node() {
        let class = |key: &str| {
            admitted(|node| node.meta.insert(key.into(), "x".into())).unwrap().computed_class
        };
        let plain = admitted(|_| {}).unwrap().computed_class;
        assert_eq!(class("rack"), "v1:4946105540242460281", "the value that releases have stored");
        assert_eq!(class("unique.serial"), plain);
        assert_ne!(class("rack"), plain);
    }

    #[test]
    fn no_node_joins_the_pool_that_stands_for_all() {
        assert_eq!(admitted(|_| {}).unwrap().node_pool, "default");
        assert!(admitted(|node| node.node_pool = "all".into()).unwrap_err().contains("node pool"));
    }
}
