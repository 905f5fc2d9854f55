//! Clients' reports of their allocations, and the `Alloc` methods.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;

use drover_model::{AllocId, AllocReport, ClientStatus, Span};
use drover_rpc::Options;
use drover_rpc::methods::alloc::{GetAlloc, GetAllocs, List, Stop};
use drover_rpc::methods::node::{GetClientAllocs, UpdateAlloc};
use drover_tests::{
    Address, Cluster, Config, Job, Rpc, SimNode, assert_contains, items, text, until, woken,
};
use serde_json::json;

#[test]
fn reports_from_all_connections_share_commits_and_evaluations() {
    const NODES: usize = 12;

    let mut cluster = Cluster::start(2);
    let (leader, api) = (cluster.leader(), cluster[cluster.followers()[0]].api());
    let nodes =
        Vec::from_iter((0..NODES).map(|n| SimNode::ready(&format!("n{n}"), &cluster[n % 2])));
    let soon = json!({"Unlimited": true, "Delay": Span::secs(5), "DelayFunction": "constant"});
    let apart = json!([{"Operand": "distinct_hosts"}]);
    let web = Job::service("web").count(NODES).set("Constraints", apart);
    api.run(&web.group("ReschedulePolicy", soon));
    let allocs = Vec::from_iter(nodes.iter().map(|node| node.await_allocs(1)[0]));
    api.pause_broker(true);

    // Each call also names an unknown allocation, and one of another node's.
    let report_all = |client_status| {
        let together = Barrier::new(NODES);
        let report = |n: usize| {
            let of = |id, client_status| AllocReport {
                id,
                node_id: nodes[n].id(),
                client_status,
                ..AllocReport::default()
            };
            let alloc = vec![
                of(AllocId::random(), client_status),
                of(allocs[(n + 1) % NODES], ClientStatus::Complete),
                of(allocs[n], client_status),
            ];
            together.wait();
            let index = nodes[n].call(&UpdateAlloc { alloc, evals: vec![] }).unwrap().meta.index;
            let stored = api.alloc(allocs[n]);
            assert_eq!(stored["ClientStatus"], client_status.as_str());
            assert_eq!(stored["ModifyIndex"], index);
            index
        };
        thread::scope(|scope| {
            let callers = Vec::from_iter((0..NODES).map(|n| scope.spawn(move || report(n))));
            BTreeSet::from_iter(callers.into_iter().map(|caller| caller.join().unwrap()))
        })
    };
    until("callers to share a commit", || report_all(ClientStatus::Running).len() < NODES);
    nodes[0].report(AllocId::random(), ClientStatus::Running).unwrap();

    let commits = report_all(ClientStatus::Failed);
    let mut evals = items(api.get("/v1/job/web/evaluations").json());
    evals.retain(|eval| eval["TriggeredBy"] == "alloc-failure");
    let mut created = Vec::from_iter(evals.iter().map(|e| e["CreateIndex"].as_u64().unwrap()));
    created.sort();
    assert_eq!(created, Vec::from_iter(commits));

    api.pause_broker(false);
    for replacement in api.await_allocs("web", "pending", NODES) {
        assert_eq!(replacement["RescheduleTracker"]["Events"].as_array().unwrap().len(), 1);
    }

    // A report that cannot be committed is an error, so that the client keeps it.
    cluster[1 - leader].kill();
    let error = nodes[leader].report(allocs[leader], ClientStatus::Failed).unwrap_err();
    assert_contains!(error.message, "No cluster leader");
}

