//! A node's life: registration, status, drain, eligibility and removal.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    DrainRecord, DrainStatus, Eligibility, Job, JobStatus, Node, NodeEvent, NodeId, NodeStatus,
    Span, Time, Trigger,
};

use super::Txn;
use crate::{DrainChange, EntryVersion, Key, Refusal, Row};

const CLUSTER: &str = "Cluster";
const DRAIN: &str = "Drain";

impl Txn<'_> {
    pub(super) fn node(&self, id: NodeId) -> Result<Node, Refusal> {
        self.state.node(id).map(|node| Node::clone(node)).ok_or(Refusal::NodeNotFound)
    }

    pub(super) fn put_node(&mut self, mut node: Node) {
        let id = node.id;
        node.modify_index = self.index;
        self.put(Row::Node(Arc::new(node)));
        self.sync_host_volumes(id);
    }

    fn event(&self, subsystem: &str, message: &str) -> NodeEvent {
        NodeEvent {
            subsystem: subsystem.to_owned(),
            message: message.to_owned(),
            details: BTreeMap::new(),
            timestamp: Time(self.now),
            create_index: self.index,
        }
    }

    pub(super) fn register_node(&mut self, mut described: Node) -> Result<(), Refusal> {
        self.state.share_description(&mut described);
        self.keep_static_volumes(&mut described);
        if self.version < EntryVersion::V2 {
            (described.csi_controller_plugins, described.csi_node_plugins) = Default::default();
        }
        let (node, changed) = match self.state.node(described.id) {
            Some(known) if known.secret != described.secret => {
                return Err(Refusal::NodeSecretMismatch);
            }
            Some(known) => {
                let node = Node {
                    status: known.status,
                    status_description: known.status_description.clone(),
                    status_updated_at: known.status_updated_at,
                    scheduling_eligibility: known.scheduling_eligibility,
                    drain_strategy: known.drain_strategy,
                    last_drain: known.last_drain.clone(),
                    events: known.events.clone(),
                    create_index: known.create_index,
                    ..described
                };
                let changed = !same_for_scheduling(known, &node);
                (node, changed)
            }
            None => {
                let node = Node {
                    status_updated_at: self.now.unix_secs(),
                    drain_strategy: None,
                    last_drain: None,
                    events: vec![self.event(CLUSTER, "Node registered")],
                    create_index: self.index,
                    ..described
                };
                (node, true)
            }
        };
        self.ensure_pool(&node.node_pool);
        if changed && node.status == NodeStatus::Ready {
            self.evaluate_node(&node);
        }
        self.put_node(node);
        Ok(())
    }

    pub(super) fn set_node_status(
        &mut self,
        id: NodeId,
        status: NodeStatus,
    ) -> Result<(), Refusal> {
        let node = self.node(id)?;
        let returns = node.status.is_silent();
        self.change_status(node, status, returns.then_some("Node reregistered by heartbeat"));
        Ok(())
    }

    pub(super) fn expire_node(&mut self, id: NodeId) -> Result<(), Refusal> {
        self.change_status(self.node(id)?, NodeStatus::Down, Some("Node heartbeat missed"));
        Ok(())
    }

    /// Leaves services alone: the node may return before its allocations are given up, and a
    /// client never registers them a second time.
    fn change_status(&mut self, mut node: Node, status: NodeStatus, event: Option<&str>) {
        if node.status == status || (node.status.is_silent() && status.is_silent()) {
            return;
        }
        node.status = if status.is_silent() { self.disconnect_allocs(node.id) } else { status };
        node.status_updated_at = self.now.unix_secs();
        if let Some(message) = event {
            node.record(self.event(CLUSTER, message));
        }
        if status != NodeStatus::Initializing {
            self.evaluate_node(&node);
        }
        self.put_node(node);
    }

    pub(super) fn deregister_nodes(&mut self, ids: &[NodeId]) -> Result<(), Refusal> {
        let nodes = ids.iter().map(|id| self.node(*id)).collect::<Result<Vec<_>, _>>()?;
        for node in nodes {
            self.evaluate_node(&node);
            for alloc in self.state.node_allocs(node.id).cloned().collect::<Vec<_>>() {
                self.drop_services(&alloc);
            }
            self.remove(Key::Node(node.id));
            self.sync_host_volumes(node.id);
        }
        Ok(())
    }

    pub(super) fn set_drain(&mut self, change: DrainChange) -> Result<(), Refusal> {
        let mut node = self.node(change.node)?;
        let was = node.scheduling_eligibility;
        let running = node.drain_strategy.take();
        match change.strategy {
            Some(mut strategy) => {
                strategy.started_at = running.map_or(Time(self.now), |running| running.started_at);
                let timed = strategy.deadline > Span::ZERO;
                strategy.force_deadline =
                    if timed { Time(self.now + strategy.deadline) } else { Time::default() };
                node.drain_strategy = Some(strategy);
                node.scheduling_eligibility = Eligibility::Ineligible;
                let message = if running.is_some() {
                    "Node drain strategy updated"
                } else {
                    node.last_drain =
                        Some(DrainRecord { started_at: strategy.started_at, ..Default::default() });
                    "Node drain strategy set"
                };
                node.record(self.event(DRAIN, message));
                self.record_drain(&mut node, DrainStatus::Draining, change.meta);
            }
            None => {
                if running.is_some() {
                    node.record(self.event(DRAIN, "Node drain disabled"));
                    self.record_drain(&mut node, DrainStatus::Canceled, change.meta);
                    self.cancel_start_first(node.id);
                }
                if change.mark_eligible {
                    node.scheduling_eligibility = Eligibility::Eligible;
                }
            }
        }
        if (was, node.scheduling_eligibility) == (Eligibility::Ineligible, Eligibility::Eligible) {
            self.evaluate_node(&node);
        }
        self.put_node(node);
        Ok(())
    }

    pub(super) fn finish_drain(
        &mut self,
        id: NodeId,
        started_at: Time,
        deadline_reached: bool,
    ) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if node.drain_strategy.take_if(|drain| drain.started_at == started_at).is_some() {
            let mut event = self.event(DRAIN, "Node drain complete");
            if deadline_reached {
                event.details.insert("deadline_reached".to_owned(), "true".to_owned());
            }
            node.record(event);
            self.record_drain(&mut node, DrainStatus::Complete, BTreeMap::new());
            self.put_node(node);
            // Only a drain that has reached its deadline leaves any.
            self.release_stops_on(id);
        }
        Ok(())
    }

    fn record_drain(&self, node: &mut Node, status: DrainStatus, meta: BTreeMap<String, String>) {
        let record = node.last_drain.get_or_insert_default();
        record.status = status;
        record.updated_at = Time(self.now);
        if !meta.is_empty() {
            record.meta = meta;
        }
    }

    pub(super) fn set_eligibility(&mut self, id: NodeId, to: Eligibility) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if to == Eligibility::Eligible && node.drain_strategy.is_some() {
            return Err(Refusal::NodeIsDraining);
        }
        if node.scheduling_eligibility != to {
            node.scheduling_eligibility = to;
            node.record(self.event(CLUSTER, &format!("Node marked as {to} for scheduling")));
            if to == Eligibility::Eligible {
                self.evaluate_node(&node);
            }
            self.put_node(node);
        }
        Ok(())
    }

    pub(super) fn record_node_events(
        &mut self,
        events: BTreeMap<NodeId, Vec<NodeEvent>>,
    ) -> Result<(), Refusal> {
        let nodes = events.keys().map(|id| self.node(*id)).collect::<Result<Vec<_>, _>>()?;
        for (mut node, events) in nodes.into_iter().zip(events.into_values()) {
            for event in events {
                node.record(NodeEvent { create_index: self.index, ..event });
            }
            self.put_node(node);
        }
        Ok(())
    }

    /// Evaluates each job on the node, and each system job that could be.
    pub(super) fn evaluate_node(&mut self, node: &Node) {
        let state = &*self.state;
        let on_node = state.node_allocs(node.id).filter(|alloc| {
            let record = state.job_record(&alloc.job_key());
            alloc.holds_resources() || record.is_some_and(|job| job.status != JobStatus::Dead)
        });
        let may_reach = |job: &&Arc<Job>| job.reaches(node) || state.is_held(&job.key());
        let jobs: Vec<_> = (on_node.filter_map(|alloc| self.job_for(alloc)))
            .chain(state.system_jobs().filter(may_reach).cloned())
            .collect();
        for job in jobs {
            self.evaluate(&job, Trigger::NodeUpdate).node_id = node.id;
        }
    }
}

