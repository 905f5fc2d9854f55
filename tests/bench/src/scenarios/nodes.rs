//! What a node costs before it has any work.

use std::time::Duration;

use drover_tests::Cluster;

use super::{MANY_NODES, NODES, Trial, nodes_with_status};
use crate::fleet::{Conduct, Fleet};
use crate::meter;
use crate::report::Measure;

const HEARTBEATS: usize = 8_000;
/// Far enough apart that each wakes the server, as in a real cluster.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(2);

pub fn few(trial: &mut Trial) {
    let (cluster, size) = (trial.contender.start(1), trial.size(NODES));
    let (server, mut fleet) = (&cluster[0], None);
    let empty = meter::resident(server);
    let cpu = meter::cost(server, || fleet = Some(Fleet::join(&cluster, size, Conduct::Silent)));
    trial.record(Measure::REGISTRATION, cpu / size as f64);
    trial.record(Measure::NODE_MEMORY, (meter::resident(server) - empty) / size as f64);
    heartbeats(trial, &cluster, &fleet.expect("it has joined"), Measure::HEARTBEAT);
}

pub fn many(trial: &mut Trial) {
    let cluster = trial.contender.start(1);
    let fleet = Fleet::join(&cluster, trial.size(MANY_NODES), Conduct::Silent);
    heartbeats(trial, &cluster, &fleet, Measure::HEARTBEAT_AMONG_MANY);
}

fn heartbeats(trial: &mut Trial, cluster: &Cluster, fleet: &Fleet, measure: Measure) {
    let mut sent = 0;
    let cpu = meter::cost(&cluster[0], || {
        sent = fleet.heartbeats(trial.size(HEARTBEATS), HEARTBEAT_INTERVAL);
    });
    trial.record(measure, cpu / sent as f64);
    assert_eq!(nodes_with_status(&cluster[0], "ready"), fleet.nodes.len());
    fleet.assert_undisturbed();
}
