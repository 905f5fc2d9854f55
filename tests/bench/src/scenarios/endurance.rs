//! Long runs of batch jobs, which the servers collect as they end.

use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_tests::Cluster;

use super::placement::COUNT;
use super::{NODES, Trial};
use crate::fleet::{Conduct, Fleet};
use crate::report::{Measure, Unit};
use crate::{jobs, meter};

/// The defaults keep finished work for hours, which no run here would outlast.
const QUICK_COLLECTION: &str = r#"server {
  job_gc_interval         = "15s"
  job_gc_threshold        = "30s"
  eval_gc_threshold       = "30s"
  batch_eval_gc_threshold = "30s"
}"#;

struct Batches {
    cluster: Cluster,
    fleet: Fleet,
    submitted: usize,
}

impl Batches {
    fn start(trial: &Trial, servers: usize) -> Self {
        let cluster = Cluster::with(servers, QUICK_COLLECTION);
        let fleet = Fleet::join(&cluster, trial.size(NODES), Conduct::Completes);
        Self { cluster, fleet, submitted: 0 }
    }

    /// Returns once the jobs are complete.
    fn run(&mut self, jobs: usize) {
        let numbers = self.submitted..self.submitted + jobs;
        self.submitted = numbers.end;
        jobs::submit(&self.cluster[0], numbers.map(|n| jobs::batch(&format!("job-{n}"), COUNT)));
        self.fleet.wait(|tally| &tally.handled, self.submitted * COUNT);
    }

    fn allocs(&self) -> f64 {
        (self.submitted * COUNT) as f64
    }
}

/// As many jobs as three servers will take.
pub fn steady(trial: &mut Trial) {
    let mut batches = Batches::start(trial, 3);
    let term = |batches: &Batches| batches.cluster[0].api().raft_stat("term");
    let (first_term, start) = (term(&batches), Instant::now());
    while start.elapsed() < trial.span(Duration::from_mins(10)) {
        batches.run(trial.size(40));
    }
    let count = |name| Measure::of(name, Unit::Count);
    trial.record(count("Allocations run in 10 minutes of full load"), batches.allocs());
    trial.record(count("Elections meanwhile"), (term(&batches) - first_term) as f64);
    batches.fleet.assert_undisturbed();
}

/// Three jobs a second, which fill the event journal within the second stretch.
pub fn churn(trial: &mut Trial) {
    const STRETCHES: [[&str; 2]; 3] = [
        ["Most memory in the first 10 minutes of batch jobs", "Most disk in the first 10"],
        ["Most memory in the second 10", "Most disk in the second 10"],
        ["Most memory in the third 10", "Most disk in the third 10"],
    ];
    let mut batches = Batches::start(trial, 1);
    for names in STRETCHES {
        let (start, mut most) = (Instant::now(), [0.0_f64; 2]);
        while start.elapsed() < trial.span(Duration::from_mins(10)) {
            let next = Instant::now() + Duration::from_secs(1);
            batches.run(3);
            let server = &batches.cluster[0];
            most = [most[0].max(meter::resident(server)), most[1].max(meter::disk(server))];
            sleep(next.saturating_duration_since(Instant::now()));
        }
        for (name, bytes) in names.into_iter().zip(most) {
            trial.record(Measure::of(name, Unit::Bytes), bytes);
        }
    }
    trial.record(Measure::of("Allocations run in those 30 minutes", Unit::Count), batches.allocs());
    batches.fleet.assert_undisturbed();
}
