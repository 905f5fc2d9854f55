//! Nodes, the allocations on each, and node pools.

use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, ClaimTarget, Index, Job, JobStatus, Node, NodeId, NodePool, NodeSecret,
    Usage,
};
use imbl::{OrdMap, OrdSet};

use super::capacity::Freed;
use super::cohort::Cohorts;
use super::{EventTopic, EventType, Row, RowChange, State, Topic, Topics};
use crate::event::{Events, is_about_nodes};
use crate::{EventPayload, EventSubject, Refusal};

pub(super) const EVENTS: Events<Arc<Node>> = Events {
    written: |_, cause| {
        let cause = cause.filter(|cause| *cause != EventType::JobCollected)?;
        Some((EventTopic::Node, if is_about_nodes(cause) { cause } else { EventType::NodeEvent }))
    },
    removed: |_, _| Some((EventTopic::Node, EventType::NodeDeregistration)),
    subject: |node| Some(EventSubject::new(node.id, EventPayload::Node(node.clone()))),
};

pub(super) const POOL_EVENTS: Events<Arc<NodePool>> = Events {
    written: |_, _| Some((EventTopic::NodePool, EventType::NodePoolUpserted)),
    removed: |_, _| Some((EventTopic::NodePool, EventType::NodePoolDeleted)),
    subject: |it| Some(EventSubject::new(&it.name, EventPayload::Row(Row::NodePool(it.clone())))),
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    /// An entry lasts while there is the node or an allocation on it.
    pub allocs: OrdMap<NodeId, NodeAllocs>,
    pub cohorts: Cohorts,
    pub freed: Freed,
    by_secret: OrdSet<(NodeSecret, NodeId)>,
    draining: OrdSet<NodeId>,
}

#[derive(Clone, Default)]
pub(super) struct NodeAllocs {
    pub allocs: OrdMap<AllocId, Assignment>,
    pub usage: Arc<Usage>,
    pub changed: Index,
    pub assigned: Index,
}

/// What a node's list says of an allocation. It is kept with the node because each change sends the
/// whole list, and looking up each allocation among a million is slow.
#[derive(Clone, Copy, PartialEq)]
pub struct Assignment {
    pub alloc_modify_index: Index,
    pub has_predecessor: bool,
}

impl Assignment {
    pub(super) fn of(alloc: &Allocation) -> Self {
        let has_predecessor = !alloc.previous_allocation.is_unset();
        Self { alloc_modify_index: alloc.alloc_modify_index, has_predecessor }
    }
}

impl State {
    pub fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.nodes.get(&id)
    }

    /// The newest of them, if a machine kept its secret when its ID changed.
    pub fn node_with_secret(&self, secret: NodeSecret) -> Option<&Arc<Node>> {
        let holders =
            self.nodes.indexes.by_secret.range((secret, NodeId::MIN)..=(secret, NodeId::MAX));
        holders.filter_map(|(_, id)| self.node(*id)).max_by_key(|node| node.create_index)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn draining_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.indexes.draining.iter().filter_map(|id| self.node(*id))
    }

    /// What the node's allocations hold. Every known node has an entry.
    pub fn usage(&self, node: NodeId) -> Option<&Arc<Usage>> {
        self.nodes.indexes.allocs.get(&node).map(|index| &index.usage)
    }

    pub fn node_allocs(&self, node: NodeId) -> impl Iterator<Item = &Arc<Allocation>> {
        self.assignments(node).filter_map(|(id, _)| self.alloc(id))
    }

    pub fn assignments(&self, node: NodeId) -> impl Iterator<Item = (AllocId, Assignment)> {
        let listed =
            self.nodes.indexes.allocs.get(&node).into_iter().flat_map(|index| &index.allocs);
        listed.map(|(id, assignment)| (*id, *assignment))
    }

    pub fn node_pool(&self, name: &str) -> Option<&Arc<NodePool>> {
        self.node_pools.get(name)
    }

    pub fn node_pools(&self) -> impl Iterator<Item = &Arc<NodePool>> {
        self.node_pools.values()
    }

    pub fn check_node_pool(&self, job: &Job) -> Result<(), Refusal> {
        let pool = &job.node_pool;
        if pool.is_empty() || self.node_pool(pool).is_some() {
            return Ok(());
        }
        Err(Refusal::JobOutsidePools { job: job.key(), pool: pool.clone() })
    }

    pub fn check_pool_is_unused(&self, name: &str) -> Result<(), Refusal> {
        let mut live = (self.job_records(..).filter(|job| job.status != JobStatus::Dead))
            .filter_map(|record| self.job(&record.key));
        if self.nodes(..).any(|node| node.node_pool == name) {
            Err(Refusal::PoolHasNodes(name.to_owned()))
        } else if live.any(|job| job.node_pool == name) {
            Err(Refusal::PoolHasJobs(name.to_owned()))
        } else {
            Ok(())
        }
    }

    /// Saves memory by sharing a node's attributes with a node of its class, or else with any node.
    pub(crate) fn share_description(&self, node: &mut Node) {
        let any = || self.nodes.get_min().map(|(_, other)| &**other);
        if let Some(other) = self.nodes.indexes.cohorts.example_for(node).or_else(any) {
            node.share_with(other);
        }
    }

    pub(super) fn node_changed(&mut self, change: RowChange<Arc<Node>>, topics: &mut Topics) {
        let (id, indexes) = (change.row.id, &mut self.nodes.indexes);
        change.update_set(&mut indexes.draining, |node| node.drain_strategy.map(|_| id));
        change.update_set(&mut indexes.by_secret, |node| Some((node.secret, id)));
        if let Some(old) = change.old {
            indexes.cohorts.remove(old);
        }
        if let Some(new) = change.new.filter(|node| node.accepts_work()) {
            indexes.cohorts.add(new);
            self.note_freed(ClaimTarget::Node(id), topics);
        }
        if change.old.is_none() || change.new.is_none() {
            self.change_node(id, true, topics, |_| {});
        }
        self.index_csi_instances(&change, topics);
        self.count_node_in_quotas(&change, topics);
        topics.insert(Topic::Node(id));
    }

    pub(super) fn pool_changed(&mut self, change: RowChange<Arc<NodePool>>, topics: &mut Topics) {
        self.touch(Topic::Acl, topics);
        // Without oversubscription, a blocked job may need less of its quota.
        let [old, new] = [change.old, change.new].map(|it| it?.scheduler_configuration.as_ref());
        if old != new {
            self.touch(Topic::Capacity, topics);
        }
    }

    pub(super) fn change_node(
        &mut self,
        id: NodeId,
        reassigns: bool,
        topics: &mut Topics,
        change: impl FnOnce(&mut NodeAllocs),
    ) {
        let node = self.nodes.indexes.allocs.entry(id).or_default();
        change(node);
        node.changed = self.position.index();
        if reassigns {
            node.assigned = node.changed;
            topics.insert(Topic::Assignments(id));
        }
        if node.allocs.is_empty() && !self.nodes.contains_key(&id) {
            self.nodes.indexes.allocs.remove(&id);
            self.nodes.indexes.freed.forget(ClaimTarget::Node(id));
            self.touch(Topic::Nodes, topics);
        }
        topics.insert(Topic::NodeAllocs(id));
    }
}
