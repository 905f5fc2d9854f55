//! What a simulated node is, and the requests that it sends. The suite's [`SimNode`] sends them when a
//! test says so, and the simulation's nodes as a stock client would.

use drover_model::{
    AllocId, Driver, Node, NodeAddress, NodeId, NodeNetwork, NodeResources, NodeSecret,
    ServiceRegistration,
};
use drover_rpc::Options;
use drover_rpc::methods::node::{GetClientAllocs, Register, UpdateStatus};

use crate::SimNode;

pub trait NodeRequests {
    /// With the node's secret as the token.
    fn options(&self) -> Options;
    fn registration(&self) -> Register;
    fn heartbeat(&self, status: &str) -> UpdateStatus;
    fn alloc_list(&self) -> GetClientAllocs;
    /// An allocation's instance of a service. Its ID is `name-port`.
    fn service(&self, alloc: AllocId, name: &str, port: i32) -> ServiceRegistration;
}

impl NodeRequests for Node {
    fn options(&self) -> Options {
        Options { auth_token: self.secret.to_string(), ..Options::default() }
    }

    fn registration(&self) -> Register {
        Register { node: Some(self.clone()) }
    }

    fn heartbeat(&self, status: &str) -> UpdateStatus {
        UpdateStatus { node_id: self.id, status: status.to_owned(), ..UpdateStatus::default() }
    }

    fn alloc_list(&self) -> GetClientAllocs {
        GetClientAllocs { node_id: self.id, secret: self.secret }
    }

    fn service(&self, alloc: AllocId, name: &str, port: i32) -> ServiceRegistration {
        ServiceRegistration {
            id: format!("{name}-{port}").into(),
            service_name: name.into(),
            node_id: self.id,
            datacenter: self.datacenter.clone(),
            alloc_id: alloc,
            address: "127.0.0.1".to_owned(),
            port,
            ..ServiceRegistration::default()
        }
    }
}

impl SimNode {
    /// A new node with `raw_exec` in `dc1`.
    pub fn describe(name: &str) -> Node {
        let driver = Driver { detected: true, healthy: true, ..Driver::default() };
        let attributes = [
            ("kernel.name", "linux"),
            ("nomad.version", "1.11.3"),
            ("nomad.service_discovery", "true"),
        ];
        Node {
            id: NodeId::random(),
            secret: NodeSecret::random(),
            name: name.to_owned(),
            datacenter: "dc1".to_owned(),
            attributes: attributes.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            drivers: [("raw_exec".to_owned(), driver)].into(),
            node_resources: resources(),
            ..Node::default()
        }
    }
}

fn resources() -> NodeResources {
    let address = NodeAddress {
        address: "127.0.0.1".to_owned(),
        alias: "default".to_owned(),
        family: "ipv4".to_owned(),
        ..NodeAddress::default()
    };
    let network =
        NodeNetwork { mode: "host".to_owned(), addresses: vec![address], ..NodeNetwork::default() };
    let mut resources = NodeResources {
        node_networks: vec![network],
        min_dynamic_port: 20000,
        max_dynamic_port: 32000,
        ..NodeResources::default()
    };
    resources.cpu.cpu_shares = SimNode::CPU_MHZ;
    resources.memory.mb = SimNode::MEMORY_MB;
    resources.disk.mb = 100_000;
    resources
}
