//! Counts why nodes were refused, in the form that `job status` explains.

use std::collections::BTreeMap;

use drover_model::{Job, Node, PlacementMetrics, Shortfall};
use drover_storage::State;

use crate::filter::Mismatch;

/// The most reasons of one kind that are named. A `distinct_property` can give one for each node.
const MAX_REASONS: usize = 32;

pub enum Unfit<'a> {
    Filtered(Mismatch<'a>),
    Exhausted(Shortfall),
    /// There is room, but what the allocation would get there is more than its quota allows.
    OverQuota,
}

pub fn note(metrics: &mut PlacementMetrics, node: &Node, unfit: &Unfit) {
    metrics.nodes_evaluated += 1;
    let classes = match unfit {
        Unfit::Filtered(mismatch) => {
            metrics.nodes_filtered += 1;
            count(&mut metrics.constraint_filtered, mismatch.to_string());
            &mut metrics.class_filtered
        }
        Unfit::Exhausted(shortfall) => {
            metrics.nodes_exhausted += 1;
            count(&mut metrics.dimension_exhausted, shortfall.to_string());
            &mut metrics.class_exhausted
        }
        Unfit::OverQuota => return,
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
pub fn with_node_counts(
    mut metrics: PlacementMetrics,
    state: &State,
    job: &Job,
) -> PlacementMetrics {
    metrics.node_pool = job.node_pool.clone();
    for cohort in state.cohorts().filter(|cohort| job.reaches_pool(&cohort.example().node_pool)) {
        let (datacenter, size) = (&cohort.example().datacenter, cohort.size() as u32);
        if job.reaches_datacenter(datacenter) {
            metrics.nodes_in_pool += size;
            *metrics.nodes_available.entry(datacenter.clone()).or_default() += size;
        }
    }
    // A quota rules out all nodes at once. With none evaluated, a CLI would say that none is ready.
    if metrics.nodes_evaluated == 0 && !metrics.quota_exhausted.is_empty() {
        metrics.nodes_evaluated = metrics.nodes_in_pool;
    }
    metrics
}
