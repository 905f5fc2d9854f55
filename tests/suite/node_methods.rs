//! The `Node` methods, through a follower. The texts of errors and events are Nomad 1.11's.

use drover_model::{DrainStrategy, Eligibility, EvalId, NodeEvent, NodeId, NodeSecret, Span, Time};
use drover_rpc::methods::node::*;
use drover_rpc::{Answer, Error, Options};
use drover_tests::{Api, Cluster, Job, Rpc, SimNode, assert_contains, items, text, until, woken};
use serde_json::{Value, json};

#[test]
fn a_bad_request_gets_nomads_error_and_changes_nothing() {
    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, known) = (follower.api(), SimNode::ready("n1", follower));
    let (id, unknown, secret) = (known.id(), NodeId::random(), NodeSecret::random());
    let before = api.node(id);

    let node = |field: &str, value: Value| {
        let mut node = json!({
            "ID": id, "SecretID": known.node.secret, "Name": "n1", "Datacenter": "dc1",
            "Attributes": {"kernel.name": "linux"},
        });
        node[field] = value;
        json!({"Node": node})
    };
    let with = |field: &str, value: Value| json!({"NodeID": id, field: value});
    let events = |events: Value| json!({"NodeEvents": events});
    let with_event = json!({"NodeID": id, "Eligibility": "ineligible", "NodeEvent": {}});
    let stranger = json!({"NodeID": unknown, "Status": "ready", "Eligibility": "eligible"});
    let none = json!({});
    let cases = [
        ("Register", none.clone(), "missing node for client registration"),
        ("Register", node("ID", "".into()), "missing node ID for client registration"),
        ("Register", node("Datacenter", "".into()), "missing datacenter for client registration"),
        ("Register", node("Name", "".into()), "missing node name for client registration"),
        ("Register", node("Attributes", Value::Null), "missing attributes for client registration"),
        ("Register", node("SecretID", "".into()), "missing node secret ID for client registration"),
        ("Register", node("Status", "odd".into()), "invalid status for node"),
        ("Register", node("SecretID", json!(secret)), "node secret ID does not match. Not regist"),
        ("UpdateStatus", none.clone(), "missing node ID for client status update"),
        ("UpdateStatus", with("Status", "".into()), "invalid status for node"),
        ("UpdateStatus", with("Status", "odd".into()), "invalid status for node"),
        ("UpdateStatus", stranger.clone(), "node not found"),
        ("Deregister", none.clone(), "missing node ID for client deregistration"),
        ("Deregister", stranger.clone(), "node not found"),
        ("BatchDeregister", none.clone(), "missing node IDs for client deregistration"),
        ("BatchDeregister", json!({"NodeIDs": [id, unknown]}), "node not found"),
        ("UpdateDrain", none.clone(), "missing node ID for drain update"),
        ("UpdateDrain", stranger.clone(), "node not found"),
        ("UpdateDrain", with_event.clone(), "node event must not be set"),
        ("UpdateEligibility", none.clone(), "missing node ID for setting scheduling eligibility"),
        ("UpdateEligibility", stranger.clone(), "node not found"),
        ("UpdateEligibility", with_event, "node event must not be set"),
        (
            "UpdateEligibility",
            with("Eligibility", "".into()),
            "invalid scheduling eligibility \"\"",
        ),
        ("Evaluate", none.clone(), "missing node ID for evaluation"),
        ("Evaluate", stranger, "node not found"),
        ("GetNode", none.clone(), "missing node ID"),
        ("GetNode", json!({"NodeID": "abc"}), "invalid node ID"),
        ("GetAllocs", none.clone(), "missing node ID"),
        ("GetClientAllocs", none.clone(), "missing node ID"),
        (
            "GetClientAllocs",
            with("SecretID", "".into()),
            "missing node secret ID for client status",
        ),
        ("GetClientAllocs", with("SecretID", json!(secret)), "node secret ID does not match"),
        ("UpdateAlloc", none.clone(), "must update at least one allocation"),
        ("UpdateAlloc", json!({"Alloc": [{}], "Evals": [{}]}), "evals field must not be set"),
        ("EmitEvents", none, "no node events given"),
        ("EmitEvents", events(json!({id.to_string(): []})), "no node events given for node"),
        ("EmitEvents", events(json!({unknown.to_string(): [{}]})), "node not found"),
    ];
    for rpc in cluster.servers.iter().map(Rpc::connect) {
        for (method, args, expected) in &cases {
            let error = rpc.call_raw(&format!("Node.{method}"), args).err().map(|e| e.message);
            assert!(error.as_ref().is_some_and(|e| e.contains(expected)), "{method}: {error:?}");
        }
    }

    let body = json!({"Eligibility": "eligible"}).to_string();
    for (method, path, status, expected) in [
        ("GET", format!("{unknown}"), 404, "node not found"),
        ("GET", format!("{unknown}/drain"), 404, "node not found"),
        ("GET", "abc".to_owned(), 400, "invalid node ID"),
        ("PUT", format!("{unknown}/drain"), 404, "node not found"),
        ("PUT", format!("{unknown}/eligibility"), 404, "node not found"),
        ("PUT", format!("{unknown}/evaluate"), 404, "node not found"),
        ("PUT", format!("{unknown}/purge"), 404, "node not found"),
    ] {
        let body = if method == "PUT" { &body } else { "" };
        let response = api.request(method, &format!("/v1/node/{path}"), body).unwrap();
        assert_eq!(response.status, status, "{method} {path}: {response:?}");
        assert_contains!(response.text, expected);
    }
    assert_eq!(api.node(id), before);
}

