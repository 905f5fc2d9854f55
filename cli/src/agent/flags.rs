//! The agent's flags, which override its configuration files.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use drover_config::{self as config, AgentConfig, Loaded, LogLevel, Port};
use drover_discovery::{TemplateError, expand_templates};

use crate::enrolment::Enrolment;
use crate::flags::key_value;

#[derive(clap::Args, Default)]
pub struct Flags {
    /// A configuration file, or a directory of them; repeatable
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// Be a server and a worker on loopback, and leave nothing behind
    #[arg(long)]
    pub(super) dev: bool,
    /// Where the agent keeps its state
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The address to listen on
    #[arg(long, value_name = "ADDR")]
    bind: Option<String>,
    /// The agent's name, if not the host's
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The agent's region
    #[arg(long)]
    region: Option<String>,
    /// The agent's datacenter
    #[arg(long)]
    dc: Option<String>,
    /// trace, debug, info, warn, error or off
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LogLevel>,
    /// Log JSON lines
    #[arg(long)]
    log_json: bool,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    worker: WorkerFlags,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Server")]
struct ServerFlags {
    /// Run a server
    #[arg(long)]
    server: bool,
    /// How many servers found the cluster
    #[arg(long, value_name = "N")]
    bootstrap_expect: Option<usize>,
    /// A gossip address to join at start; repeatable
    #[arg(long, value_name = "ADDR")]
    join: Vec<String>,
    /// A gossip address to try until it answers; repeatable
    #[arg(long, value_name = "ADDR")]
    retry_join: Vec<String>,
    /// The gossip key, in base64
    #[arg(long, value_name = "KEY")]
    encrypt: Option<String>,
    /// Enforce ACLs
    #[arg(long)]
    acl_enabled: bool,
    /// Which of http, rpc and serf may be open beyond loopback, with commas between
    #[arg(long, value_name = "PORTS", value_delimiter = ',')]
    allow_open_ports: Vec<Port>,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Worker")]
struct WorkerFlags {
    /// Run the built-in worker
    #[arg(long)]
    client: bool,
    /// The servers' RPC addresses, with commas between
    #[arg(long, value_name = "ADDRS", value_delimiter = ',')]
    servers: Vec<String>,
    /// The node's class
    #[arg(long, value_name = "CLASS")]
    node_class: Option<String>,
    /// The node's pool
    #[arg(long, value_name = "POOL")]
    node_pool: Option<String>,
    /// Metadata of the node; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    meta: Vec<(String, String)>,
    /// The interface whose address tasks get
    #[arg(long, value_name = "NAME")]
    network_interface: Option<String>,
}

impl Flags {
    /// No flag but `-config`.
    pub fn only(config: Vec<PathBuf>) -> Self {
        Self { config, ..Self::default() }
    }

    /// Reads the files, applies the flags and checks the result.
    ///
    /// `scratch` is the data directory if neither names one.
    pub fn load(&self, scratch: Option<PathBuf>) -> Result<Loaded> {
        let base = if self.dev { AgentConfig::dev() } else { AgentConfig::default() };
        let mut loaded =
            config::load_onto(AgentConfig { data_dir: scratch, ..base }, &self.config)?;
        self.apply(&mut loaded.config)?;
        // As in Nomad, so that the token need not be in a file.
        let vault = &mut loaded.config.vault;
        if vault.token.is_none() && vault.address.is_some() {
            let token = std::env::var("VAULT_TOKEN").ok().filter(|token| !token.is_empty());
            vault.token = token.map(config::VaultToken);
        }
        match expand_templates(&mut loaded.config) {
            // A file may be checked on one machine and meant for another.
            Err(error @ TemplateError::Unmet { .. }) => loaded.warnings.push(error.to_string()),
            outcome => outcome?,
        }
        loaded.config.validate()?;
        // A machine that `drover cluster` has set up keeps its peers in its data directory.
        let enrolment =
            loaded.config.data_dir.as_deref().and_then(|dir| Enrolment::load(dir).ok()?);
        let isolation = loaded.config.isolation_warning().filter(|_| enrolment.is_none());
        loaded.warnings.extend(isolation.map(str::to_owned));
        Ok(loaded)
    }

