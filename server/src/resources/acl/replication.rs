//! What other regions copy from the authoritative one. Rows are compared whole, apart from their
//! indexes, so a new field is copied without any change here.

use std::collections::BTreeMap;

use drover_model::NamespaceInfo;
use drover_rpc::methods::acl::{GetReplica, Replica};
use drover_storage::{AclCommand, AclRow, Command, State, Topic};

use super::{may_see_global_secrets, require_acls};
use crate::resources::prelude::*;

impl Endpoint for GetReplica {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_acls(call)?;
        permit(may_see_global_secrets(call))?;
        call.read(Topic::Acl, |state| {
            let acl = state.acl();
            Ok(Replica {
                policies: acl.policies().cloned().collect(),
                roles: acl.roles().cloned().collect(),
                tokens: acl.tokens().filter(|token| token.global).cloned().collect(),
                namespaces: state.namespaces().cloned().collect(),
            })
        })
        .await
    }
}

/// The commands that make `state` match the authoritative region's. Indexes differ between regions.
pub fn replication_commands(
    state: &State,
    Replica { policies, roles, tokens, namespaces }: Replica,
) -> Vec<Command> {
    let is_copied = |row: &AclRow| match row {
        AclRow::Token(token) => token.global,
        AclRow::Policy(_) | AclRow::Role(_) => true,
        AclRow::Bootstrap(_) => false,
    };
    let own = state.acl_rows().filter(is_copied);
    let mut own: BTreeMap<_, _> = own.map(|row| (row.key(), row.stamped(0, 0))).collect();
    let theirs = (policies.into_iter().map(AclRow::Policy))
        .chain(roles.into_iter().map(AclRow::Role))
        .chain(tokens.into_iter().map(AclRow::Token))
        .map(|row| row.stamped(0, 0));
    let put: Vec<_> = theirs.filter(|row| own.remove(&row.key()).as_ref() != Some(row)).collect();
    let remove: Vec<_> = own.into_keys().collect();
    let mut commands = Vec::new();
    // One command, since half of a change may allow what neither the old nor the new rules do.
    if !(put.is_empty() && remove.is_empty()) {
        commands.push(Command::Acl(AclCommand::Replicate { put, remove }));
    }

    let put = namespaces
        .iter()
        .filter(|info| !state.namespace(&info.name).is_some_and(|own| is_same(own, info)));
    let put: Vec<_> = put.map(|info| (**info).clone()).collect();
    commands.extend((!put.is_empty()).then_some(Command::PutNamespaces(put)));
    // One that still has live jobs or variables here stays until they are gone.
    let gone = state.namespaces().map(|info| &info.name).filter(|name| {
        !namespaces.iter().any(|info| info.name == **name)
            && state.job_alive_in(name).is_none()
            && !state.has_variables_in(name)
    });
    commands.extend(gone.map(|name| Command::DeleteNamespaces(vec![name.clone()])));
    commands
}

fn is_same(own: &NamespaceInfo, theirs: &NamespaceInfo) -> bool {
    let NamespaceInfo { create_index, modify_index, .. } = *own;
    // `extra` holds the fields that this build does not know, and is never stored.
    *own == NamespaceInfo { create_index, modify_index, extra: own.extra.clone(), ..theirs.clone() }
}
