//! Counts why nodes were refused, in the form that `job status` explains.

use std::collections::BTreeMap;

use drover_model::{ALL_NODE_POOLS, Job, Node, PlacementMetrics};
use drover_storage::State;

use crate::filter::Mismatch;
use crate::offer::Exhaustion;

/// The most reasons of one kind that are named. A `distinct_property` can give one for each node.
const MAX_REASONS: usize = 32;

pub enum Refusal<'a> {
    Filtered(Mismatch<'a>),
    Exhausted(Exhaustion),
}

pub fn note(metrics: &mut PlacementMetrics, node: &Node, refusal: &Refusal) {
    metrics.nodes_evaluated += 1;
    let classes = match refusal {
        Refusal::Filtered(mismatch) => {
            metrics.nodes_filtered += 1;
            count(&mut metrics.constraint_filtered, mismatch.to_string());
            &mut metrics.class_filtered
        }
        Refusal::Exhausted(exhaustion) => {
            metrics.nodes_exhausted += 1;
            count(&mut metrics.dimension_exhausted, exhaustion.to_string());
            &mut metrics.class_exhausted
        }
    };
    if !node.node_class.is_empty() {
        count(classes, node.node_class.clone());
    }
}

fn count(counts: &mut BTreeMap<String, u32>, reason: String) {
    if counts.len() < MAX_REASONS || counts.contains_key(&reason) {
        *counts.entry(reason).or_default() += 1;
    }
}

/// Adds how many nodes the job had to choose from.
pub fn with_census(mut metrics: PlacementMetrics, state: &State, job: &Job) -> PlacementMetrics {
    metrics.node_pool = job.node_pool.clone();
    let in_pool = |node: &Node| job.node_pool == ALL_NODE_POOLS || job.node_pool == node.node_pool;
    for node in state.nodes(..).filter(|node| in_pool(node)) {
        metrics.nodes_in_pool += 1;
        if node.accepts_work() && job.reaches(node) {
            *metrics.nodes_available.entry(node.datacenter.clone()).or_default() += 1;
        }
    }
    metrics
}