    fn apply(&self, config: &mut AgentConfig) -> Result<()> {
        let data_dir = self.data_dir.as_ref().map(path::absolute).transpose();
        set(&mut config.data_dir, &data_dir.context("cannot use -data-dir")?);
        set(&mut config.bind_addr, &self.bind);
        set(&mut config.name, &self.node);
        set(&mut config.region, &self.region);
        set(&mut config.datacenter, &self.dc);
        set(&mut config.log_level, &self.log_level);
        config.log_json |= self.log_json;

        let (server, flags) = (&mut config.server, &self.server);
        server.enabled |= flags.server;
        config.acl.enabled |= flags.acl_enabled;
        set(&mut server.bootstrap_expect, &flags.bootstrap_expect);
        set(&mut server.encrypt, &flags.encrypt);
        server.allow_open_ports.extend(&flags.allow_open_ports);
        server.server_join.start_join.extend_from_slice(&flags.join);
        // As in Nomad, an agent that is no server takes these for the servers' RPC addresses.
        let retry_join = match server.enabled {
            true => &mut server.server_join.retry_join,
            false => &mut config.client.server_join.retry_join,
        };
        retry_join.extend_from_slice(&flags.retry_join);

        let (client, flags) = (&mut config.client, &self.worker);
        client.enabled |= flags.client;
        client.servers.extend_from_slice(&flags.servers);
        client.meta.extend(flags.meta.iter().cloned());
        set(&mut client.node_class, &flags.node_class);
        set(&mut client.node_pool, &flags.node_pool);
        set(&mut client.network_interface, &flags.network_interface);
        Ok(())
    }
}

fn set<T: Clone>(setting: &mut impl From<T>, flag: &Option<T>) {
    if let Some(value) = flag {
        *setting = From::from(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::{Cli, Command};

    const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/config");

    fn load(sample: Option<&str>, flags: &str) -> Loaded {
        let config = sample.map(|name| format!("--config={SAMPLES}/{name}"));
        let args = ["drover", "agent"].into_iter().chain(config.as_deref());
        let Command::Agent(flags) = Cli::parse_from(args.chain(flags.split_whitespace())).command
        else {
            panic!("not the agent");
        };
        flags.load(Some("/scratch".into())).unwrap()
    }

    #[test]
    fn the_samples_load_without_warnings() {
        for sample in ["server.hcl", "worker.hcl"] {
            assert_eq!(load(Some(sample), "").warnings, [""; 0], "{sample}");
        }
    }

    #[test]
    fn flags_override_files() {
        let flags = "--bootstrap-expect=5 --data-dir=/d --client --servers=a,b --meta=rack=r1";
        let AgentConfig { data_dir, server, client, .. } = load(Some("server.hcl"), flags).config;
        assert_eq!((data_dir, server.bootstrap_expect), (Some("/d".into()), 5));
        assert!(server.enabled && client.enabled);
        assert_eq!(client.servers, ["a", "b"]);
        assert_eq!(client.meta["rack"], "r1");
    }

    #[test]
    fn dev_uses_the_scratch_directory_unless_it_is_given_one() {
        assert_eq!(load(None, "--dev").config.data_dir, Some("/scratch".into()));
        let config = load(Some("server.hcl"), "--dev").config;
        assert_eq!(config.data_dir, Some("/var/lib/drover".into()));
        assert!(config.client.enabled);
    }

    #[test]
    fn retry_join_goes_to_the_part_that_runs() {
        let server = load(None, "--server --retry-join=a").config;
        assert_eq!(server.server.server_join.retry_join, ["a"]);
        let worker = load(None, "--client --retry-join=a").config;
        assert_eq!(worker.client.server_join.retry_join, ["a"]);
    }
}
