//! `drover plugin`

use std::collections::BTreeMap;

use anyhow::Result;
use drover_model::{CsiInstance, CsiPluginSummary, NodeId};
use drover_rpc::methods::csi_plugin::PluginView;
use serde_json::json;

use super::alloc;
use super::lookup::{Kind, matching};
use crate::api::{Api, Request};
use crate::format::Format;
use crate::table::{Table, is_verbose, joined, short};

const PLUGINS: Kind = Kind {
    noun: "plugin",
    list: &["plugins"],
    key: "ID",
    label: "Provider",
    lister: "plugin status",
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the plugins, or show one. -verbose adds what each instance can do
    Status {
        /// Its ID, or the start of it
        plugin: Option<String>,
        /// The kind of plugin
        #[arg(long = "type", value_name = "TYPE", default_value = "csi", value_parser = ["csi"])]
        _kind: String,
        /// Leave out all but the plugin's own fields
        #[arg(long)]
        short: bool,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Status { plugin, short, format, .. } = self;
        let Some(prefix) = plugin else { return format.show(list(api).read()?, print_list) };
        format.show(api.at(&["plugin", "csi", &find(api, &prefix)?]).read()?, |it| print(it, short))
    }
}

fn list(api: &Api) -> Request<'_> {
    api.at(PLUGINS.list).with("type", "csi")
}

/// The whole ID of the plugin that starts with `prefix`.
pub fn find(api: &Api, prefix: &str) -> Result<String> {
    let all: Vec<CsiPluginSummary> = list(api).with("prefix", prefix).get()?;
    let id = |plugin: &CsiPluginSummary| plugin.id.to_string();
    Ok(id(&PLUGINS.only(matching(all, prefix, id), prefix, id)?))
}

pub fn share(healthy: u32, expected: u32) -> String {
    format!("{healthy} of {expected}")
}

fn print_list(plugins: Vec<CsiPluginSummary>) -> Result<()> {
    let mut table = Table::new(["ID", "Provider", "Healthy Controllers", "Healthy Nodes"]);
    for it in plugins {
        let controllers = share(it.controllers_healthy, it.controllers_expected);
        table.row([
            &it.id,
            &it.provider,
            &controllers,
            &share(it.nodes_healthy, it.nodes_expected),
        ]);
    }
    table.print_or("No plugins")
}

fn print(view: PluginView, is_short: bool) -> Result<()> {
    let it = &view.summary;
    Table::fields([
        ("ID", &it.id),
        ("Provider", &it.provider),
        ("Version", &it.version),
        ("Healthy Controllers", &share(it.controllers_healthy, it.controllers_expected)),
        ("Healthy Nodes", &share(it.nodes_healthy, it.nodes_expected)),
    ])
    .print()?;
    if is_short {
        return Ok(());
    }
    instances(&view.controllers).print_under("Controllers")?;
    instances(&view.nodes).print_under("Nodes")?;
    alloc::table(view.allocations).print_under("Allocations")
}

fn instances(all: &BTreeMap<NodeId, CsiInstance>) -> Table<4> {
    let mut table = Table::new(["Node ID", "Alloc ID", "Healthy", "Description"]);
    for (node, it) in all {
        table.row([&short(node), &short(it.alloc_id), &it.healthy, &it.health_description]);
    }
    if is_verbose() {
        table.add_column("Supports", all.values().map(capabilities));
    }
    table
}

fn capabilities(instance: &CsiInstance) -> String {
    let infos = [json!(instance.controller_info), json!(instance.node_info)];
    let fields = infos.iter().filter_map(|info| info.as_object()).flatten();
    joined(fields.filter(|(_, on)| **on == true).filter_map(|(it, _)| it.strip_prefix("Supports")))
}
