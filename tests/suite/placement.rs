//! Work that has to wait for room.

use drover_model::ClientStatus;
use drover_tests::{Cluster, Job, SimNode, assert_contains, until};

#[test]
fn a_blocked_evaluation_is_placed_when_room_appears() {
    let mut cluster = Cluster::start(1);
    let api = cluster[0].api();
    let mut node = SimNode::ready("n1", &cluster[0]);
    let big = |id| Job::batch(id).memory(3000);
    api.run(&big("first"));
    let first = node.await_allocs(1)[0];

    let run = cluster[0].nomad(&["job", "run", "-json", &big("second").file(&cluster[0])]);
    assert_eq!(run.code, Some(2), "{run:?}");
    assert_contains!(run.stdout, r#"Dimension "memory" exhausted on 1 nodes"#, "waiting for");
    let blocked = api.await_blocked("second");

    // Room that a finished allocation leaves.
    node.report(first, ClientStatus::Complete).unwrap();
    api.await_alloc("second", "pending");
    until("the evaluation to complete", || {
        api.get(&format!("/v1/evaluation/{blocked}")).json()["Status"] == "complete"
    });

    // Room on a new node, for an evaluation that has waited through a restart.
    api.run(&big("third"));
    api.await_blocked("third");
    cluster[0].kill();
    cluster[0].start();
    cluster.leader();
    node.reconnect(&cluster[0]);
    node.keep_alive();
    let placed = SimNode::ready("n2", &cluster[0]).await_allocs(1)[0];
    assert_eq!(api.await_alloc("third", "pending"), placed.to_string());
}
