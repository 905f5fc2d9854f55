//! `drover operator raft`

use std::path::PathBuf;

use anyhow::{Context, Result};
use drover_config::{self as config, AgentConfig, KeyringConfig};
use drover_rpc::methods::operator::{RaftConfiguration, Transferred};
use drover_server::Recovery;

use crate::api::{Api, Request};
use crate::commands::ApiCommand;
use crate::format::Format;
use crate::table::Table;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers that hold the replicated log
    ListPeers(ApiCommand<ListPeers>),
    /// Take a server that is gone for good out of the quorum
    RemovePeer(ApiCommand<Peer>),
    /// Make another server the leader
    TransferLeadership(ApiCommand<Peer>),
    /// Make a stopped server a cluster of its own, after the quorum is lost for good
    Recover(StoppedServer),
    /// Let a stopped server vote although its data is a copy, which may lack writes
    TrustCopy(StoppedServer),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::ListPeers(command) => command.run(ListPeers::run),
            Self::RemovePeer(command) => command.run(Peer::remove),
            Self::TransferLeadership(command) => command.run(Peer::transfer_leadership),
            Self::Recover(server) => server.recover(),
            Self::TrustCopy(server) => server.trust_copy(),
        }
    }
}

#[derive(clap::Args)]
pub struct ListPeers {
    /// Let any server answer, as is needed when there is no leader
    #[arg(long)]
    stale: bool,
    #[command(flatten)]
    format: Format,
}

impl ListPeers {
    fn run(self, api: &Api) -> Result<()> {
        let request = api.at(&["operator", "raft", "configuration"]);
        let reply = request.switch("stale", self.stale).read()?;
        if self.format.wants_data() {
            return self.format.print(&reply.json["Servers"]);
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
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Peer {
    /// The server's ID, from list-peers
    #[arg(long, value_name = "ID")]
    peer_id: Option<String>,
    /// Or its address, from list-peers
    #[arg(long, value_name = "ADDR")]
    peer_address: Option<String>,
}

impl Peer {
    fn at<'a>(self, api: &'a Api, route: &str) -> Request<'a> {
        let request = api.at(&["operator", "raft", route]);
        request.optional("id", self.peer_id).optional("address", self.peer_address)
    }

    fn remove(self, api: &Api) -> Result<()> {
        self.at(api, "peer").delete()?;
        say!("The server is removed")
    }

    fn transfer_leadership(self, api: &Api) -> Result<()> {
        let Transferred { to, noop, .. } =
            self.at(api, "transfer-leadership").put(None)?.decode()?;
        say!("The server at {} {} the leader", to.address, if noop { "was already" } else { "is" })
    }
}

#[derive(clap::Args)]
pub struct StoppedServer {
    /// The server's configuration, which names its data directory; repeatable
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// The server's data directory
    #[arg(long, value_name = "DIR", required_unless_present = "config")]
    data_dir: Option<PathBuf>,
    /// The server's key file, if it has one and the configuration does not name it
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
}

impl StoppedServer {
    fn data_dir(&self) -> Result<(PathBuf, KeyringConfig)> {
        let AgentConfig { data_dir, mut keyring, .. } = config::load(&self.config)?.config;
        keyring.key_file = self.key_file.clone().or(keyring.key_file);
        let data_dir = self.data_dir.clone().or(data_dir);
        Ok((data_dir.context("the configuration has no data_dir; pass -data-dir")?, keyring))
    }

    fn trust_copy(self) -> Result<()> {
        let (data_dir, keyring) = self.data_dir()?;
        if !self.yes {
            terminal::confirm(
                "Any write since the copy was made may be lost, unless a running server has it.",
            )?;
        }
        if drover_server::trust_copy(&data_dir, &keyring)? {
            say!("This server votes once it is started.")
        } else {
            say!("This server's data is not a copy. Nothing was changed.")
        }
    }

    fn recover(self) -> Result<()> {
        let (data_dir, keyring) = self.data_dir()?;
        let recovery = Recovery::prepare(&data_dir, &keyring)?;
        terminal::paragraph(&recovery)?;
        if !self.yes {
            terminal::confirm("\nThis cannot be undone.")?;
        }
        recovery.commit()?;
        say!("Recovered. Start this server, then join others to it with empty data directories.")
    }
}
