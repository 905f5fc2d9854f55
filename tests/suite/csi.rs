//! CSI volumes on stock clients, with a real plugin and the stock CLI.

use std::fs;

use drover_tests::{
    Agent, Cluster, CsiStorage, ROOT_TOKEN, assert_contains, headline, isolated_with_cgroups, text,
    until,
};

fn nomad(agent: &Agent, command: &str) -> String {
    agent.nomad_as(ROOT_TOKEN, command).ok()
}

#[test]
fn a_volume_is_created_written_moved_by_a_drain_across_an_election_and_deleted() {
    isolated_with_cgroups(|_| {
        let mut cluster = Cluster::secured(3, "");
        let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
        let clients = [
            CsiStorage::client("c1", &cluster.running()).start(),
            CsiStorage::client("c2", &cluster.running()).older().start(),
        ];
        let root = cluster[follower].root();
        let mut events = root.events("topic=CSIVolume&topic=CSIPlugin");
        let storage = CsiStorage::start(root, 2);
        let plugin = events.next().unwrap();
        assert_eq!(plugin["Payload"]["Plugin"]["ID"], "disks", "{plugin}");

        // The job comes first, and wakes when its volume is there.
        root.run(&CsiStorage::job("db", false));
        root.await_blocked("db");
        CsiStorage::write_volume_file(&clients[0], r#"capacity_min = "1MiB""#);
        assert_contains!(nomad(&clients[0], "volume create volume.hcl"), "disk", "data");
        let first = root.await_allocs("db", "running", 1).remove(0);
        let (alloc, node) = (text(&first["ID"]), text(&first["NodeName"]));
        storage.await_text("volumes/disk/log", &alloc);
        let told = events.through(|event| headline(event) == "CSIVolumeClaim data");
        assert!(told.iter().any(|event| headline(event) == "CSIVolumeRegistered data"));
        assert!(!format!("{told:?}").contains("hush"), "{told:?}");
        drop(events);

        for agent in [&cluster[follower], &clients[0]] {
            shows_the_volume(agent, &alloc);
            manages_the_storage(agent, &storage);
        }
        is_shared_only_with_a_reader(&cluster[follower], &storage, &node);

        // The leader dies while the controller detaches the volume.
        fs::write(storage.path("hold"), "").unwrap();
        let drained = text(&first["NodeID"]);
        nomad(&cluster[follower], &format!("node drain -enable -detach -yes {drained}"));
        storage.await_text("calls", "ControllerUnpublishVolume disk");
        cluster[leader].kill();
        cluster.leader();
        until("the drain to say what it waits for", || {
            let progress = root.read(&format!("/v1/node/{drained}/drain")).unwrap_or_default();
            progress.to_string().contains("It runs a CSI plugin")
        });
        assert_eq!(storage.read("attached/disk"), node);
        root.await_alloc("db", "complete");
        fs::remove_file(storage.path("hold")).unwrap();
        let second = root.await_allocs("db", "running", 1).remove(0);
        assert_ne!(second["NodeName"], node);
        storage.await_text("volumes/disk/log", &format!("{alloc}\n{}\n", text(&second["ID"])));
        until("the drain to end", || root.node(&drained)["Drain"] == false);

        let server = &cluster[follower];
        nomad(server, "job stop -detach db");
        root.await_allocs("db", "complete", 2);
        nomad(server, "volume deregister data");
        assert!(!storage.path("attached/disk").exists());
        CsiStorage::write_volume_file(server, r#"external_id = "none""#);
        let refusal = server.nomad_as(ROOT_TOKEN, "volume register volume.hcl").failed();
        assert_contains!(refusal, "no such volume");
        CsiStorage::write_volume_file(server, r#"external_id = "disk""#);
        nomad(server, "volume register volume.hcl");
        nomad(server, &format!("volume detach data {}", text(&second["NodeID"])));
        nomad(server, "volume delete data");
        assert!(!storage.path("volumes/disk").exists());
        assert_eq!(root.get("/v1/volume/csi/data").status, 404);
    });
}

/// A stock client's HTTP port turns each route into a call to the servers.
fn shows_the_volume(agent: &Agent, alloc: &str) {
    assert_contains!(nomad(agent, "plugin status"), "disks", "test.drover", "2/2");
    assert_contains!(
        nomad(agent, "plugin status -verbose dis"),
        "EXPAND_VOLUME",
        "zone=a",
        "running"
    );
    assert_contains!(nomad(agent, "volume status -type csi"), "data", "true", "single-node-writer");
    assert_contains!(nomad(agent, "volume status -type csi -verbose"), "External ID", "disk");
    assert_contains!(
        nomad(agent, "volume status -type csi da"),
        &alloc[..8],
        "zone=a",
        "[REDACTED]"
    );
    assert_contains!(nomad(agent, "status data"), "disks");
    assert_contains!(
        nomad(agent, &format!("alloc status -verbose {alloc}")),
        "CSI Volumes",
        "disks"
    );
    let volume = agent.root().get("/v1/volume/csi/data");
    assert!(!volume.text.contains("hush") && volume.json()["WriteAllocs"].get(alloc).is_some());
    let node = text(&volume.json()["Allocations"][0]["NodeID"]);
    assert_eq!(
        agent.root().column(&format!("/v1/volumes?type=csi&node_id={node}"), "ID"),
        ["data"]
    );
    for command in ["volume delete data", &format!("volume detach data {node}")] {
        assert_contains!(agent.nomad_as(ROOT_TOKEN, command).failed(), "volume in use", alloc);
    }
}

fn manages_the_storage(agent: &Agent, storage: &CsiStorage) {
    let capacity = || agent.root().get("/v1/volume/csi/data").json()["Capacity"].as_u64().unwrap();
    let expansions = || storage.read("calls").matches("NodeExpandVolume disk").count();
    let expected = (capacity() * 2, expansions() + 1);
    CsiStorage::write_volume_file(agent, &format!(r#"capacity_min = "{}B""#, expected.0));
    nomad(agent, "volume create volume.hcl");
    assert_eq!((capacity(), expansions()), expected);

    assert_contains!(nomad(agent, "volume snapshot create data nightly"), "nightly", "true");
    assert_contains!(nomad(agent, "volume snapshot list -plugin disks"), "nightly");
    nomad(agent, "volume snapshot delete disks nightly");
    assert!(!storage.path("snapshots/nightly").exists());
}

fn is_shared_only_with_a_reader(server: &Agent, storage: &CsiStorage, node: &str) {
    let root = server.root();
    root.run(&CsiStorage::job("rival", false));
    root.await_blocked("rival");
    let explained = server.start_drover_as(ROOT_TOKEN, "job explain rival").finish().stdout;
    assert_contains!(explained, "CSI volume data, which job db holds");

    root.run(&CsiStorage::job("rival", true));
    assert_eq!(root.await_allocs("rival", "running", 1)[0]["NodeName"], node);
    root.delete("/v1/job/rival").json();
    until("the reader's claim to go", || {
        root.get("/v1/volume/csi/data").json()["CurrentReaders"] == 0
    });
    assert_eq!(storage.read("attached/disk"), node, "the writer still needs it there");
}
