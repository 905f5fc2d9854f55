//! Policies, roles and tokens.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{AclRole, AclToken, Index, RoleLink};

use super::Txn;
use crate::row::Key;
use crate::{AclCommand, AclKey, AclRefusal, AclRow, Row};

type Checked<T = ()> = Result<T, AclRefusal>;

impl Txn<'_> {
    pub(super) fn change_acl(&mut self, command: AclCommand) -> Checked {
        let acl = self.state.acl();
        match command {
            AclCommand::Bootstrap { token, reset_index } => self.bootstrap(token, reset_index)?,
            AclCommand::PutPolicies(policies) => {
                policies.into_iter().for_each(|p| self.put_acl(AclRow::Policy(Arc::new(p))));
            }
            AclCommand::DeletePolicies(names) => {
                self.remove_acl(names.into_iter().map(AclKey::Policy));
            }
            AclCommand::CreateRole(role) => self.put_role(role)?,
            AclCommand::UpdateRole(role) => {
                acl.role(role.id).ok_or_else(|| AclRefusal::NoRole(role.id.to_string()))?;
                self.put_role(role)?;
            }
            AclCommand::DeleteRoles(ids) => {
                if let Some(id) = ids.iter().find(|id| acl.role(**id).is_none()) {
                    return Err(AclRefusal::NoRole(id.to_string()));
                }
                self.remove_acl(ids.into_iter().map(AclKey::Role));
            }
            AclCommand::CreateToken(token) => self.create_token(token)?,
            AclCommand::UpdateToken(token) => self.update_token(token)?,
            AclCommand::DeleteTokens(accessors) => {
                if let Some(accessor) = accessors.iter().find(|id| acl.token(**id).is_none()) {
                    return Err(AclRefusal::NoTokenToDelete(*accessor));
                }
                self.remove_acl(accessors.into_iter().map(AclKey::Token));
            }
            AclCommand::Replicate { put, remove } => {
                self.remove_acl(remove.into_iter());
                put.into_iter().for_each(|row| self.put_acl(row));
            }
        }
        Ok(())
    }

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

    fn create_token(&mut self, token: AclToken) -> Checked {
        if self.state.acl().token_with_secret(token.secret).is_some() {
            return Err(AclRefusal::SecretInUse);
        }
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

    fn put_acl(&mut self, row: AclRow) {
        let created = self.state.acl().create_index(&row.key()).unwrap_or(self.index);
        self.put(Row::Acl(row.stamped(created, self.index)));
    }

    fn remove_acl(&mut self, keys: impl Iterator<Item = AclKey>) {
        keys.for_each(|key| self.remove(Key::Acl(key)));
    }
}
