//! An unmodified Nomad client, driven by the stock CLI.

use std::fs;
use std::time::Duration;

use drover_tests::{
    Agent, Cluster, Config, Job, SHORT_TTL, assert_contains, eventually, is_running, text, until,
};
use serde_json::json;

#[test]
fn runs_and_stops_a_service_with_a_dynamic_port_and_a_batch_job() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = Config::stock_client("c1", &[server]).start();
    let node = api.await_node("c1", "ready");
    assert_contains!(server.nomad(&["node", "status"]).ok(), "c1", "eligible", "ready");

    let script = "echo $NOMAD_PORT_http; exec sleep 300";
    let web = Job::service("web").dynamic_port("http").script(script);
    let run = |job: &Job| server.nomad(&["job", "run", "-json", &job.file(server)]).ok();
    assert_contains!(run(&web), r#"finished with status "complete""#);
    let alloc = api.await_alloc("web", "running");
    let pid = client.task_pid(&alloc);
    let port = first_line_of_stdout(&client, &alloc);
    assert!((20000..=32000).contains(&port.parse::<u16>().unwrap()), "{port}");
    let address = format!("127.0.0.1:{port}");
    assert_contains!(server.nomad(&["alloc", "status", &alloc]).ok(), &address, r#"is "running""#);
    assert_contains!(server.nomad(&["job", "status", "web"]).ok(), &alloc[..8], "running");
    assert_contains!(server.nomad(&["node", "status", &node]).ok(), &alloc[..8], "raw_exec");

    run(&Job::batch("once").script("echo done"));
    assert_eq!(first_line_of_stdout(&client, &api.await_alloc("once", "complete")), "done");
    assert_eq!(api.get("/v1/job/once").json()["Status"], "dead");
    assert_contains!(server.nomad(&["job", "status"]).ok(), "web", "once");

    server.nomad(&["job", "stop", "web"]).ok();
    assert_eq!(api.await_alloc("web", "complete"), alloc);
    until("the task to end", || !is_running(pid));
    assert_contains!(server.nomad(&["job", "status", "web"]).ok(), "dead (stopped)");
    server.nomad(&["job", "stop", "-purge", "once"]).ok();
    assert_eq!(api.get("/v1/job/once").status, 404);
}

#[test]
fn a_task_keeps_its_process_when_the_server_is_killed_and_restarted() {
    let mut cluster = Cluster::with(1, SHORT_TTL);
    let api = cluster[0].api();
    let client = Config::stock_client("c1", &[&cluster[0]]).start();
    api.run(&Job::service("web"));
    let alloc = api.await_alloc("web", "running");
    let pid = client.task_pid(&alloc);

    cluster[0].kill();
    cluster[0].start();
    cluster.leader();

    // Once it has run another job, the client has acted on the restarted server's list.
    api.run(&Job::batch("after").script("true"));
    api.await_alloc("after", "complete");
    assert_eq!(client.task_pids(&alloc), [pid]);
    assert_eq!(api.await_alloc("web", "running"), alloc);
    assert_eq!(api.get("/v1/job/web/allocations").json().as_array().unwrap().len(), 1);
}

#[test]
fn a_silent_client_is_marked_down_and_its_work_moves() {
    let cluster = Cluster::with(1, SHORT_TTL);
    let api = cluster[0].api();
    let first = Config::stock_client("c1", &[&cluster[0]]).start();
    api.run(&Job::service("web"));
    let lost = api.await_alloc("web", "running");
    let second = Config::stock_client("c2", &[&cluster[0]]).start();
    api.await_node("c2", "ready");

    first.freeze();
    api.await_node("c1", "down");
    assert_eq!(api.await_alloc("web", "lost"), lost);
    let replacement = api.await_alloc("web", "running");
    assert!(is_running(second.task_pid(&replacement)));
    let replacement = api.get(&format!("/v1/allocation/{replacement}")).json();
    assert_eq!(text(&replacement["PreviousAllocation"]), lost);

    first.thaw();
    api.await_node("c1", "ready");
    until("the returning client to stop its copy", || first.task_pids(&lost).is_empty());
}

/// A Go peer drops the whole connection when a stream that it opened stays unacknowledged for 75 s.
#[test]
#[ignore = "takes minutes; run by make test-slow"]
fn the_connection_survives_a_five_minute_blocking_query_on_a_new_stream() {
    /// More than the idle streams that a client keeps, so some have to open their own.
    const QUERIES: usize = 8;

    let cluster = Cluster::start(1);
    let client = Config::stock_client("c1", &[&cluster[0]]).start();
    cluster[0].api().await_node("c1", "ready");
    cluster[0].api().run(&Job::batch("once").script("true"));
    cluster[0].api().await_alloc("once", "complete");
    let before = rpc_connections(&cluster[0]);
    assert_eq!(before.len(), 1, "{before:?}");

    // The client turns each request to its own HTTP port into an RPC.
    let api = client.api().with_timeout(Duration::from_mins(7));
    let index = api.get("/v1/jobs").index.unwrap();
    std::thread::scope(|scope| {
        for _ in 0..QUERIES {
            scope.spawn(|| {
                let response = api.get(&format!("/v1/jobs?index={index}&wait=5m"));
                assert_eq!((response.status, response.index), (200, Some(index)), "{response:?}");
            });
        }
    });

    assert_eq!(rpc_connections(&cluster[0]), before);
    assert!(!client.log().contains("aborted stream open"));
    cluster[0].api().await_node("c1", "ready");
}

fn first_line_of_stdout(client: &Agent, alloc: &str) -> String {
    let file = client.data_dir().join(format!("alloc/{alloc}/alloc/logs/main.stdout.0"));
    eventually("the task's output", || {
        Some(fs::read_to_string(&file).ok()?.split_once('\n')?.0.to_owned())
    })
}

/// The near ends of the established connections to a server's RPC port, as the kernel lists them.
fn rpc_connections(server: &Agent) -> Vec<String> {
    const ESTABLISHED: &str = "01";
    let std::net::SocketAddr::V4(rpc) = server.address().rpc else { panic!("not IPv4") };
    let far_end = format!("{:08X}:{:04X}", u32::from_ne_bytes(rpc.ip().octets()), rpc.port());
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[2] == far_end && row[3] == ESTABLISHED).map(|row| row[1].into()).collect()
}

#[test]
fn a_task_is_allocated_its_secrets_directory_beside_its_memory() {
    let cluster = Cluster::start(1);
    let client = Config::stock_client("c1", &[&cluster[0]]).start();
    let job = (Job::service("web").script("echo \"$NOMAD_MEMORY_LIMIT MB\" > limit; sleep 300"))
        .task("Resources", json!({"CPU": 20, "MemoryMB": 256, "SecretsMB": 200}));
    cluster[0].api().run(&job);
    let alloc = cluster[0].api().await_alloc("web", "running");
    // As under a Nomad server. The client takes the 200 MB out of what it gives the driver.
    assert_eq!(client.await_task_file(&alloc, "limit", "MB"), "456 MB\n");
}