/// Whether a scheduler would treat the two descriptions of a node alike.
fn same_for_scheduling(a: &Node, b: &Node) -> bool {
    let drivers = |node: &Node| -> Vec<_> {
        node.drivers.iter().map(|(name, d)| (name.clone(), d.detected, d.healthy)).collect()
    };
    let plugins = |node: &Node| -> Vec<_> {
        let all = node.csi_node_plugins.iter();
        all.map(|(id, it)| (id.clone(), it.alloc_id, it.healthy, it.node_info.clone())).collect()
    };
    // Free disk space moves all the time, and no job is placed by it.
    let attributes = |node: &Node| -> Vec<_> {
        let steady = node.attributes.iter().filter(|(key, _)| *key != "unique.storage.bytesfree");
        steady.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    (&a.name, &a.computed_class, &a.meta) == (&b.name, &b.computed_class, &b.meta)
        && (&a.host_volumes, &a.host_networks) == (&b.host_volumes, &b.host_networks)
        && (a.capacity(), a.reservable_cores()) == (b.capacity(), b.reservable_cores())
        && a.node_resources.devices == b.node_resources.devices
        && a.node_resources.node_networks == b.node_resources.node_networks
        && attributes(a) == attributes(b)
        && plugins(a) == plugins(b)
        && drivers(a) == drivers(b)
}
