//! Roles.

use std::sync::Arc;

use drover_model::{AclRole, Caller, Principal, RoleId};
use drover_rpc::methods::acl::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::AclCommand;

use super::sole;
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply, permit};
use crate::resources::{named, require};

impl Endpoint for UpsertRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        let role = sole(&self.roles, "role")?;
        role.validate().map_err(|why| Error::invalid(format_args!("invalid role: {why}")))?;
        let (id, command) = match role.id.get() {
            Some(id) => (id, AclCommand::UpdateRole(role)),
            None => {
                let id = RoleId::random();
                (id, AclCommand::CreateRole(AclRole { id, ..role }))
            }
        };
        let index = call.change_acl(command).await?;
        let state = call.core.consensus.store().state();
        let stored = named(state.acl().role(id), "the role has been deleted since")?;
        Ok(Answer::at(index, Roles { roles: vec![AclRole::clone(stored)] }))
    }
}

impl Endpoint for DeleteRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.ids.is_empty(), "must specify at least one role")?;
        Ok(Answer::at(call.change_acl(AclCommand::DeleteRoles(self.ids.clone())).await?, Empty {}))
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
                |role| Ok(scan.keeps(&[role])?.then(|| owned(role))),
            )
        };
        call.list_acl(page, |roles| Roles { roles }).await
    }
}

impl Endpoint for GetRole {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.id.get(), "missing ACL role ID")?;
        call.read_acl(|acl, caller| one(caller, acl.role(id))).await
    }
}

impl Endpoint for GetRoleByName {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_acl(|acl, caller| one(caller, acl.role_named(&self.name))).await
    }
}

impl Endpoint for GetRoles {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_acl(|acl, caller| {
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
