//! `drover agent-info`, `monitor` and `operator metrics`

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use ureq::http::Method;

use super::{alloc, node};
use crate::api::Api;
use crate::format::Format;
use crate::table::Table;
use crate::terminal::OutputStream;

#[derive(clap::Args)]
pub struct Info {
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct About {
    stats: BTreeMap<String, BTreeMap<String, String>>,
}

impl Info {
    pub fn run(self, api: &Api) -> Result<()> {
        self.format.show(api.first_agent().at(&["agent", "self"]).read()?, |About { stats }| {
            let named = |(part, stats): (String, BTreeMap<_, _>)| {
                stats.into_iter().map(move |(name, value)| (format!("{part}.{name}"), value))
            };
            Table::pairs(stats.into_iter().flat_map(named)).print()
        })
    }
}

#[derive(clap::Args)]
pub struct Metrics {
    /// Print Prometheus's text, and not JSON
    #[arg(long = "format", value_name = "FORMAT", value_parser = ["prometheus"])]
    text: Option<String>,
    /// JSON is always indented, but scripts pass this
    #[arg(long = "pretty", hide = true)]
    _pretty: bool,
    #[command(flatten)]
    format: Format,
}

impl Metrics {
    pub fn run(self, api: &Api) -> Result<()> {
        let api = api.first_agent();
        let metrics = api.at(&["metrics"]);
        match self.text {
            Some(text) => {
                OutputStream::stdout().copy(metrics.with("format", text).open(Method::GET, ())?)
            }
            None => self.format.print(&metrics.read()?.json),
        }
    }
}

#[derive(clap::Args)]
pub struct Monitor {
    /// trace, debug, info, warn or error
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// Follow this node's log, by its name or ID, and not that of the agent that is asked
    #[arg(long, value_name = "ID")]
    node_id: Option<String>,
    /// Follow this server's log, by its name or as `leader`
    #[arg(long, value_name = "NAME", conflicts_with = "node_id")]
    server_id: Option<String>,
    /// Say which line of the source wrote each line
    #[arg(long)]
    log_include_location: bool,
    /// Print JSON lines
    #[arg(long)]
    json: bool,
}

impl Monitor {
    pub fn run(self, api: &Api) -> Result<()> {
        let node = self.node_id.map(|given| node::find(api, &given)).transpose()?;
        let is_own = node.is_none() && self.server_id.is_none();
        let api = if is_own { api.first_agent() } else { api.clone() };
        let log = (api.at(&["agent", "monitor"]).optional("log_level", self.log_level))
            .optional("node_id", node)
            .optional("server_id", self.server_id)
            .switch("log_include_location", self.log_include_location)
            .switch("log_json", self.json);
        alloc::print_frames(log, OutputStream::stdout())
    }
}
