//! Roles.

use std::sync::Arc;

use drover_model::{AclRole, Caller, Principal, RoleId};
use drover_rpc::methods::acl::*;
use drover_storage::{AclCommand, AclKey};

use super::{change_acl_if, check_copy, exactly_one, list_acl, read_acl, unchanged};
use crate::resources::prelude::*;

impl Endpoint for UpsertRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let seen = unchanged(self.enforce_index, self.roles.iter().map(|it| AclKey::Role(it.id)))?;
        if call.is_replica() {
            let enforce_index = check_copy(call, seen)?;
            return call.in_authoritative_region(&Self { enforce_index, ..self.clone() }).await;
        }
        let role = exactly_one(&self.roles, "role")?;
        role.validate().map_err(|why| Error::invalid(format_args!("invalid role: {why}")))?;
        let (id, command) = match role.id.get() {
            Some(id) => (id, AclCommand::UpdateRole(role)),
            None => {
                let id = RoleId::random();
                (id, AclCommand::CreateRole(AclRole { id, ..role }))
            }
        };
        let applied = change_acl_if(call, command, seen).await?;
        let state = call.state_after(&applied);
        let stored = required(state.acl().role(id), "the role has been deleted since")?;
        Ok(Answer::at(applied.index, Roles { roles: vec![AclRole::clone(stored)] }))
    }
}

impl Endpoint for DeleteRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let seen = unchanged(self.enforce_index, self.ids.iter().copied().map(AclKey::Role))?;
        if call.is_replica() {
            let enforce_index = check_copy(call, seen)?;
            return call.in_authoritative_region(&Self { enforce_index, ..self.clone() }).await;
        }
        require(!self.ids.is_empty(), "must specify at least one role")?;
        let command = AclCommand::DeleteRoles(self.ids.clone());
        Ok(Answer::at(change_acl_if(call, command, seen).await?.index, Empty {}))
    }
}

impl Endpoint for ListRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            let listed = scan.state.acl().roles().filter(|role| {
                scan.has_prefix(&role.id.to_string()) && holds(scan.caller(), Some(role.id))
            });
            scan.sorted_page(
                listed,
                |role| role.id.to_string(),
                |role| Ok(scan.passes_filter(&[role])?.then(|| owned(role))),
            )
        };
        list_acl(call, page, |roles| Roles { roles }).await
    }
}

impl Endpoint for GetRole {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.id.get(), "missing ACL role ID")?;
        read_acl(call, |acl, caller| one(caller, acl.role(id))).await
    }
}

impl Endpoint for GetRoleByName {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |acl, caller| one(caller, acl.role_named(&self.name))).await
    }
}

impl Endpoint for GetRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_acl(call, |acl, caller| {
            permit(self.ids.iter().all(|id| holds(caller, Some(*id))))?;
            let roles = self.ids.iter().filter_map(|id| Some((*id, owned(acl.role(*id)?))));
            Ok(RolesById { roles: roles.collect() })
        })
        .await
    }
}

fn one(caller: &Caller, role: Option<&Arc<AclRole>>) -> Result<OneRole, Error> {
    permit(holds(caller, role.map(|role| role.id)))?;
    Ok(OneRole { role: role.map(owned) })
}

/// Only a management token learns that there is no such role.
fn holds(caller: &Caller, role: Option<RoleId>) -> bool {
    caller.is_management()
        || matches!(&caller.principal, Principal::Token(token)
            if token.roles.iter().any(|link| Some(link.id) == role))
}

fn owned(role: &Arc<AclRole>) -> AclRole {
    AclRole::clone(role)
}
