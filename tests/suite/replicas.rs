//! Data directories that are put back from a copy.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use drover_tests::{
    Address, Agent, Api, Cluster, Config, Job, Running, assert_contains, throughout, until,
};

#[derive(Clone, Copy, PartialEq)]
enum Copy {
    OfFiles,
    /// As a snapshot of the whole machine, which the server cannot tell from its own files.
    Unnoticeable,
}

#[test]
fn a_copy_does_not_vote_so_no_acknowledged_write_is_lost() {
    let (mut cluster, [a, b, c], jobs) = lose_writes_but_on_one(Copy::OfFiles);
    assert_contains!(cluster[b].api().get("/v1/agent/health").text, "data is a copy");
    throughout(Duration::from_secs(5), || assert_eq!(cluster[c].api().leader(), None));

    cluster[a].start();
    cluster[b].await_log("votes again");
    cluster.apis().iter().for_each(|api| api.await_jobs(&jobs));
    cluster.await_equal();
    cluster[a].kill();
    cluster[cluster.leader()].api().run(&Job::idle("after"));
}

#[test]
fn a_server_whose_state_differs_says_so_saves_it_and_is_rebuilt() {
    let (mut cluster, [a, ..], lost) = lose_writes_but_on_one(Copy::Unnoticeable);
    let later = write(cluster[cluster.leader()].api(), "later", 15);
    let peers = cluster[cluster.leader()].api().await_voters(3);
    cluster[a].spawn();
    cluster[a].await_log("this server's state differs from the cluster's");
    cluster[a].await_log("votes again");
    cluster.await_equal();
    cluster[a].api().await_jobs(&later);
    assert_eq!(cluster[a].api().await_voters(3), peers);
    let events = cluster[a].api().stream("/v1/event/stream?topic=Job&index=1").next().unwrap();
    assert!(!events.to_string().contains("acknowledged"), "{events}");

    let saved = fs::read_dir(cluster[a].data_dir().join("drover-snapshots")).unwrap();
    let saved = saved.map(|file| file.unwrap().path().display().to_string());
    let saved = Vec::from_iter(saved.filter(|path| path.contains("/differed-")));
    cluster[a].drover(&["operator", "snapshot", "restore", &saved[0]]).ok();
    cluster.apis().iter().for_each(|api| api.await_jobs(&lost));
}

#[test]
fn a_follower_that_is_put_back_under_one_leader_catches_up_before_it_votes() {
    for how in [Copy::OfFiles, Copy::Unnoticeable] {
        let mut cluster = Cluster::start(3);
        let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
        let copy = take_copy(&mut cluster[follower]);
        let jobs = write(cluster[leader].api(), "forgotten", 10);
        cluster[follower].api().await_jobs(&jobs);
        put_back(&mut cluster[follower], copy, how);
        cluster[follower].await_log("votes again");
        cluster[follower].api().await_jobs(&jobs);
        cluster.await_equal();
    }
}

#[test]
fn copies_vote_once_an_operator_trusts_them() {
    let mut cluster = Cluster::start(3);
    let jobs = write(cluster[0].api(), "before", 1);
    cluster.await_equal();
    cluster.servers.iter_mut().for_each(Agent::kill);
    let trust = |server: &Agent| {
        server.drover(&["operator", "raft", "trust-copy", "-config", "config", "-yes"])
    };
    assert_contains!(trust(&cluster[0]).ok(), "not a copy");
    for server in &mut cluster.servers {
        let copy = copy_database(server);
        put_back(server, copy, Copy::OfFiles);
    }
    cluster[0].await_log("trust-copy");
    assert_contains!(trust(&cluster[0]).failed(), "in use");

    for server in &mut cluster.servers[..2] {
        assert_eq!(server.api().leader(), None);
        server.kill();
        trust(server).ok();
    }
    cluster.servers[..2].iter_mut().for_each(Agent::start);
    cluster[2].await_log("votes again");
    cluster.await_equal();
    cluster[2].api().await_jobs(&jobs);
    assert!(cluster[2].api().get("/v1/jobs").index.unwrap() > 1 << 32);
}

