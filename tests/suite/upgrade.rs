//! From the last release to this build, one agent at a time.

use drover_storage::{Disk, Machine, Row, State};
use drover_tests::{
    Agent, Cluster, Config, Job, Program, QUICK_AUTOPILOT, Writers, assert_contains, items, text,
    until,
};
use serde_json::json;

const WRITES: usize = 15;

#[test]
fn servers_upgrade_one_by_one_under_load_whichever_build_leads() {
    let mut cluster = released_cluster();
    let (api, servers) = (cluster[2].api(), cluster.running());
    let client = Config::stock_client("c1", &servers).start();
    let mut worker = Config::worker("w1", &servers).run_by(Program::ReleasedDrover).spawn();
    let nodes = ["c1", "w1"].map(|name| api.await_node(name, "ready"));
    api.run(&Job::system("steady"));
    let allocs = api.await_allocs("steady", "running", 2);
    let on = |node: &String| text(&allocs.iter().find(|it| it["NodeID"] == *node).unwrap()["ID"]);
    let allocs = nodes.each_ref().map(on);
    let pids = [client.task_pid(&allocs[0]), worker.task_pid(&allocs[1])];
    let preserving = json!({"Job": Job::idle("kept").request()["Job"], "PreserveCounts": true});

    let mut rounds = 0;
    let acknowledged = Writers::during(cluster.apis(), |writers| {
        // Each leader places work, and updates it in a deployment, for the others to apply.
        let mut lead = |cluster: &Cluster, server: usize| {
            cluster.elect(server);
            rounds += 1;
            let update = json!({"MinHealthyTime": 1_000_000, "HealthCheck": "task_states"});
            let job = Job::service("changing").group("Update", update);
            let api = cluster[server].api();
            api.run(&job.task("Env", json!({"ROUND": rounds.to_string()})));
            until("the deployment", || {
                let latest = api.get("/v1/job/changing/deployment").json();
                latest["JobVersion"] == rounds - 1 && latest["Status"] == "successful"
            });
            writers.await_more(WRITES);
        };
        switch(&mut cluster[0], Program::Drover);
        lead(&cluster, 1);
        lead(&cluster, 0);
        let refused = cluster[1].api().put("/v1/jobs", &preserving);
        assert_eq!(refused.status, 501);
        assert_contains!(refused.text, "upgrade or remove: s2.global, s3.global");
        let newer = Cluster::start(1);
        newer[0].drover(&["operator", "snapshot", "save", "newer.snap"]).ok();
        let newer = newer[0].dir().join("newer.snap").display().to_string();
        let refused = cluster[0].drover(&["operator", "snapshot", "restore", &newer]).failed();
        assert_contains!(refused, "format version 2, which not every server knows");

        // Until the last server has the new build, any can go back.
        switch(&mut cluster[0], Program::ReleasedDrover);
        lead(&cluster, 0);
        switch(&mut cluster[0], Program::Drover);
        switch(&mut cluster[1], Program::Drover);
        lead(&cluster, 2);
        lead(&cluster, 1);
        assert!(cluster[2].terminate().success());
        writers.await_more(WRITES);
        assert_eq!(cluster[1].api().raft_stat("entry_version"), 1);

        cluster[2].reconfigure(|config| config.run_by(Program::Drover));
        cluster[2].start();
        await_version_2(&cluster);
        assert!(worker.terminate().success());
        worker.reconfigure(|config| config.run_by(Program::Drover));
        worker.spawn();
        lead(&cluster, 2);
    });

    api.put("/v1/jobs", &preserving).json();
    cluster.servers.iter().for_each(|server| server.api().await_jobs(&acknowledged));
    cluster.await_equal();
    until("the worker to be upgraded", || {
        api.node(&nodes[1])["Attributes"]["drover.version"] != "0.1.0"
    });
    assert_eq!([client.task_pids(&allocs[0]), worker.task_pids(&allocs[1])], pids.map(|pid| [pid]));
    assert_eq!(items(api.get("/v1/job/steady/allocations").json()).len(), 2);
    for server in &cluster.servers {
        let log = server.log();
        assert!(!log.contains("cannot follow") && !log.contains("differs"), "{log}");
    }
}

#[test]
fn an_upgraded_cluster_is_closed_to_the_older_build() {
    let mut cluster = Cluster::with(1, QUICK_AUTOPILOT);
    await_version_2(&cluster);
    let late = Config::server("late").run_by(Program::ReleasedDrover).join(cluster.gossip());
    let mut late = late.start();
    late.await_log("protocol version 2 is newer");
    assert!(!cluster[0].api().raft_peers().unwrap()["late.global"].voter);
    switch(&mut late, Program::Drover);
    cluster[0].api().await_voters(2);

    cluster[0].kill();
    cluster[0].reconfigure(|config| config.run_by(Program::ReleasedDrover));
    cluster[0].spawn();
    assert_eq!(cluster[0].await_exit().code(), Some(1));
    assert_contains!(cluster[0].log(), "has format version 2", "run a newer Drover");
}

#[test]
fn a_replica_that_differed_before_the_upgrade_is_rebuilt_though_it_leads() {
    let mut cluster = released_cluster();
    cluster[0].api().run(&Job::idle("web"));
    cluster[0].api().await_jobs(&["web"]);
    cluster[0].kill();
    let mut machine = Machine::load(Disk::open(&cluster[0].database()).unwrap()).unwrap();
    let mut lacking = State::at(machine.state().position().clone());
    let rows = machine.state().rows().filter(|row| !matches!(row, Row::Job(_)));
    rows.for_each(|row| lacking.load(row));
    machine.install(lacking).unwrap();
    drop(machine);

    cluster[0].reconfigure(|config| config.run_by(Program::Drover));
    cluster[0].start();
    cluster.elect(0);
    switch(&mut cluster[1], Program::Drover);
    switch(&mut cluster[2], Program::Drover);
    cluster[0].await_log("its digest is not the cluster's");
    cluster[0].api().await_jobs(&["web"]);
    cluster.await_equal();
    assert!(!(cluster[1].log() + &cluster[2].log()).contains("this server's state differs"));
}

fn released_cluster() -> Cluster {
    let cluster = Cluster::launch(3, |config| config.expect(3).run_by(Program::ReleasedDrover));
    cluster[cluster.leader()].api().await_voters(3);
    cluster
}

/// Restarts a server as `docs/upgrade.md` says.
#[track_caller]
fn switch(server: &mut Agent, program: Program) {
    assert!(server.terminate().success());
    server.reconfigure(|config| config.run_by(program));
    server.start();
    server.api().await_status("/v1/agent/health", 200);
}

#[track_caller]
fn await_version_2(cluster: &Cluster) {
    until("version 2", || cluster.apis().iter().all(|api| api.raft_stat("entry_version") == 2));
}
