//! What an allocation costs: to place, to keep, to report on, and to load again.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_model::ClientStatus;
use drover_tests::{Agent, Cluster, Job};

use super::{NODES, Trial, summarised};
use crate::fleet::{Conduct, Fleet};
use crate::report::{Measure, median};
use crate::servers::next_write;
use crate::{jobs, meter};

const JOBS: usize = 100;
pub const COUNT: usize = 100;
/// How many lone calls are timed, and how long the server is left alone before each.
const SAMPLES: usize = 41;
const PAUSE: Duration = Duration::from_millis(60);

pub fn plain(trial: &mut Trial) {
    let (mut cluster, fleet) = start(trial);
    let server = &cluster[0];
    let names = place(trial, server, &fleet, Measure::PLACEMENT, |job| job);
    trial.record(Measure::RESIDENT, meter::resident(server));
    trial.record(Measure::NODES_USED, fleet.nodes_used() as f64);

    updates(trial, server, &fleet);
    let all_run =
        |server: &Agent| names.iter().all(|job| summarised(server, job, "Running") == COUNT);
    assert!(all_run(server), "updates are missing");
    lone_updates(trial, &fleet);
    submissions(trial, server, &fleet);
    fleet.assert_undisturbed();

    drop(fleet);
    cluster[0].kill();
    let restart = meter::time(|| {
        cluster[0].spawn();
        next_write(&[&cluster[0]]);
    });
    trial.record(Measure::RESTART, restart);
    assert!(all_run(&cluster[0]), "the restart lost allocations");
}

pub fn spread(trial: &mut Trial) {
    let (cluster, fleet) = start(trial);
    place(trial, &cluster[0], &fleet, Measure::SPREAD_PLACEMENT, jobs::spread_over_racks);
    trial.record(Measure::SPREAD_NODES_USED, fleet.nodes_used() as f64);
    trial.record(Measure::SPREAD_ERROR, fleet.spread_error());
    fleet.assert_undisturbed();
}

fn start(trial: &Trial) -> (Cluster, Fleet) {
    let cluster = trial.contender.start(1);
    let fleet = Fleet::join(&cluster, trial.size(NODES), Conduct::Silent);
    (cluster, fleet)
}

/// Gives the jobs' names.
fn place(
    trial: &mut Trial,
    server: &Agent,
    fleet: &Fleet,
    measure: Measure,
    shape: fn(Job) -> Job,
) -> Vec<String> {
    let names = Vec::from_iter((0..trial.size(JOBS)).map(|number| format!("job-{number}")));
    let total = names.len() * COUNT;
    let cpu = meter::cost(server, || {
        jobs::submit(server, names.iter().map(|name| shape(jobs::service(name, COUNT))));
        fleet.wait(|tally| &tally.delivered, total);
    });
    assert_eq!(fleet.held(), total);
    trial.record(measure, cpu / total as f64);
    names
}

/// All nodes at once report their allocations, one to a call.
fn updates(trial: &mut Trial, server: &Agent, fleet: &Fleet) {
    let cpu = meter::cost(server, || {
        fleet.on_each(async |node| {
            for alloc in node.alloc_ids() {
                node.report(&[alloc], ClientStatus::Running).await;
            }
        });
    });
    trial.record(Measure::UPDATE, cpu / fleet.held() as f64);
}

fn lone_updates(trial: &mut Trial, fleet: &Fleet) {
    let owners = fleet.nodes.iter().filter_map(|node| Some((node, node.alloc_ids().pop()?)));
    let latencies = owners.take(trial.size(SAMPLES)).map(|(node, alloc)| {
        sleep(PAUSE);
        meter::time(|| fleet.finish(node.report(&[alloc], ClientStatus::Running)))
    });
    trial.record(Measure::LONE_UPDATE, median(latencies));
}

fn submissions(trial: &mut Trial, server: &Agent, fleet: &Fleet) {
    let latencies = (0..trial.size(SAMPLES)).map(|number| {
        sleep(PAUSE);
        let job = jobs::service(&format!("lone-{number}"), 1);
        let (before, start) = (fleet.tally.delivered.load(Relaxed), Instant::now());
        server.api().run(&job);
        fleet.wait(|tally| &tally.delivered, before + 1);
        (fleet.tally.woken.lock().expect("a node has woken") - start).as_secs_f64()
    });
    trial.record(Measure::SUBMISSION, median(latencies));
}