#[test]
fn a_node_registers_heartbeats_and_keeps_what_the_servers_decided() {
    let cluster = Cluster::start(2);
    let (leader, follower) = (&cluster[cluster.leader()], &cluster[cluster.followers()[0]]);
    let (api, mut node) = (follower.api(), SimNode::new("n1", follower));
    let id = node.id();

    let bare = json!({
        "ID": id, "SecretID": node.node.secret, "Name": "n1", "Datacenter": "dc1",
        "Attributes": {"kernel.name": "linux"}, "Status": "", "SchedulingEligibility": "",
    });
    node.rpc.call_raw("Node.Register", &json!({"Node": bare})).unwrap();
    let stored = api.node(id);
    assert_eq!([&stored["Status"], &stored["SchedulingEligibility"]], ["initializing", "eligible"]);
    assert_contains!(text(&stored["ComputedClass"]), "v1:");

    let reply = node.register().unwrap().value;
    assert!((Span::secs(10)..=Span::secs(20)).contains(&reply.heartbeat_ttl), "{reply:?}");
    assert_eq!(reply.leader_rpc_addr, leader.address().rpc.to_string());
    assert_eq!((reply.servers.len(), reply.num_nodes), (2, 1));

    // Only a heartbeat with news is written. Any other index makes a client log a missed one.
    assert!(node.heartbeat().unwrap().meta.index > 0);
    let log = leader.api().raft_stat("last_log_index");
    (0..20).for_each(|_| assert_eq!(node.heartbeat().unwrap().meta.index, 0));
    assert_eq!(leader.api().raft_stat("last_log_index"), log);

    node.go_down(api);
    node.register().unwrap();
    assert_eq!(api.node(id)["Status"], "down");
    node.keep_alive();
    assert_eq!(api.node_events(id), ["Node registered", "Node reregistered by heartbeat"]);

    let numbered = (0..12).map(|n| NodeEvent { message: n.to_string(), ..NodeEvent::default() });
    node.call(&EmitEvents { node_events: [(id, numbered.collect())].into() }).unwrap();
    assert_eq!(api.node_events(id).join(" "), "2 3 4 5 6 7 8 9 10 11");

    api.run(&Job::batch("keeps-the-drain-going"));
    node.await_allocs(1);
    api.put(&format!("/v1/node/{id}/drain"), &json!({"DrainSpec": {}})).json();
    let before = api.node(id);
    node.node.meta.insert("rack".into(), "b".into());
    node.register().unwrap();
    let after = api.node(id);
    for kept in ["Status", "DrainStrategy", "SchedulingEligibility", "Events", "CreateIndex"] {
        assert_eq!(after[kept], before[kept], "{kept}");
    }
    assert_eq!((&after["Drain"], &after["Meta"]["rack"]), (&json!(true), &json!("b")));
    assert_ne!(after["ComputedClass"], before["ComputedClass"]);
}

