//! What must hold of the moves of a rebalance. It goes by the allocations, and not by the plans.

use std::collections::BTreeSet;

use drover_model::{AllocId, Allocation, ClientStatus, Job, JobType};
use drover_storage::State;

use super::step::Step;
use super::{Check, require};
use crate::workload::{group, is_sticky};

/// Checks the moves that begin or hand over in this step, and gives those that hand over.
pub fn keep_to_the_budget(step: &Step) -> Vec<AllocId> {
    let mut handed_over = Vec::new();
    for alloc in step.changed().filter(|alloc| alloc.desired_transition.move_to.is_some()) {
        let was = step.before.alloc(alloc.id).map(|it| it.desired_transition).unwrap_or_default();
        let job = step.after.job_of(alloc).expect("an allocation's version is kept");
        if was.move_to.is_none() {
            may_begin(step.after, job, alloc);
        }
        if alloc.desired_transition.migrate && !was.migrate {
            let is_replaced = replacements(step.after, alloc).any(|it| it.healthy() == Some(true));
            require!(
                is_replaced,
                Check::BudgetsHold,
                "{} stops unreplaced: {}",
                alloc.name,
                alloc.id
            );
            handed_over.push(alloc.id);
        }
    }
    for alloc in step.changed().filter(|alloc| step.before.alloc(alloc.id).is_none()) {
        let mut others = step.after.job_allocs(&alloc.job_key());
        let is_moved = others.any(|it| is_moving(it) && it.name == alloc.name);
        let evicts = is_moved && !alloc.preempted_allocations.is_empty();
        require!(!evicts, Check::BudgetsHold, "a move of {} evicts: {}", alloc.name, alloc.id);
    }
    handed_over
}

/// The replacements that were given up while their nodes were out of reach.
pub fn abandoned(state: &State) -> impl Iterator<Item = AllocId> {
    let moves = state.rebalances(..).flat_map(|rebalance| &rebalance.moves);
    let replacements =
        moves.filter(|it| it.is_over()).filter_map(|it| state.alloc(it.replacement_id));
    replacements.filter(|it| it.healthy() != Some(true) && state.is_cut_off(it)).map(|it| it.id)
}

fn is_moving(alloc: &Allocation) -> bool {
    let transition = alloc.desired_transition;
    transition.move_to.is_some() && !transition.migrate && !alloc.is_terminal()
}

fn replacements<'a>(state: &'a State, old: &'a Allocation) -> impl Iterator<Item = &'a Allocation> {
    state
        .job_allocs(&old.job_key())
        .map(|alloc| &**alloc)
        .filter(|new| new.name == old.name && Some(new.node_id) == old.desired_transition.move_to)
}

fn may_begin(state: &State, job: &Job, alloc: &Allocation) {
    let (name, id) = (&alloc.name, alloc.id);
    let is_free = job.kind == JobType::Service && !is_sticky(job) && !job.mounts_csi_volume();
    require!(is_free, Check::DataIsKept, "{name} is tied to its node, and moves: {id}");
    if !is_moving(alloc) {
        return;
    }
    let is_deploying = state.current_deployment(&job.key()).is_some_and(|it| it.is_active());
    require!(!is_deploying, Check::BudgetsHold, "{name} moves during a deployment: {id}");
    // What fails by itself may do so at any moment, so only what the servers disrupt is counted.
    let disrupted = state.job_allocs(&job.key()).filter(|other| {
        let by_drain = other.desired_transition.start_first && !other.desired_transition.migrate;
        is_moving(other)
            || (by_drain && other.client_status == ClientStatus::Running && !other.is_terminal())
    });
    let (disrupted, most) = (disrupted.count(), max_parallel(job));
    require!(
        disrupted as u32 <= most,
        Check::BudgetsHold,
        "{name} is one of {disrupted} that move"
    );
}

/// A drain without a deadline takes a healthy allocation only if the moves leave it budget.
pub fn limit_drains(step: &Step, stopped_by_hand: &BTreeSet<AllocId>) {
    for alloc in step.changed().filter(|it| !stopped_by_hand.contains(&it.id)) {
        let is_patient = |state: &State| {
            let drain = state.node(alloc.node_id).and_then(|node| node.drain_strategy);
            drain.is_some_and(|drain| drain.forced_at().is_none())
        };
        let transition = alloc.desired_transition;
        let is_taken = (transition.migrate || transition.start_first)
            && transition.move_to.is_none()
            && step.before.alloc(alloc.id).is_some_and(|was| step.before.is_steady(was))
            && [step.before, step.after].into_iter().all(is_patient);
        let Some(job) = step.after.job_of(alloc).filter(|_| is_taken) else { continue };
        let moves = step.after.job_allocs(&job.key()).filter(|it| is_moving(it)).count() as u32;
        let name = &alloc.name;
        require!(
            moves < max_parallel(job),
            Check::BudgetsHold,
            "a drain takes {name} beside {moves} moves"
        );
    }
}

fn max_parallel(job: &Job) -> u32 {
    group(job).migrate.map_or(1, |migrate| migrate.max_parallel)
}
