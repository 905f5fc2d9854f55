//! The commands that change policies, roles, tokens, auth methods and binding rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{
    AccessorId, AclRole, AclToken, AuthMethod, AuthMethodName, BindingRule, BindingRuleId, Index,
    ParsedPolicy, PolicyName, RoleId, RoleLink,
};

use crate::apply::Txn;
use crate::command::commands;
use crate::refusal::refusals;
use crate::{AclKey, AclRow, EntryVersion, Key, Row};

commands! { for txn; pub enum AclCommand {
    /// Makes the first token. To do it again, `reset_index` must be the last bootstrap's index.
    Bootstrap { token: AclToken, reset_index: Option<Index> } since V1, cause None
        => txn.bootstrap(token, reset_index)?;
    PutPolicies(policies: Vec<ParsedPolicy>) since V1, cause None
        => policies.into_iter().for_each(|it| txn.put_acl(AclRow::Policy(it.into())));
    DeletePolicies(names: Vec<PolicyName>) since V1, cause None
        => txn.remove_acl(names.into_iter().map(AclKey::Policy));
    CreateRole(role: AclRole) since V1, cause None => txn.put_role(role)?;
    UpdateRole(role: AclRole) since V1, cause None => txn.update_role(role)?;
    DeleteRoles(ids: Vec<RoleId>) since V1, cause None => txn.delete_roles(ids)?;
    CreateToken(token: AclToken) since if token.auth_method.is_some() { V2 } else { V1 }, cause None
        => txn.create_token(token)?;
    /// Changes a token's name, type, policies and roles.
    UpdateToken(token: AclToken) since V1, cause None => txn.update_token(token)?;
    DeleteTokens(accessors: Vec<AccessorId>) since V1, cause None => txn.delete_tokens(accessors)?;
    /// Follows the authoritative region, which has made all the checks.
    Replicate { put: Vec<AclRow>, remove: Vec<AclKey> }
        since put.iter().map(AclRow::since).chain(remove.iter().map(AclKey::since)).fold(V1, Ord::max),
        cause None => {
        txn.end_local_tokens_of_lost_methods(&put, &remove);
        txn.remove_acl(remove.into_iter());
        put.into_iter().for_each(|row| txn.put_acl(row));
    };
    /// `seen` is the index of the stored method from which this one was completed, if any.
    PutAuthMethod { method: Box<AuthMethod>, seen: Option<Index> } since V2, cause None
        => txn.put_auth_method(*method, seen)?;
    /// Their binding rules and their tokens go with them.
    DeleteAuthMethods(names: Vec<AuthMethodName>) since V2, cause None
        => txn.delete_auth_methods(names)?;
    PutBindingRule { rule: BindingRule, seen: Option<Index> } since V2, cause None
        => txn.put_binding_rule(rule, seen)?;
    DeleteBindingRules(ids: Vec<BindingRuleId>) since V2, cause None
        => txn.delete_binding_rules(ids)?;
}}

refusals! { #[derive(thiserror::Error)] pub enum AclRefusal {
    #[error("ACL bootstrap already done (reset index: {0})")]
    Bootstrapped(Index) => Invalid,
    #[error("Invalid bootstrap reset index (specified {given}, reset index: {wanted})")]
    WrongResetIndex { given: Index, wanted: Index } => Invalid,
    #[error("that secret is another token's")]
    SecretInUse => Invalid,
    #[error("token {0} exists already")]
    TokenExists(AccessorId) => Invalid,
    #[error("cannot find policy {0}")]
    NoPolicy(PolicyName) => Invalid,
    #[error("cannot find role {0}")]
    NoRole(String) => Invalid,
    #[error("role with name {0} already exists")]
    RoleExists(String) => Invalid,
    #[error("cannot find token {0}")]
    NoToken(AccessorId) => Invalid,
    #[error("cannot toggle global mode of {0}")]
    TokenScopeChanged(AccessorId) => Invalid,
    #[error("cannot update expiration of {0}")]
    TokenExpiryChanged(AccessorId) => Invalid,
    #[error("Cannot delete nonexistent tokens: {0}")]
    NoTokenToDelete(AccessorId) => Invalid,
    #[error("ACL auth method {0} not found")]
    NoAuthMethod(AuthMethodName) => Invalid,
    #[error("default method already exists: {0}")]
    DefaultMethodExists(AuthMethodName) => Invalid,
    #[error("there are {0} auth methods already, which is the limit")]
    TooManyAuthMethods(usize) => Invalid,
    #[error("ACL binding rule not found")]
    NoBindingRule => Invalid,
    #[error("cannot update auth method for binding rule, create a new rule instead")]
    RuleMethodChanged => Invalid,
    #[error("the auth method has {0} binding rules already, which is the limit")]
    TooManyBindingRules(usize) => Invalid,
    #[error("another write has changed it meanwhile")]
    ChangedMeanwhile => Retry,
}}

