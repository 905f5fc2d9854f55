//! The `consul` block.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use drover_model::IdentityDefaults;

use super::read::Setting::Set;
use super::read::{Field, Outcome, Section, Unused};
use super::secrets::{default_cluster, identity};
use super::settings::field;
use crate::hcl1::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsulConfig {
    /// Whether the configuration has the block. Without it, the agent never calls Consul.
    pub is_present: bool,
    /// `None` leaves this and the next settings to the environment, and then to Consul's defaults.
    pub address: Option<String>,
    pub token: Option<Credential>,
    /// `user:password`.
    pub auth: Option<Credential>,
    pub ssl: Option<bool>,
    pub verify_ssl: Option<bool>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub timeout: Duration,
    pub auto_advertise: bool,
    pub server_auto_join: bool,
    pub client_auto_join: bool,
    pub server_service_name: String,
    pub server_http_check_name: String,
    pub server_rpc_check_name: String,
    pub server_serf_check_name: String,
    /// For a Consul agent that cannot reach the addresses on which the server listens.
    pub checks_use_advertise: bool,
    pub tags: Vec<String>,
    pub service_identity: Option<IdentityDefaults>,
    pub task_identity: Option<IdentityDefaults>,
}

impl Default for ConsulConfig {
    fn default() -> Self {
        Self {
            is_present: false,
            address: None,
            token: None,
            auth: None,
            ssl: None,
            verify_ssl: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            timeout: Duration::from_secs(5),
            auto_advertise: true,
            server_auto_join: true,
            client_auto_join: true,
            server_service_name: "nomad".to_owned(),
            server_http_check_name: "Nomad Server HTTP Check".to_owned(),
            server_rpc_check_name: "Nomad Server RPC Check".to_owned(),
            server_serf_check_name: "Nomad Server Serf Check".to_owned(),
            checks_use_advertise: false,
            tags: Vec::new(),
            service_identity: None,
            task_identity: None,
        }
    }
}

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credential(pub String);

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl Field for Credential {
    fn absorb(&mut self, value: &Value) -> Outcome {
        self.0.absorb(value)
    }
}

pub(super) const CONSUL: Section = Section {
    honoured: &[
        ("name", Set(default_cluster)),
        field!(consul / address),
        field!(consul / token),
        field!(consul / auth),
        field!(consul / ssl),
        field!(consul / verify_ssl),
        field!(consul / ca_file),
        field!(consul / cert_file),
        field!(consul / key_file),
        field!(consul / timeout),
        field!(consul / auto_advertise),
        field!(consul / server_auto_join),
        field!(consul / client_auto_join),
        field!(consul / server_service_name),
        field!(consul / server_http_check_name),
        field!(consul / server_rpc_check_name),
        field!(consul / server_serf_check_name),
        field!(consul / checks_use_advertise),
        field!(consul / tags, add_tags),
        field!(consul / service_identity, identity),
        field!(consul / task_identity, identity),
    ],
    unused: Unused::AllOthers,
};

fn add_tags(tags: &mut Vec<String>, value: &Value) -> Outcome {
    tags.extend(value.texts()?.into_iter().map(str::to_owned));
    Ok(())
}