#[test]
fn the_nodes_of_a_lone_server_that_is_put_back_listen_to_it_again() {
    for how in [Copy::OfFiles, Copy::Unnoticeable] {
        let mut server = Config::server("s1").expect(1).start();
        let (api, client) = (server.api(), Config::stock_client("c1", &[&server]).start());
        api.run(&Job::service("kept"));
        let kept = api.await_alloc("kept", "running");
        let (pid, copy) = (client.task_pid(&kept), take_copy(&mut server));
        write(api, "filler", 100);
        api.run(&Job::service("forgotten"));
        let forgotten = api.await_alloc("forgotten", "running");

        put_back(&mut server, copy, how);
        server.await_log("treated as a restored snapshot");
        api.run(&Job::service("new"));
        api.await_alloc("new", "running");
        until("the forgotten task to end", || client.task_pids(&forgotten).is_empty());
        assert_eq!(client.task_pids(&kept), [pid]);
        assert_eq!(server.log().matches("treated as a restored snapshot").count(), 1);
    }
}

#[test]
fn a_node_hears_of_its_work_though_other_writes_have_passed_its_index() {
    let mut server = Config::server("s1").expect(1).start();
    let (api, client) = (server.api(), Config::stock_client("c1", &[&server]).start());
    api.await_node("c1", "ready");
    let copy = take_copy(&mut server);
    write(api, "filler", 10);
    api.run(&Job::service("forgotten"));
    let forgotten = api.await_alloc("forgotten", "running");

    client.freeze();
    put_back(&mut server, copy, Copy::Unnoticeable);
    api.run(&Job::service("new"));
    api.await_alloc("new", "pending");
    write(api, "later", 40);
    client.thaw();
    api.await_alloc("new", "running");
    until("the forgotten task to end", || client.task_pids(&forgotten).is_empty());
}

#[test]
fn a_copy_from_before_the_cluster_grew_waits_for_the_servers_that_it_is_to_join() {
    let mut server = Config::server("s1").expect(1).start();
    write(server.api(), "alone", 1);
    let copy = take_copy(&mut server);
    server.reconfigure(|config| config.join([Address::fresh().gossip]));
    put_back(&mut server, copy, Copy::OfFiles);
    server.await_log("trust-copy");
    assert_eq!(server.api().leader(), None);
}

/// Of servers A, B and C, leaves A stopped, as the only one with the jobs that it gives.
fn lose_writes_but_on_one(how: Copy) -> (Cluster, [usize; 3], Vec<String>) {
    let mut cluster = Cluster::start(3);
    let [a, b, c] = [cluster.leader(), cluster.followers()[0], cluster.followers()[1]];
    let copy = take_copy(&mut cluster[b]);
    cluster.elect(a);
    cluster.await_equal();
    cluster[c].kill();
    let jobs = write(cluster[a].api(), "acknowledged", 10);
    cluster[a].kill();
    put_back(&mut cluster[b], copy, how);
    cluster[c].start();
    (cluster, [a, b, c], jobs)
}

fn write(api: Api, prefix: &str, count: usize) -> Vec<String> {
    let jobs = Vec::from_iter((0..count).map(|n| format!("{prefix}-{n}")));
    jobs.iter().for_each(|id| drop(api.run(&Job::idle(id))));
    jobs
}

fn take_copy(server: &mut Agent) -> PathBuf {
    server.kill();
    let copy = copy_database(server);
    server.start();
    copy
}

fn copy_database(server: &Agent) -> PathBuf {
    let (copy, mut command) = (server.dir().join("copy"), Command::new("cp"));
    command.arg("-a").args([&server.database(), &copy]);
    Running::start(command).finish().ok();
    copy
}

fn put_back(server: &mut Agent, copy: PathBuf, how: Copy) {
    if server.is_started() {
        server.kill();
    }
    if how == Copy::Unnoticeable {
        // A directory without the stamp gives nothing away.
        let files = fs::read_dir(&copy).unwrap().map(Result::unwrap);
        let stamps = files.filter(|file| file.file_name().to_string_lossy().starts_with("STAMP"));
        stamps.for_each(|stamp| fs::remove_file(stamp.path()).unwrap());
    }
    fs::remove_dir_all(server.database()).unwrap();
    fs::rename(copy, server.database()).unwrap();
    server.start();
}
