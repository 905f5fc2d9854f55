//! `drover operator`

use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_jobspec::config;
use drover_rpc::methods::operator::RaftConfiguration;
use drover_server::Recovery;

use crate::api::{Api, Target};
use crate::table::Table;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Inspect and repair the servers' consensus
    #[command(subcommand)]
    Raft(Raft),
    /// Look after the servers' gossip
    #[command(subcommand)]
    Gossip(Gossip),
    /// Back the cluster up, and restore it
    #[command(subcommand)]
    Snapshot(super::snapshot::Command),
    /// Turn a snapshot of Nomad into a server's data directory
    Import(super::import::Import),
}

#[derive(clap::Subcommand)]
pub enum Raft {
    /// List the servers that hold the replicated log
    ListPeers {
        /// Let any server answer, as is needed when there is no leader
        #[arg(long)]
        stale: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Box<Target>,
    },
    /// Make a stopped server a cluster of its own, after the quorum is lost for good
    Recover(Recover),
}

#[derive(clap::Subcommand)]
pub enum Gossip {
    /// Work with the keys that encrypt gossip
    #[command(subcommand)]
    Keyring(Keyring),
}

#[derive(clap::Subcommand)]
pub enum Keyring {
    /// Print a fresh key for server.encrypt
    Generate,
}

#[derive(clap::Args)]
pub struct Recover {
    /// The server's configuration, which names its data directory; repeatable
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// The server's data directory
    #[arg(long, value_name = "DIR", required_unless_present = "config")]
    data_dir: Option<PathBuf>,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Raft(Raft::ListPeers { stale, json, target }) => {
                list_peers(&target.connect()?, stale, json)
            }
            Self::Raft(Raft::Recover(recover)) => recover.run(),
            Self::Snapshot(command) => command.run(),
            Self::Import(import) => import.run(),
            Self::Gossip(Gossip::Keyring(Keyring::Generate)) => {
                terminal::line(&BASE64_STANDARD.encode(rand::random::<[u8; 32]>()))
            }
        }
    }
}

fn list_peers(api: &Api, stale: bool, json: bool) -> Result<()> {
    let reply = api.at(&["operator", "raft", "configuration"]).switch("stale", stale).read()?;
    if json {
        return terminal::json(&reply.json["Servers"]);
    }
    let RaftConfiguration { mut servers } = reply.decode()?;
    servers.sort_by(|one, other| one.node.cmp(&other.node));
    let mut table = Table::new(["Node", "ID", "Address", "State", "Voter"]);
    for server in servers {
        let state = if server.leader { "leader" } else { "follower" };
        table.row([&server.node, &server.id, &server.address, &state, &server.voter]);
    }
    table.print()
}

impl Recover {
    fn run(self) -> Result<()> {
        let configured = config::load(&self.config)?.config.data_dir;
        let data_dir = (self.data_dir.or(configured))
            .context("the configuration has no data_dir; pass -data-dir")?;
        let recovery = Recovery::prepare(&data_dir)?;
        terminal::paragraph(&recovery)?;
        if !self.yes {
            terminal::confirm("\nThis cannot be undone.")?;
        }
        recovery.commit()?;
        say!("Recovered. Start this server, then join others to it with empty data directories.")
    }
}
