//! The nodes that are connected to this server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::NodeId;
use drover_rpc::Session;
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub struct Connections(Mutex<HashMap<NodeId, (Session, Instant)>>);

impl Connections {
    /// Notes that a node has just proved itself on `session`.
    pub fn note(self: &Arc<Self>, node: NodeId, session: &Session) {
        let known = self.0.lock().insert(node, (session.clone(), Instant::now()));
        if known.is_some_and(|(known, _)| known.is(session)) {
            return;
        }
        let (connections, session) = (self.clone(), session.clone());
        tokio::spawn(async move {
            session.closed().await;
            let mut connections = connections.0.lock();
            if connections.get(&node).is_some_and(|(latest, _)| latest.is(&session)) {
                connections.remove(&node);
            }
        });
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// The node's connection, and how long it has been silent on it.
    pub fn get(&self, node: NodeId) -> Option<(Session, Duration)> {
        self.0.lock().get(&node).map(|(session, spoke)| (session.clone(), spoke.elapsed()))
    }
}
