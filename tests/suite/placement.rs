//! Work that has to wait for room.

use drover_model::{AllocId, ClientStatus};
use drover_tests::{Api, Cluster, Job, SimNode, assert_contains, eventually, items, text, until};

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

/// A node has room for one of these.
fn whole_node(id: &str, priority: u32) -> Job {
    Job::batch(id).memory(3000).set("Priority", priority)
}

/// Waits for the one allocation that has room, and gives it with its job.
#[track_caller]
fn await_holder(api: Api) -> (AllocId, String) {
    eventually("a job to get the room", || {
        let allocs = items(api.read("/v1/allocations")?);
        let alloc = allocs.iter().find(|alloc| alloc["ClientStatus"] == "pending")?;
        Some((text(&alloc["ID"]).parse().unwrap(), text(&alloc["JobID"])))
    })
}

#[test]
fn freed_room_goes_by_priority_and_then_by_submission() {
    let mut cluster = Cluster::start(3);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let (api, node) = (cluster[follower].api(), SimNode::ready("n1", &cluster[follower]));
    api.run(&whole_node("holder", 50));
    let (mut holder, _) = await_holder(api);
    let [usual, urgent] = [(50, "qwertyui"), (90, "mnbv")].map(|(priority, names)| {
        let names = Vec::from_iter(names.chars().map(String::from));
        names.iter().for_each(|name| drop(api.run(&whole_node(name, priority))));
        names
    });
    api.await_scheduled();

    for (round, expected) in urgent.iter().chain(&usual).enumerate() {
        if round == 6 {
            cluster[leader].terminate();
            cluster.leader();
        }
        node.report(holder, ClientStatus::Complete).unwrap();
        // A newcomer sees the room before the blocked jobs are woken.
        api.run(&whole_node(&format!("new-{round}"), if round % 2 == 0 { 10 } else { 50 }));
        let (alloc, job) = await_holder(api);
        assert_eq!(&job, expected);
        holder = alloc;
    }
}

#[test]
fn jobs_that_are_planned_at_once_get_scarce_room_in_order() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    let _nodes = ["n1", "n2", "n3", "n4"].map(|name| SimNode::ready(name, &cluster[0]));
    api.pause_broker(true);
    ('a'..='t').rev().for_each(|name| drop(api.run(&whole_node(&name.to_string(), 50))));
    api.run(&whole_node("urgent", 90));
    api.pause_broker(false);
    api.await_scheduled();
    let mut placed = api.column("/v1/allocations", "JobID");
    placed.sort();
    assert_eq!(placed, ["r", "s", "t", "urgent"]);
}
