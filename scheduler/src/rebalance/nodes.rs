//! The nodes that a group's allocations are compared with.
//!
//! The choice depends on nothing that a move changes, so a second plan looks at the same ones.

use std::cmp::Reverse;

use drover_model::{Id, Job, Node, NodeId, TaskGroup};
use drover_storage::State;

use crate::filter::{Filter, is_open};
use crate::place::Walk;
use crate::random::Random;

/// How many pairs of an allocation and a node one pass over all groups may score.
const MAX_PAIRS: usize = 2_000_000;
/// However many allocations there are, each is compared with about this many nodes.
const MIN_SAMPLE: usize = 64;

pub struct NodeSample<'a> {
    state: &'a State,
    size: usize,
    /// The nodes that joined last, which are the likeliest to lack work.
    newest: Vec<&'a Node>,
}

impl<'a> NodeSample<'a> {
    pub fn new(state: &'a State, jobs: &[&Job]) -> Self {
        let allocs: u64 = jobs.iter().map(|job| job.total_count()).sum();
        let size = (MAX_PAIRS / allocs.max(1) as usize).max(MIN_SAMPLE);
        let mut pools = Vec::from_iter(jobs.iter().copied());
        pools.sort_by_key(|job| &job.node_pool);
        pools.dedup_by_key(|job| &job.node_pool);
        let is_reached = |node: &Node| pools.iter().any(|job| job.reaches_pool(&node.node_pool));
        let nodes = state.nodes(..).map(|node| &**node);
        let mut newest = Vec::from_iter(nodes.filter(|it| it.accepts_work() && is_reached(it)));
        newest.sort_by_key(|node| Reverse(node.create_index));
        if newest.len() > size {
            newest.truncate(size / 2);
        }
        Self { state, size, newest }
    }

    /// All nodes that are open to the job or, of too many, the newest and some of each cohort.
    pub fn of(&self, job: &'a Job, group: &'a TaskGroup) -> Vec<&'a Node> {
        let mut nodes = self.newest.clone();
        if self.state.node_count() > self.size {
            let start: NodeId = Random::new(job.create_index).id();
            let mut walk = Walk::new(self.state, &Filter::new(self.state, job, group), start, true);
            nodes.extend(walk.sample(self.size / 2, |node| is_open(job, node).then_some(node)));
        }
        nodes.retain(|node| is_open(job, node));
        nodes.sort_by_key(|node| node.id.bits());
        nodes.dedup_by_key(|node| node.id);
        nodes
    }
}
