//! Sizes that only Drover is given.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use drover_tests::{Agent, Config, until};

use super::placement::COUNT;
use super::{MANY_NODES, NODES, Trial, nodes_with_status, summarised};
use crate::fleet::{Conduct, Fleet};
use crate::report::{Measure, Unit};
use crate::servers::next_write;
use crate::{jobs, meter};

/// Jobs are submitted this many at a time.
const WAVE: usize = 100;

/// Gives the CPU for each allocation, until its node has said that it runs.
fn fill(server: &Agent, fleet: &Fleet, numbers: Range<usize>) -> f64 {
    let cpu = meter::cost(server, || {
        for first in numbers.clone().step_by(WAVE) {
            let end = numbers.end.min(first + WAVE);
            jobs::submit(server, (first..end).map(|n| jobs::service(&format!("job-{n}"), COUNT)));
            fleet.wait(|tally| &tally.handled, end * COUNT);
        }
    });
    cpu / (numbers.len() * COUNT) as f64
}

pub fn million(trial: &mut Trial) {
    let mut cluster = trial.contender.start(1);
    let fleet = Fleet::join(&cluster, trial.size(MANY_NODES), Conduct::Runs);
    let (first, all) = (trial.size(100), trial.size(10_000));
    let cost = |name| Measure::of(name, Unit::Time);
    let early = fill(&cluster[0], &fleet, 0..first);
    trial.record(cost("CPU per running allocation: the first 10,000"), early);
    let middle = fill(&cluster[0], &fleet, first..all - all / 10);
    trial.record(cost("The next 890,000"), middle);
    let late = fill(&cluster[0], &fleet, all - all / 10..all);
    trial.record(cost("The last 100,000"), late);
    let size = |name| Measure::of(name, Unit::Bytes);
    trial.record(size("Resident memory with 1,000,000"), meter::resident(&cluster[0]));
    trial.record(size("Data directory with 1,000,000"), meter::disk(&cluster[0]));

    // The log is long purged, so each is sent a snapshot.
    let joining = meter::time(|| {
        for name in ["s2", "s3"] {
            cluster.servers.push(Config::server(name).join(cluster.gossip()).start());
            let voters = || {
                let peers = cluster[0].api().raft_peers().unwrap_or_default();
                peers.values().filter(|peer| peer.voter).count()
            };
            fleet.until("a new server to vote", || voters() == cluster.servers.len());
        }
    });
    trial.record(cost("Two more servers take a snapshot each, and vote"), joining);
    let peak = cluster.servers.iter().map(meter::peak_resident).fold(0.0, f64::max);
    trial.record(size("The most that any of the three ever held"), peak);

    fleet.on_each(async |node| drop(node.heartbeat().await));
    let leader = cluster.leader();
    let outage = meter::time(|| {
        cluster[leader].kill();
        next_write(&cluster.running());
    });
    trial.record(cost("From SIGKILL of that leader to the next write"), outage);
    // Until every node has sent a heartbeat of its own accord, or would have been given up on.
    let heard = fleet.tally.heartbeats.load(Relaxed);
    fleet.wait(|tally| &tally.heartbeats, heard + 2 * fleet.nodes.len());

    let server = cluster.running()[0];
    assert_eq!(nodes_with_status(server, "ready"), fleet.nodes.len());
    assert_eq!(summarised(server, &format!("job-{}", all - 1), "Running"), COUNT);
    assert_eq!(fleet.held(), all * COUNT);
    fleet.assert_undisturbed();
}

pub fn storm(trial: &mut Trial) {
    let cluster = trial.contender.start(1);
    let mut fleet = Fleet::join(&cluster, trial.size(MANY_NODES), Conduct::Runs);
    let (server, jobs) = (&cluster[0], trial.size(1_000));
    fill(server, &fleet, 0..jobs);
    let time = |name| Measure::of(name, Unit::Time);

    let mut took = 0.0;
    let cpu = meter::cost(server, || {
        fleet.on_each(async |node| node.link.hang_up().await);
        took = meter::time(|| fleet.on_each(async |node| drop(node.heartbeat().await)));
    });
    trial.record(time("10,000 nodes reconnect at once: until the last is answered"), took);
    trial.record(time("The CPU for that"), cpu);
    fleet.assert_undisturbed();

    let (mut noticed, mut replaced) = (0.0, 0.0);
    let cpu = meter::cost(server, || {
        let lost = fleet.lose(fleet.nodes.len() / 10);
        let orphans: usize = lost.iter().map(|node| node.allocs.lock().len()).sum();
        noticed = meter::time(|| fleet.wait(|tally| &tally.delivered, jobs * COUNT + 1));
        replaced = meter::time(|| fleet.wait(|tally| &tally.handled, jobs * COUNT + orphans));
    });
    trial.record(time("A tenth of them are lost at once: until the first replacement"), noticed);
    trial.record(time("Until the last of their 10,000 or so allocations runs"), noticed + replaced);
    trial.record(time("The CPU for that, heartbeats included"), cpu);
    let survivors = fleet.nodes.len();
    until("the lost nodes to be down", || nodes_with_status(server, "ready") == survivors);
    assert_eq!(fleet.held(), jobs * COUNT);
    fleet.assert_undisturbed();
}

pub fn groups(trial: &mut Trial) {
    let cluster = trial.contender.start(1);
    let fleet = Fleet::join(&cluster, trial.size(NODES), Conduct::Runs);
    let (server, groups, mut took) = (&cluster[0], trial.size(2_000), 0.0);
    let cpu = meter::cost(server, || {
        took = meter::time(|| {
            jobs::submit(server, (0..5).map(|n| jobs::of_many_groups(&format!("job-{n}"), groups)));
            fleet.wait(|tally| &tally.handled, 5 * groups);
        });
    });
    trial.record(Measure::of("Five jobs of 2,000 groups: until all run", Unit::Time), took);
    trial.record(Measure::of("The CPU for those", Unit::Time), cpu);
    trial.record(Measure::of("Resident memory with those", Unit::Bytes), meter::resident(server));
    assert_eq!(fleet.held(), 5 * groups);
    fleet.assert_undisturbed();
}
