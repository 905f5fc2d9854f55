//! What must hold of any state by itself. It sums allocations afresh, and trusts no index of them.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Allocation, NodeId};
use drover_storage::State;

use super::{Check, require};

pub fn live_allocs(state: &State) -> impl Iterator<Item = &Allocation> {
    state.allocs(..).map(|alloc| &**alloc).filter(|alloc| !alloc.is_terminal())
}

/// In MB. It is the only resource that the jobs exhaust.
pub fn free_memory(state: &State) -> BTreeMap<NodeId, i64> {
    let mut free: BTreeMap<_, _> =
        state.nodes(..).map(|node| (node.id, node.node_resources.memory.mb)).collect();
    for alloc in live_allocs(state) {
        let used: i64 = alloc.allocated_resources.tasks.values().map(|task| task.memory.mb).sum();
        *free.entry(alloc.node_id).or_default() -= used;
    }
    free
}

pub fn nodes_have_room(state: &State) {
    let index = state.index();
    for (node, free) in free_memory(state) {
        require!(free >= 0, Check::NodesHaveRoom, "node {node} has {free} MB left at {index}");
    }
    let mut taken = BTreeSet::new();
    for alloc in live_allocs(state) {
        for port in &alloc.allocated_resources.shared.ports {
            let (node, port) = (alloc.node_id, port.value);
            let is_free = taken.insert((node, port));
            require!(is_free, Check::NodesHaveRoom, "node {node} gives {port} twice at {index}");
        }
    }
}

pub fn services_are_live(state: &State) {
    for id in state.services().map(|service| service.alloc_id) {
        let is_live = state.alloc(id).is_some_and(|alloc| !alloc.is_terminal());
        require!(is_live, Check::ServicesMatch, "the service of {id} outlives it");
    }
}

/// The two are at the same index.
pub fn replicas_agree(one: &State, other: &State) {
    let index = one.index();
    let (ours, theirs) = (Vec::from_iter(one.rows()), Vec::from_iter(other.rows()));
    if ours != theirs {
        let only_ours = ours.iter().find(|row| !theirs.contains(row));
        let only_theirs = theirs.iter().find(|row| !ours.contains(row));
        require!(
            only_ours.is_none() && only_theirs.is_none(),
            Check::ReplicasAgree,
            "at {index} one has {only_ours:?}, and another {only_theirs:?}"
        );
    }
}
