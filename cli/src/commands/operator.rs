//! `drover operator`

mod api;
mod autopilot;
mod debug;
mod gossip;
mod import;
mod raft;
mod root;
mod scheduler;
mod snapshot;

use anyhow::Result;

use super::introspect::Metrics;
use super::{ApiCommand, ApiGroup};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Inspect and repair the servers' consensus
    #[command(subcommand)]
    Raft(raft::Command),
    /// Look after the servers' gossip
    #[command(subcommand)]
    Gossip(gossip::Command),
    /// Back the cluster up, and restore it
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Turn a snapshot of Nomad into a server's data directory
    Import(import::Import),
    /// Look after the keys that encrypt variables and sign identities
    Root(ApiGroup<root::Command>),
    /// Read and change the scheduler's settings
    Scheduler(ApiGroup<scheduler::Command>),
    /// See the servers' health, and set how dead ones are cleaned up
    Autopilot(ApiGroup<autopilot::Command>),
    /// Print an agent's metrics
    Metrics(ApiCommand<Metrics>),
    /// Gather the cluster's state, metrics and logs into an archive for a bug report
    Debug(ApiCommand<debug::Capture>),
    /// Send any request to the HTTP API
    Api(ApiCommand<api::Call>),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Raft(command) => command.run(),
            Self::Gossip(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Import(import) => import.run(),
            Self::Root(command) => command.run(root::Command::run),
            Self::Scheduler(command) => command.run(scheduler::Command::run),
            Self::Autopilot(command) => command.run(autopilot::Command::run),
            Self::Metrics(command) => command.run(Metrics::run),
            Self::Debug(command) => command.run(debug::Capture::run),
            Self::Api(command) => command.run(api::Call::run),
        }
    }
}
