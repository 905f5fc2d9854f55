//! The local agent's own services and checks.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Consul, ConsulError};
use crate::http::escape;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CheckState {
    /// `passing`, `warning` or `critical`.
    pub status: String,
    /// Empty until the check has run.
    pub output: String,
}

impl Consul {
    pub async fn describe_agent(&self) -> Result<Value, ConsulError> {
        self.get("agent/self").await
    }

    /// By ID.
    pub async fn local_services(&self) -> Result<BTreeMap<String, Value>, ConsulError> {
        self.get("agent/services").await
    }

    /// By ID.
    pub async fn local_checks(&self) -> Result<BTreeMap<String, CheckState>, ConsulError> {
        self.get("agent/checks").await
    }

    /// A check that it had before keeps its status.
    pub async fn register(&self, service: &Value) -> Result<(), ConsulError> {
        self.put("agent/service/register?replace-existing-checks=true", service).await
    }

    pub async fn deregister(&self, id: &str) -> Result<(), ConsulError> {
        self.put(&format!("agent/service/deregister/{}", escape(id)), &Value::Null).await
    }

    /// Sets a check that has a TTL.
    pub async fn update_check(&self, id: &str, state: &CheckState) -> Result<(), ConsulError> {
        let body = json!({"Status": state.status, "Output": state.output});
        self.put(&format!("agent/check/update/{}", escape(id)), &body).await
    }
}
