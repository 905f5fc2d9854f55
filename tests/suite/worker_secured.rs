//! The built-in worker with ACLs on, under a stock Nomad server and under Drover.

use std::fs;

use drover_tests::{
    ACLS, Agent, Cluster, Config, Job, ROOT_TOKEN, assert_contains, eventually, items, text, until,
};
use serde_json::json;

use crate::worker::{SECOND, await_event, await_file};

#[test]
fn under_a_stock_nomad_server() {
    let server = Config::stock_server("s1").expect(1).hcl(ACLS).start();
    let api = server.root();
    let secret = json!({"BootstrapSecret": ROOT_TOKEN});
    until("a first token", || server.api().put("/v1/acl/bootstrap", &secret).status == 200);
    let mut worker = Config::worker("w1", &[&server]).spawn();
    let alloc = run_with_templates_and_identities(&server, &mut worker);
    let greeting = server.nomad_as(ROOT_TOKEN, "action -job web -group main -task main greet");
    assert_eq!(greeting.ok(), "hello\n");
    only_node_exec_runs_commands(&server, &alloc);
    stop_and_dispatch(&server);

    let plugin = json!({"ID": "p", "Type": "node", "MountDir": "/csi"});
    api.run(&Job::batch("plugin").task("CSIPluginConfig", plugin));
    let failed =
        eventually("an allocation", || items(api.read("/v1/job/plugin/allocations")?).pop());
    let state = await_event(api, &text(&failed["ID"]), r#""csi_plugin" block is not supported"#);
    assert_eq!(state["Failed"], true);
}

#[test]
fn under_drover() {
    let cluster = Cluster::secured(1, "");
    let mut worker = Config::worker("w1", &[&cluster[0]]).spawn();
    let alloc = run_with_templates_and_identities(&cluster[0], &mut worker);
    only_node_exec_runs_commands(&cluster[0], &alloc);
    stop_and_dispatch(&cluster[0]);
}

/// Starts the job `web`, and gives its allocation.
fn run_with_templates_and_identities(server: &Agent, worker: &mut Agent) -> String {
    let api = server.root();
    api.await_node("w1", "ready");
    let template = |item: &str, mode: &str| {
        let data =
            format!(r#"{{{{ with nomadVar "nomad/jobs/web" }}}}{{{{ .{item} }}}}{{{{ end }}}}"#);
        let mut template =
            json!({"DestPath": format!("local/{item}"), "EmbeddedTmpl": data, "Splay": 0});
        template["ChangeMode"] = mode.into();
        template
    };
    let mut templates =
        json!([template("a", "signal"), template("b", "script"), template("c", "restart")]);
    templates[0]["ChangeSignal"] = "SIGHUP".into();
    templates[1]["ChangeScript"] = json!({"Command": "cp", "Args": ["local/b", "copy"]});
    let script =
        "trap 'echo hup $(cat local/a)' HUP; echo $NOMAD_TOKEN >token; echo up $(cat local/c)
                  for i in $(seq 3000); do sleep 0.1; done";
    let named = json!({"Name": "extra", "Audience": ["a"], "File": true, "TTL": 4 * SECOND});
    let web = Job::service("web")
        .script(script)
        .dynamic_port("http")
        .group("Update", json!({"MinHealthyTime": SECOND}))
        .task("Services", json!([{"Name": "web", "Provider": "nomad", "PortLabel": "http"}]))
        .task("Templates", templates)
        .task("Identity", json!({"Env": true, "File": true}))
        .task("Identities", json!([named]))
        .task("Actions", json!([{"Name": "greet", "Command": "echo", "Args": ["hello"]}]));
    api.run(&web);
    let alloc = api.await_alloc("web", "pending");
    await_event(api, &alloc, "Missing: nomad.var.block(nomad/jobs/web)");
    let put = |a: &str, b: &str, c: &str| {
        api.put("/v1/var/nomad/jobs/web", &json!({"Items": {"a": a, "b": b, "c": c}})).json()
    };
    put("1", "1", "1");
    let log = "alloc/logs/main.stdout.0";
    await_file(worker, &alloc, log, "up 1\n");
    until("the deployment", || api.get("/v1/job/web/deployment").json()["Status"] == "successful");
    let service = eventually("the service", || items(api.read("/v1/service/web")?).pop());
    assert_eq!(text(&service["AllocID"]), alloc);

    let token = await_file(worker, &alloc, "main/secrets/nomad_token", "eyJ");
    await_file(worker, &alloc, "main/token", &token);
    let first = await_file(worker, &alloc, "main/secrets/nomad_extra.jwt", "eyJ");
    until("a renewal", || {
        await_file(worker, &alloc, "main/secrets/nomad_extra.jwt", "eyJ") != first
    });

    // Neither a new agent nor the task's own change to a file is a reason to react.
    worker.kill();
    fs::write(worker.data_dir().join(format!("alloc/{alloc}/main/local/c")), "own").unwrap();
    put("2", "2", "1");
    worker.spawn();
    await_file(worker, &alloc, log, "hup 2\n");
    await_file(worker, &alloc, "main/copy", "2");
    put("2", "2", "3");
    assert_eq!(await_file(worker, &alloc, log, "up 3\n"), "up 1\nhup 2\nup 3\n");
    alloc
}

fn only_node_exec_runs_commands(server: &Agent, alloc: &str) {
    let (api, exec) = (server.root(), format!("alloc exec {alloc} echo ran"));
    let writer = api.grant("writer", r#"namespace "default" { policy = "write" }"#);
    assert_contains!(server.nomad_as(&writer, &exec).failed(), "Permission denied");

    api.put_policy("host", r#"namespace "default" { capabilities = ["alloc-node-exec"] }"#);
    api.put("/v1/acl/role", &json!({"Name": "host", "Policies": [{"Name": "host"}]})).json();
    let token = json!({"Type": "client", "Policies": ["writer"], "Roles": [{"Name": "host"}]});
    let token = text(&api.put("/v1/acl/token", &token).json()["SecretID"]);
    assert_eq!(server.nomad_as(&token, &exec).ok(), "ran\n");
}

fn stop_and_dispatch(server: &Agent) {
    let api = server.root();
    api.delete("/v1/job/web").json();
    api.await_alloc("web", "complete");
    assert_eq!(api.get("/v1/service/web").json(), json!([]));

    let reader = Job::batch("reader").script("cat local/in/put").set("ParameterizedJob", json!({}));
    api.run(&reader.task("DispatchPayload", json!({"File": "in/put"})));
    let child =
        api.put("/v1/job/reader/dispatch", &json!({"JobID": "reader", "Payload": "aGk="})).json();
    let child = text(&child["DispatchedJobID"]).replace('/', "%2F");
    let logs = format!("alloc logs {}", api.await_alloc(&child, "complete"));
    assert_eq!(server.nomad_as(ROOT_TOKEN, &logs).ok(), "hi");
}
