//! The switch under a mounted CSI volume.

use drover_tests::{
    ACLS, Config, CsiStorage, Program, ROOT_TOKEN, assert_contains, isolated_with_cgroups, until,
};
use serde_json::json;

use super::{import, nomad_server, save};

#[test]
fn drover_takes_over_a_mounted_volume_and_detaches_it_only_when_its_job_stops() {
    isolated_with_cgroups(|_| {
        let mut nomad = nomad_server(Program::Nomad, "");
        let client = CsiStorage::client("c1", &[&nomad]).start();
        let root = nomad.root();
        let node = root.await_node("c1", "ready");
        let storage = CsiStorage::start(root, 1);
        CsiStorage::write_volume_file(&nomad, "");
        nomad.nomad_as(ROOT_TOKEN, "volume create volume.hcl").ok();
        root.run(&CsiStorage::job("db", false));
        let allocs = ["db", "plugin"].map(|job| root.await_alloc(job, "running"));
        storage.await_text("volumes/disk/log", &allocs[0]);

        let facts = || {
            let fields = "ExternalID Capacity AccessMode WriteAllocs Schedulable Provider \
                          ControllerRequired ControllersHealthy NodesHealthy NodesExpected CreateIndex";
            let volume = root.get("/v1/volume/csi/data").json();
            let fields = Vec::from_iter(fields.split(' ').map(|field| volume[field].to_string()));
            let pids = allocs.each_ref().map(|alloc| client.task_pid(alloc));
            (fields, pids, storage.read("calls"))
        };
        nomad.nomad_as(ROOT_TOKEN, "operator scheduler set-config -pause-eval-broker=true").ok();
        let (before, snapshot) = (facts(), save(&nomad, "nomad.snap"));
        nomad.kill();

        let mut drover = Config::server("s1").at(nomad.address()).hcl(ACLS).prepare();
        let output = import(&drover, &[], &snapshot);
        assert_eq!(output.stderr, "", "there is nothing to warn of");
        assert_contains!(output.ok(), "CSI volumes", "Imported.");
        drover.start();
        until("a leader", || root.leader().is_some());
        root.run(&CsiStorage::job("db", false));
        assert_eq!(root.get("/v1/job/db").json()["Version"], 0);
        root.put(&format!("/v1/node/{node}/evaluate"), &json!({})).json();
        root.run(&CsiStorage::job("next", false));
        root.await_blocked("next");
        root.await_status("/v1/volumes/external?plugin_id=disks", 200);
        root.await_scheduled();
        assert_eq!(facts(), before);

        // The claim knows its node's name, and the volume its secret.
        root.delete("/v1/job/db").json();
        let next = root.await_alloc("next", "running");
        storage.await_text("volumes/disk/log", &format!("{}\n{next}\n", allocs[0]));
        assert_contains!(storage.read("calls"), "ControllerUnpublishVolume disk");
    });
}
