//! What other regions copy from the authoritative one. Rows are compared whole, apart from their
//! indexes, so a new field is copied without any change here.

use std::collections::BTreeMap;

use drover_model::Region;
use drover_rpc::methods::acl::{GetReplica, Replica};
use drover_storage::{AclCommand, AclRow, Command, State, Topic};

use super::settings_replication::Settings;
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
                auth_methods: acl.auth_methods().cloned().collect(),
                binding_rules: acl.binding_rules().cloned().collect(),
                namespaces: state.namespaces().cloned().collect(),
                node_pools: state.node_pools().cloned().collect(),
                quotas: state.quotas().map(|quota| quota.spec.clone()).collect(),
            })
        })
        .await
    }
}

/// The commands that make `state` match the authoritative region's. Indexes differ between regions.
pub fn replication_commands(
    state: &State,
    region: &Region,
    Replica {
        policies,
        roles,
        tokens,
        auth_methods,
        binding_rules,
        namespaces,
        node_pools,
        quotas,
    }: Replica,
) -> Vec<Command> {
    let is_copied = |row: &AclRow| match row {
        AclRow::Token(token) => token.global,
        AclRow::Policy(_) | AclRow::Role(_) | AclRow::AuthMethod(_) | AclRow::BindingRule(_) => {
            true
        }
        AclRow::Bootstrap(_) => false,
    };
    let own = state.acl_rows().filter(is_copied);
    let mut own: BTreeMap<_, _> = own.map(|row| (row.key(), row.stamped(0, 0))).collect();
    let theirs = (policies.into_iter().map(AclRow::Policy))
        .chain(roles.into_iter().map(AclRow::Role))
        .chain(tokens.into_iter().map(AclRow::Token))
        .chain(auth_methods.into_iter().map(AclRow::AuthMethod))
        .chain(binding_rules.into_iter().map(AclRow::BindingRule))
        // While this region is being upgraded, newer rows must not hold up the others.
        .filter(|row| row.since() <= state.version())
        .map(|row| row.stamped(0, 0));
    let put: Vec<_> = theirs.filter(|row| own.remove(&row.key()).as_ref() != Some(row)).collect();
    let remove: Vec<_> = own.into_keys().collect();
    let mut commands = Vec::new();
    // One command, since half of a change may allow what neither the old nor the new rules do.
    if !(put.is_empty() && remove.is_empty()) {
        commands.push(Command::Acl(AclCommand::Replicate { put, remove }));
    }

    commands.extend(Settings { node_pools, quotas, namespaces }.commands(state, region));
    commands
}
