//! How long a region takes no writes when it loses its leader.

use std::thread::sleep;
use std::time::Duration;

use super::{NODES, Trial};
use crate::fleet::{Conduct, Fleet};
use crate::meter;
use crate::report::Measure;
use crate::servers::next_write;

pub fn run(trial: &mut Trial) {
    let mut cluster = trial.contender.start(3);
    let fleet = Fleet::join(&cluster, trial.size(NODES), Conduct::Silent);
    // At any point between the leader's heartbeats.
    let pause = || sleep(Duration::from_secs(2).mul_f64(1.0 + rand::random::<f64>()));

    pause();
    let killed = cluster.leader();
    let outage = meter::time(|| {
        cluster[killed].kill();
        next_write(&cluster.running());
    });
    trial.record(Measure::FAILOVER, outage);

    cluster[killed].start();
    cluster[cluster.leader()].api().await_voters(3);
    next_write(&[&cluster[killed]]);
    pause();
    let (frozen, followers) = (cluster.leader(), cluster.followers());
    let outage = meter::time(|| {
        cluster[frozen].freeze();
        next_write(&Vec::from_iter(followers.iter().map(|follower| &cluster[*follower])));
    });
    trial.record(Measure::SILENT_FAILOVER, outage);
    cluster[frozen].thaw();

    fleet.on_each(async |node| drop(node.heartbeat().await));
    fleet.assert_undisturbed();
}
