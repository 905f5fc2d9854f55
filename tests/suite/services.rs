//! The service registry.

use std::collections::BTreeSet;

use drover_model::{ClientStatus, ServiceRegistration};
use drover_rpc::Options;
use drover_rpc::methods::service::{Delete, GetService, List, Upsert};
use drover_tests::{Cluster, Config, Job, SHORT_TTL, SimNode, assert_contains, until, woken};
use serde_json::json;

#[test]
fn services_are_registered_listed_watched_chosen_and_deleted() {
    let cluster = Cluster::start(2);
    let follower = &cluster[cluster.followers()[0]];
    let (api, node) = (follower.api(), SimNode::ready("n1", follower));
    api.run(&Job::service("web"));
    let alloc = node.await_allocs(1)[0];
    api.put("/v1/namespace/team", &json!({"Name": "team"})).json();
    api.run(&Job::service("web").set("Namespace", "team"));
    let foreign = node.await_allocs(2).into_iter().find(|id| *id != alloc).unwrap();

    let upsert = |services| node.call(&Upsert { services }).unwrap();
    let http = |port: i32| ServiceRegistration {
        tags: vec![format!("t{}", port % 2)],
        ..node.service(alloc, "http", port)
    };
    let ids = |path: &str| api.column(path, "ID");
    let absent = api.get("/v1/service/http");
    assert_eq!(absent.json(), json!([]));
    let watch = || ids(&format!("/v1/service/http?index={}", absent.index.unwrap()));
    assert_eq!(woken(watch, || upsert((1..=6).map(http).collect())).len(), 6);

    // Neither another service nor a restarted client's repeats wake a template.
    let lookup = GetService { service_name: "http".into(), ..Default::default() };
    let min_query_index = node.call(&lookup).unwrap().meta.index;
    let after = Options { min_query_index, allow_stale: true, ..node.options() };
    upsert(vec![node.service(alloc, "admin", 1), node.service(foreign, "http", 7), http(1)]);
    let delete = Delete { id: "http-6".into() };
    let left =
        woken(|| node.rpc.call_with(&after, &lookup).unwrap(), || node.call(&delete).unwrap());
    assert_eq!(left.value.services.len(), 5);
    assert_contains!(node.call(&delete).unwrap_err().message, "service registration not found");

    let named = json!([{"ServiceName": "admin", "Tags": []}, {"ServiceName": "http", "Tags": ["t0", "t1"]}]);
    assert_eq!(
        api.get("/v1/services").json(),
        json!([{"Namespace": "default", "Services": named}])
    );
    assert_eq!(api.column("/v1/services?namespace=*", "Namespace"), ["default", "team"]);
    assert_eq!(node.call(&List {}).unwrap().value.services[0].services.len(), 2);
    assert_eq!(ids("/v1/service/http?namespace=team"), ["http-7"]);
    assert_eq!(ids("/v1/job/web/services?namespace=team"), ["http-7"]);
    assert_eq!(api.get("/v1/job/none/services").status, 404);
    assert_eq!(ids(&format!("/v1/allocation/{alloc}/services")).len(), 6);

    let choose =
        |choice: &str| ids(&format!("/v1/service/http?choose={}", choice.replace('|', "%7C")));
    let ranked = choose("9|key");
    assert_eq!((ranked.len(), choose("2|key")), (5, ranked[..2].to_vec()));
    assert!(BTreeSet::from_iter((0..30).map(|key| choose(&format!("1|{key}")))).len() > 2);
    for bad in ["1", "1|", "x|key", "-1|key"] {
        let error = node.call(&GetService { choose: bad.into(), ..lookup.clone() }).unwrap_err();
        assert_contains!(error.message, "Parameter for choose must be in form '<number>|<key>'");
    }
    assert_eq!(api.get("/v1/service/http?choose=1").status, 400);

    // Losing an instance moves only those who had chosen it.
    follower.nomad(&["service", "delete", "http", &ranked[1]]).ok();
    assert_eq!(choose("2|key"), [&*ranked[0], &*ranked[2]]);
    assert_contains!(follower.nomad(&["service", "list"]).ok(), "admin", "http");
    assert_contains!(follower.nomad(&["service", "info", "admin"]).ok(), "127.0.0.1:1", "web");
}

#[test]
fn a_service_goes_with_the_end_of_its_allocation_or_the_removal_of_its_node() {
    let cluster = Cluster::start(1);
    let (api, mut node) = (cluster[0].api(), SimNode::ready("n1", &cluster[0]));
    let register = |node: &SimNode, alloc, name| {
        node.call(&Upsert { services: vec![node.service(alloc, name, 1)] })
    };
    let [stopped, finished, _] = ["stopped", "finished", "removed"].map(|name| {
        api.run(&Job::batch(name));
        let alloc = api.await_alloc(name, "pending").parse().unwrap();
        register(&node, alloc, name).unwrap();
        alloc
    });
    let is_listed = |name: &str| !api.column(&format!("/v1/service/{name}"), "ID").is_empty();

    // The client says nothing of its services in any of these cases.
    node.report(finished, ClientStatus::Complete).unwrap();
    assert!(!is_listed("finished") && is_listed("stopped"));
    api.delete("/v1/job/stopped").json();
    until("the plan to end the allocation", || api.alloc(stopped)["DesiredStatus"] == "stop");
    assert!(!is_listed("stopped"));
    for alloc in [stopped, finished] {
        register(&node, alloc, "late").unwrap();
        assert!(!is_listed("late"));
    }

    api.pause_broker(true);
    node.go_down(api);
    assert!(is_listed("removed"));
    api.put(&format!("/v1/node/{}/purge", node.id()), &json!({})).json();
    assert_eq!(api.get("/v1/services").json(), json!([]));
}

/// Nomad dropped the services of a down node, and clients never register them again.
#[test]
fn a_client_frozen_past_its_ttl_returns_with_its_task_and_service_intact() {
    let cluster = Cluster::with(1, SHORT_TTL);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = Config::stock_client("c1", &[server]).start();
    let service = json!([{"Name": "web", "Provider": "nomad", "PortLabel": "http"}]);
    api.run(&Job::service("web").dynamic_port("http").group("Services", service));
    let (node, alloc) = (api.await_node("c1", "ready"), api.await_alloc("web", "running"));
    let pid = client.task_pid(&alloc);
    let listed = api.get("/v1/service/web");
    assert_eq!(listed.json()[0]["AllocID"], alloc);

    server.nomad(&["operator", "scheduler", "set-config", "-pause-eval-broker=true"]).ok();
    client.freeze();
    api.await_node("c1", "down");
    assert_eq!(api.get("/v1/service/web").json(), listed.json());
    client.thaw();
    api.await_node("c1", "ready");
    assert_contains!(api.column("/v1/job/web/evaluations", "Status").join(" "), "pending");
    api.pause_broker(false);
    api.await_scheduled();

    // An index that never moved shows that the service was listed throughout.
    let now = api.get("/v1/service/web");
    assert_eq!((now.index, now.json()), (listed.index, listed.json()));
    assert_eq!(api.column("/v1/job/web/allocations", "DesiredStatus"), ["run"]);
    assert_eq!(client.task_pids(&alloc), [pid]);
    assert_eq!(
        api.node_events(&node)[1..],
        ["Node heartbeat missed", "Node reregistered by heartbeat"]
    );

    // Without the pause its allocation is given up, and the service goes with it.
    client.freeze();
    api.await_alloc("web", "lost");
    assert_eq!(api.get("/v1/service/web").json(), json!([]));
}
