//! What must come to hold once the faults have stopped.

use std::collections::BTreeMap;
use std::rc::Rc;

use drover_model::{ClientStatus, EvalStatus, Job, JobType, NodeId, NodeStatus};
use drover_storage::State;

use super::state::{free_memory, live_allocs};
use super::{Breach, Check};
use crate::node::Node;
use crate::server::Server;

macro_rules! awaited {
    ($holds:expr, $check:expr, $($detail:tt)+) => {
        if !$holds {
            return Err(Breach::new($check, format_args!($($detail)+)));
        }
    };
}

/// Gives the first thing that does not hold yet.
pub fn settled(state: &State, servers: &[Server], nodes: &[Rc<Node>]) -> Result<(), Breach> {
    servers_are_whole(state, servers)?;
    nodes.iter().try_for_each(|node| node_is_in_step(state, node))?;
    let waiting = state.evals(..).find(|eval| eval.status == EvalStatus::Pending);
    awaited!(waiting.is_none(), Check::JobsRun, "an evaluation waits: {waiting:?}");
    let mut room = free_memory(state);
    room.retain(|id, _| state.node(*id).is_some_and(|node| node.accepts_work()));
    for alloc in live_allocs(state) {
        let is_wanted = state.job(&alloc.job_key()).is_some_and(|job| !job.stop);
        let runs = is_wanted && alloc.client_status == ClientStatus::Running;
        awaited!(
            runs,
            Check::JobsRun,
            "{} of {} is {}",
            alloc.id,
            alloc.job_id,
            alloc.client_status
        );
    }
    let jobs = state.job_records(..).filter_map(|record| state.job(&record.key));
    jobs.filter(|job| !job.stop).try_for_each(|job| job_runs(state, job, &room))
}

fn servers_are_whole(state: &State, servers: &[Server]) -> Result<(), Breach> {
    let membership = &state.position().membership;
    let (voters, members) = (membership.voter_ids().count(), membership.nodes().count());
    let is_whole = voters == servers.len() && members == voters;
    awaited!(is_whole, Check::ClusterHeals, "{} servers run, with {membership}", servers.len());
    for server in servers {
        let is_led = server.consensus().is_some_and(|consensus| consensus.leader().is_some());
        awaited!(is_led, Check::ClusterHeals, "{} has no leader", server.ip);
        let index = server.consensus().map_or(0, |consensus| consensus.store().state().index());
        awaited!(index == state.index(), Check::ReplicasAgree, "{} stays at {index}", server.ip);
    }
    Ok(())
}

fn node_is_in_step(state: &State, node: &Node) -> Result<(), Breach> {
    let (id, known) = (node.id(), state.node(node.id()));
    let status = known.map_or(NodeStatus::Down, |known| known.status);
    let is_true = if node.is_lost() { status.is_silent() } else { status == NodeStatus::Ready };
    awaited!(is_true, Check::ClusterHeals, "node {id} is {status}");
    let drains = known.is_some_and(|known| known.drain_strategy.is_some());
    awaited!(!drains, Check::ClusterHeals, "node {id} is still draining");
    let runs = if node.is_lost() { Vec::new() } else { node.running() };
    let its_own = live_allocs(state).filter(|alloc| alloc.node_id == id);
    let assigned = Vec::from_iter(its_own.map(|alloc| alloc.id));
    awaited!(runs == assigned, Check::JobsRun, "node {id} runs {runs:?}, and has {assigned:?}");
    Ok(())
}

fn job_runs(state: &State, job: &Job, room: &BTreeMap<NodeId, i64>) -> Result<(), Breach> {
    let (key, group) = (job.key(), &job.task_groups[0]);
    let mut roomy = room.iter().filter(|(_, free)| **free >= group.tasks[0].resources.memory_mb);
    let live = Vec::from_iter(live_allocs(state).filter(|alloc| alloc.job_key() == key));
    let (wanted, running) = (group.count as usize, live.len());
    match job.kind {
        JobType::Service => {
            let is_current = live.iter().all(|it| it.job_modify_index == job.job_modify_index);
            let is_done = running == wanted && is_current;
            let is_stuck = running <= wanted && roomy.next().is_none();
            awaited!(
                is_done || is_stuck,
                Check::JobsRun,
                "{key} runs {running} of {wanted}, current: {is_current}"
            );
        }
        JobType::Batch => {
            let allocs = state.job_allocs(&key);
            let done = allocs.filter(|alloc| alloc.client_status == ClientStatus::Complete).count();
            let is_over = running == 0 && (done >= wanted || roomy.next().is_none());
            awaited!(is_over, Check::JobsRun, "{key} has completed {done} of {wanted}");
        }
        _ => {
            let lacking = roomy.find(|(id, _)| live.iter().all(|alloc| alloc.node_id != **id));
            awaited!(lacking.is_none(), Check::JobsRun, "{key} is not on {lacking:?}");
        }
    }
    Ok(())
}
