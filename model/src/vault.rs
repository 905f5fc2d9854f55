//! What jobs ask of Vault, and the tokens that the servers have made for them.

use serde::{Deserialize, Serialize};

use crate::AllocId;

/// The name of the one Vault cluster, and of the one Consul cluster, that servers know.
pub const DEFAULT_CLUSTER: &str = "default";
/// The identity with which a client logs a task in to Vault.
pub const VAULT_IDENTITY: &str = "vault_default";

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
