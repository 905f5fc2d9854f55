//! Servers that lose their data, die for good, or move.

use std::thread;
use std::time::Duration;

use drover_tests::{
    Address, Cluster, Job, QUICK_AUTOPILOT, SimNode, assert_contains, eventually, throughout, until,
};

#[test]
fn a_wiped_server_returns_as_a_new_one_through_a_snapshot() {
    let short_log = "server {\n raft_snapshot_threshold = 20\n raft_trailing_logs = 5\n}";
    let mut cluster = Cluster::with(3, &format!("{short_log}\n{QUICK_AUTOPILOT}"));
    let (api, wiped) = (cluster[cluster.leader()].api(), cluster.followers()[0]);
    let name = format!("{}.global", cluster[wiped].name());
    let old_id = api.await_voters(3)[&name].id.clone();
    // Their rows fill several chunks of a snapshot.
    let mut jobs: Vec<_> = (0..100).map(|n| format!("job-{n}")).collect();
    thread::scope(|scope| {
        for share in jobs.chunks(10) {
            scope.spawn(move || share.iter().for_each(|id| drop(api.run(&Job::idle(id)))));
        }
    });
    until("the log to be compacted", || api.raft_stat("last_snapshot_index") > 50);

    cluster[wiped].kill();
    cluster[wiped].wipe();
    cluster[wiped].start();
    cluster[wiped].await_log("receiving a snapshot");
    let peers = eventually("the new server to replace its former self", || {
        api.raft_peers().filter(|peers| peers[&name].id != old_id && peers[&name].voter)
    });
    assert_eq!(peers.len(), 3);
    api.run(&Job::idle("after"));
    jobs.push("after".to_owned());
    cluster[wiped].api().await_jobs(&jobs);

    // With nobody left to ask, it has all of that on its own disk.
    cluster.servers.iter_mut().for_each(|server| server.kill());
    cluster[wiped].start();
    cluster[wiped].api().await_jobs(&jobs);
}

#[test]
fn five_servers_outlive_two_which_are_removed_but_three_stay_three() {
    let mut cluster = Cluster::with(5, QUICK_AUTOPILOT);
    for dead in [cluster.leader(), cluster.followers()[0]] {
        cluster[dead].kill();
    }
    let api = cluster[cluster.leader()].api();
    api.run(&Job::idle("web"));
    let peers = api.await_voters(3);
    assert!(cluster.running().iter().all(|s| peers.contains_key(&format!("{}.global", s.name()))));

    let dead = cluster.followers()[0];
    cluster[dead].kill();
    api.await_member(&format!("{}.global failed", cluster[dead].name()));
    throughout(Duration::from_secs(5), || assert_eq!(api.await_voters(3).len(), 3));

    // One that was removed still has its old log, and is taken back.
    let removed = (0..5).find(|&n| n != dead && !cluster[n].is_started()).unwrap();
    cluster[removed].start();
    api.run(&Job::idle("later"));
    cluster[removed].api().await_jobs(&["web", "later"]);
    let name = format!("{}.global", cluster[removed].name());
    assert!(eventually("it to vote", || api.await_voters(3).remove(&name)).voter);
}

#[test]
fn all_servers_change_address_at_once() {
    let mut cluster = Cluster::start(3);
    cluster[0].api().run(&Job::idle("before"));
    let (before, id) = (cluster[0].api().await_voters(3), cluster[0].api().cluster_id());

    // The first takes the second's old address, and the second the third's.
    let moved = [cluster[1].address(), cluster[2].address(), Address::fresh()];
    cluster.servers.iter_mut().for_each(|server| server.kill());
    for (server, address) in cluster.servers.iter_mut().zip(moved) {
        server.reconfigure(|config| config.at(address).join(moved.map(|new| new.gossip)));
        server.start();
    }

    cluster.leader();
    let api = cluster[0].api();
    api.run(&Job::idle("after"));
    for server in &cluster.servers {
        let (name, address) = (format!("{}.global", server.name()), server.address().rpc);
        until("Raft to list the new address", || {
            api.await_voters(3)[&name].address == address.to_string()
        });
        assert_eq!(api.await_voters(3)[&name].id, before[&name].id);
        assert_eq!(server.api().cluster_id(), id);
        server.api().await_jobs(&["before", "after"]);
    }
}

#[test]
fn a_cluster_is_recovered_from_one_survivor() {
    let mut cluster = Cluster::with(3, QUICK_AUTOPILOT);
    let (lost, survivor) = (cluster.leader(), cluster.followers()[0]);
    let wiped = 3 - lost - survivor;
    let api = cluster[survivor].api();
    let mut node = SimNode::ready("n1", &cluster[survivor]);
    api.run(&Job::service("web"));
    let allocs = node.await_allocs(1);
    let seen = node.allocs(0).unwrap().meta.index;
    api.run(&Job::idle("last"));
    api.await_jobs(&["last"]);

    let data_dir = cluster[survivor].data_dir().display().to_string();
    let recover = ["operator", "raft", "recover", "-data-dir", &data_dir, "-yes"];
    assert_contains!(cluster[survivor].drover(&recover).failed(), &data_dir);
    cluster.servers.iter_mut().for_each(|server| server.kill());
    let warning = cluster[survivor].drover(&recover[..5]).failed();
    assert_contains!(warning, "lost", cluster[lost].name(), cluster[wiped].name());
    cluster[survivor].drover(&recover).ok();

    cluster[survivor].start();
    api.await_voters(1);
    api.await_jobs(&["web", "last"]);
    node.reconnect(&cluster[survivor]);
    node.keep_alive();
    // A client ignores any list that is not newer than the last that it saw.
    let list = node.allocs(seen).unwrap();
    assert!(list.meta.index > seen + 1_000_000, "{list:?}");
    assert_eq!(list.value.into_keys().collect::<Vec<_>>(), allocs);

    // An emptied server joins, and one that comes back with its old log is kept out.
    cluster[lost].start();
    cluster[wiped].wipe();
    let gossip = cluster[survivor].address().gossip;
    cluster[wiped].reconfigure(|config| config.join([gossip]));
    cluster[wiped].start();
    let peers = api.await_voters(2);
    assert!(peers.contains_key(&format!("{}.global", cluster[wiped].name())), "{peers:?}");
    api.run(&Job::idle("after"));
    cluster[wiped].api().await_jobs(&["web", "last", "after"]);
    cluster[lost].await_log("never merge");
    assert_eq!(cluster[lost].api().leader(), None);
}
