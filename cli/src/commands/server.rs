//! `drover server`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use drover_model::authority;
use drover_rpc::methods::status::{Member, MemberList};
use serde::Deserialize;

use super::events;
use crate::api::Api;
use crate::format::Format;
use crate::table::Table;
use crate::terminal::{self, Count, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers that this one knows, with or without a leader
    Members {
        /// Go on, with a line for each change
        #[arg(long, conflicts_with = "template")]
        watch: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Have this server join others
    Join {
        /// Gossip addresses, with port 4648 unless one is given
        #[arg(required = true, value_name = "ADDR")]
        peers: Vec<String>,
    },
    /// Mark a failed server as left
    ForceLeave {
        /// The name that `server members` shows, such as s1.global
        name: String,
        /// Take it off the list at once
        #[arg(long)]
        prune: bool,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Members { watch: true, format } => watch(api, format.json),
            Self::Members { format, .. } => members(api, &format),
            Self::Join { peers } => join(&api.first_agent(), &peers),
            Self::ForceLeave { name, prune } => force_leave(api, &name, prune),
        }
    }
}

fn members(api: &Api, format: &Format) -> Result<()> {
    let reply = api.at(&["agent", "members"]).read()?;
    if format.wants_data() {
        return format.print(&reply.json["Members"]);
    }
    let MemberList { mut members, .. } = reply.decode()?;
    members.sort_by(|a, b| (tag(a, "region"), &a.name).cmp(&(tag(b, "region"), &b.name)));
    let alive = members.iter().filter(|member| is_alive(member));
    let regions: BTreeSet<_> = alive.map(|member| tag(member, "region")).collect();
    let leaders: BTreeMap<_, _> =
        regions.into_iter().filter_map(|region| Some((region, leader(api, region)?))).collect();

    let mut table = Table::new([
        "Name",
        "Address",
        "Port",
        "Status",
        "Leader",
        "Build",
        "Datacenter",
        "Region",
    ]);
    for member in &members {
        let rpc_address = authority(tag(member, "rpc_addr"), tag(member, "port"));
        let leads = is_alive(member) && leaders.get(tag(member, "region")) == Some(&rpc_address);
        table.row([
            &member.name,
            &member.addr.0,
            &member.port,
            &member.status,
            &leads,
            &tag(member, "build"),
            &tag(member, "dc"),
            &tag(member, "region"),
        ]);
    }
    table.print()
}

/// The RPC address of a region's leader. The list is wanted most when there is none, so that is
/// only a warning.
fn leader(api: &Api, region: &str) -> Option<String> {
    let api = api.clone().in_region(region);
    match api.at(&["status", "leader"]).switch("stale", true).get::<String>() {
        Ok(address) if !address.is_empty() => return Some(address),
        Ok(_) => terminal::warn(format_args!("Warning: region {region:?} has no leader")),
        Err(error) => {
            let cause = error.to_string();
            let cause = cause.lines().next().unwrap_or_default();
            terminal::warn(format_args!("Warning: no leader found in region {region:?}: {cause}"));
        }
    }
    None
}

fn is_alive(member: &Member) -> bool {
    member.status == "alive"
}

fn tag<'a>(member: &'a Member, name: &str) -> &'a str {
    member.tags.get(name).map_or("", String::as_str)
}

fn watch(api: &Api, json: bool) -> Result<()> {
    // Opened first, so that no change falls between the list and the stream.
    let changes = events::EventStream::of_members(api)?;
    members(api, &Format { json, template: None })?;
    changes.print(json)
}

fn join(api: &Api, peers: &[String]) -> Result<()> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Joined {
        num_joined: u32,
        error: String,
    }

    let request = api.at(&["agent", "join"]);
    let request = peers.iter().fold(request, |request, peer| request.with("address", peer));
    let Joined { num_joined, error } = request.put(None)?.decode()?;
    ensure!(
        num_joined > 0,
        "no server was joined: {}\nGive the gossip address (port 4648) of a running server.",
        error.trim()
    );
    terminal::warnings(&error);
    say!("Joined {}", Count(num_joined, "server"))
}

fn force_leave(api: &Api, name: &str, prune: bool) -> Result<()> {
    // The API accepts any name, so a slip would pass for success.
    let MemberList { mut members, .. } = api.at(&["agent", "members"]).get()?;
    members.retain(|member| member.name == name);
    ensure!(
        !members.is_empty(),
        "no member is named {name:?}; give a whole name from `drover server members`"
    );
    api.at(&["agent", "force-leave"]).with("node", name).switch("prune", prune).put(None)?;
    if members.iter().all(is_alive) {
        terminal::warn(format_args!("Warning: {name} is alive, and returns unless it is stopped"));
    }
    say!("Forced {name} to leave")
}
