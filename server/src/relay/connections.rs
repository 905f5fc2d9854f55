//! The nodes that are connected to this server.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{NodeCall, NodeId};
use drover_rpc::Session;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone)]
pub struct NodeConnection {
    pub session: Session,
    pub from: SocketAddr,
    last_heard: Instant,
}

impl NodeConnection {
    pub fn silence(&self) -> Duration {
        self.last_heard.elapsed()
    }
}

#[derive(Default)]
pub struct Connections(Mutex<HashMap<NodeId, NodeConnection>>);

impl Connections {
    /// Notes that a node has just proved itself on `session`.
    pub fn note(self: &Arc<Self>, node: NodeId, session: &Session, from: SocketAddr) {
        let latest = NodeConnection { session: session.clone(), from, last_heard: Instant::now() };
        let known = self.0.lock().insert(node, latest);
        if known.is_some_and(|known| known.session.is(session)) {
            return;
        }
        let (connections, session) = (self.clone(), session.clone());
        tokio::spawn(async move {
            session.closed().await;
            let mut connections = connections.0.lock();
            if connections.get(&node).is_some_and(|latest| latest.session.is(&session)) {
                connections.remove(&node);
            }
        });
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn get(&self, node: NodeId) -> Option<NodeConnection> {
        self.0.lock().get(&node).cloned()
    }

    /// Whether a connection is that of the node which `call` was for. A node that has just moved
    /// to this server has yet to prove itself here, and is then known by its address.
    pub fn may_be_from(&self, call: &NodeCall, from: SocketAddr) -> bool {
        let connections = self.0.lock();
        connections.get(&call.node).is_some_and(|own| own.from == from)
            || (call.address == Some(from.ip())
                && connections.values().all(|other| other.from != from))
    }
}
