//! Makes a fixture from a real server and a real worker.

use std::fs::{self, File};
use std::path::Path;

use drover_model::from_json;
use drover_storage::{Disk, Machine, Row, SnapshotHeader, write_snapshot};
use drover_tests::{Agent, Api, Cluster, Config, Job, until};
use serde_json::json;

use super::{DATABASE, ROWS, SNAPSHOT, copy, line};

/// The first is among the rows, and the second only in the log.
pub const VARIABLES: [&str; 2] = ["applied", "logged"];

pub fn generate(into: &Path) {
    let mut server = Cluster::secured(1, "").servers.remove(0);
    let mut worker = Config::worker("w1", &[&server]).spawn();
    let api = server.root();
    fill(api, &server);
    worker.power_off();
    assert!(server.terminate().success());

    // No Vault is needed to have one of its tokens on record.
    let mut earlier = machine(&server).state().clone();
    earlier.load(Row::VaultAccessor(from_json(json!({"Accessor": "a", "Task": "main"})).unwrap()));
    machine(&server).install(earlier.clone()).unwrap();
    server.start();
    put_variable(api, VARIABLES[1]);
    api.run(&Job::idle("late"));
    api.delete("/v1/namespace/spare").json();
    api.await_scheduled();
    assert!(server.terminate().success());
    // The rows go back, and so leave those writes in the log's tail.
    let state = machine(&server).state().clone();
    machine(&server).install(earlier).unwrap();

    let rows = String::from_iter(state.rows().map(|row| line(&row)));
    let _ = fs::remove_dir_all(into);
    fs::create_dir_all(into.join("server")).unwrap();
    fs::write(into.join(ROWS), rows).unwrap();
    let header =
        SnapshotHeader { index: state.index(), region: "global".into(), ..Default::default() };
    write_snapshot(
        &state,
        &header,
        &Default::default(),
        File::create(into.join(SNAPSHOT)).unwrap(),
    )
    .unwrap();
    copy(&server.data_dir().join("drover-server"), &into.join(DATABASE));
    copy(&worker.data_dir(), &into.join("worker"));
    prune(into);
}

fn fill(api: Api, server: &Agent) {
    let node = api.await_node("w1", "ready");
    api.put(&format!("/v1/client/metadata?node_id={node}"), &json!({"Meta": {"rack": "7"}})).json();
    until("the node's metadata", || api.node(&node)["Meta"]["rack"] == "7");
    for name in ["team", "spare"] {
        api.put("/v1/namespace", &json!({"Name": name, "Meta": {"owner": "ops"}})).json();
    }
    let mut autopilot = api.get("/v1/operator/autopilot/configuration").json();
    autopilot["MaxTrailingLogs"] = 500.into();
    api.put("/v1/operator/autopilot/configuration", &autopilot).json();
    api.put("/v1/node/pools", &json!({"Name": "gpu"})).json();
    api.grant("reader", r#"namespace "team" { policy = "read" }"#);
    api.put("/v1/acl/role", &json!({"Name": "readers", "Policies": [{"Name": "reader"}]})).json();
    put_variable(api, VARIABLES[0]);

    let service = json!([{"Name": "web", "PortLabel": "http", "Provider": "nomad"}]);
    let web = (Job::service("web").dynamic_port("http").group("Services", service))
        .group("Scaling", json!({"Max": 3}))
        .group("Update", json!({"MinHealthyTime": 1_000_000}))
        .group("RestartPolicy", json!({"Delay": 1_000_000_000}));
    api.run(&web);
    until("the deployment", || api.get("/v1/job/web/deployment").json()["Status"] == "successful");

    let once = r#"job "once" {
      type = "batch"
      group "main" {
        task "main" {
          driver = "raw_exec"
          config { command = "/bin/true" }
        }
      }
    }"#;
    fs::write(server.dir().join("once.nomad.hcl"), once).unwrap();
    server.nomad_as(drover_tests::ROOT_TOKEN, "job run -detach once.nomad.hcl").ok();
    api.await_alloc("once", "complete");
    api.await_scheduled();
}

fn put_variable(api: Api, path: &str) {
    api.put(&format!("/v1/var/{path}"), &json!({"Items": {"path": path}})).json();
}

fn machine(stopped: &Agent) -> Machine {
    Machine::load(Disk::open(&stopped.data_dir().join("drover-server")).unwrap()).unwrap()
}

/// Removes what git cannot hold, and RocksDB's notes about the machine.
fn prune(directory: &Path) {
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let (kind, name) = (entry.file_type().unwrap(), entry.file_name().into_string().unwrap());
        if kind.is_dir() {
            prune(&entry.path());
            // This fails unless it is empty.
            let _ = fs::remove_dir(entry.path());
        } else if !kind.is_file()
            || ["LOG", "LOCK", "OPTIONS"].iter().any(|it| name.starts_with(it))
        {
            fs::remove_file(entry.path()).unwrap();
        }
    }
}
