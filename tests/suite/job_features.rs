//! Ports in a task's own network, and `secret` blocks, on nodes that run the tasks.

use drover_tests::{Agent, Cluster, Config, Job, assert_contains, eventually, text};
use serde_json::json;

#[test]
fn a_stock_client_gives_tasks_their_own_ports_and_their_secrets() {
    let cluster = Cluster::start(1);
    let (api, client) = (cluster[0].api(), Config::stock_client("c1", &[&cluster[0]]).start());
    tasks_get_their_own_ports(&cluster[0], &client);

    api.put("/v1/var/nomad/jobs/secretive", &json!({"Items": {"word": "sesame"}})).json();
    let secret = json!({"Name": "s", "Provider": "nomad", "Path": "nomad/jobs/secretive"});
    let job = Job::service("secretive").script("echo $WORD > local/word; sleep 300");
    api.run(&job.task("Secrets", json!([secret])).task("Env", json!({"WORD": "${secret.s.word}"})));
    client.await_task_file(&api.await_alloc("secretive", "running"), "local/word", "sesame");
}

#[test]
fn the_built_in_worker_gives_tasks_their_own_ports() {
    let cluster = Cluster::start(1);
    tasks_get_their_own_ports(&cluster[0], &Config::worker("w1", &[&cluster[0]]).spawn());
}

/// Two tasks use one label, beside a port of their group.
fn tasks_get_their_own_ports(server: &Agent, node: &Agent) {
    let api = server.api();
    let task = |name: &str| {
        let network = json!({"DynamicPorts": [{"Label": "http", "To": 80}]});
        json!({
            "Name": name,
            "Driver": "raw_exec",
            "Config": {"command": "/bin/sh", "args": ["-c", "(env; echo end) > local/env; sleep 300"]},
            "Resources": {"CPU": 20, "MemoryMB": 32, "Networks": [network]},
            "Services": [{"Name": name, "Provider": "nomad", "PortLabel": "http"}],
        })
    };
    let job = Job::service("ports").dynamic_port("shared");
    api.run(&job.group("Tasks", json!([task("other"), task("main")])));
    let id = api.await_alloc("ports", "running");
    let given = api.get(&format!("/v1/allocation/{id}")).json()["AllocatedResources"].take();
    let network = |task: &str| &given["Tasks"][task]["Networks"][0];
    let [own, other] = ["main", "other"].map(|task| &network(task)["DynamicPorts"][0]["Value"]);
    assert_ne!(own, other);
    assert_eq!(given["Shared"]["Ports"].as_array().map(Vec::len), Some(3));
    assert_contains!(
        node.await_task_file(&id, "local/env", "\nend\n"),
        &format!("NOMAD_PORT_http={own}\n"),
        &format!("NOMAD_HOST_PORT_http={own}\n"),
        &format!("NOMAD_ADDR_http={}:{own}\n", text(&network("main")["IP"])),
        &format!("NOMAD_PORT_other_http={other}\n"),
        "NOMAD_ALLOC_PORT_shared="
    );
    for (service, port) in [("main", own), ("other", other)] {
        let path = format!("/v1/service/{service}");
        let listed = eventually(&path, || api.read(&path)?.get(0).cloned());
        assert_eq!(&listed["Port"], port);
    }
}
