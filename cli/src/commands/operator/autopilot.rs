//! `drover operator autopilot`

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};
use ureq::http::StatusCode;

use crate::api::Api;
use crate::format::Format;
use crate::table::Table;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the settings, which come from the servers' configuration files
    GetConfig(Format),
    /// Show how well each server keeps up, and how many may fail
    Health(Format),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Health {
    healthy: bool,
    failure_tolerance: u32,
    servers: Vec<Server>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Server {
    name: String,
    healthy: bool,
    leader: bool,
    voter: bool,
    last_contact: String,
    last_index: u64,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |route| api.at(&["operator", "autopilot", route]);
        match self {
            Self::GetConfig(format) => format.show(at("configuration").read()?, print_settings),
            Self::Health(format) => {
                format.show(at("health").read_despite(StatusCode::TOO_MANY_REQUESTS)?, print_health)
            }
        }
    }
}

fn print_settings(settings: Map<String, Value>) -> Result<()> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Table::pairs(settings.iter().map(|(name, value)| (name, plain(value)))).print()
}

fn print_health(Health { healthy, failure_tolerance, servers }: Health) -> Result<()> {
    Table::fields([("Healthy", &healthy), ("Failure Tolerance", &failure_tolerance)]).print()?;
    let mut table =
        Table::new(["Name", "Healthy", "Leader", "Voter", "Last Contact", "Last Index"]);
    for it in servers {
        table.row([&it.name, &it.healthy, &it.leader, &it.voter, &it.last_contact, &it.last_index]);
    }
    table.print_under("Servers")
}
