//! `drover operator autopilot`

use anyhow::{Result, ensure};
use drover_model::{AutopilotConfig, Span};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use ureq::http::StatusCode;

use crate::api::{Api, Request};
use crate::flags::Toggle;
use crate::format::Format;
use crate::table::{Table, plain};
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the settings
    GetConfig(Format),
    /// Change the settings that flags name. From then on, the servers' files have no say in any
    SetConfig(Change),
    /// Show how well each server keeps up, and how many may fail
    Health(Format),
}

#[derive(clap::Args)]
#[group(required = true)]
pub struct Change {
    /// Remove dead servers from Raft
    #[arg(long, toggle())]
    cleanup_dead_servers: Option<bool>,
    /// Remove none below this many voters
    #[arg(long, value_name = "N")]
    min_quorum: Option<usize>,
    /// How long a healthy server may be silent
    #[arg(long, value_name = "DURATION")]
    last_contact_threshold: Option<Span>,
    /// How many entries of the log a healthy server may lack
    #[arg(long, value_name = "N")]
    max_trailing_logs: Option<u64>,
    /// How long a server is healthy before it votes
    #[arg(long, value_name = "DURATION")]
    server_stabilization_time: Option<Span>,
}

impl Change {
    fn apply(self, route: Request) -> Result<()> {
        let old: AutopilotConfig = route.clone().get()?;
        let new = AutopilotConfig {
            cleanup_dead_servers: self.cleanup_dead_servers.unwrap_or(old.cleanup_dead_servers),
            min_quorum: self.min_quorum.unwrap_or(old.min_quorum),
            last_contact_threshold: self
                .last_contact_threshold
                .unwrap_or(old.last_contact_threshold),
            max_trailing_logs: self.max_trailing_logs.unwrap_or(old.max_trailing_logs),
            server_stabilization_time: self
                .server_stabilization_time
                .unwrap_or(old.server_stabilization_time),
            ..old
        };
        let is_set: bool = route.with("cas", old.modify_index).put(Some(&json!(new)))?.decode()?;
        ensure!(is_set, "someone else has just changed the settings, so yours were not; try again");
        if old.modify_index == 0 {
            terminal::warnings(
                "the cluster now stores all five settings, so the `autopilot` blocks in the \
                 servers' files have no effect any more; change them with this command",
            );
        }
        say!("Autopilot's settings are changed")
    }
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
            Self::SetConfig(change) => change.apply(at("configuration")),
            Self::Health(format) => {
                format.show(at("health").read_despite(StatusCode::TOO_MANY_REQUESTS)?, print_health)
            }
        }
    }
}

fn print_settings(settings: Map<String, Value>) -> Result<()> {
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
