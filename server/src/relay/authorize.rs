//! Which node a call is for, and whether its caller may make it.

use std::sync::Arc;

use drover_model::{AllocId, NodeId};
use drover_rpc::Error;
use drover_storage::State;
use serde::Deserialize;

use super::{Destination, NodeMethod, methods};
use crate::pipeline::{Call, Grant, required, subjects};
use crate::resources::unknown_alloc;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target {
    #[serde(rename = "AllocID")]
    alloc: AllocId,
    #[serde(rename = "NodeID")]
    node: NodeId,
    #[serde(rename = "Task")]
    task: String,
}

/// Finds the node and authorizes the call. An allocation never changes its node or its namespace,
/// so any state that has it will do. Only the leader's state can show that it does not exist.
pub async fn authorize(
    call: &Call<'_>,
    method: &NodeMethod,
    Target { alloc, node, task }: Target,
) -> Result<(Destination, Arc<Grant>), Error> {
    let state = || call.core.ungated_state();
    let is_about_an_alloc = method.is_about_an_alloc();
    let subjects = if is_about_an_alloc {
        subjects([required(alloc.get(), "AllocID: missing allocation ID")?])
    } else {
        subjects([required(node.get(), "NodeID: missing node ID")?])
    };
    let unknown_node = || Error::not_found(format_args!("Unknown node {node}"));
    let find = || match is_about_an_alloc {
        true => state().alloc(alloc).map(|it| it.node_id).ok_or_else(|| unknown_alloc(alloc)),
        false => state().node(node).map(|it| it.id).ok_or_else(unknown_node),
    };
    if find().is_err() {
        call.catch_up_with_leader().await?;
    }
    let found = find();
    let mut permission = method.permission;
    if method.name == methods::EXEC.name && runs_on_the_host(&state(), alloc, &task) {
        permission = methods::EXEC_ON_THE_HOST;
    }
    let grant = call.authorize(method.name, permission, subjects, method.writes()).await?;
    Ok((Destination::new(&state(), method, &grant.caller, (found?, alloc)), grant))
}

/// Whether nothing is known to isolate the task, so that a shell in it may be a shell on the node.
fn runs_on_the_host(state: &State, alloc: AllocId, task: &str) -> bool {
    let driver = state.alloc(alloc).and_then(|alloc| {
        let group = state.job_of(alloc)?.group(&alloc.task_group)?;
        Some(group.tasks.iter().find(|it| it.name == task)?.driver.as_str())
    });
    driver.is_none_or(|driver| driver == "raw_exec")
}
