//! A server is closed by default, and an open cluster can be protected while its tasks run.

use std::fs::{self, File};

use drover_tests::{
    ACLS, Agent, Cluster, Config, Job, Network, Program, ROOT_TOKEN, Running, assert_contains,
    eventually, isolated, items, text, until,
};
use serde_json::{Value, json};

use crate::tls::{Pki, output};

const GOSSIP_KEY: &str = r#"server { encrypt = "AAECAwQFBgcICQoLDA0ODw==" }"#;
const NONE_OPEN: &str = "server { allow_open_ports = [] }";

#[test]
fn a_server_beyond_loopback_starts_only_with_each_port_protected_or_accepted() {
    isolated(|isolation| {
        let mut network = Network::new(isolation);
        let config = Config::server("s1").expect(1).on(network.add_host());
        let mut server = config.hcl(NONE_OPEN).spawn();
        assert_eq!(server.await_exit().code(), Some(1));
        assert!(!server.data_dir().exists());
        let beforehand = server.drover(&["config", "validate", "config"]).failed();
        let ways_on = ["drover cluster init", r#"allow_open_ports = ["http", "rpc", "serf"]"#];
        for part in
            ["set tls.http and acl", "set tls.rpc", "set server.encrypt"].iter().chain(&ways_on)
        {
            assert_contains!(beforehand, part);
        }
        for line in beforehand.trim_start_matches("Error: ").lines() {
            assert_contains!(server.log(), line);
        }

        let accepted = r#"server { allow_open_ports = ["http", "rpc"] }"#;
        server.reconfigure(|config| config.hcl(accepted).hcl(GOSSIP_KEY));
        server.start();
        assert_eq!(server.log().matches("as server.allow_open_ports accepts").count(), 2);
        server.terminate();

        let pki = Pki::new(Program::Drover);
        server.reconfigure(|config| config.hcl(NONE_OPEN).hcl(pki.hcl("global-server")));
        server.spawn();
        eventually("the server", || output(pki.cli(Program::Drover, &server, &["job", "status"])));
        server.reload("tls { rpc_upgrade_mode = true }");
        server.await_log("turn tls.rpc_upgrade_mode off");
        assert_contains!(server.log(), "the configuration is not reloaded");
    });
}

/// The steps of docs/open-ports.md.
#[test]
fn an_open_cluster_becomes_a_protected_one_and_no_task_restarts() {
    let mut cluster = Cluster::start(3);
    let mut nodes = [
        Config::stock_client("c1", &cluster.running()).start(),
        Config::worker("w1", &cluster.running()).spawn(),
    ];
    let api = cluster[0].api();
    let ids = nodes.each_ref().map(|node| api.await_node(node.name(), "ready"));
    let word = |word: &str| json!({"Items": {"word": word}});
    api.put("/v1/var/shared", &word("open")).json();
    let template = json!({"DestPath": "local/word", "ChangeMode": "noop", "Splay": 0,
        "EmbeddedTmpl": r#"{{ with nomadVar "shared" }}{{ .word }}{{ end }}"#});
    api.run(&Job::system("all").script("exec sleep 900").task("Templates", json!([template])));
    let running = api.await_allocs("all", "running", 2);
    let allocs = ids.map(|id| text(&running.iter().find(|it| it["NodeID"] == *id).unwrap()["ID"]));
    let pids = |nodes: &[Agent; 2]| [0, 1].map(|n| nodes[n].task_pid(&allocs[n]));
    let before = pids(&nodes);

    let pki = Pki::new(Program::Drover);
    let call = |server: &Agent, method: &str, path: &str, body: Value| {
        let file = server.dir().join("body.json");
        fs::write(&file, body.to_string()).unwrap();
        let reply = eventually(path, || {
            let arguments = ["operator", "api", "-X", method, path];
            let mut command = pki.command(Program::Drover, server, &arguments);
            command.env("NOMAD_TOKEN", ROOT_TOKEN).stdin(File::open(&file).unwrap());
            // It exits with 0 on any answer, and names any status but a success.
            Some(Running::start(command).finish())
                .filter(|it| it.stderr.is_empty())
                .and_then(output)
        });
        serde_json::from_str(&reply).unwrap_or(Value::Null)
    };

    // The servers stop together, and come back with all but RPC protected.
    for server in &mut cluster.servers {
        server.terminate();
    }
    for server in &mut cluster.servers {
        let upgrading = "tls { rpc_upgrade_mode = true }";
        server.reconfigure(|c| {
            c.hcl(pki.hcl("global-server")).hcl(upgrading).hcl(GOSSIP_KEY).hcl(ACLS)
        });
        server.spawn();
    }
    call(&cluster[0], "PUT", "/v1/acl/bootstrap", json!({"BootstrapSecret": ROOT_TOKEN}));
    let rules =
        r#"namespace "default" { variables { path "shared" { capabilities = ["read"] } } }"#;
    let policy = json!({"Name": "all", "Rules": rules,
        "JobACL": {"Namespace": "default", "JobID": "all"}});
    call(&cluster[0], "PUT", "/v1/acl/policy/all", policy);
    let reaches_tasks = |server: &Agent, nodes: &[Agent; 2], news: &str| {
        call(server, "PUT", "/v1/var/shared", word(news));
        for (node, alloc) in nodes.iter().zip(&allocs) {
            node.await_task_file(alloc, "local/word", news);
        }
    };
    reaches_tasks(&cluster[0], &nodes, "half");

    for node in &mut nodes {
        node.terminate();
        node.reconfigure(|config| config.hcl(pki.hcl("global-client")).hcl(ACLS));
        node.spawn();
    }

    for server in &mut cluster.servers {
        server.terminate();
        let closed = "tls { rpc_upgrade_mode = false } acl { enforce_node = true }";
        server.reconfigure(|config| config.hcl(closed));
        server.spawn();
        call(server, "GET", "/v1/jobs", Value::Null);
    }
    reaches_tasks(&cluster[0], &nodes, "closed");

    let get = |path: &str| call(&cluster[0], "GET", path, Value::Null);
    until("all servers to be alive", || {
        items(get("/v1/agent/members")["Members"].take()).iter().all(|it| it["Status"] == "alive")
    });
    assert_eq!(items(get("/v1/status/peers")).len(), 3);
    assert!(items(get("/v1/nodes")).iter().all(|node| node["Status"] == "ready"));
    let after = items(get("/v1/job/all/allocations"));
    assert_eq!((after.len(), pids(&nodes)), (2, before));
    assert!(after.iter().all(|it| it["ClientStatus"] == "running" && it["DesiredStatus"] == "run"));

    assert_contains!(pki.cli(Program::Drover, &cluster[0], &["job", "status"]).failed(), "denied");
    let plain = Config::worker("plain", &[&cluster[0]]).spawn();
    let uninvited = Config::worker("new", &[&cluster[0]]).hcl(pki.hcl("global-client")).spawn();
    cluster[0].await_log("it does not use TLS");
    uninvited.await_log("is not admitted");
    assert!(!plain.log().contains("node registered"));
}
