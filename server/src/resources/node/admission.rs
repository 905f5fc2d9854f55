//! Why a new node is not let in.

use drover_model::{Caller, Node, Principal};
use drover_rpc::Error;

use crate::pipeline::Call;

/// The node's name has not been checked yet.
const MAX_NAME_CHARS: usize = 64;

pub(super) fn refusal(call: &Call<'_>, caller: &Caller, node: &Node) -> Error {
    let cause = match &caller.principal {
        Principal::Introduced(introduction) => format!(
            "its introduction token is for {} in the pool {:?}",
            match &*introduction.node_name {
                "" => "any node".to_owned(),
                name => format!("the node {name:?}"),
            },
            introduction.node_pool
        ),
        Principal::Token(_) => r#"its token lacks node_rpc { policy = "write" }"#.to_owned(),
        Principal::Lapsed => (call.expired_token(&caller.principal))
            .unwrap_or_else(|| "its token is not from this cluster, or is too old".to_owned()),
        Principal::Unknown => "it has no token that this cluster knows".to_owned(),
        _ => "it has no introduction token".to_owned(),
    };
    let name = String::from_iter(node.name.chars().take(MAX_NAME_CHARS));
    Error::denied_because(format_args!(
        "the new node {name:?} is not admitted, since {cause}; add it with `drover cluster join`, \
         or put a token from `nomad node intro create` in NOMAD_CLIENT_INTRO_TOKEN or in \
         intro_token.jwt in its state directory"
    ))
}
