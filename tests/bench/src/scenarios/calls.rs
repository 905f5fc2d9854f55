//! What operators' and tools' calls cost a server with 1,000 nodes and 6,000 allocations.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use drover_model::ClientStatus;
use drover_tests::{Agent, items, query};
use serde_json::{Value, json};

use super::{NODES, Trial};
use crate::caller::Caller;
use crate::fleet::{Conduct, Fleet};
use crate::report::{Measure, Unit};
use crate::{jobs, meter};

const JOBS: usize = 60;
const COUNT: usize = 100;
const READERS: usize = 20;
const WATCHERS: usize = 200;
const JOB_FILE: &str = include_str!("../../../../examples/web.nomad.hcl");

const fn cpu(name: &'static str, times_less: u32) -> Measure {
    Measure::of(name, Unit::Time).less(times_less)
}

pub fn run(trial: &mut Trial) {
    let cluster = trial.contender.start(1);
    let (server, fleet) = (&cluster[0], Fleet::join(&cluster, trial.size(NODES), Conduct::Runs));
    let names = Vec::from_iter((0..trial.size(JOBS)).map(|number| format!("job-{number}")));
    jobs::submit(server, names.iter().map(|name| jobs::service(name, COUNT)));
    fleet.wait(|tally| &tally.handled, names.len() * COUNT);
    fleet.on_each(async |node| node.register_services(&node.alloc_ids(), None, 80).await);

    over_http(trial, server);
    service_changes(trial, server, &fleet);
    events(trial, server, &fleet);
    fleet.assert_undisturbed();

    let stopping = meter::cost(server, || {
        names.iter().for_each(|job| drop(server.api().delete(&format!("/v1/job/{job}")).json()));
        fleet.wait(|tally| &tally.stopped, names.len() * COUNT);
    });
    trial.record(cpu("CPU to stop a job of 100", 10), stopping / names.len() as f64);
}

