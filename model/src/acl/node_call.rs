//! What a node is shown in place of its caller's token.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::AclPolicy;
use crate::{NodeId, PolicyName};

/// A node checks each call's token with the servers. This stands for a token that allows the one
/// kind of call, on that node alone, and nothing on a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeCall {
    pub node: NodeId,
    /// Where the node's connection came from.
    pub address: Option<IpAddr>,
    /// The text of a policy.
    pub rules: String,
    /// Of the caller's own token, for the node's log.
    pub accessor: String,
}

impl NodeCall {
    /// Stock clients cache a policy by its name, so that follows from the rules. No stored policy
    /// has a colon in its name.
    pub fn policy_name(&self) -> PolicyName {
        let digest = blake2b_simd::Params::new().hash_length(16).hash(self.rules.as_bytes());
        format!("call:{}", digest.to_hex()).into()
    }

    pub fn policy(&self) -> AclPolicy {
        AclPolicy { name: self.policy_name(), rules: self.rules.clone(), ..AclPolicy::default() }
    }
}
