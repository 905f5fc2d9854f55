//! How auth methods and binding rules change, and what ends with a method.

use std::sync::Arc;

use drover_model::{AuthMethod, AuthMethodName, BindingRule, BindingRuleId, Index};

use super::commands::Checked;
use crate::apply::Txn;
use crate::{AclKey, AclRefusal, AclRow};

/// Anyone may list them, and each has its own cache and connections on the leader.
const MAX_AUTH_METHODS: usize = 256;
/// A token can name no more policies and roles than this.
const MAX_RULES_PER_METHOD: usize = 1024;

impl Txn<'_> {
    pub(super) fn put_auth_method(&mut self, method: AuthMethod, seen: Option<Index>) -> Checked {
        let acl = self.state.acl();
        if acl.auth_method(&method.name).map(|stored| stored.modify_index) != seen {
            return Err(AclRefusal::ChangedMeanwhile);
        }
        if seen.is_none() && acl.auth_methods().count() >= MAX_AUTH_METHODS {
            return Err(AclRefusal::TooManyAuthMethods(MAX_AUTH_METHODS));
        }
        let default = acl.auth_methods().find(|it| it.is_default && it.name != method.name);
        if let Some(other) = default.filter(|_| method.is_default) {
            return Err(AclRefusal::DefaultMethodExists(other.name.clone()));
        }
        self.put_acl(AclRow::AuthMethod(Arc::new(method)));
        Ok(())
    }

    pub(super) fn delete_auth_methods(&mut self, names: Vec<AuthMethodName>) -> Checked {
        names.iter().try_for_each(|name| self.require_auth_method(name))?;
        for name in names {
            self.remove_auth_method(name);
        }
        Ok(())
    }

    /// Takes its rules and its tokens with it.
    fn remove_auth_method(&mut self, name: AuthMethodName) {
        let acl = self.state.acl();
        let rules = acl.binding_rules_of(&name).map(|rule| AclKey::BindingRule(rule.id));
        let tokens = acl.tokens_of(&name).map(|token| AclKey::Token(token.accessor));
        let keys: Vec<_> = rules.chain(tokens).collect();
        self.remove_acl(keys.into_iter().chain([AclKey::AuthMethod(name)]));
    }

    /// The authoritative region does not know this one's own tokens, so its changes cannot name
    /// those that end. A method may also have been deleted and made anew between two copies.
    pub(super) fn end_local_tokens_of_lost_methods(&mut self, put: &[AclRow], remove: &[AclKey]) {
        let acl = self.state.acl();
        let removed = remove.iter().filter_map(|key| match key {
            AclKey::AuthMethod(name) => Some(name),
            _ => None,
        });
        let replaced = put.iter().filter_map(|row| match row {
            AclRow::AuthMethod(new) => {
                (acl.auth_method(&new.name)?.create_time != new.create_time).then_some(&new.name)
            }
            _ => None,
        });
        let tokens = removed.chain(replaced).flat_map(|name| acl.tokens_of(name));
        let keys: Vec<_> =
            tokens.filter(|token| !token.global).map(|it| AclKey::Token(it.accessor)).collect();
        self.remove_acl(keys.into_iter());
    }

    pub(super) fn put_binding_rule(&mut self, rule: BindingRule, seen: Option<Index>) -> Checked {
        self.require_auth_method(&rule.auth_method)?;
        let acl = self.state.acl();
        match acl.binding_rule(rule.id) {
            stored if stored.map(|it| it.modify_index) != seen => Err(AclRefusal::ChangedMeanwhile),
            Some(stored) if stored.auth_method != rule.auth_method => {
                Err(AclRefusal::RuleMethodChanged)
            }
            None if acl.binding_rules_of(&rule.auth_method).count() >= MAX_RULES_PER_METHOD => {
                Err(AclRefusal::TooManyBindingRules(MAX_RULES_PER_METHOD))
            }
            _ => Ok(()),
        }?;
        self.put_acl(AclRow::BindingRule(Arc::new(rule)));
        Ok(())
    }

    pub(super) fn delete_binding_rules(&mut self, ids: Vec<BindingRuleId>) -> Checked {
        if ids.iter().any(|id| self.state.acl().binding_rule(*id).is_none()) {
            return Err(AclRefusal::NoBindingRule);
        }
        self.remove_acl(ids.into_iter().map(AclKey::BindingRule));
        Ok(())
    }

    pub(super) fn require_auth_method(&self, name: &AuthMethodName) -> Checked {
        let stored = self.state.acl().auth_method(name);
        stored.map(drop).ok_or_else(|| AclRefusal::NoAuthMethod(name.clone()))
    }
}
