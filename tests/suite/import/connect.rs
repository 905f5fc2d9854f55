//! The switch under services that talk through Consul's mesh.

use drover_tests::{
    ACLS, Config, Job, Mesh, Program, ROOT_TOKEN, assert_contains, isolated, items, until,
};
use serde_json::json;

use super::{import, nomad_server, save};

#[test]
fn drover_takes_over_connect_jobs_and_no_task_restarts() {
    isolated(|isolation| {
        let mesh = Mesh::start(isolation);
        let mut nomad = nomad_server(Program::Nomad, &mesh.consul.block());
        let client = mesh.client("c1", &[&nomad]).hcl(ACLS).start();
        let root = nomad.root();
        let node = root.await_node("c1", "ready");
        let jobs = [mesh.greeter(), mesh.caller()];
        jobs.iter().for_each(|job| drop(root.run(job)));
        let allocs = ["greeter", "caller"].map(|job| root.await_alloc(job, "running"));
        Mesh::await_greeting(&client, &allocs[1]);
        let pids = || allocs.each_ref().map(|alloc| client.task_pids(alloc));
        let before = pids();
        assert_eq!(before.each_ref().map(Vec::len), [2, 2], "a task and its sidecar");

        nomad.nomad_as(ROOT_TOKEN, "operator scheduler set-config -pause-eval-broker=true").ok();
        let snapshot = save(&nomad, "nomad.snap");
        nomad.kill();

        let config = Config::server("s1").at(nomad.address()).expect(1).hcl(ACLS);
        let rehearsal = import(&config.clone().prepare(), &["-dry-run"], &snapshot);
        assert_contains!(rehearsal.stderr, "has no consul block", "stranded");
        let mut drover = config.hcl(mesh.consul.block()).prepare();
        let output = import(&drover, &[], &snapshot);
        assert_eq!(output.stderr, "", "there is nothing to warn of");
        output.ok();
        drover.start();
        root.await_voters(1);

        jobs.iter().for_each(|job| drop(root.run(job)));
        assert_eq!(root.get("/v1/job/greeter").json()["Version"], 0);
        root.put(&format!("/v1/node/{node}/evaluate"), &json!({})).json();
        // Once this runs, the client has heard from Drover of all its allocations.
        root.run(&Job::service("new"));
        root.await_alloc("new", "running");
        until("the scheduler to rest", || {
            let evals = items(root.get("/v1/evaluations").json());
            evals.iter().all(|eval| eval["Status"] != "pending")
        });
        let all = items(root.get("/v1/allocations").json());
        assert!(all.len() == 3 && all.iter().all(|it| it["DesiredStatus"] == "run"), "{all:?}");
        Mesh::await_greeting(&client, &allocs[1]);
        assert_eq!(pids(), before);
    });
}
