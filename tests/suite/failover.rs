//! Losing the leader, or the quorum.

use std::thread;
use std::time::Duration;

use drover_model::ClientStatus;
use drover_tests::{
    Agent, Cluster, Config, Job, SHORT_TTL, SimNode, Writers, assert_contains, items, throughout,
    until,
};

#[test]
fn acknowledged_writes_and_a_stock_clients_task_outlive_the_leader() {
    const WRITES: usize = 40;

    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let api = cluster[cluster.followers()[0]].api();
    // It is told only of the leader, and has to learn of the others from its heartbeats.
    let client = Config::stock_client("c1", &[&cluster[leader]]).start();
    api.run(&Job::service("web"));
    let alloc = api.await_alloc("web", "running");
    let pid = client.task_pid(&alloc);

    let acknowledged = Writers::during(cluster.apis(), |writers| {
        writers.await_more(WRITES);
        cluster[leader].kill();
        writers.await_more(WRITES);
    });
    let saw_it_go = |server: &&Agent| server.log().contains("the leader refuses connections");
    assert!(cluster.running().iter().any(saw_it_go));

    // Once it has run another job, the client has acted on the new leader's list.
    api.run(&Job::batch("after").script("true"));
    api.await_alloc("after", "complete");
    assert_eq!(client.task_pids(&alloc), [pid]);
    assert_eq!(api.await_alloc("web", "running"), alloc);
    assert_eq!(items(api.get("/v1/job/web/allocations").json()).len(), 1);

    cluster[leader].start();
    cluster.servers.iter().for_each(|server| server.api().await_jobs(&acknowledged));
}

#[test]
fn servers_restart_one_by_one_under_writes_and_none_is_lost() {
    const WRITES: usize = 15;

    let mut cluster = Cluster::start(3);
    let (peers, leader) = (cluster[0].api().await_voters(3), cluster.leader());
    let acknowledged = Writers::during(cluster.apis(), |writers| {
        // The leader goes first, so that a second one has its turn as well.
        for server in [0, 1, 2].map(|n| (leader + n) % 3) {
            writers.await_more(WRITES);
            assert!(cluster[server].terminate().success());
            writers.await_more(WRITES);
            cluster[server].start();
            cluster[server].api().await_jobs(&writers.acknowledged());
        }
        writers.await_more(WRITES);
    });

    cluster.servers.iter().for_each(|server| server.api().await_jobs(&acknowledged));
    let now = cluster[0].api().await_voters(3);
    assert!(peers.iter().all(|(name, peer)| now[name].id == peer.id), "{now:?}");
}

#[test]
fn a_new_leader_takes_up_heartbeats_and_blocked_evaluations() {
    let failover = r#"server { failover_heartbeat_ttl = "8s" }"#;
    let mut cluster = Cluster::launch(3, |c| c.expect(3).hcl(SHORT_TTL).hcl(failover));
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[follower].api();
    let steady = SimNode::ready("steady", &cluster[follower]);
    let _orphan = SimNode::ready("orphan", &cluster[leader]);
    let big = |id| Job::service(id).memory(3000);
    api.run(&big("web").count(2));
    api.await_allocs("web", "pending", 2);
    let kept = steady.await_allocs(1)[0];
    steady.report(kept, ClientStatus::Running).unwrap();
    api.run(&big("waiting"));
    api.await_blocked("waiting");
    await_told_of(&steady, &cluster);

    cluster[leader].kill();
    await_told_of(&steady, &cluster);
    api.await_node("orphan", "down");
    api.await_alloc("web", "lost");
    let _room = ["spare", "extra"].map(|name| SimNode::ready(name, &cluster[follower]));
    api.await_alloc("waiting", "pending");
    api.await_alloc("web", "pending");
    assert_eq!(api.await_alloc("web", "running"), kept.to_string());
}

#[test]
fn a_leader_that_stops_hands_over_first() {
    let mut cluster = Cluster::start(3);
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let (heir, dead) = (cluster[followers[0]].api(), followers[1]);
    cluster[dead].kill();
    heir.await_member(&format!("{}.global failed", cluster[dead].name()));
    let term = heir.raft_stat("term");

    // The last server could win no election by itself.
    assert!(cluster[leader].terminate().success());
    until("the last server to have been elected", || {
        heir.get("/v1/agent/self").json()["stats"]["raft"]["state"] == "Leader"
    });
    assert!(heir.raft_stat("term") > term);
}

#[test]
fn without_a_quorum_only_stale_reads_are_answered() {
    let mut cluster = Cluster::start(2);
    let leader = cluster.leader();
    let api = cluster[leader].api();
    api.run(&Job::idle("before"));

    // A call is held through a short outage.
    cluster[1 - leader].freeze();
    until("the leader to miss its quorum", || api.leader().is_none());
    let held = thread::spawn(move || api.run(&Job::idle("held")));
    throughout(Duration::from_millis(500), || assert!(!held.is_finished()));
    cluster[1 - leader].thaw();
    held.join().unwrap();

    cluster[1 - leader].kill();
    until("the quorum to be lost", || api.leader().is_none());
    let stale = api.get("/v1/jobs?stale");
    assert_eq!(items(stale.json()).len(), 2);
    assert_eq!(stale.headers["X-Nomad-KnownLeader"], "false");

    let ahead = format!("/v1/jobs?stale&index={}", stale.index.unwrap() + 1000);
    let job = Job::idle("refused").request().to_string();
    thread::scope(|scope| {
        for (method, path, body) in [
            ("GET", "/v1/jobs", ""),
            ("GET", &ahead, ""),
            ("PUT", "/v1/jobs", &job),
            ("GET", "/v1/status/leader", ""),
            ("GET", "/v1/agent/health", ""),
        ] {
            scope.spawn(move || {
                let response = api.request(method, path, body).unwrap();
                assert!(response.status >= 500, "{method} {path}: {response:?}");
                assert_contains!(response.text, "No cluster leader");
            });
        }
        let peers = cluster[leader].nomad(&["operator", "raft", "list-peers", "-stale"]).ok();
        assert_contains!(peers, "s1.global", "s2.global");
    });

    cluster[1 - leader].start();
    cluster.leader();
    assert_eq!(api.get("/v1/job/refused").status, 404);
}

/// Waits until heartbeat replies name the leader, and just the servers that run.
#[track_caller]
fn await_told_of(node: &SimNode, cluster: &Cluster) {
    let running: Vec<_> = cluster.running().iter().map(|s| s.address().rpc.to_string()).collect();
    until("a heartbeat to name the leader and the live servers", || {
        node.heartbeat().is_ok_and(|reply| {
            reply.value.leader_rpc_addr == cluster[cluster.leader()].address().rpc.to_string()
                && reply.value.servers.len() == running.len()
                && reply.value.servers.iter().all(|server| running.contains(&server.address))
        })
    });
}
