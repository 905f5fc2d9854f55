//! The tables of access control, and the commands that change them.

use std::sync::Arc;

use drover_model::{
    ANONYMOUS_POLICY, AccessorId, AclRole, AclToken, Index, ParsedPolicy, PolicyName, Principal,
    Rights, RoleId, TokenSecret,
};
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AclCommand {
    /// Makes the first token. To do it again, `reset_index` must be the last bootstrap's index.
    Bootstrap {
        token: AclToken,
        reset_index: Option<Index>,
    },
    PutPolicies(Vec<ParsedPolicy>),
    DeletePolicies(Vec<PolicyName>),
    CreateRole(AclRole),
    UpdateRole(AclRole),
    DeleteRoles(Vec<RoleId>),
    CreateToken(AclToken),
    /// Changes a token's name, type, policies and roles.
    UpdateToken(AclToken),
    DeleteTokens(Vec<AccessorId>),
    /// Follows the authoritative region, which has made all the checks.
    Replicate {
        put: Vec<AclRow>,
        remove: Vec<AclKey>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum AclRefusal {
    #[error("ACL bootstrap already done (reset index: {0})")]
    Bootstrapped(Index),
    #[error("Invalid bootstrap reset index (specified {given}, reset index: {wanted})")]
    WrongResetIndex { given: Index, wanted: Index },
    #[error("that secret is another token's")]
    SecretInUse,
    #[error("cannot find policy {0}")]
    NoPolicy(PolicyName),
    #[error("cannot find role {0}")]
    NoRole(String),
    #[error("role with name {0} already exists")]
    RoleExists(String),
    #[error("cannot find token {0}")]
    NoToken(AccessorId),
    #[error("cannot toggle global mode of {0}")]
    TokenScopeChanged(AccessorId),
    #[error("cannot update expiration of {0}")]
    TokenExpiryChanged(AccessorId),
    #[error("Cannot delete nonexistent tokens: {0}")]
    NoTokenToDelete(AccessorId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AclRow {
    Policy(Arc<ParsedPolicy>),
    Role(Arc<AclRole>),
    Token(Arc<AclToken>),
    Bootstrap(Index),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AclKey {
    Policy(PolicyName),
    Role(RoleId),
    Token(AccessorId),
    Bootstrap,
}

impl AclRow {
    pub fn key(&self) -> AclKey {
        match self {
            Self::Policy(policy) => AclKey::Policy(policy.source.name.clone()),
            Self::Role(role) => AclKey::Role(role.id),
            Self::Token(token) => AclKey::Token(token.accessor),
            Self::Bootstrap(_) => AclKey::Bootstrap,
        }
    }

    /// The same row with other indexes of creation and change.
    pub fn stamped(mut self, created: Index, modified: Index) -> Self {
        let (create_index, modify_index) = match &mut self {
            Self::Policy(policy) => {
                let policy = &mut Arc::make_mut(policy).source;
                (&mut policy.create_index, &mut policy.modify_index)
            }
            Self::Role(role) => {
                let role = Arc::make_mut(role);
                (&mut role.create_index, &mut role.modify_index)
            }
            Self::Token(token) => {
                let token = Arc::make_mut(token);
                (&mut token.create_index, &mut token.modify_index)
            }
            Self::Bootstrap(_) => return self,
        };
        (*create_index, *modify_index) = (created, modified);
        self
    }
}

#[derive(Clone, Default)]
pub struct Acl {
    policies: OrdMap<PolicyName, Arc<ParsedPolicy>>,
    roles: OrdMap<RoleId, Arc<AclRole>>,
    tokens: OrdMap<AccessorId, Arc<AclToken>>,
    bootstrap: Option<Index>,

    by_secret: OrdMap<TokenSecret, Arc<AclToken>>,
    /// The policies that tasks may carry.
    for_workloads: OrdMap<PolicyName, Arc<ParsedPolicy>>,
}

impl Acl {
    pub fn policy(&self, name: &str) -> Option<&Arc<ParsedPolicy>> {
        self.policies.get(name)
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<ParsedPolicy>> {
        self.policies.values()
    }

    pub fn role(&self, id: RoleId) -> Option<&Arc<AclRole>> {
        self.roles.get(&id)
    }

    pub fn role_named(&self, name: &str) -> Option<&Arc<AclRole>> {
        self.roles().find(|role| role.name == name)
    }

    pub fn roles(&self) -> impl Iterator<Item = &Arc<AclRole>> {
        self.roles.values()
    }

    pub fn token(&self, accessor: AccessorId) -> Option<&Arc<AclToken>> {
        self.tokens.get(&accessor)
    }

    pub fn token_with_secret(&self, secret: TokenSecret) -> Option<&Arc<AclToken>> {
        self.by_secret.get(&secret)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Arc<AclToken>> {
        self.tokens.values()
    }

    pub fn may_bootstrap(&self, reset_index: Option<Index>) -> Result<(), AclRefusal> {
        match (self.bootstrap, reset_index) {
            (Some(done), None) => Err(AclRefusal::Bootstrapped(done)),
            (Some(wanted), Some(given)) if given != wanted => {
                Err(AclRefusal::WrongResetIndex { given, wanted })
            }
            _ => Ok(()),
        }
    }

    /// The policies that a token names, itself or through its roles. They need not exist.
    pub fn policy_names<'a>(&'a self, token: &'a AclToken) -> impl Iterator<Item = &'a PolicyName> {
        let roles = token.roles.iter().filter_map(|link| self.role(link.id));
        token.policies.iter().chain(roles.flat_map(|role| &role.policies).map(|link| &link.name))
    }

    /// What the policies grant while ACLs are on.
    pub fn rights(&self, principal: &Principal) -> Rights {
        Rights::Policies(match principal {
            Principal::Token(token) if token.is_management() => return Rights::All,
            Principal::Token(token) => {
                self.policy_names(token).filter_map(|name| self.policy(name)).cloned().collect()
            }
            Principal::Anonymous => self.policy(ANONYMOUS_POLICY).cloned().into_iter().collect(),
            Principal::Workload(workload) => {
                let policies = self.for_workloads.values();
                policies.filter(|policy| policy.source.applies_to(workload)).cloned().collect()
            }
            _ => Vec::new(),
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = AclRow> + '_ {
        (self.policies().cloned().map(AclRow::Policy))
            .chain(self.roles().cloned().map(AclRow::Role))
            .chain(self.tokens().cloned().map(AclRow::Token))
            .chain(self.bootstrap.map(AclRow::Bootstrap))
    }

    pub(crate) fn create_index(&self, key: &AclKey) -> Option<Index> {
        match key {
            AclKey::Policy(name) => Some(self.policy(name)?.source.create_index),
            AclKey::Role(id) => Some(self.role(*id)?.create_index),
            AclKey::Token(accessor) => Some(self.token(*accessor)?.create_index),
            AclKey::Bootstrap => None,
        }
    }

    pub(crate) fn put(&mut self, row: AclRow) {
        self.remove(&row.key());
        match row {
            AclRow::Policy(policy) => {
                let name = policy.source.name.clone();
                if policy.source.workloads.is_some() {
                    self.for_workloads.insert(name.clone(), policy.clone());
                }
                self.policies.insert(name, policy);
            }
            AclRow::Role(role) => drop(self.roles.insert(role.id, role)),
            AclRow::Token(token) => {
                self.by_secret.insert(token.secret, token.clone());
                self.tokens.insert(token.accessor, token);
            }
            AclRow::Bootstrap(index) => self.bootstrap = Some(index),
        }
    }

    pub(crate) fn remove(&mut self, key: &AclKey) {
        match key {
            AclKey::Policy(name) => {
                self.policies.remove(name);
                self.for_workloads.remove(name);
            }
            AclKey::Role(id) => drop(self.roles.remove(id)),
            AclKey::Token(accessor) => {
                if let Some(token) = self.tokens.remove(accessor) {
                    self.by_secret.remove(&token.secret);
                }
            }
            AclKey::Bootstrap => self.bootstrap = None,
        }
    }
}
