//! `drover volume` and `plugin`

use drover_tests::{
    Cluster, Config, CsiStorage, ROOT_TOKEN, Shell, assert_contains, isolated_with_cgroups, text,
};

use super::assert_same;
use crate::host_volumes::sticky_job;

#[test]
fn manages_host_volumes_and_their_claims() {
    let cluster = Cluster::start(1);
    let _client = Config::stock_client("c1", &[&cluster[0]]).start();
    let (api, sh) = (cluster[0].api(), Shell::new(&cluster[0]));
    let node = api.await_node("c1", "ready");
    assert_contains!(
        sh.ok("drover volume init -type host && drover volume create volume.hcl"),
        "is ready"
    );
    let id = api.column("/v1/volumes?type=host", "ID").remove(0);
    let sh = sh.with("ID", &id[..8]);
    sh.ok(r#"echo 'capacity_max = "1M" constraint { attribute = "${attr.kernel.name}" value = "linux" }' >>volume.hcl"#);
    sh.ok("drover volume create -detach -id $ID volume.hcl");
    let fields = ["/ID", "/HostPath", "/RequestedCapacityMaxBytes", "/Constraints/0/LTarget"];
    let ours = assert_same(&sh, "volume status -type host -json $ID", &fields);
    assert_eq!(ours["RequestedCapacityMaxBytes"], 1_000_000);

    sh.write(
        "old.hcl",
        &format!(
            "type = \"host\"\nname = \"old\"\nnode_id = {node:?}\nhost_path = {:?}",
            cluster[0].dir()
        ),
    );
    sh.ok("drover volume register old.hcl");
    assert_contains!(sh.ok("drover volume status -node c1"), "data", "old", "No CSI volumes");
    assert_eq!(sh.ok("drover volume status -node-pool gpu"), "No host volumes\n");

    api.run(&sticky_job("db"));
    let alloc = api.await_alloc("db", "running");
    assert_contains!(sh.ok("drover volume status $ID"), &id, "ready", &alloc[..8]);
    let claim = text(&assert_same(&sh, "volume claim list -json -job db", &["/0/ID"])[0]["ID"]);
    let sh = sh.with("CLAIM", &claim[..7]);
    assert_contains!(sh.ok("drover volume claim list $CLAIM"), "db.main[0]");
    assert_eq!(sh.ok("drover volume claim list -group other"), "No claims\n");
    assert_contains!(sh.exits(1, "drover volume delete $ID"), "no CSI volume");
    assert_contains!(sh.exits(1, "drover volume delete -type host $ID"), "whole ID", &id, "data");
    let sh = sh.with("ID", &id);
    assert_contains!(sh.exits(1, "drover volume delete -type host $ID"), "in use");
    sh.ok("drover job stop db");
    api.await_alloc("db", "complete");
    assert_contains!(sh.exits(1, "drover volume claim delete $CLAIM"), "-yes");
    sh.ok("drover volume claim delete -y $CLAIM && drover volume delete -type host $ID");
    assert_eq!(api.column("/v1/volumes?type=host", "Name"), ["old"]);
}

#[test]
fn manages_csi_volumes_and_their_snapshots() {
    isolated_with_cgroups(|_| {
        let cluster = Cluster::secured(1, "");
        let _client = CsiStorage::client("c1", &cluster.running()).start();
        let (api, sh) =
            (cluster[0].root(), Shell::new(&cluster[0]).with("NOMAD_TOKEN", ROOT_TOKEN));
        let storage = CsiStorage::start(api, 1);
        assert_same(&sh, "plugin status -json dis", &["/ID", "/Provider", "/NodesHealthy"]);
        assert_contains!(sh.ok("drover plugin status"), "disks", "1 of 1");
        assert_contains!(sh.ok("drover plugin status -verbose dis"), "Expand", "running");

        // Either CLI makes the same volume of a file.
        let more = "capacity_min = \"1MiB\"\nparameters { tier = \"a\" }\n\
                    topology_request { required { topology { segments { zone = \"a\" } } } }";
        CsiStorage::write_volume_file(&cluster[0], more);
        let [stock, ours] = ["nomad", "drover"].map(|cli| {
            sh.ok(&format!("{cli} volume create volume.hcl"));
            let mut volume = api.get("/v1/volume/csi/data").json();
            volume
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !key.ends_with("Index") && !key.ends_with("Time"));
            assert_contains!(sh.exits(1, "drover volume delete da"), "whole ID");
            assert_contains!(sh.exits(1, "drover volume deregister da"), "whole ID");
            sh.ok(&format!("{cli} volume delete data"));
            assert!(!storage.path("volumes/disk").exists());
            volume
        });
        assert_eq!(ours, stock);

        assert_contains!(sh.ok("drover volume create volume.hcl"), "external ID disk");
        api.run(&CsiStorage::job("db", false));
        let alloc = api.await_alloc("db", "running");
        let status = sh.ok("drover volume status da");
        assert_contains!(status, &alloc[..8], "zone=a", "[REDACTED]", "single-node-writer");
        assert_contains!(
            sh.ok("drover volume status -type csi -verbose"),
            "data",
            "Storage of Plugin"
        );
        assert_contains!(sh.exits(1, "drover volume detach data c1"), "volume in use");

        assert_contains!(
            sh.ok("drover volume snapshot create -parameter a=b da nightly"),
            "nightly"
        );
        assert_contains!(
            sh.ok("drover volume snapshot list -plugin dis -secret key=hush"),
            "nightly"
        );
        assert!(
            !sh.exits(1, "drover volume snapshot list -plugin dis -secret hush").contains("hush")
        );
        sh.ok("drover volume snapshot delete disks nightly");
        assert!(!storage.path("snapshots/nightly").exists());

        sh.ok("drover job stop db");
        api.await_alloc("db", "complete");
        sh.ok("drover volume detach data c1 && drover volume deregister data");
        assert!(storage.path("volumes/disk").exists());
        CsiStorage::write_volume_file(&cluster[0], r#"external_id = "disk""#);
        sh.ok("drover volume register volume.hcl");
        assert_same(&sh, "volume status -type csi -json data", &["/ExternalID", "/PluginID"]);
    });
}
