//! The work that is submitted.

use std::thread;

use drover_tests::{Agent, Job};
use serde_json::{Value, json};

/// How many jobs are being submitted at any moment.
const SUBMITTERS: usize = 4;

/// A node has room for 128 of these allocations.
pub fn service(id: &str, count: usize) -> Job {
    sized(Job::service(id), count)
}

pub fn batch(id: &str, count: usize) -> Job {
    sized(Job::batch(id), count)
}

fn sized(job: Job, count: usize) -> Job {
    job.count(count).task("Resources", json!({"CPU": 250, "MemoryMB": 512}))
}

pub fn spread_over_racks(job: Job) -> Job {
    job.group("Spreads", json!([{"Attribute": "${meta.rack}", "Weight": 100}]))
}

pub fn of_many_groups(id: &str, groups: usize) -> Job {
    let job = service(id, 1);
    let group = job.request()["Job"]["TaskGroups"][0].take();
    let named = |number| {
        let mut group = group.clone();
        group["Name"] = format!("g{number}").into();
        group
    };
    job.set("TaskGroups", Value::from_iter((0..groups).map(named)))
}

pub fn submit(server: &Agent, jobs: impl Iterator<Item = Job>) {
    let (api, jobs) = (server.api(), Vec::from_iter(jobs));
    thread::scope(|scope| {
        for share in jobs.chunks(jobs.len().div_ceil(SUBMITTERS)) {
            scope.spawn(move || share.iter().for_each(|job| drop(api.run(job))));
        }
    });
}
