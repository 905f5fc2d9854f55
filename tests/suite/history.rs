//! The history of finished allocations, and the times of events.

use std::io::Cursor;

use drover_model::{Span, Timestamp, from_json};
use drover_rpc::Options;
use drover_rpc::methods::node::UpdateAlloc;
use drover_storage::{Row, Snapshot};
use drover_tests::{
    ACLS, Agent, Api, Cluster, Config, Job, ROOT_TOKEN, Rpc, SimNode, assert_contains, eventually,
    items, text,
};
use serde_json::{Value, json};

/// The log is purged at once, so a server that joins is sent a snapshot.
const SHORT_LOG: &str = "server { raft_snapshot_threshold = 4\n raft_trailing_logs = 1 }";
/// More than is kept, so that only its end is.
const FAILS: &str = "seq 3000 >&2; echo no such table >&2; exit 3";

fn once(id: &str, script: &str) -> Job {
    let never = json!({"Attempts": 0, "Unlimited": false});
    let restart = json!({"Attempts": 0, "Mode": "fail"});
    Job::batch(id).script(script).group("ReschedulePolicy", never).group("RestartPolicy", restart)
}

#[track_caller]
fn await_runs(api: Api, path: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} runs at {path}"), || {
        api.read(&format!("/v1/job/{path}")).map(items).filter(|runs| runs.len() == count)
    })
}

fn node_secret(api: Api, id: &str) -> String {
    let file = Cursor::new(api.bytes("/v1/operator/snapshot").unwrap());
    let rows = Snapshot::open(file).unwrap().next_rows(usize::MAX).unwrap();
    let secret = rows.into_iter().find_map(|row| match row {
        Row::Node(node) if node.id.to_string() == id => Some(node.secret),
        _ => None,
    });
    secret.unwrap().to_string()
}

