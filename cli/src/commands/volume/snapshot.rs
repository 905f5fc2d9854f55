//! `drover volume snapshot`

use std::collections::BTreeMap;

use anyhow::Result;
use drover_model::Timestamp;
use drover_rpc::methods::csi_volume::Snapshots;
use serde_json::json;

use super::{Found, PLUGIN_TIMEOUT, Secrets};
use crate::api::{Api, Request};
use crate::commands::plugin;
use crate::flags::key_value;
use crate::format::Format;
use crate::table::{Table, size_if_known};
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have the storage system take a snapshot
    Create {
        /// The volume's ID, or the start of it
        volume: String,
        /// The snapshot's name
        name: String,
        /// A setting for the plugin; repeatable
        #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
        parameter: Vec<(String, String)>,
        #[command(flatten)]
        secrets: Secrets,
        #[command(flatten)]
        format: Format,
    },
    /// List the snapshots that a plugin's storage system has
    List {
        /// The plugin's ID, or the start of it
        #[arg(long, value_name = "ID")]
        plugin: String,
        /// List this many at most
        #[arg(long, value_name = "N")]
        per_page: Option<u32>,
        /// Go on where an earlier page ended
        #[arg(long, value_name = "TOKEN")]
        page_token: Option<String>,
        #[command(flatten)]
        secrets: Secrets,
        #[command(flatten)]
        format: Format,
    },
    /// Have the storage system delete a snapshot
    Delete {
        /// The plugin's whole ID
        plugin: String,
        /// The snapshot's whole ID
        snapshot: String,
        #[command(flatten)]
        secrets: Secrets,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Create { volume, name, parameter, secrets, format } => {
                let found = Found::csi(&secrets.add_to(api)?, &volume)?;
                let snapshot = json!({
                    "SourceVolumeID": found.id,
                    "Name": name,
                    "Parameters": BTreeMap::from_iter(parameter),
                });
                format
                    .show(route(&found.api).put(Some(&json!({ "Snapshots": [snapshot] })))?, print)
            }
            Self::List { plugin, per_page, page_token, secrets, format } => {
                let (plugin, api) = (plugin::find(api, &plugin)?, secrets.add_to(api)?);
                let list = route(&api).with("plugin_id", plugin).optional("per_page", per_page);
                format.show(list.optional("next_token", page_token).read()?, print)
            }
            Self::Delete { plugin, snapshot, secrets } => {
                let api = secrets.add_to(api)?;
                route(&api).with("plugin_id", plugin).with("snapshot_id", &snapshot).delete()?;
                say!("Snapshot \"{snapshot}\" deleted")
            }
        }
    }
}

fn route(api: &Api) -> Request<'_> {
    api.at(&["volumes", "snapshot"]).within(PLUGIN_TIMEOUT)
}

fn print(Snapshots { snapshots }: Snapshots) -> Result<()> {
    let mut table = Table::new(["Snapshot ID", "External Volume ID", "Size", "Created", "Ready"]);
    for it in snapshots {
        let (size, at) = (size_if_known(it.size_bytes), Timestamp::from_unix_secs(it.create_time));
        table.row([&it.id, &it.external_source_volume_id, &size, &at, &it.is_ready]);
    }
    table.print_or("No snapshots")
}