#[test]
fn an_allocation_is_read_stopped_and_replaced() {
    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, node) = (follower.api(), SimNode::ready("n1", follower));
    let rpc = &node.rpc;
    api.run(&Job::service("web").group("EphemeralDisk", json!({"Sticky": true, "Migrate": true})));
    let alloc_id = node.await_allocs(1)[0];

    let alloc_ids = vec![AllocId::random(), alloc_id];
    let fetched = node.call(&GetAllocs { alloc_ids }).unwrap().value.allocs;
    assert_eq!(
        Vec::from_iter(fetched.iter().map(|a| (a.alloc.id, &*a.job.id))),
        [(alloc_id, "web")]
    );
    let listed = rpc.call(&List::default()).unwrap();
    assert_eq!(listed.value.allocations[0].id, alloc_id);
    let prefixed = |prefix: &str| api.column(&format!("/v1/allocations?prefix={prefix}"), "Name");
    assert_eq!(prefixed(&alloc_id.to_string()[..8]), ["web.main[0]"]);
    assert!(prefixed(&AllocId::random().to_string()).is_empty());

    // The replacement has to go elsewhere, and gets a token with which to fetch the disk.
    let heir = SimNode::ready("n2", follower);
    let ineligible = json!({"Eligibility": "ineligible"});
    api.put(&format!("/v1/node/{}/eligibility", node.id()), &ineligible).json();
    let after = Options { min_query_index: listed.meta.index, ..Options::default() };
    woken(
        || rpc.call_with(&after, &GetAlloc { alloc_id }).unwrap(),
        || rpc.call(&Stop { alloc_id, no_shutdown_delay: true }).unwrap(),
    );
    let second = heir.await_allocs(1)[0];
    let stopped = api.alloc(alloc_id);
    assert_eq!(stopped["DesiredStatus"], "stop");
    assert_eq!(stopped["DesiredTransition"]["NoShutdownDelay"], true);
    assert_eq!(stopped["NextAllocation"], second.to_string());
    let own = GetClientAllocs { node_id: heir.id(), secret: heir.node.secret };
    assert_eq!(heir.call(&own).unwrap().value.migrate_tokens[&second].len(), 88);

    let eval =
        text(&api.put(&format!("/v1/allocation/{second}/stop"), &json!({})).json()["EvalID"]);
    assert_eq!(api.get(&format!("/v1/evaluation/{eval}")).json()["TriggeredBy"], "alloc-stop");
    let third = heir.await_allocs(2).into_iter().find(|id| *id != second).unwrap();

    // A service that ends by itself is still wanted.
    heir.report(third, ClientStatus::Complete).unwrap();
    heir.await_allocs(3);
}

#[test]
fn a_node_is_sent_only_its_allocations_group() {
    let cluster = Cluster::start(1);
    let (api, node) = (cluster[0].api(), SimNode::ready("n1", &cluster[0]));
    let main = Job::service("web").request()["Job"]["TaskGroups"][0].take();
    let mut idle = main.clone();
    (idle["Name"], idle["Count"]) = ("idle".into(), 0.into());
    api.run(&Job::service("web").set("TaskGroups", vec![idle, main]));
    let alloc_ids = node.await_allocs(1);

    assert_eq!(items(api.alloc(alloc_ids[0])["Job"]["TaskGroups"].take()).len(), 2);
    let fetched = node.call(&GetAllocs { alloc_ids }).unwrap().value.allocs;
    assert_eq!(Vec::from_iter(fetched[0].job.task_groups.iter().map(|g| &*g.name)), ["main"]);
}

/// Nomad gave a rebooted client `index error: UUID must be 36 characters`, for ever.
#[test]
fn a_bad_id_is_named_and_a_rebooted_client_keeps_its_allocation_at_a_new_address() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let mut client = Config::stock_client("c1", &[server]).start();

    let (rpc, unknown) = (Rpc::connect(server), AllocId::random());
    for (id, expected) in [("", "missing allocation ID"), ("abc", "invalid allocation ID")] {
        for method in ["Alloc.GetAlloc", "Alloc.GetAllocs", "Alloc.Stop"] {
            let args = if method == "Alloc.GetAllocs" {
                json!({"AllocIDs": [id]})
            } else {
                json!({"AllocID": id})
            };
            assert_contains!(
                rpc.call_raw(method, &args).expect_err(method).message,
                "AllocID",
                expected
            );
        }
    }
    assert_eq!(rpc.call(&GetAlloc { alloc_id: unknown }).unwrap().value.alloc, None);
    let error = rpc.call(&Stop { alloc_id: unknown, no_shutdown_delay: false }).unwrap_err();
    assert_contains!(error.message, "Unknown allocation");
    for (id, status, expected) in [
        ("abc".to_owned(), 400, "invalid allocation ID"),
        (unknown.to_string(), 404, "alloc not found"),
    ] {
        let response = api.get(&format!("/v1/allocation/{id}"));
        assert_eq!(response.status, status, "{response:?}");
        assert_contains!(response.text, expected);
    }

    api.run(&Job::service("web").group("RestartPolicy", json!({"Delay": Span::secs(1)})));
    let (node, alloc) = (api.await_node("c1", "ready"), api.await_alloc("web", "running"));
    let pid = client.task_pid(&alloc);
    client.power_off();
    client.reconfigure(|config| config.at(Address::fresh()));
    client.start();

    assert_ne!(client.task_pid(&alloc), pid);
    until("the node to have its new address", || {
        api.node(&node)["HTTPAddr"] == client.address().http.to_string()
    });
    assert_eq!(api.await_alloc("web", "running"), alloc);
    assert_eq!(api.column("/v1/nodes", "ID"), [node]);
    assert_eq!(api.column("/v1/allocations", "ID"), [alloc]);
}
