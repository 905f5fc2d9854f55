//! What must hold of any state by itself. It sums allocations afresh, and trusts no index of them.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::DeploymentStatus::Failed;
use drover_model::{Allocation, ClientStatus, Deployment, DesiredStatus, Job, NodeId};
use drover_storage::State;

use super::{Check, quotas, require};
use crate::workload::memory;

pub fn live_allocs(state: &State) -> impl Iterator<Item = &Allocation> {
    state.allocs(..).map(|alloc| &**alloc).filter(|alloc| !alloc.is_terminal())
}

/// Whether it is batch work that has run to its end.
pub fn has_finished(job: &Job, alloc: &Allocation) -> bool {
    job.kind.runs_to_completion()
        && (alloc.desired_status, alloc.client_status)
            == (DesiredStatus::Run, ClientStatus::Complete)
}

/// The deployment of this version, if it has canaries that are not promoted. It may have ended.
pub fn unpromoted<'a>(state: &'a State, job: &Job) -> Option<&'a Deployment> {
    let mut deployments = state.job_deployments(&job.key()).map(|deployment| &**deployment);
    let own = deployments.find(|it| it.job_modify_index == job.job_modify_index)?;
    own.task_groups.values().any(|group| group.awaits_promotion()).then_some(own)
}

/// Whether this canary may still be promoted.
pub fn is_on_trial(state: &State, canary: &Allocation) -> bool {
    let deployment = state.job(&canary.job_key()).and_then(|job| unpromoted(state, job));
    deployment.is_some_and(|it| it.id == canary.deployment_id && it.is_active())
}

/// While an update is held back, what the job lacks may be of an earlier version.
pub fn largest_memory(state: &State, job: &Job) -> i64 {
    state.job_history(&job.key()).map(|version| memory(version)).max().unwrap_or(0)
}

pub fn given_memory(alloc: &Allocation) -> i64 {
    alloc.allocated_resources.tasks.values().map(|task| task.memory.mb).sum()
}

/// In MB.
fn free_memory<'a>(
    state: &State,
    allocs: impl Iterator<Item = &'a Allocation>,
) -> BTreeMap<NodeId, i64> {
    let mut free: BTreeMap<_, _> =
        state.nodes(..).map(|node| (node.id, node.node_resources.memory.mb)).collect();
    for alloc in allocs {
        *free.entry(alloc.node_id).or_default() -= given_memory(alloc);
    }
    free
}

/// The memory that each node which accepts work has left. What is stopping still holds its own.
pub fn node_room(state: &State) -> BTreeMap<NodeId, i64> {
    let holders = state.allocs(..).map(|alloc| &**alloc).filter(|alloc| alloc.holds_resources());
    let mut room = free_memory(state, holders);
    room.retain(|id, _| state.node(*id).is_some_and(|node| node.accepts_work()));
    room
}

/// The same, as far as the quota lets new work use it.
pub fn room(state: &State) -> BTreeMap<NodeId, i64> {
    let headroom = quotas::headroom(state).unwrap_or(i64::MAX);
    node_room(state).into_iter().map(|(id, free)| (id, free.min(headroom))).collect()
}

pub fn nodes_have_room(state: &State) {
    let index = state.index();
    for (node, free) in free_memory(state, live_allocs(state)) {
        require!(free >= 0, Check::NodesHaveRoom, "node {node} has {free} MB left at {index}");
    }
    let mut taken = BTreeSet::new();
    for alloc in live_allocs(state) {
        for port in alloc.allocated_resources.ports() {
            let (node, port) = (alloc.node_id, port.value);
            let is_free = taken.insert((node, port));
            require!(is_free, Check::NodesHaveRoom, "node {node} gives {port} twice at {index}");
        }
    }
}

pub fn services_are_live(state: &State) {
    for id in state.services().map(|service| service.alloc_id) {
        let is_live = state.alloc(id).is_some_and(|alloc| !alloc.is_terminal() || alloc.stop_held);
        require!(is_live, Check::ServicesMatch, "the service of {id} outlives it");
    }
}

/// A revert is automatic only if it needs no operator.
pub fn reverts_go_on(state: &State) {
    for deployment in state.running_deployments().filter(|it| !it.promotes_itself()) {
        let waits = deployment.task_groups.values().any(|group| group.awaits_promotion());
        let is_revert = state.job_deployments(&deployment.job_key()).any(|earlier| {
            (earlier.status, earlier.modify_index) == (Failed, deployment.job_modify_index)
        });
        let job = &deployment.job_id;
        require!(!(waits && is_revert), Check::NothingIsStuck, "{job} awaits promotion to revert");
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
