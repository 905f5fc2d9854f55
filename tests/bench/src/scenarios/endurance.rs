//! Long runs of batch jobs, which the servers collect as they end.

use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_tests::{Cluster, items};
use serde_json::json;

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
    fn start(trial: &Trial, servers: usize, hcl: &str) -> Self {
        let cluster = Cluster::with(servers, hcl);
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
    let mut batches = Batches::start(trial, 3, QUICK_COLLECTION);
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
    let mut batches = Batches::start(trial, 1, QUICK_COLLECTION);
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

/// The jobs are collected after each wave, so the history is all that grows.
pub fn history(trial: &mut Trial) {
    const WAVE: usize = 50;
    const READS: usize = 200;
    const STRETCHES: [&str; 4] = [
        "Most memory up to 250,000 runs in the history",
        "Most memory up to 500,000",
        "Most memory up to 750,000",
        "Most memory up to 1,000,000",
    ];
    let mut batches = Batches::start(trial, 1, "server { history_mb = 4096 }");
    let api = batches.cluster[0].api();
    for name in STRETCHES {
        let (end, mut most) = (batches.submitted + trial.size(2_500), 0.0_f64);
        while batches.submitted < end {
            batches.run(trial.size(WAVE).min(end - batches.submitted));
            most = most.max(meter::resident(&batches.cluster[0]));
            assert_eq!(api.put("/v1/system/gc", &json!({})).status, 200);
        }
        trial.record(Measure::of(name, Unit::Bytes), most);
    }
    assert_eq!(api.get("/v1/job/job-0").status, 404, "the first job is collected");

    let read = |number: usize, count: usize| {
        let path =
            format!("/v1/job/job-{}/runs?per_page={count}", number * batches.submitted / READS);
        let mut response = None;
        let took = meter::time(|| response = Some(api.get(&path)));
        (took, response.map_or(0, |response| items(response.json()).len()))
    };
    let mut times = Vec::new();
    for number in 0..READS {
        let (took, listed) = read(number, 20);
        assert_eq!((listed, read(number, 2 * COUNT).1), (20, COUNT));
        times.push(took);
    }
    times.sort_by(f64::total_cmp);
    let time = |name| Measure::of(name, Unit::Time);
    trial.record(time("A job's last 20 runs, over HTTP: the median"), times[READS / 2]);
    trial.record(time("The same: the 99th percentile"), times[READS * 99 / 100 - 1]);
    let disk = meter::disk(&batches.cluster[0]);
    trial.record(Measure::of("Data directory with 1,000,000 runs", Unit::Bytes), disk);
    batches.fleet.assert_undisturbed();
}
