//! Stock clients that were out of touch while their jobs changed.

use std::fs;

use drover_tests::{Agent, Api, Cluster, Config, Job, SHORT_TTL, eventually, text, until};
use serde_json::{Value, json};

const SECOND: i64 = 1_000_000_000;

fn web() -> Job {
    Job::service("web").group("Update", json!({"MinHealthyTime": SECOND / 2}))
}

fn awaited(reconcile: &str) -> Job {
    web().group("Disconnect", json!({"LostAfter": 600 * SECOND, "Reconcile": reconcile}))
}

/// Changes the job in a way that needs no restart.
fn update_in_place(api: Api, job: Job) {
    api.run(&job.task("KillTimeout", 7 * SECOND));
    until("the update to be planned", || {
        api.get("/v1/job/web/allocations").json()[0]["JobVersion"] == 1
    });
}

#[track_caller]
fn await_deployed(api: Api, version: u64) {
    until(&format!("version {version} to be deployed"), || {
        let latest = api.read("/v1/job/web/deployment").unwrap_or_default();
        latest["JobVersion"] == version && latest["Status"] == "successful"
    });
}

/// Runs the job on a new stock client. Gives the client, the allocation and its process.
fn deployed(server: &Agent, job: &Job) -> (Agent, String, u32) {
    let client = Config::stock_client("c1", &[server]).start();
    server.api().run(job);
    await_deployed(server.api(), 0);
    let alloc = server.api().await_alloc("web", "running");
    let pid = client.task_pid(&alloc);
    (client, alloc, pid)
}

#[test]
fn the_only_node_returns_after_the_replacement_is_due_and_keeps_the_original() {
    let cluster = Cluster::with(1, SHORT_TTL);
    let api = cluster[0].api();
    let job = awaited("keep_replacement").group("ReschedulePolicy", json!({"Delay": 5 * SECOND}));
    let (client, original, pid) = deployed(&cluster[0], &job);
    client.freeze();
    api.await_blocked("web");

    client.thaw();
    api.await_node("c1", "ready");
    until("the scheduler to come to rest", || {
        let statuses = api.column("/v1/job/web/evaluations", "Status");
        !statuses.iter().any(|status| status == "pending" || status == "blocked")
    });
    assert_eq!(api.column("/v1/job/web/allocations", "ID"), [&*original]);
    assert_eq!(api.await_alloc("web", "running"), original);
    assert_eq!(client.task_pids(&original), [pid]);
}

#[test]
fn an_update_in_place_just_before_a_disconnection_reaches_the_client() {
    let cluster = Cluster::with(1, SHORT_TTL);
    let api = cluster[0].api();
    let (client, alloc, pid) = deployed(&cluster[0], &awaited("best_score"));
    client.freeze();
    update_in_place(api, awaited("best_score"));
    api.await_alloc("web", "unknown");
    client.thaw();
    await_deployed(api, 1);
    assert_eq!(client.task_pids(&alloc), [pid]);
}

#[test]
fn an_update_in_place_that_a_restored_snapshot_holds_reaches_the_client() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let (client, alloc, pid) = deployed(server, &web());
    client.freeze();
    update_in_place(api, web());
    server.drover(&["operator", "snapshot", "save", "snap"]).ok();
    server.drover(&["operator", "snapshot", "restore", "snap"]).ok();
    client.thaw();
    await_deployed(api, 1);
    assert_eq!(client.task_pids(&alloc), [pid]);
}

#[test]
fn a_job_that_is_stopped_while_its_client_is_down_runs_its_poststop_task() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    let mark = cluster[0].dir().join("cleaned");
    let task = |job: Job| job.request()["Job"]["TaskGroups"][0]["Tasks"][0].take();
    let cleanup = (web().script(&format!("touch {}", mark.display())).task("Name", "cleanup"))
        .task("Lifecycle", json!({"Hook": "poststop"}));
    let job = (web().dynamic_port("http"))
        .group("Services", json!([{"Name": "web", "Provider": "nomad", "PortLabel": "http"}]))
        .group("Tasks", Value::from([task(web()), task(cleanup)]));
    let (mut client, alloc, _) = deployed(&cluster[0], &job);
    client.kill();
    api.delete("/v1/job/web").json();
    until("the stop to be planned", || api.alloc(&alloc)["DesiredStatus"] == "stop");

    client.start();
    let status = eventually("the allocation to end", || {
        Some(text(&api.alloc(&alloc)["ClientStatus"])).filter(|s| s == "complete" || s == "failed")
    });
    assert_eq!((&*status, fs::exists(mark).unwrap()), ("complete", true));
    assert_eq!(api.get("/v1/services").json(), json!([]));
}
