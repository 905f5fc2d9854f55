//! Entries of the service registry.

use serde::{Deserialize, Serialize};

use crate::{AllocId, Index, JobId, Namespace, NodeId, ServiceHealth, ServiceId, ServiceName};

/// One instance of a service. It belongs to its allocation, and ends with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ServiceRegistration {
    #[serde(rename = "ID")]
    pub id: ServiceId,
    pub service_name: ServiceName,
    pub namespace: Namespace,
    #[serde(rename = "NodeID")]
    pub node_id: NodeId,
    pub datacenter: String,
    #[serde(rename = "JobID")]
    pub job_id: JobId,
    #[serde(rename = "AllocID")]
    pub alloc_id: AllocId,
    pub tags: Vec<String>,
    pub address: String,
    pub port: i32,
    /// `None` if it has no checks, or they do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<ServiceHealth>,
    /// Lookups leave it out, because of its health and that of the service's other instances.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
    /// It has checks, and was registered with a canary's tags in place of the usual ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_canary_tags: bool,
    pub create_index: Index,
    pub modify_index: Index,
}

impl ServiceRegistration {
    pub fn validate(&self) -> Result<(), String> {
        let required = [
            (self.id.is_empty(), "ID"),
            (self.service_name.is_empty(), "ServiceName"),
            (self.alloc_id.is_unset(), "AllocID"),
        ];
        match required.iter().find(|(missing, _)| *missing) {
            Some((_, field)) => Err(format!("missing {field} for service registration")),
            None => Ok(()),
        }
    }
}
