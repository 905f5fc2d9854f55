//! The switch under a group with a sticky host volume.

use drover_tests::{ACLS, Config, Program, ROOT_TOKEN, assert_contains, text};

use super::{import, nomad_server, save};
use crate::host_volumes::{create_two, sticky_job};

#[test]
fn host_volumes_and_sticky_claims_are_taken_over() {
    let mut nomad = nomad_server(Program::Nomad, "");
    let clients = ["c1", "c2"].map(|name| Config::stock_client(name, &[&nomad]).hcl(ACLS).start());
    let root = nomad.root();
    clients.iter().for_each(|client| drop(root.await_node(client.name(), "ready")));
    create_two(root);
    root.run(&sticky_job("db"));
    root.run(&sticky_job("unplaced").count(0));
    let alloc = root.await_allocs("db", "running", 1).remove(0);
    let (id, node) = (text(&alloc["ID"]), text(&alloc["NodeID"]));
    let client = clients.iter().find(|client| alloc["NodeName"] == client.name()).unwrap();
    let facts = || {
        let claims = ["VolumeID", "AllocID"].map(|field| root.column("/v1/volumes/claims", field));
        let volumes = ["ID", "State"].map(|field| root.column("/v1/volumes?type=host", field));
        (claims, volumes, client.task_pid(&id))
    };
    let before = facts();

    nomad.nomad_as(ROOT_TOKEN, "operator scheduler set-config -pause-eval-broker=true").ok();
    let snapshot = save(&nomad, "nomad.snap");
    nomad.kill();
    let mut drover = Config::server("s1").at(nomad.address()).expect(1).hcl(ACLS).prepare();
    let output = import(&drover, &[], &snapshot);
    assert_contains!(output.stderr, "\"unplaced\"", "which volumes named \"data\" hold its data");
    assert!(!output.stderr.contains("\"db\""), "{}", output.stderr);
    assert_contains!(output.ok(), "Host volume claims");
    drover.start();
    root.await_voters(1);
    assert_eq!(facts(), before);

    let refusal = root.delete(&format!("/v1/volume/host/{}", before.0[0][0])).text;
    assert_contains!(refusal, "in use by allocations", &id);
    drover.nomad_as(ROOT_TOKEN, &format!("node drain -enable -force -yes -detach {node}")).ok();
    root.await_blocked("db");
}