pub(super) type Checked<T = ()> = Result<T, AclRefusal>;

impl Txn<'_> {
    fn bootstrap(&mut self, token: AclToken, reset_index: Option<Index>) -> Checked {
        self.state.acl().may_bootstrap(reset_index)?;
        self.create_token(token)?;
        self.put_acl(AclRow::Bootstrap(self.index));
        Ok(())
    }

    fn put_role(&mut self, mut role: AclRole) -> Checked {
        let acl = self.state.acl();
        if acl.role_named(&role.name).is_some_and(|other| other.id != role.id) {
            return Err(AclRefusal::RoleExists(role.name));
        }
        if let Some(link) = role.policies.iter().find(|link| acl.policy(&link.name).is_none()) {
            return Err(AclRefusal::NoPolicy(link.name.clone()));
        }
        role.policies.sort();
        role.policies.dedup();
        self.put_acl(AclRow::Role(Arc::new(role)));
        Ok(())
    }

    fn update_role(&mut self, role: AclRole) -> Checked {
        self.state.acl().role(role.id).ok_or_else(|| AclRefusal::NoRole(role.id.to_string()))?;
        self.put_role(role)
    }

    fn delete_roles(&mut self, ids: Vec<RoleId>) -> Checked {
        if let Some(id) = ids.iter().find(|id| self.state.acl().role(**id).is_none()) {
            return Err(AclRefusal::NoRole(id.to_string()));
        }
        self.remove_acl(ids.into_iter().map(AclKey::Role));
        Ok(())
    }

    fn delete_tokens(&mut self, accessors: Vec<AccessorId>) -> Checked {
        if let Some(accessor) = accessors.iter().find(|id| self.state.acl().token(**id).is_none()) {
            return Err(AclRefusal::NoTokenToDelete(*accessor));
        }
        self.remove_acl(accessors.into_iter().map(AclKey::Token));
        Ok(())
    }

    fn create_token(&mut self, token: AclToken) -> Checked {
        if self.state.acl().token_with_secret(token.secret).is_some() {
            return Err(AclRefusal::SecretInUse);
        }
        if self.version >= EntryVersion::V2 && self.state.acl().token(token.accessor).is_some() {
            return Err(AclRefusal::TokenExists(token.accessor));
        }
        token.auth_method.iter().try_for_each(|name| self.require_auth_method(name))?;
        let token = AclToken { roles: self.resolve(&token.roles)?, ..token };
        self.put_acl(AclRow::Token(Arc::new(token)));
        Ok(())
    }

    fn update_token(&mut self, new: AclToken) -> Checked {
        let old = self.state.acl().token(new.accessor).ok_or(AclRefusal::NoToken(new.accessor))?;
        if new.global != old.global {
            return Err(AclRefusal::TokenScopeChanged(new.accessor));
        }
        if (new.ttl.0 != 0 && new.ttl != old.ttl)
            || (new.expiry().is_some() && new.expiry() != old.expiry())
        {
            return Err(AclRefusal::TokenExpiryChanged(new.accessor));
        }
        let roles = self.resolve(&new.roles)?;
        let AclToken { name, kind, policies, .. } = new;
        let token = AclToken { name, kind, policies, roles, ..AclToken::clone(old) };
        self.put_acl(AclRow::Token(Arc::new(token)));
        Ok(())
    }

    /// Fills in each link from whichever of its fields is given.
    fn resolve(&self, links: &[RoleLink]) -> Checked<Vec<RoleLink>> {
        let acl = self.state.acl();
        let resolve = |link: &RoleLink| {
            let (role, asked) = match link.id.get() {
                Some(id) => (acl.role(id), id.to_string()),
                None => (acl.role_named(&link.name), link.name.clone()),
            };
            let role = role.ok_or(AclRefusal::NoRole(asked))?;
            Ok(RoleLink { id: role.id, name: role.name.clone() })
        };
        let resolved: BTreeSet<_> = links.iter().map(resolve).collect::<Checked<_>>()?;
        Ok(resolved.into_iter().collect())
    }

    pub(super) fn put_acl(&mut self, mut row: AclRow) {
        // An older server would store the policy without these rules.
        if let AclRow::Policy(policy) = &mut row
            && self.version < crate::EntryVersion::V2
        {
            let rules = &mut Arc::make_mut(policy).rules;
            (rules.plugin, rules.quota) = (None, None);
        }
        let created = self.state.acl().create_index(&row.key()).unwrap_or(self.index);
        self.put(Row::Acl(row.stamped(created, self.index)));
    }

    pub(super) fn remove_acl(&mut self, keys: impl Iterator<Item = AclKey>) {
        keys.for_each(|key| self.remove(Key::Acl(key)));
    }
}
