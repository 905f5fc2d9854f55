//! `drover node`

mod drain;
mod meta;
mod pool;
mod status;

use anyhow::{Context, Result};
use drover_model::Eligibility;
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
}

#[derive(clap::Args, Default)]
pub struct Selector {
    /// The node's ID, or the start of it
    node: Option<String>,
    /// The node of the agent that is asked
    #[arg(long = "self", conflicts_with = "node")]
    own: bool,
}

impl Selector {
    fn prefix(&self, api: &Api) -> Result<Option<String>> {
        if !self.own {
            return self.node.as_ref().map(|prefix| NODES.id(api, prefix)).transpose();
        }
        let about = api.at(&["agent", "self"]).read()?.json;
        let id = about["stats"]["client"]["node_id"].as_str();
        Ok(Some(id.context("that agent is only a server; name a node in place of -self")?.into()))
    }

    fn id(&self, api: &Api) -> Result<String> {
        self.prefix(api)?.context("name a node, or pass -self; `drover node status` lists them")
    }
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
        }
    }
}
