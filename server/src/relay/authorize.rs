//! Which node a call is for, and whether its caller may make it.

use std::sync::Arc;

use drover_model::{AllocId, NodeId};
use drover_rpc::Error;
use drover_storage::State;
use serde::Deserialize;

use super::{NodeMethod, methods};
use crate::pipeline::{Call, Pass, Subject};
use crate::resources::{named, unknown_alloc};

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

/// Finds the node and judges the caller. An allocation never changes its node or its namespace, so
/// any state that has the subject will do. Only the leader's can show that there is no such thing.
pub async fn admit(
    call: &Call<'_>,
    method: &NodeMethod,
    Target { alloc, node, task }: Target,
) -> Result<(NodeId, Arc<Pass>), Error> {
    let state = || call.core.consensus.store().state();
    let subject = if method.is_about_an_alloc() {
        Subject::Alloc(named(alloc.get(), "AllocID: missing allocation ID")?)
    } else {
        Subject::Node(named(node.get(), "NodeID: missing node ID")?)
    };
    let find = || match subject {
        Subject::Alloc(id) => {
            state().alloc(id).map(|alloc| alloc.node_id).ok_or_else(|| unknown_alloc(id))
        }
        _ => (state().node(node).map(|node| node.id))
            .ok_or_else(|| Error::not_found(format_args!("Unknown node {node}"))),
    };
    if find().is_err() {
        call.catch_up_with_leader().await?;
    }
    let found = find();
    let mut permission = method.permission;
    if method.name == methods::EXEC.name && runs_on_the_host(&state(), alloc, &task) {
        permission = methods::EXEC_ON_THE_HOST;
    }
    let pass = call.authorize(method.name, permission, vec![subject], method.writes()).await?;
    Ok((found?, pass))
}

/// Whether nothing is known to isolate the task, so that a shell in it may be a shell on the node.
fn runs_on_the_host(state: &State, alloc: AllocId, task: &str) -> bool {
    let driver = state.alloc(alloc).and_then(|alloc| {
        let group = state.job_of(alloc)?.group(&alloc.task_group)?;
        Some(group.tasks.iter().find(|it| it.name == task)?.driver.as_str())
    });
    driver.is_none_or(|driver| driver == "raw_exec")
}
