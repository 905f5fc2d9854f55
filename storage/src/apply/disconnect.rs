//! Allocations whose node has fallen silent, in groups with a `disconnect` block.

use drover_model::{AllocId, Allocation, ClientStatus, NodeId, NodeStatus};

use super::Txn;

impl Txn<'_> {
    /// Records when the node's allocations were disconnected, and returns the node's new status.
    pub(super) fn disconnect_allocs(&mut self, node: NodeId) -> NodeStatus {
        let mut status = NodeStatus::Down;
        let live = self.state.node_allocs(node).filter(|alloc| !alloc.is_terminal());
        for alloc in live.cloned().collect::<Vec<_>>() {
            let Some(disconnect) = self.state.disconnect_of(&alloc) else { continue };
            if disconnect.awaits_return() {
                status = NodeStatus::Disconnected;
            }
            // One that has not been heard of since the last time keeps its first deadline.
            if alloc.client_status == ClientStatus::Unknown {
                continue;
            }
            let mut alloc = Allocation::clone(&alloc);
            alloc.disconnected_at = Some(self.now);
            if disconnect.awaits_return() {
                alloc.client_status = ClientStatus::Unknown;
                "alloc is unknown since its node is disconnected"
                    .clone_into(&mut alloc.client_description);
                // Fetching this makes a returning client report the allocation.
                alloc.alloc_modify_index = self.index;
            }
            self.put_alloc(alloc);
        }
        status
    }

    /// A disconnected node is down once none of its allocations is expected to reconnect.
    pub(super) fn mark_down_if_abandoned(&mut self, id: NodeId) {
        let is_awaited =
            |alloc: &Allocation| alloc.disconnected_at.is_some() && !alloc.is_terminal();
        if self.state.node(id).is_some_and(|node| node.status == NodeStatus::Disconnected)
            && !self.state.node_allocs(id).any(|alloc| is_awaited(alloc))
            && let Ok(mut node) = self.node(id)
        {
            node.status = NodeStatus::Down;
            node.status_updated_at = self.now.unix_secs();
            self.put_node(node);
        }
    }

    /// The allocation is back, and holds its slot as if it had never been away.
    pub(super) fn reconnect_alloc(&mut self, id: AllocId) {
        // It may have been cut off again since the plan was made.
        let is_back = self.state.alloc(id).is_some_and(|alloc| !self.state.is_cut_off(alloc));
        self.change_alloc(id, |alloc| {
            alloc.next_allocation = AllocId::default();
            if is_back {
                alloc.disconnected_at = None;
            }
        });
    }
}