fn over_http(trial: &mut Trial, server: &Agent) {
    let filtered = |list: &str, filter| format!("{list}?{}", query("filter", filter));
    let get = |path: &str| ("GET", path.to_owned(), Value::Null);
    let put = |path: &str, body| ("PUT", path.to_owned(), body);
    let mut plan = jobs::service("planned", COUNT).request();
    plan["Diff"] = true.into();
    // Each answer has to hold the text at the end of its row.
    #[rustfmt::skip]
    let calls = [
        (cpu("CPU to write a variable", 3), put("var/a", json!({"Items": {"key": "value"}})), "Path"),
        (cpu("CPU to read a variable", 3), get("var/a"), "value"),
        (cpu("CPU to read a job", 3), get("job/job-0"), "TaskGroups"),
        (cpu("CPU to list nodes", 10), get("nodes"), "ready"),
        (cpu("CPU to filter nodes", 10), get(&filtered("nodes", r#"Name matches "0$""#)), "ready"),
        (cpu("CPU to list jobs", 10), get("jobs"), "job-0"),
        (cpu("CPU to list allocations", 10), get("allocations"), "running"),
        (cpu("CPU to filter allocations", 10), get(&filtered("allocations", r#"JobID == "job-0""#)), "running"),
        (cpu("CPU to list services", 10), get("services"), "job-0"),
        (cpu("CPU to look up a service of 100", 10), get("service/job-0"), "Port"),
        (cpu("CPU for a fuzzy search", 1), put("search/fuzzy", json!({"Text": "job-0", "Context": "all"})), "job-0"),
        (cpu("CPU to plan a job of 100", 10), put("job/planned/plan", plan), "Place"),
        (cpu("CPU to parse a job file", 10), put("jobs/parse", json!({"JobHCL": JOB_FILE})), "nginx"),
        (cpu("CPU to save a snapshot", 10), get("operator/snapshot"), ""),
    ];
    let caller = Caller::of(server);
    for (measure, (method, path, body), expected) in calls {
        let answer = caller.call(method, &path, &body);
        assert!(String::from_utf8_lossy(&answer).contains(expected), "{path} lacks {expected}");
        let each =
            meter::cost_of_each(server, trial.shrink, || drop(caller.call(method, &path, &body)));
        trial.record(measure, each);
    }
}

fn service_changes(trial: &mut Trial, server: &Agent, fleet: &Fleet) {
    let (owner, allocs) = fleet.busy_node();
    let mut port = 0;
    let mut change = |name| {
        port = port % 60_000 + 1;
        fleet.finish(owner.register_services(&allocs[..1], name, port));
    };
    let each = meter::cost_of_each(server, trial.shrink, || change(None));
    trial.record(cpu("CPU to write a service", 3), each);

    const SHARED: Option<&str> = Some("shared");
    fleet.on_each(async |node| node.register_services(&node.alloc_ids(), SHARED, 80).await);
    assert_eq!(items(server.api().get("/v1/service/shared?per_page=2").json()).len(), 2);
    let watchers = trial.size(WATCHERS);
    let _watching = fleet.watch_service("shared", watchers);
    fleet.wait(|tally| &tally.service_replies, watchers);
    let each = meter::cost_of_each(server, trial.shrink, || {
        let before = fleet.tally.service_replies.load(Relaxed);
        change(SHARED);
        fleet.wait(|tally| &tally.service_replies, before + watchers);
    });
    trial.record(cpu("CPU for a change to a service of 6,000 with 200 watchers", 10), each);
}

fn events(trial: &mut Trial, server: &Agent, fleet: &Fleet) {
    let (owner, allocs) = fleet.busy_node();
    let (caller, updates) = (Caller::of(server), trial.size(500));
    let next = server.api().get("/v1/allocations?per_page=1").index.expect("an index") + 1;
    // Nomad starts from its latest event if it has none as new as this.
    let path = format!("event/stream?topic=Allocation&index={next}");
    let readers = Vec::from_iter((0..READERS).map(|_| caller.lines(&path)));
    let cost = meter::cost(server, || {
        thread::scope(|scope| {
            for lines in readers {
                let events = lines.filter(|line| line.contains("Events"));
                scope.spawn(move || assert_eq!(events.take(updates).count(), updates));
            }
            (0..updates)
                .for_each(|_| fleet.finish(owner.report(&allocs[..1], ClientStatus::Running)));
        });
    });
    trial.record(cpu("CPU for an update with 20 readers of events", 10), cost / updates as f64);
}

/// A full cluster, in which each allocation that finishes makes room for one of the queue.
pub fn blocked(trial: &mut Trial) {
    const PER_NODE: usize = 6;
    const WAITING: usize = 200;
    let cluster = trial.contender.start(1);
    let (server, fleet) = (&cluster[0], Fleet::join(&cluster, trial.size(NODES), Conduct::Runs));
    let large = |name: String, count| jobs::batch(&name, count).memory(10_000);
    let (full, waiting) = (fleet.nodes.len() * PER_NODE, trial.size(WAITING));
    jobs::submit(server, (0..PER_NODE).map(|it| large(format!("full-{it}"), fleet.nodes.len())));
    fleet.wait(|tally| &tally.handled, full);
    jobs::submit(server, (0..waiting).map(|it| large(format!("waiting-{it}"), 25)));
    let blocked = format!("/v1/evaluations?{}", query("filter", r#"Status == "blocked""#));
    fleet.until("the jobs to be blocked", || {
        items(server.api().get(&blocked).json()).len() >= waiting
    });

    let finishes = trial.size(20);
    let cost = meter::cost(server, || {
        for (done, node) in fleet.nodes.iter().take(finishes).enumerate() {
            fleet.finish(node.report(&node.alloc_ids()[..1], ClientStatus::Complete));
            fleet.wait(|tally| &tally.handled, full + done + 1);
        }
    });
    trial.record(cpu("CPU for a finish while 200 jobs are blocked", 100), cost / finishes as f64);
    fleet.assert_undisturbed();
}
