//! Where a job's live allocations are, counted so that checking a node takes constant time.

use std::collections::HashMap;

use drover_model::{Constraint, GroupName, Job, Node, NodeId, Spread, TaskGroup};
use drover_storage::State;

use crate::filter::{DISTINCT_HOSTS, DISTINCT_PROPERTY, Mismatch, Target, constraints};

/// The counts that matter to one group.
pub struct Peers<'a> {
    on_node: HashMap<NodeId, u32>,
    limits: Vec<Limit<'a>>,
    spreads: Vec<(&'a Spread, PropertyCounts<'a>)>,
}

/// Allocations by the value that a property has on their nodes.
pub struct PropertyCounts<'a> {
    pub property: Target<'a>,
    counts: HashMap<String, u32>,
}

/// A `distinct_hosts` or `distinct_property` constraint.
struct Limit<'a> {
    counts: PropertyCounts<'a>,
    most: u32,
    by_host: bool,
    /// A constraint on the job counts the allocations of all its groups.
    whole_job: bool,
}

/// The group and node of each of the job's live allocations.
pub fn residents<'a>(
    state: &'a State,
    job: &Job,
) -> impl Iterator<Item = (&'a GroupName, &'a Node)> + use<'a> {
    let live = state.job_allocs(&job.key()).filter(|alloc| !alloc.is_terminal());
    live.filter_map(|alloc| Some((&alloc.task_group, &**state.node(alloc.node_id)?)))
}

impl<'a> Peers<'a> {
    pub fn new<'r>(
        job: &'a Job,
        group: &'a TaskGroup,
        residents: impl Iterator<Item = (&'r GroupName, &'r Node)>,
    ) -> Self {
        let limits =
            constraints(job, group).filter_map(|c| Limit::new(c, job.constraints.contains(c)));
        let spreads = group.spreads.iter().chain(&job.spreads);
        let mut peers = Self {
            on_node: HashMap::new(),
            limits: limits.collect(),
            spreads: spreads
                .map(|spread| (spread, PropertyCounts::new(&spread.attribute)))
                .collect(),
        };
        for (name, node) in residents {
            if *name == group.name {
                peers.add(node);
            } else {
                peers.add_of_other_group(node);
            }
        }
        peers
    }

    pub fn add(&mut self, node: &Node) {
        self.change(node, 1);
    }

    pub fn remove(&mut self, node: &Node) {
        self.change(node, -1);
    }

    pub fn add_of_other_group(&mut self, node: &Node) {
        self.change_of_other_group(node, 1);
    }

    /// Counts one of the job's allocations on another node.
    pub fn relocate(&mut self, is_of_group: bool, from: &Node, to: &Node) {
        let change = if is_of_group { Self::change } else { Self::change_of_other_group };
        change(self, from, -1);
        change(self, to, 1);
    }

    fn change_of_other_group(&mut self, node: &Node, step: i32) {
        let shared = self.limits.iter_mut().filter(|limit| limit.whole_job);
        shared.for_each(|limit| limit.counts.change(node, step));
    }

    fn change(&mut self, node: &Node, step: i32) {
        let count = self.on_node.entry(node.id).or_default();
        *count = count.saturating_add_signed(step);
        self.limits.iter_mut().for_each(|limit| limit.counts.change(node, step));
        self.spreads.iter_mut().for_each(|(_, counts)| counts.change(node, step));
    }

    /// How many of the group's allocations the node has.
    pub fn on(&self, node: &Node) -> u32 {
        self.on_node.get(&node.id).copied().unwrap_or(0)
    }

    pub fn spreads(&self) -> &[(&'a Spread, PropertyCounts<'a>)] {
        &self.spreads
    }

    /// Whether the distinct constraints allow one more allocation on the node.
    pub fn admit(&self, node: &Node) -> Result<(), Mismatch<'a>> {
        self.breaches(node).next().map_or(Ok(()), Err)
    }

    pub fn breaches(&self, node: &Node) -> impl Iterator<Item = Mismatch<'a>> {
        self.limits.iter().filter_map(|limit| {
            let property = limit.counts.property.0;
            let Some(value) = limit.counts.property.of(node) else {
                return Some(Mismatch::MissingProperty(property));
            };
            match limit.counts.count(&value) {
                used if used < limit.most => None,
                _ if limit.by_host => Some(Mismatch::DistinctHosts),
                used => Some(Mismatch::DistinctProperty { property, value: value.into(), used }),
            }
        })
    }
}

impl<'a> Limit<'a> {
    fn new(constraint: &'a Constraint, whole_job: bool) -> Option<Self> {
        let (property, most) = match (&*constraint.operand, &*constraint.r_target) {
            (DISTINCT_HOSTS, "false") => return None,
            (DISTINCT_HOSTS, _) => ("${node.unique.id}", 1),
            (DISTINCT_PROPERTY, "") => (&*constraint.l_target, 1),
            (DISTINCT_PROPERTY, most) => (&*constraint.l_target, most.parse().unwrap_or(0)),
            _ => return None,
        };
        let by_host = constraint.operand == DISTINCT_HOSTS;
        Some(Self { counts: PropertyCounts::new(property), most, by_host, whole_job })
    }
}

impl<'a> PropertyCounts<'a> {
    fn new(property: &'a str) -> Self {
        Self { property: Target(property), counts: HashMap::new() }
    }

    fn change(&mut self, node: &Node, step: i32) {
        if let Some(value) = self.property.of(node) {
            let count = self.counts.entry(value.into_owned()).or_default();
            *count = count.saturating_add_signed(step);
        }
    }

    pub fn count(&self, value: &str) -> u32 {
        self.counts.get(value).copied().unwrap_or(0)
    }
}
