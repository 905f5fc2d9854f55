//! The methods that hand out credentials: signed identities, and Vault tokens.

use std::collections::BTreeMap;

use drover_model::{AllocId, NodeId, NodeSecret, Span, Time};

use super::{messages, methods};

methods! {
    Read "Alloc.SignIdentities": SignIdentities => Signatures;
    Write "ACL.CreateClientIntroductionToken": Introduce => Introduction;
    Write "Node.DeriveVaultToken": DeriveVaultToken => VaultTokens;
}

messages! {
    SignIdentities { identities: Vec<IdentityRequest> }

    IdentityRequest {
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        identity_name: String,
        /// The name of a task or a service.
        #[serde(rename = "WorkloadIdentifier")] workload: String,
        /// [`IdentityRequest::TASK`] or [`IdentityRequest::SERVICE`].
        #[serde(rename = "WorkloadType")] kind: u8,
        /// A service's name, with its variables filled in.
        #[serde(rename = "InterpolatedWorkloadIdentifier")] interpolated: String,
    }

    Signatures { signed_identities: Vec<Signed>, rejections: Vec<Rejection> }

    Signed { #[serde(flatten)] wanted: IdentityRequest, #[serde(rename = "JWT")] jwt: String, expiration: Time }

    Rejection { #[serde(flatten)] wanted: IdentityRequest, reason: String }

    Introduce {
        node_name: String,
        node_pool: String,
        #[serde(rename = "TTL", deserialize_with = "drover_model::text_in_json::deserialize")] ttl: Span,
    }

    Introduction { #[serde(rename = "JWT")] jwt: String }

    DeriveVaultToken {
        #[serde(rename = "NodeID")] node_id: NodeId,
        #[serde(rename = "SecretID")] secret: NodeSecret,
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        tasks: Vec<String>,
    }

    /// Each task's token is wrapped, and can be unwrapped once.
    VaultTokens { tasks: BTreeMap<String, String>, error: Option<Failure> }

    /// A client tries again after one that is recoverable, and fails the task after any other.
    Failure { #[serde(rename = "Err")] message: String, recoverable: bool }
}

impl IdentityRequest {
    pub const TASK: u8 = 0;
    pub const SERVICE: u8 = 1;
}
