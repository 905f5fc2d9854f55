//! Vault tokens for clients that cannot log in by themselves.

use std::collections::BTreeSet;

use drover_identity::{TokenRequest, Vault};
use drover_model::{Allocation, Job, NodeId, NodeSecret};
use drover_rpc::methods::identity::{DeriveVaultToken, Failure, VaultTokens};
use drover_rpc::{ErrorKind, Options};
use drover_storage::State;

use crate::resources::alloc::{MISSING_ID, unknown_alloc};
use crate::resources::prelude::*;

fn vault<'a>(call: &Call<'a>) -> Result<&'a Vault, Error> {
    required(call.core.vault.as_ref(), "the servers have no Vault token")
}

/// Checks the policies of the tasks whose tokens the servers would make.
pub async fn permit_vault_policies(call: &Call<'_>, job: &Job, token: &str) -> Result<(), Error> {
    let tasks = job.task_groups.iter().flat_map(|group| &group.tasks);
    let uses = tasks.filter_map(|task| task.derived_vault());
    let policies: BTreeSet<_> = uses.flat_map(|vault| vault.policies.clone()).collect();
    if policies.is_empty() { Ok(()) } else { vault(call)?.permit(&policies, token).await }
}

impl Endpoint for DeriveVaultToken {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let node = required(self.node_id.get(), "missing node ID")?;
        let id = required(self.alloc_id.get(), MISSING_ID)?;
        require(!self.tasks.is_empty(), "no tasks specified")?;
        let leader = call.leader()?;
        let state = call.state_before_commit();
        if state.node(node).is_none_or(|node| node.secret != self.secret) {
            return Err(Error::new(ErrorKind::Denied, "SecretID mismatch"));
        }
        let alloc = state.alloc(id).ok_or_else(|| unknown_alloc(id))?;
        if alloc.node_id != node {
            let message = format_args!("Allocation \"{id}\" not running on Node \"{node}\"");
            return Err(Error::new(ErrorKind::Denied, message));
        }
        require(
            !alloc.client_status.is_terminal(),
            "Can't request Vault token for terminal allocation",
        )?;
        if !state.may_use_vault(id) {
            return Err(Error::new(ErrorKind::Interrupted, "the node is down"));
        }
        let orders = orders(&self.tasks, &state, alloc)?;
        drop(state);
        let tasks = leader.derive_vault_tokens(vault(call)?, id, orders).await?;
        let index = call.core.index();
        Ok(Answer::at(index, VaultTokens { tasks, error: None }))
    }

    fn claimed_node(&self, _: &Options) -> Option<(NodeId, NodeSecret)> {
        Some((self.node_id, self.secret))
    }

    fn on_error(error: Error) -> Reply<Self> {
        let failure = Failure { recoverable: error.kind.status() == 503, message: error.message };
        Ok(Answer::at(0, VaultTokens { error: Some(failure), ..VaultTokens::default() }))
    }
}

fn orders(tasks: &[String], state: &State, alloc: &Allocation) -> Result<Vec<TokenRequest>, Error> {
    let group = state.job_of(alloc).and_then(|job| job.group(&alloc.task_group));
    let order = |name: &String| {
        let task = group.and_then(|group| group.tasks.iter().find(|task| task.name == *name));
        // The policies of a task that logs in by itself were never checked.
        let vault = task.and_then(|task| task.derived_vault());
        let policies = vault.map(|vault| vault.policies.clone()).unwrap_or_default();
        if policies.is_empty() {
            return Err(Error::invalid(format_args!(
                "Requested Vault tokens for tasks without defined Vault policies: {name}"
            )));
        }
        let meta = [
            ("AllocationID", alloc.id.to_string()),
            ("Namespace", alloc.namespace.to_string()),
            ("JobID", alloc.job_id.to_string()),
            ("TaskGroup", alloc.task_group.to_string()),
            ("Task", name.clone()),
            ("NodeID", alloc.node_id.to_string()),
        ];
        Ok(TokenRequest { task: name.clone(), policies, meta: meta.into() })
    };
    BTreeSet::from_iter(tasks).into_iter().map(order).collect()
}
