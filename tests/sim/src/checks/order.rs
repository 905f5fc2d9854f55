//! Room goes to the jobs that wait for it by priority, and then by submission.

use drover_model::{Allocation, ClientStatus, DesiredStatus, EvalStatus, Index, Job, NodeId};
use drover_storage::State;

use super::state::{largest_memory, node_room, room};
use super::step::Step;
use super::{Check, require};
use crate::workload::{group, is_sticky, may_run_on, memory};

/// A job may reuse the room that it frees or takes by preemption. It may not take the last room that
/// would do for a job which is ahead of it, and has waited since before its plan.
pub fn jumps_no_queue(step: &Step, alloc: &Allocation, job: &Job) {
    let is_stopped = |own: &Allocation| own.desired_status != DesiredStatus::Run;
    let frees_room = step.changed().any(|own| own.job_id == job.id && is_stopped(own));
    if frees_room || !alloc.preempted_allocations.is_empty() {
        return;
    }
    // A job that waits keeps its place until its new version has been evaluated.
    let waited = step.before.open_job_evals(&job.key()).map(|eval| eval.job_modify_index);
    let (node, submitted) = (alloc.node_id, waited.fold(job.job_modify_index, Index::min));
    for eval in step.after.open_evals_after(0).filter(|eval| eval.status == EvalStatus::Blocked) {
        // A job that is held back may queue by either of its versions.
        let other = step.after.job(&eval.job_key()).filter(|it| !step.after.is_held(&it.key()));
        let Some(other) = other else { continue };
        let is_ahead = (other.priority, submitted) > (job.priority, other.job_modify_index);
        let had_room = |state: &State| {
            room(state).get(&node).is_some_and(|free| *free >= largest_memory(state, other))
        };
        // It may be waiting for its volume, and not for room.
        let is_passed_over = is_ahead
            && !other.mounts_csi_volume()
            && may_run_on(other, node)
            && !is_sticky(other)
            && waits_for(step.after, other, node)
            && !has_room(step.after, other, node)
            && step.planned_from(&job.key()).all(|it| waits_for(it, other, node) && had_room(it));
        require!(
            !is_passed_over,
            Check::RoomGoesInOrder,
            "{} ({}) took the room that {} ({}) waits for: {}",
            job.id,
            job.priority,
            other.id,
            other.priority,
            alloc.id
        );
    }
}

/// Whether this version of the job is blocked, and lacks an allocation that could go on the node.
fn waits_for(state: &State, job: &Job, node: NodeId) -> bool {
    let key = job.key();
    let is_blocked = state.open_job_evals(&key).any(|eval| {
        eval.status == EvalStatus::Blocked && eval.snapshot_index >= job.job_modify_index
    });
    let wanted = state.job_allocs(&key).filter(|it| it.desired_status == DesiredStatus::Run);
    let held = wanted.filter(|alloc| !job.kind.on_every_node() || alloc.node_id == node);
    let held = Vec::from_iter(held);
    let is_away = held.iter().any(|alloc| alloc.client_status == ClientStatus::Unknown);
    is_blocked && !is_away && held.len() < group(job).count as usize
}

/// For a job that runs on every node, only this one counts.
fn has_room(state: &State, job: &Job, node: NodeId) -> bool {
    let suits = |id| may_run_on(job, id) && (id == node || !job.kind.on_every_node());
    node_room(state).into_iter().any(|(id, free)| suits(id) && free >= memory(job))
}
