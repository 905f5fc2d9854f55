//! Where an agent's files go, and what its configuration says.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use drover_config::Ports;
use drover_server::EmptyDataDir;

use super::machine::MachineFlags;
use crate::enrolment::{CA_FILE, CERT_FILE, KEY_FILE};
use crate::output::{self, PRIVATE};

const HEADER: &str =
    "# Written by `drover cluster`. Put settings of your own in another file of this directory.\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Server,
    Worker,
    NomadClient,
}

pub struct Layout {
    pub agent: Agent,
    pub config_dir: PathBuf,
    pub data_dir: PathBuf,
    /// Whether these are the directories that the systemd units use.
    pub is_standard: bool,
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Worker => "worker",
            Self::NomadClient => "client",
        }
    }
}

impl Layout {
    /// Fails if the machine has files of an agent that it must not lose.
    pub fn claim(agent: Agent, under: Option<&Path>) -> Result<Self> {
        let (config_dir, data_dir) = match (under, agent) {
            (Some(root), _) => {
                let own = std::path::absolute(root)?.join(agent.name());
                (own.join("config"), own.join("data"))
            }
            (None, Agent::Server) => ("/etc/drover".into(), "/var/lib/drover".into()),
            (None, Agent::Worker) => ("/etc/drover-worker".into(), "/var/lib/drover-worker".into()),
            (None, Agent::NomadClient) => ("/etc/nomad.d".into(), "/opt/nomad/data".into()),
        };
        let layout = Self { agent, config_dir, data_dir, is_standard: under.is_none() };
        if agent == Agent::Server {
            ensure!(
                !layout.data_dir.join(CERT_FILE).exists(),
                "this machine is set up as a server already. To add machines, run `drover cluster \
                 token create`. To start over and lose its data, stop the server and move {} away",
                layout.data_dir.display()
            );
            EmptyDataDir::at(&layout.data_dir)?;
        }
        let file = layout.config_file();
        ensure!(
            !file.exists() || fs::read_to_string(&file).is_ok_and(|text| text.starts_with(HEADER)),
            "{} exists, and `drover cluster` did not write it; move it away first",
            file.display()
        );
        Ok(layout)
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join(format!("{}.hcl", self.agent.name()))
    }

    pub fn key_file(&self) -> PathBuf {
        self.config_dir.join("root.key")
    }

    pub fn configure_server(
        &self,
        flags: &MachineFlags,
        region: &str,
        gossip_key: &str,
    ) -> Result<()> {
        let (Ports { http, rpc, serf }, hosts, key_file) =
            (flags.ports(), &flags.host, self.key_file());
        let own = format!(
            r#"
{}
ports {{
  http = {http}
  rpc  = {rpc}
  serf = {serf}
}}

server {{
  enabled = true
  encrypt = {gossip_key:?}
}}

acl {{
  enabled      = true
  enforce_node = true
}}

keyring "aead" {{
  key_file = {key_file:?}
}}

# The certificate is for these names too.
ui {{
  allowed_hosts = {hosts:?}
}}
"#,
            advertised(&flags.server_address()?)
        );
        self.write(flags, region, &own)
    }

    pub fn configure_worker(&self, flags: &MachineFlags, region: &str) -> Result<()> {
        let advertise =
            flags.given_address().map(|host| advertised(&host) + "\n").unwrap_or_default();
        let pool = &flags.node_pool;
        let own = match self.agent {
            Agent::NomadClient => "acl {\n  enabled = true\n}",
            _ => {
                "# The docker, podman and exec drivers. They need crun or runc.\n\
                 client {\n  containers {\n    enabled = true\n  }\n}\n\n\
                 # These tasks run without isolation. Whoever can submit a job can run any command here.\n\
                 plugin \"raw_exec\" {\n  config {\n    enabled = true\n  }\n}"
            }
        };
        let client = format!("client {{\n  enabled   = true\n  node_pool = {pool:?}\n}}");
        self.write(flags, region, &format!("\n{advertise}{client}\n\n{own}\n"))
    }

    fn write(&self, flags: &MachineFlags, region: &str, own: &str) -> Result<()> {
        let (name, datacenter, data_dir) = (flags.name()?, &flags.dc, &self.data_dir);
        let bind = flags.bind.map_or("0.0.0.0".to_owned(), |ip| ip.to_string());
        let (ca, cert) = (data_dir.join(CA_FILE), data_dir.join(CERT_FILE));
        let key = self.config_dir.join(KEY_FILE);
        // Browsers and joining machines call the servers. Only other nodes call a node.
        let verify_https_client = self.agent != Agent::Server;
        let text = format!(
            r#"{HEADER}name       = {name:?}
region     = {region:?}
datacenter = {datacenter:?}
data_dir   = {data_dir:?}
bind_addr  = {bind:?}
{own}
tls {{
  http = true
  rpc  = true

  ca_file   = {ca:?}
  cert_file = {cert:?}
  key_file  = {key:?}

  verify_server_hostname = true
  verify_https_client    = {verify_https_client}
}}
"#
        );
        output::replace(&self.config_file(), &text, PRIVATE)
    }
}

fn advertised(host: &str) -> String {
    format!("advertise {{\n  http = {host:?}\n  rpc  = {host:?}\n  serf = {host:?}\n}}\n")
}
