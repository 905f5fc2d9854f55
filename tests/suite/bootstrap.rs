//! How servers find each other, and when they found a cluster.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::thread;
use std::time::Duration;

use drover_tests::{
    Address, Agent, Cluster, Config, Job, PATIENCE, QUICK_AUTOPILOT, assert_contains, throughout,
    until,
};

#[test]
fn too_few_servers_or_one_that_disagrees_block_it_by_name() {
    let mut cluster = Cluster::launch(2, |config| config.expect(3));
    cluster[0].await_log("2 of 3 are alive");
    assert_no_cluster(&[&cluster[0], &cluster[1]]);

    let mut odd = Config::server("odd").expect(5).join(cluster.gossip()).start();
    cluster[0].await_log("odd.global has bootstrap_expect = 5");
    odd.await_log("has bootstrap_expect = 3");
    assert_no_cluster(&[&cluster[0], &cluster[1], &odd]);

    // One that expects nothing counts as a founder.
    odd.kill();
    odd.reconfigure(|config| config.expect(0));
    odd.start();
    cluster.servers.push(odd);
    cluster.leader();
    cluster[0].api().await_voters(3);
}

#[test]
fn a_server_that_bootstraps_alone_blocks_the_others_by_name() {
    let waiting = Cluster::launch(2, |config| config.expect(3).hcl(QUICK_AUTOPILOT));
    waiting[0].api().await_member("s2.global alive");
    let alone = Config::server("alone").expect(1).hcl(QUICK_AUTOPILOT);
    let alone = alone.join(waiting.gossip()).start();
    waiting[0].await_log("alone.global is set to bootstrap alone");

    // The others found nothing of their own: its cluster takes them in.
    alone.api().await_voters(3);
    for server in &waiting.servers {
        assert!(!server.log().contains("founding the cluster"));
        assert_eq!(server.api().cluster_id(), alone.api().cluster_id());
    }
}

#[test]
fn silence_is_not_an_answer() {
    let [a, b] = ["a", "b"].map(|name| {
        let config = Config::server(name).expect(2);
        let advertised = relay_datagrams(config.address().gossip);
        config.hcl(format!("advertise {{ serf = \"{advertised}\" }}")).start()
    });
    a.drover(&["server", "join", &b.address().gossip.to_string()]).ok();
    until("the proposer to miss an answer", || {
        a.log().contains("waiting for an answer from b.global")
            || b.log().contains("waiting for an answer from a.global")
    });
    assert_no_cluster(&[&a, &b]);
    assert_eq!(a.api().members(), ["a.global alive", "b.global alive"]);
}

#[test]
fn a_latecomer_founds_nothing_and_joins_without_an_election() {
    let mut cluster = Cluster::with(2, QUICK_AUTOPILOT);
    let (api, leader) = (cluster[0].api(), cluster.leader());
    api.run(&Job::idle("early"));
    let term = api.raft_stat("term");
    let mut late = Config::server("late").expect(2).join([cluster[1].address().gossip]).start();
    api.await_voters(3);
    late.api().await_jobs(&["early"]);
    assert_eq!((cluster.leader(), api.raft_stat("term")), (leader, term));
    assert_contains!(cluster[leader].log(), "(late.global) as a learner", "promoting server");

    // With a server that has lost its quorum, the next one makes the two that it expects.
    late.kill();
    cluster[1].kill();
    until("the quorum to be lost", || api.leader().is_none());
    let later = Config::server("later").expect(2).join([cluster[0].address().gossip]).start();
    later.await_log(&format!("already belongs to cluster {}", api.cluster_id().unwrap()));
    assert_no_cluster(&[&later]);
    cluster[1].start();
    later.api().await_jobs(&["early"]);
}

#[test]
fn more_servers_than_expected_form_one_cluster() {
    // Either pair would be enough for a cluster of its own.
    let cluster = Cluster::launch(5, |config| config.expect(2).hcl(QUICK_AUTOPILOT));
    cluster.leader();
    cluster[0].api().await_voters(5);
    let ids: BTreeSet<_> = cluster.servers.iter().map(|s| s.api().cluster_id().unwrap()).collect();
    assert_eq!(ids.len(), 1, "{ids:?}");
}

#[test]
fn two_clusters_of_one_region_never_merge() {
    let [a, b] = ["a", "b"].map(|name| {
        let server = Config::server(name).expect(1).start();
        server.api().run(&Job::idle(name));
        server
    });
    let refusal = a.nomad(&["server", "join", &b.address().gossip.to_string()]).failed();
    let [ours, theirs] = [&a, &b].map(|server| server.api().cluster_id().unwrap());
    assert_contains!(refusal, &ours, &theirs, "never merge");

    // Nor does a newcomer that lists both bring them together.
    let bridge = Config::server("bridge").join([a.address().gossip, b.address().gossip]).start();
    until("one of them to take the newcomer", || bridge.api().leader().is_some());
    throughout(Duration::from_secs(2), || {
        for (server, other) in [(&a, "b"), (&b, "a")] {
            let api = server.api();
            assert!(!api.members().contains(&format!("{other}.global alive")));
            assert!(!api.raft_peers().unwrap().contains_key(&format!("{other}.global")));
            assert_eq!(api.get(&format!("/v1/job/{other}")).status, 404);
            assert_eq!(api.get(&format!("/v1/job/{}", server.name())).status, 200);
        }
    });
}

#[test]
fn servers_join_by_dns_name_and_over_ipv6() {
    let by_name = [(); 2].map(|()| Address::on(Ipv4Addr::LOCALHOST));
    let by_ipv6 = [(); 2].map(|()| Address::on(Ipv6Addr::LOCALHOST));
    for ([first, second], join) in [
        (by_name, format!("localhost:{}", by_name[1].gossip.port())),
        (by_ipv6, by_ipv6[1].gossip.to_string()),
    ] {
        // The one to join starts last, so it takes another try.
        let first = Config::server("s1").at(first).expect(2).join([join]).start();
        first.await_log("1 of 2 are alive");
        let second = Config::server("s2").at(second).expect(2).start();
        let peers = first.api().await_voters(2);
        assert_eq!(peers["s2.global"].address, second.address().rpc.to_string());
        second.api().run(&Job::idle("web"));
        first.api().await_jobs(&["web"]);
    }
}

#[track_caller]
fn assert_no_cluster(servers: &[&Agent]) {
    throughout(Duration::from_secs(1), || {
        for api in servers.iter().map(|server| server.api()) {
            assert_eq!((api.cluster_id(), api.leader()), (None, None));
        }
    });
}

/// An address that passes UDP on and refuses TCP, like a firewall with half of the port open.
fn relay_datagrams(to: SocketAddr) -> SocketAddr {
    let address = Address::fresh().gossip;
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    thread::spawn(move || {
        let mut packet = [0; 4096];
        while let Ok(length) = socket.recv(&mut packet) {
            socket.send_to(&packet[..length], to).unwrap();
        }
    });
    address
}
