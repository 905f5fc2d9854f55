//! A drain that is not over has to be waiting for room, for health or for an operator.

use drover_model::{Allocation, ClientStatus, Job, JobType, Node};
use drover_storage::State;

use super::jobs::awaits_operator;
use super::{Breach, Check};
use crate::workload::group;

pub fn has_to_wait(state: &State, node: &Node) -> Result<(), Breach> {
    let mut has_services = false;
    for alloc in state.node_allocs(node.id).filter(|alloc| alloc.holds_resources()) {
        let job =
            state.serving_version(&alloc.job_key()).filter(|job| job.kind == JobType::Service);
        if let Some(job) = job {
            has_services = true;
            let (name, id) = (&alloc.name, alloc.id);
            let stays = has_to_stay(state, job, alloc);
            awaited!(stays, Check::NothingIsStuck, "a drain does not move {name}: {id}");
        }
    }
    let has_deadline = node.drain_strategy.is_some_and(|drain| drain.forced_at().is_some());
    let has_batch = state.node_allocs(node.id).any(|alloc| {
        !alloc.is_terminal() && state.job_of(alloc).is_some_and(|job| job.kind.runs_to_completion())
    });
    let waits = (has_services || has_batch) && !has_deadline;
    awaited!(waits, Check::NothingIsStuck, "node {} is still draining", node.id);
    Ok(())
}

fn has_to_stay(state: &State, job: &Job, alloc: &Allocation) -> bool {
    let serves = |other: &Allocation| {
        !other.is_terminal()
            && other.client_status == ClientStatus::Running
            && other.healthy() != Some(false)
            && !(other.is_canary() || other.desired_transition.start_first)
            && !awaits_operator(state, other)
    };
    let serving = Vec::from_iter(state.job_allocs(&job.key()).filter(|other| serves(other)));
    if alloc.desired_transition.start_first {
        return serving.iter().all(|other| other.name != alloc.name);
    }
    let unavailable = group(job).count.saturating_sub(serving.len() as u32);
    unavailable >= group(job).migrate.map_or(1, |migrate| migrate.max_parallel)
}
