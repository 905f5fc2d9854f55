//! A task, and the blocks inside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Affinity, Constraint, RestartPolicy};
use crate::keyword::keywords;
use crate::{DeviceRequest, Extra, Span};

keywords! {
    Hook "invalid lifecycle hook:" {
        Prestart = "prestart",
        Poststart = "poststart",
        Poststop = "poststop",
    }

    ServiceProvider "Service provider must be \"consul\", or \"nomad\"; not" {
        Consul = "consul",
        Nomad = "nomad",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Task {
    pub name: String,
    pub driver: String,
    pub user: String,
    /// The driver's settings, which only the client can check.
    pub config: Extra,
    pub env: BTreeMap<String, String>,
    pub meta: BTreeMap<String, String>,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub services: Vec<Service>,
    pub resources: Resources,
    pub restart_policy: RestartPolicy,
    pub lifecycle: Option<Lifecycle>,
    pub leader: bool,
    pub kill_signal: String,
    pub kill_timeout: Span,
    pub shutdown_delay: Span,
    /// Never optional: a stock client panics without it.
    pub log_config: LogConfig,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(rename = "CPU")]
    pub cpu_mhz: i64,
    /// Whole cores, in place of `cpu_mhz`.
    #[serde(rename = "Cores")]
    pub cores: u16,
    #[serde(rename = "MemoryMB")]
    pub memory_mb: i64,
    #[serde(rename = "MemoryMaxMB")]
    pub memory_max_mb: i64,
    #[serde(rename = "Devices", skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceRequest>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Resources {
    /// The size of the secrets directory, if the task sets one. It is memory beside `memory_mb`.
    pub fn secrets_mb(&self) -> i64 {
        self.extra.get("SecretsMB").and_then(|mb| mb.as_i64()).unwrap_or(0).max(0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Lifecycle {
    pub hook: Hook,
    pub sidecar: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct LogConfig {
    pub max_files: u32,
    #[serde(rename = "MaxFileSizeMB")]
    pub max_file_size_mb: u32,
    pub disabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Service {
    pub name: String,
    pub provider: ServiceProvider,
    pub port_label: String,
    #[serde(flatten)]
    pub extra: Extra,
}