#[test]
fn drains_and_eligibility_are_set_updated_and_cleared() {
    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, node) = (follower.api(), SimNode::ready("n1", follower));
    let node_id = node.id();
    api.run(&Job::batch("keeps-the-drain-going"));
    let alloc = node.await_allocs(1)[0];
    let stored = || node.rpc.call(&GetNode { node_id }).unwrap().value.node.unwrap().node;
    let put = |what: &str, body: Value| api.put(&format!("/v1/node/{node_id}/{what}"), &body);
    let eligibility = |to: &str| {
        node.rpc.call(&UpdateEligibility { node_id, eligibility: to.into(), ..Default::default() })
    };

    put("drain", json!({"DrainSpec": {"Deadline": Span::hours(1)}, "Meta": {"by": "ops"}})).json();
    let first = stored().drain_strategy.unwrap();
    assert_eq!(first.force_deadline.0 - first.started_at.0, Span::hours(1));
    assert_eq!(stored().last_drain.unwrap().meta["by"], "ops");

    let drain_strategy = Some(DrainStrategy { ignore_system_jobs: true, ..Default::default() });
    node.rpc.call(&UpdateDrain { node_id, drain_strategy, ..Default::default() }).unwrap();
    let updated = stored().drain_strategy.unwrap();
    assert_eq!((updated.started_at, updated.force_deadline), (first.started_at, Time::default()));
    assert!(updated.ignore_system_jobs);

    let refusal = "can not set node's scheduling eligibility to eligible while it is draining";
    assert_contains!(eligibility("eligible").unwrap_err().message, refusal);
    assert_contains!(put("eligibility", json!({"Eligibility": "eligible"})).text, refusal);

    put("drain", json!({"DrainSpec": null})).json();
    let cleared = stored();
    assert_eq!(cleared.scheduling_eligibility, Eligibility::Ineligible);
    let log = cluster[cluster.leader()].api();
    let written = log.raft_stat("last_log_index");
    eligibility("ineligible").unwrap();
    assert_eq!((stored(), log.raft_stat("last_log_index")), (cleared, written));

    put("eligibility", json!({"Eligibility": "eligible"})).json();
    eligibility("ineligible").unwrap();
    put("drain", json!({"MarkEligible": true})).json();
    assert!(stored().accepts_work());

    node.rpc.call(&UpdateDrain { node_id, drain: true, ..Default::default() }).unwrap();
    until("the old form of drain to end at once", || stored().drain_strategy.is_none());
    assert_eq!(api.alloc(alloc)["DesiredStatus"], "stop");
    assert_eq!(
        api.node_events(node_id)[1..],
        [
            "Node drain strategy set",
            "Node drain strategy updated",
            "Node drain disabled",
            "Node marked as eligible for scheduling",
            "Node marked as ineligible for scheduling",
            "Node drain strategy set",
            "Node drain complete",
        ]
    );
}

#[test]
fn reads_block_and_reveal_no_secret() {
    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, node) = (follower.api(), SimNode::ready("n1", follower));
    let (node_id, rpc) = (node.id(), &node.rpc);
    let after = |min_query_index| Options { min_query_index, ..Options::default() };
    let emit =
        || node.call(&EmitEvents { node_events: [(node_id, vec![Default::default()])].into() });

    let index = rpc.call(&GetNode { node_id }).unwrap().meta.index;
    let answer = woken(|| rpc.call_with(&after(index), &GetNode { node_id }).unwrap(), emit);
    assert_eq!(answer.value.node.unwrap().node.events.len(), 2);

    let (index, mut other) = (answer.meta.index, None);
    let list = || rpc.call_with(&after(index), &List::default()).unwrap();
    woken(list, || other = Some(SimNode::ready("n2", follower)));
    let other = other.unwrap();
    let prefixed = Options { prefix: node_id.to_string()[..11].into(), ..Options::default() };
    let listed = rpc.call_with(&prefixed, &List::default()).unwrap().value.nodes;
    assert_eq!(Vec::from_iter(listed.iter().map(|stub| stub.id)), [node_id]);
    assert_eq!(api.column(&format!("/v1/nodes?prefix={}", prefixed.prefix), "Name"), ["n1"]);
    assert_eq!(api.column("/v1/nodes", "Name").len(), 2);

    // A node with nothing to run still gets an index to block on.
    let empty = node.allocs(0).unwrap();
    assert!(empty.value.is_empty() && empty.meta.index > 0);
    let placed = woken(|| node.allocs(empty.meta.index).unwrap(), || api.run(&Job::system("logs")));
    let (&alloc, &modified) = placed.value.first_key_value().unwrap();
    assert_eq!(api.alloc(alloc)["AllocModifyIndex"], modified);

    // Neither another node's work nor the client's own report gives it anything to fetch.
    let read = || rpc.call_with(&after(placed.meta.index), &GetAllocs { node_id }).unwrap();
    let answer = woken(read, || {
        other.report_healthy(other.await_allocs(1)[0]);
        node.report_healthy(alloc);
    });
    assert_eq!(answer.value.allocs[0].alloc.healthy(), Some(true));
    assert_eq!(node.allocs(0).unwrap().value, placed.value);

    let path = format!("/v1/node/{node_id}");
    let index = api.get(&path).index.unwrap();
    let unchanged = api.get(&format!("{path}?index={index}&wait=100ms"));
    assert_eq!((unchanged.status, unchanged.index), (200, Some(index)));
    assert!(woken(|| api.get(&format!("{path}?index={index}")), emit).index > Some(index));

    let secret = node.node.secret.to_string();
    for path in ["/v1/nodes?resources=true".to_owned(), format!("{path}/allocations"), path] {
        let shown = api.get(&path).json().to_string();
        assert!(shown.contains(&node_id.to_string()) && !shown.contains(&secret), "{path}");
    }
    for method in ["Node.GetNode", "Node.List", "Node.GetAllocs"] {
        let reply = rpc.call_raw(method, &json!({"NodeID": node_id})).unwrap();
        let shown = format!("{reply:?}");
        assert!(shown.contains(&node_id.to_string()) && !shown.contains(&secret), "{method}");
    }
    assert_eq!(rpc.call(&GetNode { node_id: NodeId::random() }).unwrap().value.node, None);
}

