//! `drover node meta`

use std::collections::BTreeMap;

use anyhow::Result;
use drover_rpc::methods::client::NodeMeta;
use serde_json::json;

use crate::api::{Api, Reply, Request};
use crate::flags::key_value;
use crate::format::Format;
use crate::table::Table;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a node's metadata, and where each key comes from
    Read {
        #[command(flatten)]
        node: OnNode,
        #[command(flatten)]
        format: Format,
    },
    /// Set or remove keys, without restarting the node
    Apply {
        #[command(flatten)]
        node: OnNode,
        /// The keys to set
        #[arg(value_name = "KEY=VALUE", value_parser = key_value, required_unless_present = "unset")]
        set: Vec<(String, String)>,
        /// The keys to remove, with commas between
        #[arg(long, value_name = "KEYS", value_delimiter = ',')]
        unset: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct OnNode {
    /// The node's name or ID, if it is not that of the agent that is asked
    #[arg(long, value_name = "ID")]
    node_id: Option<String>,
}

impl OnNode {
    fn call(self, api: &Api, call: impl FnOnce(Request) -> Result<Reply>) -> Result<Reply> {
        let route = &["client", "metadata"];
        match self.node_id {
            Some(given) => call(api.at(route).with("node_id", super::find(api, &given)?)),
            None => call(api.first_agent().at(route)),
        }
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Read { node, format } => format.show(node.call(api, |it| it.read())?, print),
            Self::Apply { node, set, unset } => {
                let set = set.into_iter().map(|(key, value)| (key, Some(value)));
                let meta = BTreeMap::from_iter(unset.into_iter().map(|key| (key, None)).chain(set));
                node.call(api, |it| it.put(Some(&json!({ "Meta": meta }))))?;
                say!("Changed {}", terminal::Count(meta.len(), "key"))
            }
        }
    }
}

fn print(NodeMeta { meta, dynamic, .. }: NodeMeta) -> Result<()> {
    let mut table = Table::new(["Key", "Value", "Source"]);
    for (key, value) in &meta {
        table.row([key, value, &if dynamic.contains_key(key) { "applied" } else { "configured" }]);
    }
    table.print_or("No metadata")
}
