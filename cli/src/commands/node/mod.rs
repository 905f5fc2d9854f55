//! `drover node`

mod drain;
mod identity;
mod meta;
mod pool;
mod purge;
mod status;

use anyhow::{Context, Result, ensure};
use drover_model::{Eligibility, NodeId};
use drover_rpc::methods::node::NodeStub;
use serde_json::json;

pub(super) use self::status::Status;
use super::lookup::Kind;
use crate::api::Api;
use crate::table::short;
use crate::terminal::say;

pub(super) const NODES: Kind =
    Kind { noun: "node", list: &["nodes"], key: "ID", label: "Name", lister: "node status" };

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, or show one
    Status(Status),
    /// Move all work off a node, or stop doing so
    Drain(drain::Drain),
    /// Let new work onto a node, or keep it off
    #[command(group = clap::ArgGroup::new("change").required(true))]
    Eligibility {
        #[command(flatten)]
        node: Selector,
        /// Let new work on
        #[arg(long, group = "change")]
        enable: bool,
        /// Keep new work off. What runs there goes on
        #[arg(long, group = "change")]
        disable: bool,
    },
    /// Keep some nodes for some jobs
    #[command(subcommand)]
    Pool(pool::Command),
    /// Read and change a node's metadata
    #[command(subcommand)]
    Meta(meta::Command),
    /// Forget a node that is gone for good
    Purge(purge::Purge),
    /// Read and renew the identity by which a node proves who it is
    #[command(subcommand)]
    Identity(identity::Identity),
    /// Let a new node register
    #[command(subcommand)]
    Intro(identity::Intro),
    /// List or replace the servers that the agent's own node knows
    #[command(group = clap::ArgGroup::new("action").required(true))]
    Config {
        /// List their RPC addresses
        #[arg(long, group = "action")]
        servers: bool,
        /// Replace them, on a stock client
        #[arg(long, group = "action", requires = "addresses")]
        update_servers: bool,
        /// With -update-servers, all of their RPC addresses
        #[arg(value_name = "ADDR", conflicts_with = "servers")]
        addresses: Vec<String>,
    },
}

#[derive(clap::Args, Default)]
pub struct Selector {
    /// The node's name, its ID, or the start of its ID
    node: Option<String>,
    /// The node of the agent that is asked
    #[arg(long = "self", conflicts_with = "node")]
    own: bool,
}

impl Selector {
    fn prefix(&self, api: &Api) -> Result<Option<String>> {
        if !self.own {
            return self.node.as_ref().map(|given| find(api, given)).transpose();
        }
        let about = api.first_agent().at(&["agent", "self"]).read()?.json;
        let id = about["stats"]["client"]["node_id"].as_str();
        Ok(Some(id.context("that agent is only a server; name a node in place of -self")?.into()))
    }

    fn id(&self, api: &Api) -> Result<String> {
        self.prefix(api)?.context("name a node, or pass -self; `drover node status` lists them")
    }

    /// Whether the user gave only the start of its ID, which is easy to get wrong.
    fn abbreviates(&self, id: &str, name: &str) -> bool {
        self.node.as_ref().is_some_and(|given| given != id && given != name)
    }
}

/// The ID of the node that has this name, or else whose ID starts with it.
pub(super) fn find(api: &Api, given: &str) -> Result<String> {
    if given.parse::<NodeId>().is_err()
        && let Some(id) = named(api, given)?
    {
        return Ok(id);
    }
    let could_be_id = given.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    ensure!(could_be_id, "no node is named {given:?}; `drover node status` lists them");
    NODES.id(api, given)
}

/// The ID of the node with this whole name. It is an error if several have it.
pub(super) fn named(api: &Api, name: &str) -> Result<Option<String>> {
    let filter = format!("Name == {}", json!(name));
    let nodes: Vec<NodeStub> = api.at(NODES.list).with("filter", filter).get()?;
    if nodes.is_empty() {
        return Ok(None);
    }
    let describe = |node: &NodeStub| format!("{}  {}  {}", node.id, node.datacenter, node.status);
    Ok(Some(NODES.only(nodes, name, describe)?.id.to_string()))
}

fn configure(api: &Api, new: &[String]) -> Result<()> {
    let servers = api.at(&["agent", "servers"]);
    if new.is_empty() {
        return servers.get::<Vec<String>>()?.iter().try_for_each(|address| say!("{address}"));
    }
    new.iter().fold(servers, |request, address| request.with("address", address)).put(None)?;
    say!("The node's servers are replaced")
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Status(status) => status.run(api),
            Self::Drain(drain) => drain.run(api),
            Self::Eligibility { node, enable, .. } => {
                let id = node.id(api)?;
                let state = if enable { Eligibility::Eligible } else { Eligibility::Ineligible };
                api.at(&["node", &id, "eligibility"])
                    .put(Some(&json!({ "Eligibility": state })))?;
                say!("Node {} is {state} for new work", short(id))
            }
            Self::Pool(pool) => pool.run(api),
            Self::Meta(meta) => meta.run(api),
            Self::Purge(purge) => purge.run(api),
            Self::Identity(identity) => identity.run(api),
            Self::Intro(intro) => intro.run(api),
            Self::Config { addresses, .. } => configure(&api.first_agent(), &addresses),
        }
    }
}
