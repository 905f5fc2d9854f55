//! A client that learns of an allocation and then finds it missing on a lagging server kills it.

use std::thread;

use drover_model::Span;
use drover_rpc::Options;
use drover_rpc::methods::alloc::GetAllocs;
use drover_tests::{Cluster, Job, Rpc, SimNode, assert_contains, until};
use serde_json::json;

#[test]
fn a_server_that_is_behind_the_asked_index_never_answers() {
    let mut cluster = Cluster::start(3);
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let (lagging, api) = (followers[0], cluster[followers[0]].api());
    let node = SimNode::ready("n1", &cluster[leader]);
    let (id, secret) = (node.id(), node.node.secret);
    cluster[lagging].kill();
    cluster[leader].api().run(&Job::service("web"));
    let alloc = node.await_allocs(1)[0];
    node.report_healthy(alloc);
    // As a client does, this asks for anything newer than the index before the one that it saw.
    let asked = node.allocs(0).unwrap().meta.index - 1;

    cluster[leader].kill();
    cluster[followers[1]].kill();
    cluster[lagging].start();
    assert!(api.column("/v1/allocations?stale", "ID").is_empty(), "it is not behind");

    let rpc = Rpc::connect(&cluster[lagging]);
    thread::scope(|scope| {
        for method in [
            "Node.GetClientAllocs",
            "Node.GetAllocs",
            "Node.GetNode",
            "Node.List",
            "Alloc.GetAlloc",
            "Alloc.GetAllocs",
            "Alloc.List",
            "ServiceRegistration.List",
            "ServiceRegistration.GetService",
        ] {
            // The second is a restarted client's first read.
            for (index, stale) in [(asked, true), (0, false)] {
                let args = json!({
                    "NodeID": id, "SecretID": secret, "AllocID": alloc, "AllocIDs": [alloc],
                    "ServiceName": "web", "MinQueryIndex": index, "AllowStale": stale,
                });
                let rpc = &rpc;
                scope.spawn(move || {
                    let error = rpc.call_raw(method, &args).expect_err(method);
                    assert_contains!(error.message, "No cluster leader");
                });
            }
        }
        for path in [
            format!("allocation/{alloc}"),
            format!("node/{id}/allocations"),
            "allocations".to_owned(),
            "job/web/allocations".to_owned(),
            "service/web".to_owned(),
        ] {
            scope.spawn(move || {
                let response = api.get(&format!("/v1/{path}?stale&index={asked}"));
                assert_eq!(response.status, 503, "{path}: {response:?}");
                assert_contains!(response.text, "No cluster leader");
            });
        }
    });

    // While it catches up, its first success is already right.
    cluster[leader].spawn();
    let options = Options { min_query_index: asked, allow_stale: true, ..node.options() };
    until("the server to catch up", || {
        let answer = rpc.call_with(&options, &GetAllocs { alloc_ids: vec![alloc] });
        answer.inspect(|answer| assert_eq!(answer.value.allocs.len(), 1)).is_ok()
    });

    // Servers that started at different times do not contradict each other's indexes.
    cluster[leader].await_listening();
    cluster.leader();
    let apis = [api, cluster[leader].api()];
    let index = |n: usize, query: &str| apis[n].get(&format!("/v1/nodes?stale{query}")).index;
    let highest = index(0, "").max(index(1, "")).unwrap();
    for n in [0, 1] {
        until("the server to answer at the other's index", || {
            let answered = index(n, &format!("&index={highest}&wait=100ms"));
            answered.inspect(|answered| assert!(*answered >= highest)).is_some()
        });
    }

    // No server has an index from the future, the leader included.
    let options =
        Options { min_query_index: 1 << 40, max_query_time: Span::millis(200), ..options };
    for server in cluster.running() {
        let error = Rpc::connect(server).call_with(&options, &GetAllocs { alloc_ids: vec![alloc] });
        let message = error.unwrap_err().message;
        assert!(
            message.contains("No cluster leader") && !message.contains("stale reply"),
            "{message}"
        );
    }
}
