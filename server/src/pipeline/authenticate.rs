//! Finds whom a call's token stands for. A secret costs a look-up or two, and no hashing.

use std::sync::Arc;

use drover_model::{
    Bearer, Introduction, JobKey, NodeId, NodeSecret, Principal, Timestamp, TokenSecret, Workload,
};
use drover_storage::State;

use super::{Call, Subject};

/// Some methods carry a `claimed_node` and its secret in their arguments, in place of a token.
pub fn authenticate(
    call: &Call<'_>,
    state: &State,
    claimed_node: Option<(NodeId, NodeSecret)>,
    subjects: &[Arc<dyn Subject>],
) -> Principal {
    let proves = |(id, secret): &(NodeId, NodeSecret)| {
        state.node(*id).is_some_and(|node| node.secret == *secret)
    };
    if let Some((node, _)) = claimed_node.filter(proves) {
        return Principal::Node(node);
    }
    let token = call.options.auth_token.as_str();
    let (Ok(token_secret), Ok(secret)) = (token.parse::<TokenSecret>(), token.parse()) else {
        return match token {
            "" => Principal::Anonymous,
            _ if token.contains('.') => identify(call, state).unwrap_or(Principal::Lapsed),
            _ => Principal::Unknown,
        };
    };
    if let Some(token) = state.acl().token_with_secret(token_secret) {
        return Principal::Token(token.clone());
    }
    // Machines made from one image may share a secret, so try the node that the call names first.
    let owner = subjects.first().and_then(|it| it.owner(state, &call.options.namespace));
    let owner = owner.filter(|node| proves(&(*node, secret)));
    let node = owner.or_else(|| Some(state.node_with_secret(secret)?.id));
    node.map_or(Principal::Unknown, Principal::Node)
}

/// The node, workload or introduction that a signed token names, if it is valid.
fn identify(call: &Call<'_>, state: &State) -> Option<Principal> {
    let identity = call.signed_token(state, Timestamp::now())?;
    Some(match &identity.bearer {
        Bearer::Node { id, create_index, .. } => {
            let created = state.node(*id)?.create_index;
            let is_imported = created <= state.position().index_offset;
            create_index.map_or(is_imported, |index| index == created).then_some(())?;
            Principal::Node(*id)
        }
        Bearer::Workload(workload) => Principal::Workload(Arc::new(Workload {
            job: JobKey::new(workload.namespace.clone(), workload.job_id.clone()),
            alloc: workload.alloc_id,
            group: state.alloc(workload.alloc_id)?.task_group.clone(),
            task: workload.task.clone(),
            expiry: identity.expiry,
        })),
        Bearer::Introduction { name, pool } => Principal::Introduced(Arc::new(Introduction {
            node_name: name.clone(),
            node_pool: pool.clone(),
        })),
        Bearer::NodeCall { call: relayed } => {
            // Otherwise one node could use the credential on another's own HTTP port.
            let is_its_node = |from| call.core.network.nodes.may_be_from(relayed, from);
            call.peer.is_none_or(is_its_node).then_some(())?;
            Principal::NodeCall(Arc::new((**relayed).clone()))
        }
    })
}
