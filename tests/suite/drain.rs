//! Moving work off nodes.

use std::fs;

use drover_model::{AllocId, ClientStatus, Span};
use drover_tests::{
    Api, Cluster, Config, Job, SimNode, assert_contains, eventually, items, text, until,
};
use serde_json::{Value, json};

#[test]
fn a_drain_keeps_to_migrate_blocks_through_an_election_and_ends_at_its_deadline() {
    const COUNT: usize = 4;

    let mut cluster = Cluster::start(3);
    let (leader, server) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[server].api();
    let n1 = SimNode::ready("n1", &cluster[server]);
    api.run(&Job::batch("report"));
    let batch = n1.await_allocs(1)[0];
    let n2 = SimNode::ready("n2", &cluster[server]);
    api.run(&Job::system("logs"));
    // Two fit on a node.
    api.run(
        &Job::service("web").count(COUNT).memory(1500).group("Migrate", json!({"MaxParallel": 1})),
    );
    for (node, count) in [(&n1, 4), (&n2, 3)] {
        node.await_allocs(count).into_iter().for_each(|alloc| node.report_healthy(alloc));
    }
    let spare = ["n3", "n4"].map(|name| SimNode::ready(name, &cluster[server]));
    let nodes = [&n1, &n2, &spare[0], &spare[1]];
    let host =
        |alloc: &Value| nodes.into_iter().find(|n| n.node.name == alloc["NodeName"]).unwrap();
    let drain = |node: &SimNode, deadline: Span| {
        let spec = json!({"DrainSpec": {"Deadline": deadline}});
        api.put(&format!("/v1/node/{}/drain", node.id()), &spec).json()
    };
    api.pause_broker(true);
    drain(&n1, Span::ZERO);
    drain(&n2, Span::hours(1));
    api.pause_broker(false);

    let mut leaving = Vec::new();
    for moved in 1..=COUNT {
        let new = api.alloc(api.await_alloc("web", "pending"));
        if moved == 2 {
            cluster[leader].kill();
            cluster.leader();
        }
        let waiting = [&n1, &n2].map(|node| waits(api, node)).concat();
        let held = waiting.iter().filter(|wait| wait.contains("max_parallel is 1")).count();
        assert_eq!(held, COUNT - moved, "{waiting:#?}");
        assert_eq!(stopped(api, "web"), moved);
        leaving.push(api.alloc(text(&new["PreviousAllocation"])));
        host(&new).report_healthy(id(&new));
    }

    // System jobs stay until the others have really stopped.
    assert_eq!(stopped(api, "logs"), 0);
    assert_contains!(waits(api, &n2).concat(), "logs: It is a system job");
    for old in &leaving {
        host(old).report(id(old), ClientStatus::Complete).unwrap();
    }
    until("the system job to be stopped", || stopped(api, "logs") == 1);
    assert_eq!(waits(api, &n2), ["logs: It is told to stop, and its tasks have not ended yet."]);
    for alloc in n2.await_allocs(3) {
        n2.report(alloc, ClientStatus::Complete).unwrap();
    }
    assert_eq!(await_drained(api, &n2)["Details"].get("deadline_reached"), None);
    assert_contains!(waits(api, &n1).concat(), "report: It is batch work", "logs: It is a system");

    drain(&n1, Span::secs(1));
    assert_eq!(await_drained(api, &n1)["Details"]["deadline_reached"], "true");
    assert_eq!(stopped(api, "logs"), 2);
    assert_eq!(
        api.alloc(api.await_alloc("report", "pending"))["PreviousAllocation"],
        batch.to_string()
    );
    assert!(waits(api, &n1).is_empty());

    // Asked to, a drain leaves system jobs alone.
    let spec = json!({"DrainSpec": {"Deadline": -1, "IgnoreSystemJobs": true}});
    api.put(&format!("/v1/node/{}/drain", spare[0].id()), &spec).json();
    await_drained(api, &spare[0]);
    assert_eq!(stopped(api, "logs"), 2);
}

#[test]
fn a_drain_moves_a_stock_clients_service_with_its_sticky_disk() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let first = Config::stock_client("c1", &[server]).start();
    let job = Job::service("db")
        .script("echo $NOMAD_ALLOC_ID >> $NOMAD_ALLOC_DIR/data/history; exec sleep 300")
        .dynamic_port("db")
        .group("Services", json!([{"Name": "db", "Provider": "nomad", "PortLabel": "db"}]))
        .group("Migrate", json!({"MinHealthyTime": Span::secs(1)}))
        .group("EphemeralDisk", json!({"Sticky": true, "Migrate": true}));
    api.run(&job);
    let (node, old) = (api.await_node("c1", "ready"), api.await_alloc("db", "running"));
    let second = Config::stock_client("c2", &[server]).start();
    let heir = api.await_node("c2", "ready");

    // A task on the second client follows the service with a template.
    let lookup = r#"{{ range nomadService 1 "key" "db" }}{{ .AllocID }}{{ end }}"#;
    let template = json!({"EmbeddedTmpl": lookup, "DestPath": "local/db", "ChangeMode": "noop"});
    let there = json!([{"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": heir}]);
    api.run(&Job::service("app").set("Constraints", there).task("Templates", json!([template])));
    let app = api.await_alloc("app", "running");
    let rendered = second.data_dir().join(format!("alloc/{app}/main/local/db"));
    assert_eq!(fs::read_to_string(&rendered).unwrap(), old);

    let monitor = server.nomad(&["node", "drain", "-enable", "-yes", &node]).ok();
    assert_contains!(monitor, "Drain complete for node", "have stopped");
    let new = api.await_alloc("db", "running");
    let history = second.data_dir().join(format!("alloc/{new}/alloc/data/history"));
    let history = eventually("the new task to write", || {
        fs::read_to_string(&history).ok().filter(|history| history.contains(&new))
    });
    assert_eq!(history, format!("{old}\n{new}\n"));
    assert!(first.task_pids(&old).is_empty());
    until("the template to follow", || fs::read_to_string(&rendered).unwrap() == new);
    assert_eq!(api.column("/v1/service/db", "AllocID"), [new]);
    assert_contains!(server.nomad(&["node", "status", &node]).ok(), "ineligible", "drain complete");
}

fn id(alloc: &Value) -> AllocId {
    text(&alloc["ID"]).parse().unwrap()
}

/// How many of a job's allocations have been told to stop.
#[track_caller]
fn stopped(api: Api, job: &str) -> usize {
    let desired = api.column(&format!("/v1/job/{job}/allocations"), "DesiredStatus");
    desired.iter().filter(|status| *status == "stop").count()
}

/// What the node's drain waits for, each as `job: reason`.
#[track_caller]
fn waits(api: Api, node: &SimNode) -> Vec<String> {
    let waiting = items(api.get(&format!("/v1/node/{}/drain", node.id())).json()["Waiting"].take());
    waiting
        .iter()
        .map(|wait| format!("{}: {}", text(&wait["JobID"]), text(&wait["Reason"])))
        .collect()
}

/// Gives the event that ends the drain.
#[track_caller]
fn await_drained(api: Api, node: &SimNode) -> Value {
    until("the drain to end", || api.node(node.id())["Drain"] == false);
    let mut node = api.node(node.id());
    assert_eq!(
        [&node["LastDrain"]["Status"], &node["SchedulingEligibility"]],
        ["complete", "ineligible"]
    );
    let event = items(node["Events"].take()).pop().unwrap();
    assert_eq!(event["Message"], "Node drain complete");
    event
}
