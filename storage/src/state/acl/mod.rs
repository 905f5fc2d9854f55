//! Access control: policies, roles, tokens, auth methods and binding rules, which share one table.

mod commands;
mod login;

use std::sync::Arc;

use drover_model::{
    ANONYMOUS_POLICY, AccessorId, AclRole, AclToken, AuthMethod, AuthMethodName, BindingRule,
    BindingRuleId, Index, ParsedPolicy, PolicyName, Principal, Rights, RoleId, TokenSecret,
};
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

pub use self::commands::{AclCommand, AclRefusal};
use super::table::replace;
use super::{EventTopic, EventType, RowChange, State, Topics};
use crate::event::Events;
use crate::{EntryVersion, EventPayload, EventSubject};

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
            AclRow::AuthMethod(it) => {
                EventSubject::new(&it.name, EventPayload::AuthMethod(it.clone()))
            }
            AclRow::BindingRule(it) => {
                EventSubject::new(it.id, EventPayload::BindingRule(it.clone()))
                    .also(&it.auth_method)
            }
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
    AuthMethod(Arc<AuthMethod>),
    BindingRule(Arc<BindingRule>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AclKey {
    Policy(PolicyName),
    Role(RoleId),
    Token(AccessorId),
    Bootstrap,
    AuthMethod(AuthMethodName),
    BindingRule(BindingRuleId),
}

impl AclKey {
    fn since(&self) -> EntryVersion {
        match self {
            Self::Policy(_) | Self::Role(_) | Self::Token(_) | Self::Bootstrap => EntryVersion::V1,
            Self::AuthMethod(_) | Self::BindingRule(_) => EntryVersion::V2,
        }
    }
}

impl AclRow {
    pub fn key(&self) -> AclKey {
        match self {
            Self::Policy(policy) => AclKey::Policy(policy.source.name.clone()),
            Self::Role(role) => AclKey::Role(role.id),
            Self::Token(token) => AclKey::Token(token.accessor),
            Self::Bootstrap(_) => AclKey::Bootstrap,
            Self::AuthMethod(method) => AclKey::AuthMethod(method.name.clone()),
            Self::BindingRule(rule) => AclKey::BindingRule(rule.id),
        }
    }

    /// The first version that can hold the row.
    pub fn since(&self) -> EntryVersion {
        match self {
            Self::Token(token) if token.auth_method.is_some() => EntryVersion::V2,
            _ => self.key().since(),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Policy(_) => "ACL policies",
            Self::Role(_) => "ACL roles",
            Self::Token(_) => "ACL tokens",
            Self::Bootstrap(_) => "Settings",
            Self::AuthMethod(_) => "Auth methods",
            Self::BindingRule(_) => "Binding rules",
        }
    }

    pub(super) fn modify_index(&self) -> Index {
        match self {
            Self::Policy(policy) => policy.source.modify_index,
            Self::Role(role) => role.modify_index,
            Self::Token(token) => token.modify_index,
            Self::Bootstrap(index) => *index,
            Self::AuthMethod(method) => method.modify_index,
            Self::BindingRule(rule) => rule.modify_index,
        }
    }

    fn event_names(&self) -> Option<(EventTopic, EventType, EventType)> {
        use EventType::*;
        match self {
            Self::Policy(_) => Some((EventTopic::AclPolicy, AclPolicyUpserted, AclPolicyDeleted)),
            Self::Role(_) => Some((EventTopic::AclRole, AclRoleUpserted, AclRoleDeleted)),
            Self::Token(_) => Some((EventTopic::AclToken, AclTokenUpserted, AclTokenDeleted)),
            Self::Bootstrap(_) => None,
            Self::AuthMethod(_) => {
                Some((EventTopic::AuthMethod, AuthMethodUpserted, AuthMethodDeleted))
            }
            Self::BindingRule(_) => {
                Some((EventTopic::BindingRule, BindingRuleUpserted, BindingRuleDeleted))
            }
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
            Self::AuthMethod(method) => {
                let method = Arc::make_mut(method);
                (&mut method.create_index, &mut method.modify_index)
            }
            Self::BindingRule(rule) => {
                let rule = Arc::make_mut(rule);
                (&mut rule.create_index, &mut rule.modify_index)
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
    auth_methods: OrdMap<AuthMethodName, Arc<AuthMethod>>,
    binding_rules: OrdMap<BindingRuleId, Arc<BindingRule>>,

    by_secret: OrdMap<TokenSecret, Arc<AclToken>>,
    /// The policies that tasks may carry.
    for_workloads: OrdMap<PolicyName, Arc<ParsedPolicy>>,
    rules_by_method: OrdSet<(AuthMethodName, BindingRuleId)>,
    tokens_by_method: OrdSet<(AuthMethodName, AccessorId)>,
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

    pub fn auth_method(&self, name: &str) -> Option<&Arc<AuthMethod>> {
        self.auth_methods.get(name)
    }

    pub fn auth_methods(&self) -> impl Iterator<Item = &Arc<AuthMethod>> {
        self.auth_methods.values()
    }

    pub fn binding_rule(&self, id: BindingRuleId) -> Option<&Arc<BindingRule>> {
        self.binding_rules.get(&id)
    }

    pub fn binding_rules(&self) -> impl Iterator<Item = &Arc<BindingRule>> {
        self.binding_rules.values()
    }

    pub fn binding_rules_of(
        &self,
        method: &AuthMethodName,
    ) -> impl Iterator<Item = &Arc<BindingRule>> {
        let all = (method.clone(), BindingRuleId::MIN)..=(method.clone(), BindingRuleId::MAX);
        self.rules_by_method.range(all).filter_map(|(_, id)| self.binding_rule(*id))
    }

    /// The tokens of those who logged in by a method.
    fn tokens_of(&self, method: &AuthMethodName) -> impl Iterator<Item = &Arc<AclToken>> {
        let all = (method.clone(), AccessorId::MIN)..=(method.clone(), AccessorId::MAX);
        self.tokens_by_method.range(all).filter_map(|(_, accessor)| self.token(*accessor))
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

    pub(crate) fn modify_index(&self, key: &AclKey) -> Option<Index> {
        match key {
            AclKey::Policy(name) => Some(self.policy(name)?.source.modify_index),
            AclKey::Role(id) => Some(self.role(*id)?.modify_index),
            AclKey::Token(accessor) => Some(self.token(*accessor)?.modify_index),
            AclKey::Bootstrap => self.bootstrap,
            AclKey::AuthMethod(name) => Some(self.auth_method(name)?.modify_index),
            AclKey::BindingRule(id) => Some(self.binding_rule(*id)?.modify_index),
        }
    }

    fn create_index(&self, key: &AclKey) -> Option<Index> {
        match key {
            AclKey::Policy(name) => Some(self.policy(name)?.source.create_index),
            AclKey::Role(id) => Some(self.role(*id)?.create_index),
            AclKey::Token(accessor) => Some(self.token(*accessor)?.create_index),
            AclKey::Bootstrap => None,
            AclKey::AuthMethod(name) => Some(self.auth_method(name)?.create_index),
            AclKey::BindingRule(id) => Some(self.binding_rule(*id)?.create_index),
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
        change.update_set(&mut acl.tokens_by_method, |row| match row {
            AclRow::Token(token) => Some((token.auth_method.clone()?, token.accessor)),
            _ => None,
        });
        change.update_set(&mut acl.rules_by_method, |row| match row {
            AclRow::BindingRule(rule) => Some((rule.auth_method.clone(), rule.id)),
            _ => None,
        });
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
            AclRow::AuthMethod(method) => {
                replace(&mut acl.auth_methods, &method.name, is_stored.then_some(method));
            }
            AclRow::BindingRule(rule) => {
                replace(&mut acl.binding_rules, &rule.id, is_stored.then_some(rule));
            }
        }
    }
}
