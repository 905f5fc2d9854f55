//! `TaskAPI.Connect`, which is Drover's own

use drover_model::NodeId;

use super::messages;

messages! {
    /// The rest of the stream is one HTTP connection, from a task on this node.
    Connect { #[serde(rename = "NodeID")] node_id: NodeId }
}

impl Connect {
    pub const NAME: &str = "TaskAPI.Connect";
}
