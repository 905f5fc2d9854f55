//! A node that speaks real RPC and runs nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{
    AllocId, AllocReport, ClientStatus, Driver, Index, Node, NodeAddress, NodeId, NodeNetwork,
    NodeResources, NodeSecret,
};
use drover_rpc::methods::node::{GetClientAllocs, Register, Update, UpdateAlloc, UpdateStatus};
use drover_rpc::{Answer, Error, Method, Options};
use tokio::task::JoinHandle;

use crate::rpc::RUNTIME;
use crate::{Agent, Rpc, eventually};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(300);

pub struct SimNode {
    /// What [`register`](Self::register) sends.
    pub node: Node,
    pub rpc: Rpc,
    heartbeats: Option<JoinHandle<()>>,
}

impl SimNode {
    pub const CPU_MHZ: i64 = 4000;
    pub const MEMORY_MB: i64 = 4096;

    /// Connected, and not yet registered.
    #[track_caller]
    pub fn new(name: &str, server: &Agent) -> Self {
        Self { node: Self::describe(name), rpc: Rpc::connect(server), heartbeats: None }
    }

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

    /// Registered, ready, and sending heartbeats.
    #[track_caller]
    pub fn ready(name: &str, server: &Agent) -> Self {
        let mut node = Self::new(name, server);
        node.register().expect("a registration");
        node.keep_alive();
        node
    }

    pub fn id(&self) -> NodeId {
        self.node.id
    }

    /// Calls with the node's secret as the token.
    #[track_caller]
    pub fn call<M: Method>(&self, args: &M) -> Result<Answer<M::Reply>, Error> {
        self.rpc.call_with(&self.options(), args)
    }

    pub fn options(&self) -> Options {
        Options { auth_token: self.node.secret.to_string(), ..Options::default() }
    }

    #[track_caller]
    pub fn register(&self) -> Result<Answer<Update>, Error> {
        self.call(&Register { node: Some(self.node.clone()) })
    }

    #[track_caller]
    pub fn heartbeat(&self) -> Result<Answer<Update>, Error> {
        self.call(&self.ready_status())
    }

    /// Sends a heartbeat, and goes on sending them in the background.
    #[track_caller]
    pub fn keep_alive(&mut self) {
        self.fall_silent();
        self.heartbeat().expect("a heartbeat");
        let (session, options, status) =
            (self.rpc.session.clone(), self.options(), self.ready_status());
        self.heartbeats = Some(RUNTIME.spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                // Like a client, it outlasts an election by trying again.
                let _ = session.call(&options, &status).await;
            }
        }));
    }

    /// Stops the heartbeats, and keeps the connection.
    pub fn fall_silent(&mut self) {
        if let Some(heartbeats) = self.heartbeats.take() {
            heartbeats.abort();
        }
    }

    /// Moves to a new connection, and is silent there until told otherwise.
    #[track_caller]
    pub fn reconnect(&mut self, server: &Agent) {
        self.fall_silent();
        self.rpc = Rpc::connect(server);
    }

    /// Its allocations with their modify indexes. Above 0, `after` blocks until there is news.
    #[track_caller]
    pub fn allocs(&self, after: Index) -> Result<Answer<BTreeMap<AllocId, Index>>, Error> {
        let options = Options { min_query_index: after, ..self.options() };
        let args = GetClientAllocs { node_id: self.id(), secret: self.node.secret };
        let Answer { meta, value } = self.rpc.call_with(&options, &args)?;
        Ok(Answer { meta, value: value.allocs })
    }

    /// Waits until it has exactly `count` allocations, finished ones included.
    #[track_caller]
    pub fn await_allocs(&self, count: usize) -> Vec<AllocId> {
        eventually(&format!("{count} allocations on {}", self.node.name), || {
            let allocs = self.allocs(0).ok()?.value;
            (allocs.len() == count).then(|| allocs.into_keys().collect())
        })
    }

    /// Reports an allocation's status, and gives the index of the write.
    #[track_caller]
    pub fn report(&self, id: AllocId, client_status: ClientStatus) -> Result<Index, Error> {
        let report =
            AllocReport { id, node_id: self.id(), client_status, ..AllocReport::default() };
        Ok(self.call(&UpdateAlloc { alloc: vec![report], evals: Vec::new() })?.meta.index)
    }

    fn ready_status(&self) -> UpdateStatus {
        UpdateStatus { node_id: self.id(), status: "ready".to_owned(), ..UpdateStatus::default() }
    }
}

impl Drop for SimNode {
    fn drop(&mut self) {
        self.fall_silent();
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