#[test]
fn a_change_to_a_node_commits_with_one_evaluation_for_each_job_that_it_concerns() {
    const SYSTEM: [&str; 2] = ["logs@default", "picky@default"];
    const ALL: [&str; 4] = ["logs@default", "picky@default", "web@default", "web@team"];

    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, mut node) = (follower.api(), SimNode::ready("n1", follower));
    let (node_id, rpc) = (node.id(), Rpc::connect(follower));
    let picky = json!([{"LTarget": "${meta.gpu}", "Operand": "=", "RTarget": "yes"}]);
    api.put("/v1/namespace/team", &json!({"Name": "team"})).json();
    api.run(&Job::service("web").count(2));
    api.run(&Job::service("web").set("Namespace", "team"));
    api.run(&Job::system("logs"));
    api.run(&Job::system("picky").set("Constraints", picky));
    api.run(&Job::system("far").set("Datacenters", json!(["dc2"])));
    api.run(&Job::idle("nowhere"));
    node.await_allocs(4);
    api.pause_broker(true);

    let evaluated = |reply: Result<Answer<Update>, Error>| {
        let reply = reply.unwrap();
        jobs_of(api, &reply.value.eval_ids, reply.meta.index)
    };
    let put = |node: NodeId, what: &str, body: Value| {
        let mut reply = api.put(&format!("/v1/node/{node}/{what}"), &body).json();
        let ids: Option<Vec<_>> = serde_json::from_value(reply["EvalIDs"].take()).unwrap();
        jobs_of(api, &ids.unwrap_or_default(), reply["Index"].as_u64().unwrap())
    };
    node.fall_silent();
    assert_eq!(evaluated(rpc.call(&Evaluate { node_id })), ALL);
    assert_eq!(put(node_id, "evaluate", json!({})), ALL);
    assert_eq!(
        evaluated(node.call(&UpdateStatus {
            node_id,
            status: "down".into(),
            ..Default::default()
        })),
        ALL
    );
    assert_eq!(evaluated(node.heartbeat()), ALL);
    assert!(evaluated(node.heartbeat()).is_empty());
    assert!(put(node_id, "eligibility", json!({"Eligibility": "ineligible"})).is_empty());
    assert_eq!(put(node_id, "eligibility", json!({"Eligibility": "eligible"})), ALL);

    let others = ["n2", "n3", "n4"].map(|name| SimNode::new(name, follower));
    for other in &others {
        assert!(evaluated(other.register()).is_empty());
        assert_eq!(evaluated(other.heartbeat()), SYSTEM);
    }
    assert_eq!(evaluated(rpc.call(&Deregister { node_id: others[0].id() })), SYSTEM);
    assert_eq!(put(others[1].id(), "purge", json!({})), SYSTEM);
    let node_ids = vec![node_id, others[2].id()];
    assert_eq!(evaluated(rpc.call(&BatchDeregister { node_ids })), ALL);
    assert!(items(api.get("/v1/nodes").json()).is_empty());
    assert_contains!(node.heartbeat().unwrap_err().message, "node not found");

    api.pause_broker(false);
    api.await_allocs("web", "lost", 2);
}

/// The jobs of these evaluations, each of which must have been made for a node at `index`.
#[track_caller]
fn jobs_of(api: Api, evals: &[EvalId], index: u64) -> Vec<String> {
    let job = |id| {
        let eval = api.get(&format!("/v1/evaluation/{id}")).json();
        assert_eq!(
            (&eval["TriggeredBy"], &eval["CreateIndex"]),
            (&"node-update".into(), &index.into())
        );
        format!("{}@{}", text(&eval["JobID"]), text(&eval["Namespace"]))
    };
    let mut jobs: Vec<_> = evals.iter().map(job).collect();
    jobs.sort();
    jobs
}
