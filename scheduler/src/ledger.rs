//! What each node would hold if the changes proposed so far were made.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_model::{AllocId, AllocatedResources, Allocation, NodeId, Stop, Usage};
use drover_storage::State;

pub struct Ledger {
    state: State,
    changed: HashMap<NodeId, Usage>,
    released: HashSet<AllocId>,
    unused: Usage,
}

impl Ledger {
    pub fn new(state: &State) -> Self {
        Self {
            state: state.clone(),
            changed: HashMap::new(),
            released: HashSet::new(),
            unused: Usage::default(),
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn usage(&self, node: NodeId) -> &Usage {
        let stored = || self.state.usage(node).map_or(&self.unused, |usage| usage);
        self.changed.get(&node).unwrap_or_else(stored)
    }

    fn usage_mut(&mut self, node: NodeId) -> &mut Usage {
        let stored = || self.state.usage(node).map(|usage| Usage::clone(usage)).unwrap_or_default();
        self.changed.entry(node).or_insert_with(stored)
    }

    pub fn add(&mut self, alloc: &Allocation) {
        self.released.remove(&alloc.id);
        self.usage_mut(alloc.node_id).add(&alloc.allocated_resources);
    }

    /// Sets room aside for an allocation that is not planned yet.
    pub fn reserve(&mut self, node: NodeId, resources: &AllocatedResources) {
        self.usage_mut(node).add(resources);
    }

    pub fn remove(&mut self, alloc: &Allocation) {
        self.usage_mut(alloc.node_id).remove(&alloc.allocated_resources);
    }

    /// Frees what the stopped allocation holds. Returns it, if it held anything.
    pub fn release(&mut self, stop: &Stop) -> Option<Arc<Allocation>> {
        self.release_alloc(stop.alloc)
    }

    pub fn release_alloc(&mut self, id: AllocId) -> Option<Arc<Allocation>> {
        let alloc = self.state.alloc(id).filter(|alloc| self.counts(alloc))?.clone();
        self.released.insert(id);
        self.remove(&alloc);
        Some(alloc)
    }

    /// Whether this stored allocation is part of its node's usage.
    pub fn counts(&self, alloc: &Allocation) -> bool {
        alloc.holds_resources() && !self.released.contains(&alloc.id)
    }
}
