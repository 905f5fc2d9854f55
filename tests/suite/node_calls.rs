//! Calls that go down a node's own connection.

use drover_model::{AllocId, NodeId, Span};
use drover_tests::{Cluster, Config, Job, Program, assert_contains, eventually, until};
use serde_json::json;

#[test]
fn any_server_reaches_a_stock_client_whose_own_address_is_unreachable() {
    let cluster = Cluster::start(3);
    let mut client = Config::stock_client("c1", &[&cluster[0]]).unreachable_http().start();
    let script = "trap 'echo hung up' HUP; echo started; echo text > $NOMAD_TASK_DIR/a.txt
                  for n in $(seq 1500); do sleep 0.2; done";
    let check = json!({"Name": "listens", "Type": "tcp", "Interval": Span::secs(1), "Timeout": Span::secs(1)});
    let service =
        json!({"Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": [check]});
    let job = Job::service("web").script(script).dynamic_port("http");
    cluster[0].api().run(&job.group("Services", json!([service])));
    let alloc = &cluster[0].api().await_alloc("web", "running");
    let node = &cluster[0].api().await_node("c1", "ready");

    assert!(cluster.servers.iter().any(|server| client.is_connected_to(server)));
    let server = cluster.servers.iter().find(|server| !client.is_connected_to(server)).unwrap();
    let (api, nomad) = (server.api(), |arguments: &[&str]| server.nomad(arguments));

    let logs = server.cli(Program::Nomad, &["alloc", "logs", "-f", "-stdout", alloc]);
    logs.await_stdout("started\n");
    nomad(&["alloc", "signal", "-s", "SIGHUP", alloc]).ok();
    logs.await_stdout("started\nhung up\n");

    let command = "echo $NOMAD_ALLOC_ID; echo oops >&2; exit 3";
    let exec = nomad(&["alloc", "exec", "-i=false", "-t=false", alloc, "/bin/sh", "-c", command]);
    assert_eq!((exec.code, exec.stdout.trim(), exec.stderr.trim()), (Some(3), &**alloc, "oops"));
    // It ends only once the end of its input has come through.
    assert_eq!(nomad(&["alloc", "exec", "-t=false", alloc, "/usr/bin/wc", "-c"]).ok().trim(), "0");

    assert_contains!(nomad(&["alloc", "fs", alloc, "main/local"]).ok(), "a.txt");
    assert_eq!(nomad(&["alloc", "fs", alloc, "main/local/a.txt"]).ok(), "text\n");
    let part =
        api.get(&format!("/v1/client/fs/readat/{alloc}?path=main/local/a.txt&offset=1&limit=2"));
    assert_eq!((part.status, &*part.text), (200, "ex"));

    let stats = api.get(&format!("/v1/client/stats?node_id={node}")).json();
    assert!(stats["Memory"]["Total"].as_u64() > Some(0), "{stats}");
    // Without `publish_allocation_metrics`, a stock client measures no task.
    let stats = api.get(&format!("/v1/client/allocation/{alloc}/stats")).json();
    assert!(stats["ResourceUsage"]["MemoryStats"]["RSS"].is_u64(), "{stats}");
    until("the check to fail", || nomad(&["alloc", "checks", alloc]).ok().contains("failure"));

    nomad(&["node", "meta", "apply", "-node-id", node, "rack=b"]).ok();
    assert_eq!(
        nomad(&["node", "meta", "read", "-json", "-node-id", node]).json()["Dynamic"]["rack"],
        "b"
    );

    nomad(&["alloc", "restart", alloc]).ok();
    logs.await_stdout("hung up\nstarted\n");
    assert!(!client.is_connected_to(server));

    // Another client's HTTP port makes the same calls, over RPC.
    let other = Config::stock_client("c2", &[server]).start();
    api.await_node("c2", "ready");
    assert_contains!(other.nomad(&["alloc", "logs", "-stdout", alloc]).ok(), "hung up");
    let exec = other.nomad(&["alloc", "exec", "-t=false", alloc, "/bin/echo", "relayed"]);
    assert_eq!(exec.ok(), "relayed\n");
    assert_contains!(other.nomad(&["alloc", "fs", alloc, "main/local"]).ok(), "a.txt");

    for (path, expected) in [
        (format!("fs/stat/{alloc}?path=absent"), "no such file or directory"),
        (format!("fs/ls/{}", AllocId::random()), "Unknown allocation"),
        (format!("stats?node_id={}", NodeId::random()), "Unknown node"),
    ] {
        let response = api.get(&format!("/v1/client/{path}"));
        assert_eq!(response.status, 404, "{path}: {response:?}");
        assert_contains!(response.text, expected);
    }
    // Nomad answers 200 here, with the error in place of the file.
    let absent = api.get(&format!("/v1/client/fs/cat/{alloc}?path=absent"));
    assert_eq!(absent.status, 400, "{absent:?}");
    assert_contains!(absent.text, "no such file or directory");

    client.kill();
    let refusal = eventually("the servers to miss the connection", || {
        Some(api.get(&format!("/v1/client/stats?node_id={node}"))).filter(|r| r.status == 404)
    });
    assert_contains!(refusal.text, "No path to node");
}

#[test]
fn any_server_reaches_a_built_in_worker() {
    let cluster = Cluster::start(2);
    let _worker = Config::worker("w1", &[&cluster[0]]).spawn();
    let script = "echo text > $NOMAD_TASK_DIR/a.txt; echo started; exec sleep 300";
    cluster[0].api().run(&Job::service("web").script(script));
    let alloc = &cluster[0].api().await_alloc("web", "running");
    let node = &cluster[0].api().await_node("w1", "ready");

    for server in &cluster.servers {
        let logs = server.cli(Program::Nomad, &["alloc", "logs", "-f", "-stdout", alloc]);
        logs.await_stdout("started\n");
        assert_contains!(server.nomad(&["alloc", "fs", alloc, "main/local"]).ok(), "a.txt");
        assert_eq!(server.nomad(&["alloc", "fs", alloc, "main/local/a.txt"]).ok(), "text\n");
        assert_contains!(server.nomad(&["node", "status", "-stats", node]).ok(), "Memory Stats");
        until("the task's statistics", || {
            let stats = server.api().get(&format!("/v1/client/allocation/{alloc}/stats")).json();
            stats["Tasks"]["main"]["ResourceUsage"]["MemoryStats"]["RSS"].as_u64() > Some(0)
        });
    }
}
