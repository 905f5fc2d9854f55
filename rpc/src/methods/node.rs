//! `Node.*`

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, AllocReport, DrainRecord, DrainStrategy, Driver, Eligibility, EvalId, Extra,
    GroupName, Index, JobId, Namespace, Node, NodeEvent, NodeId, NodeResources, NodeSecret,
    NodeStatus, NodeVolume, ReservedResources, SharedMap, Span,
};

use super::alloc::AllocViews;
use super::{messages, methods};
use crate::Empty;

methods! {
    Write "Node.Register": Register => Update;
    Write "Node.UpdateStatus": UpdateStatus => Update;
    Write "Node.Deregister": Deregister => Update;
    Write "Node.BatchDeregister": BatchDeregister => Update;
    Write "Node.UpdateDrain": UpdateDrain => Update;
    Write "Node.UpdateEligibility": UpdateEligibility => Update;
    Write "Node.Evaluate": Evaluate => Update;
    Write "Node.UpdateAlloc": UpdateAlloc => Empty;
    Write "Node.EmitEvents": EmitEvents => Empty;
    Read "Node.GetNode": GetNode => OneNode;
    Read "Node.List": List => NodeStubs;
    Read "Node.GetAllocs": GetAllocs => AllocViews;
    Read "Node.GetClientAllocs": GetClientAllocs => ClientAllocs;
    Read "Node.GetDrain": GetDrain => DrainProgress;
}

messages! {
    Register { node: Option<Node> }

    /// The heartbeat.
    UpdateStatus {
        #[serde(rename = "NodeID")] node_id: NodeId,
        /// Text, because an empty status is an error here and not a default.
        status: String,
        force_identity_renewal: bool,
    }

    Deregister { #[serde(rename = "NodeID")] node_id: NodeId }

    BatchDeregister { #[serde(rename = "NodeIDs")] node_ids: Vec<NodeId> }

    UpdateDrain {
        #[serde(rename = "NodeID")] node_id: NodeId,
        drain_strategy: Option<DrainStrategy>,
        /// The old way to ask for a drain, at once.
        drain: bool,
        mark_eligible: bool,
        meta: BTreeMap<String, String>,
        node_event: Option<NodeEvent>,
        /// Drover's own. With it, the call fails unless this is still the node's `LastDrain`.
        #[serde(skip_serializing_if = "Option::is_none")] enforce_last_drain: Option<DrainRecord>,
    }

    UpdateEligibility {
        #[serde(rename = "NodeID")] node_id: NodeId,
        eligibility: String,
        node_event: Option<NodeEvent>,
        /// Drover's own. With it, the call fails unless this is still the node's `LastDrain`.
        #[serde(skip_serializing_if = "Option::is_none")] enforce_last_drain: Option<DrainRecord>,
    }

    Evaluate { #[serde(rename = "NodeID")] node_id: NodeId }

    Update {
        #[serde(rename = "HeartbeatTTL")] heartbeat_ttl: Span,
        #[serde(rename = "LeaderRPCAddr")] leader_rpc_addr: String,
        /// Replaces the list of servers that the client has.
        servers: Vec<ServerInfo>,
        num_nodes: u32,
        scheduling_eligibility: Eligibility,
        #[serde(rename = "EvalIDs")] eval_ids: Vec<EvalId>,
        eval_create_index: Index,
        node_modify_index: Index,
        /// A new identity for the node. Without one it keeps the one that it has.
        #[serde(skip_serializing_if = "Option::is_none")] signed_identity: Option<String>,
    }

    ServerInfo { #[serde(rename = "RPCAdvertiseAddr")] address: String, datacenter: String }

    UpdateAlloc { alloc: Vec<AllocReport>, evals: Vec<Extra> }

    EmitEvents { node_events: BTreeMap<NodeId, Vec<NodeEvent>> }

    GetNode { #[serde(rename = "NodeID")] node_id: NodeId }

    OneNode { node: Option<NodeView> }

    /// A node without its secret.
    NodeView { #[serde(flatten)] node: Node, drain: bool }

    List { fields: StubFields }

    StubFields { resources: bool, #[serde(rename = "OS")] os: bool }

    NodeStubs { nodes: Vec<NodeStub> }

    NodeStub {
        #[serde(rename = "ID")] id: NodeId,
        address: String,
        name: String,
        datacenter: String,
        node_class: String,
        node_pool: String,
        version: String,
        drain: bool,
        scheduling_eligibility: Eligibility,
        status: NodeStatus,
        status_description: String,
        drivers: SharedMap<Driver>,
        host_volumes: BTreeMap<String, NodeVolume>,
        last_drain: Option<DrainRecord>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")] attributes: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")] node_resources: Option<NodeResources>,
        #[serde(skip_serializing_if = "Option::is_none")] reserved_resources: Option<ReservedResources>,
        create_index: Index,
        modify_index: Index,
    }

    GetAllocs { #[serde(rename = "NodeID")] node_id: NodeId }

    GetClientAllocs {
        #[serde(rename = "NodeID")] node_id: NodeId,
        #[serde(rename = "SecretID")] secret: NodeSecret,
    }

    /// A client destroys any allocation of its own that is not listed.
    ClientAllocs { allocs: BTreeMap<AllocId, Index>, migrate_tokens: BTreeMap<AllocId, String> }

    /// Drover's own: what a drain is waiting for.
    GetDrain { #[serde(rename = "NodeID")] node_id: NodeId }

    DrainProgress {
        drain_strategy: Option<DrainStrategy>,
        waiting: Vec<WaitingAlloc>,
        /// How many more it waits for, of jobs that the caller may not read.
        hidden: usize,
    }

    WaitingAlloc {
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        namespace: Namespace,
        #[serde(rename = "JobID")] job_id: JobId,
        task_group: GroupName,
        reason: String,
    }
}

impl From<&Arc<Node>> for NodeView {
    fn from(node: &Arc<Node>) -> Self {
        let node = Node { secret: NodeSecret::default(), ..Node::clone(node) };
        Self { drain: node.drain_strategy.is_some(), node }
    }
}

impl NodeStub {
    pub fn new(node: &Node, fields: &StubFields) -> Self {
        let host = node.http_addr.rsplit_once(':').map_or("", |(host, _)| host);
        let os = node.attributes.get("os.name").filter(|_| fields.os);
        Self {
            id: node.id,
            address: host.trim_matches(['[', ']']).to_owned(),
            name: node.name.clone(),
            datacenter: node.datacenter.clone(),
            node_class: node.node_class.clone(),
            node_pool: node.node_pool.clone(),
            version: node.attributes.get("nomad.version").cloned().unwrap_or_default(),
            drain: node.drain_strategy.is_some(),
            scheduling_eligibility: node.scheduling_eligibility,
            status: node.status,
            status_description: node.status_description.clone(),
            drivers: node.drivers.clone(),
            host_volumes: node.host_volumes.clone(),
            last_drain: node.last_drain.clone(),
            attributes: os.map(|name| ("os.name".to_owned(), name.clone())).into_iter().collect(),
            node_resources: fields.resources.then(|| node.node_resources.clone()),
            reserved_resources: fields.resources.then(|| node.reserved_resources.clone()),
            create_index: node.create_index,
            modify_index: node.modify_index,
        }
    }
}
