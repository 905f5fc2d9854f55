//! The work that servers are given, and what is measured meanwhile.

mod calls;
mod endurance;
mod failover;
mod growth;
mod nodes;
mod placement;

use std::time::Duration;

use drover_tests::{Agent, items};

use crate::report::{Measure, Report};
use crate::servers::Contender;

const NODES: usize = 1_000;
const MANY_NODES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// 1,000 nodes register, and send heartbeats.
    Nodes,
    /// The same with 10,000.
    ManyNodes,
    /// 100 jobs of 100 are placed and reported on, and the server is restarted.
    Place,
    /// The same jobs are spread over racks.
    Spread,
    /// Reads, lists, searches, events and snapshots, beside 6,000 allocations.
    Calls,
    /// Allocations finish while 200 jobs wait for room.
    Blocked,
    /// The leader of three servers is killed, and the next is frozen.
    Failover,
    /// Drover alone: 1,000,000 allocations, then snapshots and an election.
    Growth,
    /// Drover alone: 10,000 nodes reconnect, and a tenth are lost.
    Storm,
    /// Drover alone: five jobs of 2,000 groups.
    Groups,
    /// Drover alone: three servers under full load for 10 minutes.
    Steady,
    /// Drover alone: 30 minutes of batch jobs, with collection on.
    Churn,
    /// Drover alone: 1,000,000 allocations end and are collected, and their history is read.
    History,
}

impl Scenario {
    pub const COMPARISONS: [Self; 7] = [
        Self::Nodes,
        Self::ManyNodes,
        Self::Place,
        Self::Spread,
        Self::Calls,
        Self::Blocked,
        Self::Failover,
    ];

    pub fn run(self, trial: &mut Trial) {
        match self {
            Self::Nodes => nodes::few(trial),
            Self::ManyNodes => nodes::many(trial),
            Self::Place => placement::plain(trial),
            Self::Spread => placement::spread(trial),
            Self::Calls => calls::run(trial),
            Self::Blocked => calls::blocked(trial),
            Self::Failover => failover::run(trial),
            Self::Growth => growth::million(trial),
            Self::Storm => growth::storm(trial),
            Self::Groups => growth::groups(trial),
            Self::Steady => endurance::steady(trial),
            Self::Churn => endurance::churn(trial),
            Self::History => endurance::history(trial),
        }
    }
}

/// One scenario's run on one contender.
pub struct Trial<'a> {
    pub contender: Contender,
    pub shrink: usize,
    pub report: &'a mut Report,
}

impl Trial<'_> {
    fn size(&self, full: usize) -> usize {
        full.div_ceil(self.shrink)
    }

    fn span(&self, full: Duration) -> Duration {
        full / self.shrink as u32
    }

    fn record(&mut self, measure: Measure, value: f64) {
        self.report.record(self.contender, measure, value);
    }
}

fn nodes_with_status(server: &Agent, status: &str) -> usize {
    let nodes = items(server.api().get("/v1/nodes").json());
    nodes.iter().filter(|node| node["Status"] == status).count()
}

/// How many allocations of the job's one group have a status, by the server's summary.
fn summarised(server: &Agent, job: &str, status: &str) -> usize {
    let summary = server.api().get(&format!("/v1/job/{job}/summary")).json();
    summary["Summary"]["main"][status].as_u64().expect("a count") as usize
}
