//! `ACL.*`: policies, roles and tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    ANONYMOUS_POLICY, AccessorId, AclPolicy, AclRole, AclToken, AuthMethod, BindingRule, Index,
    NamespaceInfo, NodeCall, NodePool, ParsedPolicy, PolicyName, QuotaSpec, RoleId, TokenSecret,
    TokenType,
};
use serde::{Deserialize, Serialize};

use super::{messages, methods};
use crate::Empty;

methods! {
    Write "ACL.Bootstrap": Bootstrap => Tokens;

    Write "ACL.UpsertPolicies": UpsertPolicies => Empty;
    Write "ACL.DeletePolicies": DeletePolicies => Empty;
    Read "ACL.ListPolicies": ListPolicies => Policies;
    Read "ACL.GetPolicy": GetPolicy => OnePolicy;
    Read "ACL.GetPolicies": GetPolicies => PoliciesByName;
    Read "ACL.GetClaimPolicies": GetClaimPolicies => PoliciesByName;

    Write "ACL.UpsertRoles": UpsertRoles => Roles;
    Write "ACL.DeleteRolesByID": DeleteRoles => Empty;
    Read "ACL.ListRoles": ListRoles => Roles;
    Read "ACL.GetRoleByID": GetRole => OneRole;
    Read "ACL.GetRoleByName": GetRoleByName => OneRole;
    Read "ACL.GetRolesByID": GetRoles => RolesById;

    Write "ACL.UpsertTokens": UpsertTokens => Tokens;
    Write "ACL.DeleteTokens": DeleteTokens => Empty;
    Read "ACL.ListTokens": ListTokens => Tokens;
    Read "ACL.GetToken": GetToken => OneToken;
    Read "ACL.ResolveToken": ResolveToken => OneToken;

    Read "ACL.GetReplica": GetReplica => Replica;
}

messages! {
    Bootstrap {
        /// Unset has the server make one up.
        bootstrap_secret: TokenSecret,
    }

    /// Here and below, `enforce_index` is Drover's own: the `ModifyIndex` that the caller saw.
    UpsertPolicies { policies: Vec<AclPolicy>, enforce_index: Option<Index> }

    DeletePolicies { names: Vec<PolicyName>, enforce_index: Option<Index> }

    ListPolicies {}

    /// Without their rules.
    Policies { policies: Vec<AclPolicy> }

    GetPolicy { name: PolicyName }

    OnePolicy { policy: Option<AclPolicy> }

    GetPolicies { names: Vec<PolicyName> }

    /// Those of the calling task.
    GetClaimPolicies {}

    PoliciesByName { policies: BTreeMap<PolicyName, AclPolicy> }

    UpsertRoles {
        #[serde(rename = "ACLRoles")] roles: Vec<AclRole>,
        enforce_index: Option<Index>,
    }

    DeleteRoles {
        #[serde(rename = "ACLRoleIDs")] ids: Vec<RoleId>,
        enforce_index: Option<Index>,
    }

    ListRoles {}

    Roles { #[serde(rename = "ACLRoles")] roles: Vec<AclRole> }

    GetRole { #[serde(rename = "RoleID")] id: RoleId }

    GetRoleByName { #[serde(rename = "RoleName")] name: String }

    OneRole { #[serde(rename = "ACLRole")] role: Option<AclRole> }

    GetRoles { #[serde(rename = "ACLRoleIDs")] ids: Vec<RoleId> }

    RolesById { #[serde(rename = "ACLRoles")] roles: BTreeMap<RoleId, AclRole> }

    UpsertTokens { tokens: Vec<AclToken>, enforce_index: Option<Index> }

    DeleteTokens {
        #[serde(rename = "AccessorIDs")] accessors: Vec<AccessorId>,
        enforce_index: Option<Index>,
    }

    ListTokens { global_only: bool }

    /// A list has no secrets.
    Tokens { tokens: Vec<AclToken> }

    GetToken { #[serde(rename = "AccessorID")] accessor: AccessorId }

    /// Older clients' way to learn of a caller's token.
    ResolveToken { #[serde(rename = "SecretID")] secret: TokenSecret }

    OneToken { token: Option<AclToken> }

    /// Drover's own: all that other regions copy from the authoritative one.
    GetReplica {}

    Replica {
        policies: Vec<Arc<ParsedPolicy>>,
        roles: Vec<Arc<AclRole>>,
        tokens: Vec<Arc<AclToken>>,
        auth_methods: Vec<Arc<AuthMethod>>,
        binding_rules: Vec<Arc<BindingRule>>,
        namespaces: Vec<Arc<NamespaceInfo>>,
        node_pools: Vec<Arc<NodePool>>,
        quotas: Vec<QuotaSpec>,
    }

    /// What Nomad shows to a caller who has no token. Its accessor is no UUID.
    SyntheticToken {
        #[serde(rename = "AccessorID")] accessor: String,
        /// A stock client reads the token's policies with this.
        #[serde(rename = "SecretID", skip_serializing_if = "String::is_empty")] secret: String,
        name: String,
        #[serde(rename = "Type")] kind: TokenType,
        policies: Vec<PolicyName>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OwnToken {
    Stored(AclToken),
    Synthetic(SyntheticToken),
}

impl OwnToken {
    pub fn anonymous() -> Self {
        Self::synthetic("anonymous", "Anonymous Token", vec![ANONYMOUS_POLICY.into()])
    }

    pub fn while_disabled() -> Self {
        Self::synthetic("acls-disabled", "ACLs disabled token", Vec::new())
    }

    pub fn of_call(call: &NodeCall, credential: &str) -> Self {
        Self::Synthetic(SyntheticToken {
            accessor: call.accessor.clone(),
            secret: credential.to_owned(),
            name: "A call through a server".to_owned(),
            kind: TokenType::Client,
            policies: vec![call.policy_name()],
        })
    }

    fn synthetic(accessor: &str, name: &str, policies: Vec<PolicyName>) -> Self {
        let (accessor, name, kind) = (accessor.to_owned(), name.to_owned(), TokenType::Client);
        Self::Synthetic(SyntheticToken { accessor, secret: String::new(), name, policies, kind })
    }
}
