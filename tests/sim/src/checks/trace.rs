//! Logs what each step changes, which is the story of a seed that fails.

use drover_model::Allocation;
use tracing::info;

use super::step::Step;
use crate::workload::{Behavior, group, memory};

pub fn log(step: &Step) {
    if !tracing::enabled!(tracing::Level::INFO) {
        return;
    }
    let (state, seen) = (step.after, step.before.index());
    for node in state.nodes(..).filter(|node| node.modify_index > seen) {
        let (status, open, drain) = (node.status, node.accepts_work(), node.drain_strategy);
        info!(%status, open, drain = ?drain.map(|it| it.deadline), "node {}", node.name);
    }
    let jobs = state.job_records(..).filter_map(|record| state.job(&record.key));
    for job in jobs.filter(|job| job.job_modify_index > seen) {
        let (count, memory, behavior) = (group(job).count, memory(job), Behavior::of(job));
        let (version, release) = (job.job_modify_index, group(job).tasks[0].env.get("RELEASE"));
        info!(version, release, count, memory, ?behavior, job.stop, job.priority, "job {}", job.id);
        if job.version == 0 {
            let (update, disconnect) = (group(job).update, group(job).disconnect);
            let reschedule = group(job).reschedule_policy;
            info!(?update, ?disconnect, ?reschedule, ?job.constraints, "job {}", job.id);
        }
    }
    for deployment in state.deployments(..).filter(|found| found.modify_index > seen) {
        let (version, status) = (deployment.job_modify_index, deployment.status);
        for group in deployment.task_groups.values() {
            let (healthy, total) = (group.healthy_allocs, group.desired_total);
            let (canaries, promoted) = (group.desired_canaries, group.promoted);
            info!(version, %status, healthy, total, canaries, promoted, "deployment {}", deployment.job_id);
        }
    }
    for eval in state.evals(..).filter(|eval| eval.modify_index > seen) {
        let (status, trigger, from) = (eval.status, eval.triggered_by, eval.snapshot_index);
        tracing::debug!(%status, %trigger, from, at = eval.modify_index, "evaluation {}", eval.job_id);
    }
    step.changed().for_each(log_alloc);
}

fn log_alloc(alloc: &Allocation) {
    let Allocation { name, id, node_name, desired_status, client_status, .. } = alloc;
    let flags = [
        (alloc.is_canary(), " canary"),
        (alloc.healthy() == Some(true), " healthy"),
        (alloc.healthy() == Some(false), " unhealthy"),
        (alloc.desired_transition.migrate, " migrate"),
        (alloc.desired_transition.start_first, " hand-over"),
        (alloc.desired_transition.move_to.is_some(), " rebalanced"),
        (alloc.disconnected_at.is_some(), " was-cut-off"),
    ];
    let flags: String = flags.into_iter().filter_map(|(is, flag)| is.then_some(flag)).collect();
    info!(
        version = alloc.job_modify_index,
        at = alloc.modify_index,
        after = alloc.previous_allocation.get().map(|id| format!("{id:.8}")),
        "{name} {id:.8} on {node_name}: {desired_status}, {client_status}{flags}"
    );
}
