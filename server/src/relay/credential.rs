//! Keeps the caller's token from the node. A node checks each call again, so it gets a credential
//! of its own for that.

use drover_model::{
    Access, AllocId, Caller, Capability, Claims, NodeCall, NodeId, Permission, Principal, Span,
    Timestamp,
};
use drover_rpc::{Body, Error};
use drover_storage::{EntryVersion, State};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::NodeMethod;
use super::connections::NodeConnection;
use crate::Core;

/// The node checks it once, as the call begins.
const LIFETIME: Span = Span::mins(1);
const TOKEN_FIELD: &str = "AuthToken";

/// What the server that authorized a call tells the one that holds the node's connection, whose
/// state may not have the allocation yet.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Destination {
    #[serde(rename = "DroverNodeID")]
    pub node: NodeId,
    /// Empty while the node might check the call with a server that knows no such credential.
    #[serde(rename = "DroverRules")]
    rules: String,
    #[serde(rename = "DroverAccessor")]
    accessor: String,
}

impl Destination {
    pub fn new(
        state: &State,
        method: &NodeMethod,
        caller: &Caller,
        (node, alloc): (NodeId, AllocId),
    ) -> Self {
        let is_known = state.version() >= EntryVersion::V2;
        let accessor = match &caller.principal {
            Principal::Token(token) => token.accessor.to_string(),
            _ => String::new(),
        };
        let rules = if is_known { rules(state, method, caller, alloc) } else { String::new() };
        Self { node, rules, accessor }
    }

    /// The request as the node is to get it.
    pub fn request(self, core: &Core, to: &NodeConnection, request: Body) -> Result<Body, Error> {
        let Self { node, rules, accessor } = self;
        if rules.is_empty() {
            return Ok(request);
        }
        let call = NodeCall { node, address: Some(to.from.ip()), rules, accessor };
        let claims = Claims::of_call(&core.config.region, call, Timestamp::now(), LIFETIME);
        let credential = core.keys.sign(&core.ungated_state(), claims)?;
        Ok(request.without(TOKEN_FIELD).merged(&Body::encode(&json!({ TOKEN_FIELD: credential }))))
    }
}

/// A policy that allows the method, in terms that every stock client knows.
fn rules(state: &State, method: &NodeMethod, caller: &Caller, alloc: AllocId) -> String {
    use Capability::{AllocExec, AllocNodeExec, CollectAlloc, SubmitJob};
    let level = |access| if access == Access::Read { "read" } else { "write" };
    match method.permission {
        Permission::Namespace(wanted) => {
            let namespace = state.alloc(alloc).map(|it| it.namespace.clone()).unwrap_or_default();
            let granted: &[Capability] = match wanted {
                CollectAlloc => &[SubmitJob],
                // Only the node knows for sure whether the task's driver isolates it.
                AllocExec if caller.may(Some(&namespace), AllocNodeExec) => {
                    &[AllocExec, AllocNodeExec]
                }
                _ => &[wanted],
            };
            format!("namespace {} {{ capabilities = {} }}", json!(namespace), json!(granted))
        }
        Permission::Node(access) => format!("node {{ policy = {:?} }}", level(access)),
        Permission::Agent(access) => format!("agent {{ policy = {:?} }}", level(access)),
        other => unreachable!("no method of a node needs {other:?}"),
    }
}
