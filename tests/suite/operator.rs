//! The stock CLI's commands for those who run the servers.

use drover_tests::{Agent, Cluster, Config, assert_contains, items, until};

#[test]
fn the_stock_cli_builds_inspects_and_repairs_a_cluster() {
    let start = |name| Config::server(name).expect(3).start();
    let mut cluster = Cluster { servers: ["s1", "s2", "s3"].map(start).into() };
    let [second, third] = [1, 2].map(|n| cluster[n].address().gossip.to_string());
    assert_contains!(cluster[0].nomad(&["server", "join", &second, &third]).ok(), "Joined 2");
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let [asked, other] = followers[..] else { panic!("{followers:?}") };
    let api = cluster[asked].api();
    let peers = api.await_voters(3);
    let name = |server: &Agent| format!("{}.global", server.name());

    let members = cluster[asked].nomad(&["server", "members"]).ok();
    let listed = cluster[asked].nomad(&["operator", "raft", "list-peers"]).ok();
    let ours = cluster[asked].drover(&["operator", "raft", "list-peers"]).ok();
    let addresses = items(api.get("/v1/status/peers").json());
    for (n, server) in cluster.servers.iter().enumerate() {
        let (name, address) = (name(server), server.address());
        let (ip, port) = (address.gossip.ip(), address.gossip.port());
        assert_row(&members, &format!("{name} {ip} {port} alive {} 3", n == leader));
        let state = if n == leader { "leader" } else { "follower" };
        let row = format!("{name} {} {} {state} true", peers[&name].id, address.rpc);
        assert_row(&listed, &format!("{row} 3"));
        assert_row(&ours, &row);
        assert!(addresses.contains(&address.rpc.to_string().into()), "{addresses:?}");
    }
    let tags = cluster[asked].nomad(&["server", "members", "-verbose"]).ok();
    assert_contains!(tags, "role=nomad", "region=global", "dc=dc1", "expect=3", "rpc_addr=");
    assert_contains!(
        cluster[asked].nomad(&["operator", "autopilot", "get-config"]).ok(),
        "CleanupDeadServers = true",
        "LastContactThreshold = 200ms",
        "MaxTrailingLogs = 250",
        "ServerStabilizationTime = 10s",
    );
    let info = cluster[leader].nomad(&["agent-info"]).ok();
    assert_contains!(info, "leader = true", "state = Leader", "num_peers = 2", "members = 3");
    assert_contains!(cluster[asked].nomad(&["agent-info"]).ok(), "state = Follower");
    assert_eq!(api.get("/v1/agent/health").json()["server"]["ok"], true);

    let raft = |server: &Agent, command: &str, id: &str| {
        server.nomad(&["operator", "raft", command, "-peer-id", id])
    };
    raft(&cluster[asked], "transfer-leadership", &peers[&name(&cluster[other])].id).ok();
    until("leadership to move", || cluster.leader() == other);

    // No configuration names a peer, so each has to remember them.
    cluster.servers.iter_mut().for_each(Agent::kill);
    cluster[asked].start();
    cluster[other].start();
    api.await_member(&format!("{} alive", name(&cluster[other])));
    let needed = &peers[&name(&cluster[cluster.followers()[0]])].id;
    assert_contains!(raft(&cluster[asked], "remove-peer", needed).failed(), "too few voters");

    let unknown = "11111111-1111-1111-1111-111111111111";
    assert_contains!(raft(&cluster[asked], "remove-peer", unknown).failed(), unknown);
    raft(&cluster[asked], "remove-peer", &peers[&name(&cluster[leader])].id).ok();
    assert!(!api.await_voters(2).contains_key(&name(&cluster[leader])));
}

/// Asserts that a row of the table starts with these cells.
#[track_caller]
fn assert_row(table: &str, cells: &str) {
    let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "));
    assert!(rows.any(|row| row.starts_with(cells)), "no row {cells:?} in:\n{table}");
}
