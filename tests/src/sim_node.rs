//! A node that speaks real RPC and runs nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{AllocId, AllocReport, ClientStatus, Index, Node, NodeId};
use drover_rpc::methods::node::{Update, UpdateAlloc};
use drover_rpc::{Answer, Error, Method, Options};
use tokio::task::JoinHandle;

use crate::rpc::RUNTIME;
use crate::{Agent, NodeRequests, Rpc, eventually};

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
        self.node.options()
    }

    #[track_caller]
    pub fn register(&self) -> Result<Answer<Update>, Error> {
        self.call(&self.node.registration())
    }

    #[track_caller]
    pub fn heartbeat(&self) -> Result<Answer<Update>, Error> {
        self.call(&self.node.heartbeat("ready"))
    }

    /// Sends a heartbeat, and goes on sending them in the background.
    #[track_caller]
    pub fn keep_alive(&mut self) {
        self.fall_silent();
        self.heartbeat().expect("a heartbeat");
        let (session, options, status) =
            (self.rpc.session.clone(), self.options(), self.node.heartbeat("ready"));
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
        let args = self.node.alloc_list();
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
}

impl Drop for SimNode {
    fn drop(&mut self) {
        self.fall_silent();
    }
}
