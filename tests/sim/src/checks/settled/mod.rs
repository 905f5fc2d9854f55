//! What must come to hold once the faults and the operators have stopped.

use std::rc::Rc;

use drover_actors::Consensus;
use drover_model::{Allocation, ClientStatus, EvalStatus, NodeStatus, Rebalance, ServiceHealth};
use drover_rpc::methods::client::CheckStatus;
use drover_storage::State;

use super::{Breach, Check};
use crate::node::Node;
use crate::node::probes::PROBES;
use crate::server::Server;

macro_rules! awaited {
    ($holds:expr, $check:expr, $($detail:tt)+) => {
        if !$holds {
            return Err(Breach::new($check, format_args!($($detail)+)));
        }
    };
}

mod drains;
mod gates;
mod jobs;

/// Gives the first thing that does not hold yet.
pub fn settled(state: &State, servers: &[Server], nodes: &[Rc<Node>]) -> Result<(), Breach> {
    servers_are_whole(state, servers)?;
    nodes.iter().try_for_each(|node| node_is_in_step(state, node))?;
    let waiting = state.evals(..).find(|eval| eval.status == EvalStatus::Pending);
    awaited!(waiting.is_none(), Check::JobsRun, "an evaluation waits: {waiting:?}");
    claims_match_tasks(state)?;
    // One may wait for an hour, for a drain or for its group's health.
    let mut moves = state.running_rebalances().flat_map(|rebalance| &rebalance.moves);
    let stuck = moves.find(|it| it.is_under_way());
    awaited!(stuck.is_none(), Check::NothingIsStuck, "a move never ends: {stuck:?}");
    let is_explained =
        |it: &Rebalance| it.moves.iter().any(|it| !it.is_over() && !it.description.is_empty());
    let stuck = state.running_rebalances().find(|it| !is_explained(it));
    awaited!(stuck.is_none(), Check::NothingIsStuck, "a rebalance waits for nothing: {stuck:?}");
    jobs::all_run(state)?;
    state.draining_nodes().try_for_each(|node| drains::has_to_wait(state, node))?;
    histories_agree(servers)
}

/// The servers are at one index.
fn histories_agree(servers: &[Server]) -> Result<(), Breach> {
    let rows = |consensus: &Consensus| {
        let state = consensus.store().state();
        let history = consensus.disk().history(&state).expect("the latest state has its history");
        history.rows().collect::<Result<Vec<_>, _>>().expect("the history is read")
    };
    let all = Vec::from_iter(servers.iter().filter_map(Server::consensus).map(rows));
    let counts = Vec::from_iter(all.iter().map(Vec::len));
    let agree = all.iter().all(|rows| *rows == all[0]);
    awaited!(agree, Check::ReplicasAgree, "the histories differ, with {counts:?} rows");
    Ok(())
}

fn claims_match_tasks(state: &State) -> Result<(), Breach> {
    for claim in super::volumes::claims(state) {
        let is_used = state.alloc(claim.alloc_id).is_some_and(|alloc| alloc.holds_resources());
        awaited!(is_used, Check::VolumesAreReleased, "a claim outlives its task: {claim:?}");
    }
    for alloc in state.allocs(..).filter(|alloc| alloc.client_status == ClientStatus::Running) {
        let mut keys = state.csi_requests_of(alloc).map(|(volume, _)| (volume, alloc.id));
        let unclaimed = keys.find(|key| state.csi_claim(key).is_none());
        awaited!(unclaimed.is_none(), Check::VolumesHaveOneWriter, "no claim for {unclaimed:?}");
    }
    Ok(())
}

fn servers_are_whole(state: &State, servers: &[Server]) -> Result<(), Breach> {
    let membership = &state.position().membership;
    let (voters, members) = (membership.voter_ids().count(), membership.nodes().count());
    let is_whole = voters == servers.len() && members == voters;
    awaited!(is_whole, Check::ClusterHeals, "{} servers run, with {membership}", servers.len());
    for server in servers {
        let is_led = server.consensus().is_some_and(|consensus| consensus.leader().is_some());
        awaited!(is_led, Check::ClusterHeals, "{} has no leader", server.ip);
        let repair = server.consensus().and_then(|consensus| consensus.repair_under_way());
        awaited!(repair.is_none(), Check::ClusterHeals, "{}: {repair:?}", server.ip);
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

    let mut runs = node.running();
    for alloc in state.node_allocs(id).filter(|alloc| alloc.holds_resources()) {
        let Allocation { id, name, desired_status, client_status, .. } = &**alloc;
        let is_irreplaceable = state.disconnect_of(alloc).is_some_and(|it| !it.replace);
        let rests_as = match node.is_lost() {
            true => is_irreplaceable.then_some(ClientStatus::Unknown),
            false if awaits_volume(state, alloc) => Some(ClientStatus::Pending),
            false => Some(ClientStatus::Running),
        };
        awaited!(
            rests_as == Some(*client_status) && !alloc.is_terminal(),
            Check::NothingIsStuck,
            "{name} is to {desired_status}, and stays {client_status}: {id}"
        );
        let version = runs.remove(id);
        awaited!(node.is_lost() || version.is_some(), Check::JobsRun, "{name} runs nowhere: {id}");
        let is_current = node.is_lost() || version == Some(alloc.job_modify_index);
        awaited!(is_current, Check::NothingIsStuck, "{name} never gets its update: {id}");
        if !node.is_lost() {
            health_is_true(state, alloc)?;
        }
    }
    awaited!(node.is_lost() || runs.is_empty(), Check::JobsRun, "node {id} also runs {runs:?}");
    Ok(())
}

/// Two jobs can be placed before either has claimed a volume. The second then waits for the first.
fn awaits_volume(state: &State, alloc: &Allocation) -> bool {
    let is_held = |(key, usage)| {
        let Some(volume) = state.csi_volume(&key) else { return false };
        let mut claims = state.excluding_csi_claims(volume, usage, alloc.node_id);
        claims.any(|it| it.job_id != alloc.job_id && !state.is_due_for_release(it))
    };
    alloc.client_status == ClientStatus::Pending && state.csi_requests_of(alloc).any(is_held)
}

fn health_is_true(state: &State, alloc: &Allocation) -> Result<(), Breach> {
    let Some(status) = PROBES.lock().get(&alloc.id).map(|it| it.result.status) else {
        return Ok(());
    };
    for service in state.alloc_services(alloc) {
        let is_true = match service.health {
            Some(ServiceHealth::Passing) => status == CheckStatus::Success,
            Some(ServiceHealth::Pending | ServiceHealth::Failing) => status == CheckStatus::Failure,
            _ => false,
        };
        awaited!(is_true, Check::OnlyHealthyAreListed, "{status:?} is stored as {service:?}");
    }
    Ok(())
}
