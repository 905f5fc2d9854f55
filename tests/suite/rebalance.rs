//! Moving running work to the nodes that the scheduler would choose now.

use drover_model::{AllocId, ClientStatus, Span};
use drover_tests::{
    Api, Cluster, Config, Job, ROOT_TOKEN, SimNode, assert_contains, eventually, items, text, until,
};
use serde_json::{Value, json};

#[test]
fn three_instances_on_one_node_move_to_a_stock_client_and_a_worker() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let first = Config::worker("first", &[server]).spawn();
    let soon = json!({"MinHealthyTime": Span::millis(200)});
    let job = Job::service("web").count(3).group("Update", soon.clone());
    api.run(&job.group("Migrate", soon));
    until("the deployment", || api.get("/v1/job/web/deployment").json()["Status"] == "successful");
    let client = Config::stock_client("client", &[server]).start();
    let _worker = Config::worker("worker", &[server]).spawn();
    for name in ["client", "worker"] {
        api.await_node(name, "ready");
    }

    let shown = server.drover(&["job", "rebalance", "web"]).ok();
    assert_contains!(shown, "client", "worker", "job-anti-affinity", "add -apply");
    assert_eq!(api.column("/v1/job/web/allocations", "NodeName"), ["first"; 3]);
    assert_contains!(client.drover(&["job", "rebalance", "web"]).failed(), "only a Drover server");

    let followed = server.drover(&["job", "rebalance", "-apply", "web"]).ok();
    assert_contains!(followed, "on first: moved to client", "2 of 2 moved", "Rebalance complete");
    let running = api.await_allocs("web", "running", 3);
    let mut nodes = Vec::from_iter(running.iter().map(|alloc| text(&alloc["NodeName"])));
    nodes.sort();
    assert_eq!(nodes, ["client", "first", "worker"]);
    for moved in moves(api) {
        let (old, new) = (text(&moved["AllocID"]), api.alloc(text(&moved["ReplacementID"])));
        let time = |alloc: &Value, field| -> drover_model::Time {
            drover_model::from_json(alloc["TaskStates"]["main"][field].clone()).unwrap()
        };
        assert!(time(&new, "StartedAt").0 < time(&api.alloc(&old), "FinishedAt").0);
        assert!(first.task_pids(&old).is_empty());
    }
    assert_eq!(
        server.drover(&["job", "rebalance", "-apply", "web"]).ok().trim(),
        "Nothing to move"
    );
    assert_contains!(
        server.drover(&["job", "rebalance", "-status", "web"]).ok(),
        "complete",
        "2 of 2"
    );
    assert_contains!(server.nomad(&["job", "status", "-evals", "web"]).ok(), "rebalance");
}

#[test]
fn a_move_outlasts_an_election_and_a_cancelled_one_keeps_its_original() {
    let mut cluster = Cluster::start(3);
    let (leader, server) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[server].api();
    let old = SimNode::ready("old", &cluster[server]);
    api.run(&Job::service("web").count(3));
    old.await_allocs(3).into_iter().for_each(|alloc| old.report_healthy(alloc));
    let new = ["n1", "n2"].map(|name| SimNode::ready(name, &cluster[server]));

    cluster[server].drover(&["job", "rebalance", "-apply", "-detach", "web"]).ok();
    let (first, replacement) = await_replacement(api, 0);
    cluster[leader].kill();
    cluster.leader();
    assert_eq!(api.alloc(id(&first["AllocID"]))["DesiredStatus"], "run");
    new.iter().find(|it| it.node.name == first["ToNodeName"]).unwrap().report_healthy(replacement);
    until("the original to be stopped", || {
        api.alloc(id(&first["AllocID"]))["DesiredStatus"] == "stop"
    });
    old.report(id(&first["AllocID"]), ClientStatus::Complete).unwrap();

    let (second, replacement) = await_replacement(api, 1);
    let cancelled = cluster[server].drover(&["job", "rebalance", "-cancel", "web"]).ok();
    assert_contains!(cancelled, "cancelled", "1 of 2");
    until("the replacement to be stopped", || api.alloc(replacement)["DesiredStatus"] == "stop");
    assert_eq!(api.alloc(id(&second["AllocID"]))["DesiredStatus"], "run");
}

#[test]
fn a_pool_is_rebalanced_only_in_the_namespaces_where_the_token_may() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    let old = SimNode::ready("old", server);
    for namespace in ["mine", "seen", "hidden"] {
        root.put("/v1/namespace", &json!({"Name": namespace})).json();
        root.run(&Job::service("web").count(2).set("Namespace", namespace));
    }
    old.await_allocs(6).into_iter().for_each(|alloc| old.report_healthy(alloc));
    let _new = SimNode::ready("new", server);
    let rules = r#"
        namespace "mine" { policy = "write" }
        namespace "seen" { policy = "read" }"#;
    let pools = |policy| format!("{rules}\nnode_pool \"default\" {{ policy = \"{policy}\" }}");
    let token = root.grant("team", &pools("read"));
    let namespaces = |token: &str, flags: &str| {
        let command = format!("job rebalance -node-pool default -json{flags}");
        let reply = server.start_drover_as(token, &command).finish().json();
        let jobs = items(reply.get("Jobs").unwrap_or(&reply).clone());
        Vec::from_iter(jobs.iter().map(|job| text(&job["Namespace"]))).join(" ")
    };

    assert_eq!(namespaces(&token, ""), "mine seen");
    assert_eq!(namespaces(&token, " -namespace seen"), "seen");
    assert_eq!(namespaces(&token, " -apply"), "mine");
    assert_eq!(namespaces(ROOT_TOKEN, " -apply"), "hidden seen");
    assert_eq!(namespaces(&token, " -status"), "mine seen");
    assert_eq!(namespaces(&token, " -cancel"), "mine");

    let status = |token: &str, query| {
        server.api().with_token(token).status("PUT", &format!("/v1/rebalance?{query}"), "")
    };
    assert_eq!(status(&token, "job=web&namespace=seen"), 403);
    assert_eq!(status(&root.grant("blind", rules), "node_pool=default&namespace=mine"), 403);
    assert_eq!(status(&root.grant("barred", &pools("deny")), "job=web&namespace=mine"), 403);
    for (query, expected) in
        [("job=none", 404), ("node_pool=none", 404), ("job=web&node_pool=all", 400)]
    {
        assert_eq!(status(ROOT_TOKEN, query), expected, "{query}");
    }
}

fn id(value: &Value) -> AllocId {
    text(value).parse().unwrap()
}

fn moves(api: Api) -> Vec<Value> {
    items(api.get("/v1/rebalance?job=web").json()[0]["Moves"].take())
}

/// Gives the move at `position`, and its replacement.
#[track_caller]
fn await_replacement(api: Api, position: usize) -> (Value, AllocId) {
    let moving = eventually("a replacement", || {
        Some(moves(api).swap_remove(position)).filter(|it| it["ReplacementID"] != "")
    });
    let replacement = id(&moving["ReplacementID"]);
    (moving, replacement)
}
