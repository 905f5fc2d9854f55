//! The nodes that accept work, grouped so that a scheduler can pass over many at once.

use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{Node, NodeId};
use imbl::OrdMap;

use super::State;

/// Nodes with the same pool, datacenter, class, attributes and metadata, apart from what is
/// `unique` to each. It is never empty.
#[derive(Clone, Default)]
pub struct Cohort(OrdMap<NodeId, Arc<Node>>);

impl Cohort {
    pub fn nodes(&self, ids: impl RangeBounds<NodeId>) -> impl Iterator<Item = &Node> {
        self.0.range(ids).map(|(_, node)| &**node)
    }

    /// A node that represents the whole cohort.
    pub fn example(&self) -> &Node {
        &self.0.get_min().expect("an empty cohort is removed").1
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// By computed class.
#[derive(Clone, Default)]
pub(super) struct Cohorts(OrdMap<String, Cohort>);

impl Cohorts {
    pub fn add(&mut self, node: &Arc<Node>) {
        self.0.entry(node.computed_class.clone()).or_default().0.insert(node.id, node.clone());
    }

    pub fn example_for(&self, node: &Node) -> Option<&Node> {
        self.0.get(&node.computed_class).map(Cohort::example)
    }

    pub fn remove(&mut self, node: &Node) {
        let Some(cohort) = self.0.get_mut(&node.computed_class) else { return };
        cohort.0.remove(&node.id);
        if cohort.0.is_empty() {
            self.0.remove(&node.computed_class);
        }
    }
}

impl State {
    pub fn cohorts(&self) -> impl Iterator<Item = &Cohort> {
        self.nodes.indexes.cohorts.0.values()
    }

    pub fn cohort_count(&self) -> usize {
        self.nodes.indexes.cohorts.0.len()
    }
}
