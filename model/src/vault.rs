//! What jobs ask of Vault, and the tokens that the servers have made for them.

use serde::{Deserialize, Serialize};

use crate::{AllocId, Job, Task, from_json};

/// The name of the one Vault cluster, and of the one Consul cluster, that servers know.
pub const DEFAULT_CLUSTER: &str = "default";
/// The identity with which a client logs a task in to Vault.
pub const VAULT_IDENTITY: &str = "vault_default";

/// The part of a task's `vault` block that servers read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VaultUse {
    pub role: String,
    pub namespace: String,
    pub policies: Vec<String>,
}

impl Job {
    /// A submitted job carries a Vault token under this name. Admitting the job removes it.
    pub const VAULT_TOKEN: &str = "VaultToken";

    pub fn submitters_vault_token(&self) -> Option<&str> {
        self.extra.get(Self::VAULT_TOKEN)?.as_str()
    }
}

impl Task {
    pub fn vault(&self) -> Option<VaultUse> {
        from_json(self.extra.get("Vault")?.clone()).ok()
    }

    /// Its `vault` block, if it is the servers that get its token.
    pub fn derived_vault(&self) -> Option<VaultUse> {
        self.vault().filter(|_| self.identity(VAULT_IDENTITY).is_none())
    }
}

/// A token that was made for a task, and has yet to be revoked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VaultAccessor {
    /// Names the token to Vault, and cannot be used as one.
    pub accessor: String,
    /// Unset if the token never reached a task.
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
}