#[test]
fn a_failed_run_is_read_after_collection_on_a_server_that_joined_later() {
    let mut cluster = Cluster::secured(1, SHORT_LOG);
    let root = cluster[0].root();
    let _stock = Config::stock_client("stock", &[&cluster[0]]).hcl(ACLS).start();
    let _own = Config::worker("own", &[&cluster[0]]).spawn();
    let drover = |server: &Agent, line: &str| server.start_drover_as(ROOT_TOKEN, line).finish();
    let on = |node| json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node}]);
    let yearly = json!({"Enabled": true, "SpecType": "cron", "Spec": "0 0 1 1 *"});
    for node in ["stock", "own"] {
        root.await_node(node, "ready");
        root.run(&once(node, FAILS).set("Periodic", yearly.clone()).set("Constraints", on(node)));
        root.put(&format!("/v1/job/{node}/periodic/force"), &json!({})).json();
    }
    root.run(&once("good", "true"));
    for job in ["stock", "own", "good"] {
        await_runs(root, &format!("{job}/runs"), 1);
    }
    assert_contains!(drover(&cluster[0], "job status").ok(), "dead (failed)", "dead (complete)");
    assert_contains!(drover(&cluster[0], "job status good").ok(), "= dead (complete)");
    assert_contains!(drover(&cluster[0], "alloc logs -stderr -job own").ok(), "1\n2\n", "table");
    let events = drover(&cluster[0], "events -until 0s -topic Allocation:own").ok();
    assert!(events.contains("failed") && events.lines().all(|it| it.contains("own/periodic-")));
    drover(&cluster[0], "system gc").ok();
    assert_eq!(root.column("/v1/jobs", "ID"), ["own", "stock"]);

    let late = Config::server("s2").join(cluster.gossip()).hcl(ACLS).hcl(SHORT_LOG).start();
    late.await_log("receiving a snapshot from the leader");
    root.await_voters(2);
    cluster.servers.push(late);
    let late = &cluster[1];
    let all = |job| await_runs(late.root(), &format!("{job}/runs?stale&failed&stderr=true"), 1);
    for node in ["stock", "own"] {
        let run = all(node).remove(0);
        assert_eq!([&run["Outcome"], &run["NodeName"], &run["ParentID"]], ["failed", node, node]);
        assert_eq!(run["Tasks"]["main"]["ExitCode"], 3);
        assert_eq!(run["ParentVersion"], 0);
        let stderr = text(&run["Tasks"]["main"]["Stderr"]);
        assert!(stderr.len() == 4096 && stderr.ends_with("3000\nno such table\n"), "{run}");

        let status = drover(late, &format!("job status {node}")).ok();
        assert_contains!(status, "Recent Runs", "/periodic-", "failed   3");
        assert!(!status.contains("No jobs"), "{status}");
    }
    assert_contains!(drover(late, "job runs own -failed").ok(), "Exit Code = 3", "no such table");
    assert_eq!(drover(late, "alloc logs -stderr -n 1 -job own").ok(), "no such table\n");
    assert_contains!(drover(late, "job runs good -since 1h").ok(), "complete  0");
    assert_eq!(drover(late, "job runs good -failed").ok(), "No runs\n");
    assert_eq!(drover(late, "job runs good -since 0s").ok(), "No runs\n");

    let reader = root.grant("reader", r#"namespace "default" { policy = "read" }"#);
    let shown = late.start_drover_as(&reader, "job runs own -failed").finish().ok();
    assert!(shown.contains("lacks read-logs") && !shown.contains("no such table"), "{shown}");
    let probe = drover_tests::query("filter", r#"Tasks.main.Stderr matches "table""#);
    let probed = late.api().with_token(&reader).get(&format!("/v1/job/own/runs?{probe}"));
    assert!(!probed.text.contains("AllocID"), "{}", probed.text);

    root.run(&Job::idle("good-twin"));
    assert_contains!(drover(late, "alloc logs -job good").failed(), "is collected");

    let before = all("own");
    drover(late, "operator snapshot save all.snap").ok();
    root.run(&once("later", "true"));
    await_runs(root, "later/runs", 1);
    drover(late, "operator snapshot restore all.snap").ok();
    await_runs(late.root(), "later/runs?stale", 0);
    assert_eq!(all("own"), before);
}

#[test]
fn the_next_leader_fetches_stderr_and_a_node_that_is_gone_is_given_up_on() {
    let mut cluster = Cluster::start(3);
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let (api, rpc) = (cluster[followers[0]].api(), Rpc::connect(&cluster[leader]));
    // Reporting for the node puts the failure at a moment when that cannot answer.
    let fail = |rpc: &Rpc, job: &str, status: &str| {
        let alloc = api.await_allocs(job, status, 1).remove(0);
        let task = json!({"State": "dead", "Failed": true, "StartedAt": "2024-05-06T07:08:09Z"});
        let report = json!({
            "ID": alloc["ID"], "NodeID": alloc["NodeID"], "ClientStatus": "failed",
            "TaskStates": {"main": task},
        });
        let update = UpdateAlloc { alloc: vec![from_json(report).unwrap()], evals: Vec::new() };
        let auth_token = node_secret(api, &text(&alloc["NodeID"]));
        rpc.call_with(&Options { auth_token, ..Options::default() }, &update).unwrap();
    };
    let outcome = |job: &str| {
        eventually("the fetch to end", || {
            let run = items(api.read(&format!("/v1/job/{job}/runs?stderr=true"))?).pop()?;
            run["Tasks"]["main"].get("Stderr").or(run.get("StderrError")).map(text)
        })
    };

    let mut gone = SimNode::ready("gone", &cluster[leader]);
    api.run(&once("orphan", "true"));
    fail(&rpc, "orphan", "pending");
    gone.go_down(api);
    assert_eq!(outcome("orphan"), "its node is gone");

    let worker = Config::worker("w1", &[&cluster[followers[0]]]).spawn();
    api.run(&once("job", "echo boom >&2; sleep 300"));
    worker.await_task_file(
        &api.await_alloc("job", "running"),
        "../alloc/logs/main.stderr.0",
        "boom",
    );
    worker.freeze();
    fail(&rpc, "job", "running");
    cluster[leader].kill();
    // So that the call has to be passed on by the server that holds the node's connection.
    cluster.elect(followers[1]);
    worker.thaw();
    assert_eq!(outcome("job"), "boom\n");
    cluster.await_equal();
}

#[test]
fn runs_come_in_pages_and_expire_by_the_leaders_bound() {
    let mut cluster = Cluster::start(1);
    let (api, node) = (cluster[0].api(), SimNode::ready("n1", &cluster[0]));
    api.run(&Job::batch("many").count(3));
    let allocs = node.await_allocs(3);
    for alloc in &allocs {
        node.report(*alloc, drover_model::ClientStatus::Complete).unwrap();
    }
    let ids = Vec::from_iter(allocs.iter().rev().map(ToString::to_string));
    let first = api.get("/v1/job/many/runs?per_page=2");
    let token = first.headers["X-Nomad-NextToken"].to_str().unwrap();
    let listed = |query: &str| {
        let runs = items(api.get(&format!("/v1/job/many/runs?{query}")).json());
        Vec::from_iter(runs.iter().map(|run| text(&run["AllocID"])))
    };
    assert_eq!(listed("per_page=2"), ids[..2]);
    assert_eq!(listed(&format!("next_token={token}")), ids[2..]);
    assert_eq!(listed("reverse=true&per_page=1"), ids[2..]);
    assert_eq!(listed(&format!("prefix={}", &ids[1][..13])), ids[1..2]);
    for bad in ["since=yesterday", "next_token=x", "failed=maybe"] {
        assert_eq!(api.get(&format!("/v1/job/many/runs?{bad}")).status, 400, "{bad}");
    }

    cluster[0].terminate();
    cluster[0].reconfigure(|config| config.hcl(r#"server { history_max_age = "2s" }"#));
    cluster[0].start();
    await_runs(api, "many/runs", 0);
}

#[test]
fn events_have_times_and_a_stream_ends_at_until() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let after =
        ["a", "b", "c"].map(|job| (api.run(&Job::idle(job)), Timestamp::now()).1.to_string());
    let jobs = |flags: &[&str]| {
        let output = server.drover(&[&["events", "-json", "-topic", "Job"], flags].concat()).ok();
        let events = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let registered = events.filter(|event| event["Type"] == "JobRegistered");
        String::from_iter(registered.map(|event| text(&event["Key"])))
    };
    assert_eq!(jobs(&["-since", &after[0], "-until", &after[1]]), "b");
    assert_eq!(jobs(&["-until", &after[1]]), "ab");
    let soon = (Timestamp::now() + Span::secs(1)).to_string();
    assert_eq!(jobs(&["-since", &after[1], "-until", &soon]), "c");
    let backwards = server.drover(&["events", "-since", &after[1], "-until", &after[0]]);
    assert_contains!(backwards.failed(), "since is later than until");

    let event = api.events(&format!("topic=Job:b&since={}", after[0])).next().unwrap();
    let at = text(&event["Time"]).parse::<Timestamp>().unwrap().to_the_second().to_string();
    assert_contains!(server.drover(&["events", "-topic", "Job:b", "-until", "0s"]).ok(), &at);
}
