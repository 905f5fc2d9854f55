//! Access control: policies, roles and tokens, which share one table.

mod commands;

use std::sync::Arc;

use drover_model::{
    ANONYMOUS_POLICY, AccessorId, AclRole, AclToken, Index, ParsedPolicy, PolicyName, Principal,
    Rights, RoleId, TokenSecret,
};
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

pub use self::commands::{AclCommand, AclRefusal};
use super::table::replace;
use super::{EventTopic, EventType, RowChange, State, Topics};
use crate::event::Events;
use crate::{EventPayload, EventSubject};

pub(super) const EVENTS: Events<AclRow> = Events {
    written: |row, _| row.event_names().map(|(topic, upserted, _)| (topic, upserted)),
    removed: |row, _| row.event_names().map(|(topic, _, deleted)| (topic, deleted)),
    subject: |row| {
        Some(match row {
            AclRow::Policy(it) => {
                EventSubject::new(&it.source.name, EventPayload::AclPolicy(it.clone()))
            }
            AclRow::Role(it) => {
                EventSubject::new(it.id, EventPayload::AclRole(it.clone())).also(&it.name)
            }
            AclRow::Token(it) => EventSubject::new(it.accessor, EventPayload::AclToken(it.clone())),
            AclRow::Bootstrap(_) => return None,
        })
    },
};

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

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Policy(_) => "ACL policies",
            Self::Role(_) => "ACL roles",
            Self::Token(_) => "ACL tokens",
            Self::Bootstrap(_) => "Settings",
        }
    }

    pub(super) fn modify_index(&self) -> Index {
        match self {
            Self::Policy(policy) => policy.source.modify_index,
            Self::Role(role) => role.modify_index,
            Self::Token(token) => token.modify_index,
            Self::Bootstrap(index) => *index,
        }
    }

    fn event_names(&self) -> Option<(EventTopic, EventType, EventType)> {
        use EventType::*;
        match self {
            Self::Policy(_) => Some((EventTopic::AclPolicy, AclPolicyUpserted, AclPolicyDeleted)),
            Self::Role(_) => Some((EventTopic::AclRole, AclRoleUpserted, AclRoleDeleted)),
            Self::Token(_) => Some((EventTopic::AclToken, AclTokenUpserted, AclTokenDeleted)),
            Self::Bootstrap(_) => None,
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

/// The table's rows, indexed by kind.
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

    fn create_index(&self, key: &AclKey) -> Option<Index> {
        match key {
            AclKey::Policy(name) => Some(self.policy(name)?.source.create_index),
            AclKey::Role(id) => Some(self.role(*id)?.create_index),
            AclKey::Token(accessor) => Some(self.token(*accessor)?.create_index),
            AclKey::Bootstrap => None,
        }
    }
}

impl State {
    pub fn acl(&self) -> &Acl {
        &self.acl.indexes
    }

    pub fn acl_rows(&self) -> impl Iterator<Item = AclRow> + '_ {
        self.acl.values().cloned()
    }

    pub(super) fn acl_changed(&mut self, change: RowChange<AclRow>, _: &mut Topics) {
        let (acl, is_stored) = (&mut self.acl.indexes, change.new.is_some());
        if let Some(AclRow::Token(old)) = change.old {
            acl.by_secret.remove(&old.secret);
        }
        match change.row {
            AclRow::Policy(policy) => {
                let (name, policy) = (&policy.source.name, is_stored.then_some(policy));
                replace(&mut acl.policies, name, policy);
                replace(
                    &mut acl.for_workloads,
                    name,
                    policy.filter(|it| it.source.workloads.is_some()),
                );
            }
            AclRow::Role(role) => _ = replace(&mut acl.roles, &role.id, is_stored.then_some(role)),
            AclRow::Token(token) => {
                replace(&mut acl.tokens, &token.accessor, is_stored.then_some(token));
                replace(&mut acl.by_secret, &token.secret, is_stored.then_some(token));
            }
            AclRow::Bootstrap(index) => acl.bootstrap = is_stored.then_some(*index),
        }
    }
}
