//! The built-in worker under a Drover server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use drover_tests::{
    Address, Agent, Api, Cluster, Config, Job, assert_contains, eventually, is_running, items,
    text, until,
};
use serde_json::{Value, json};

pub const SECOND: u64 = 1_000_000_000;

/// Waits until a file in the allocation's directory has this text in it, and gives all of it.
#[track_caller]
pub fn await_file(node: &Agent, alloc: &str, path: &str, part: &str) -> String {
    let file = node.data_dir().join(format!("alloc/{alloc}/{path}"));
    eventually(&format!("{part:?} in {path}"), || {
        fs::read_to_string(&file).ok().filter(|content| content.contains(part))
    })
}

/// Waits until a task event has this text in it, and gives the task's state.
#[track_caller]
pub fn await_event(api: Api, alloc: &str, part: &str) -> Value {
    eventually(&format!("an event with {part:?}"), || {
        let mut alloc = api.read(&format!("/v1/allocation/{alloc}"))?;
        let state = alloc.pointer_mut("/TaskStates/main")?.take();
        let says = |event: &Value| text(&event["DisplayMessage"]).contains(part);
        state["Events"].as_array()?.iter().any(says).then_some(state)
    })
}

/// A shell command that waits for [`open_gate`], or for five minutes.
pub fn gate(node: &Agent, name: &str) -> String {
    let file = node.dir().join(format!("{name}.gate"));
    format!("for i in $(seq 3000); do [ -e {} ] && break; sleep 0.1; done", file.display())
}

pub fn open_gate(node: &Agent, name: &str) {
    fs::write(node.dir().join(format!("{name}.gate")), "").unwrap();
}

pub fn retrying(attempts: u32) -> Value {
    json!({"Attempts": attempts, "Delay": SECOND / 10, "Interval": 600 * SECOND, "Mode": "fail"})
}

#[test]
fn tasks_outlive_a_killed_agent_and_come_back_after_a_power_cut() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let mut worker = Config::worker("w1", &[server]).spawn();
    let node = api.await_node("w1", "ready");
    let late_exit =
        "for i in $(seq 900); do [ -e go ] && break; sleep 0.1; done; echo late; exit 7";
    api.run(&Job::batch("late").script(late_exit).group("RestartPolicy", retrying(0)));
    api.run(&Job::service("kept"));
    api.run(&Job::service("dropped"));
    let [late, kept, dropped] =
        ["late", "kept", "dropped"].map(|it| api.await_alloc(it, "running"));
    let pid = worker.task_pid(&kept);

    worker.kill();
    fs::write(worker.data_dir().join(format!("alloc/{late}/main/go")), "").unwrap();
    until("the exit", || worker.task_pids(&late).is_empty());
    worker.spawn();
    await_event(api, &late, "Exit Code: 7");
    assert_eq!(server.nomad(&["alloc", "logs", &late]).ok(), "late\n");
    assert_eq!(worker.task_pids(&kept), [pid]);
    api.delete("/v1/job/late").json();

    worker.power_off();
    assert!(!is_running(pid));
    api.delete("/v1/job/dropped").json();
    until("the stop", || {
        api.get(&format!("/v1/allocation/{dropped}")).json()["DesiredStatus"] == "stop"
    });
    let address = Address::fresh();
    worker.reconfigure(|config| config.at(address).hcl("client { gc_max_allocs = 1 }"));
    worker.spawn();
    await_event(api, &kept, "Waiting for a server to confirm");
    assert_ne!(worker.task_pid(&kept), pid);
    assert_eq!(api.await_alloc("dropped", "complete"), dropped);
    let events = await_event(api, &dropped, "left no exit code")["Events"].to_string();
    assert_eq!(events.matches("Task started").count(), 1, "{events}");

    api.run(&Job::service("new"));
    api.await_alloc("new", "running");
    until("the collection", || !worker.data_dir().join("alloc").join(&late).exists());
    let [stub] = &items(api.get("/v1/nodes").json())[..] else { panic!("not one node") };
    assert_eq!((text(&stub["ID"]), text(&stub["Address"])), (node, address.http.ip().to_string()));
}

#[test]
fn answers_the_stock_cli_and_keeps_tasks_within_their_limits() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let mut worker = Config::worker("w1", &[server]).hcl(r#"client { meta { a = "1" } }"#).spawn();
    let node = api.await_node("w1", "ready");
    let script = "echo key >secrets/key; ln -sf /etc/passwd out; trap 'echo usr1' USR1; echo up
                  for i in $(seq 3000); do sleep 0.1; done";
    api.run(&Job::service("web").script(script));
    let alloc = api.await_alloc("web", "running");
    let log = |part| await_file(&worker, &alloc, "alloc/logs/main.stdout.0", part);
    log("up");
    server.nomad(&["alloc", "signal", "-s", "SIGUSR1", &alloc]).ok();
    log("usr1");
    server.nomad(&["alloc", "restart", &alloc]).ok();
    log("usr1\nup");
    assert_eq!(server.nomad(&["alloc", "logs", &alloc]).ok(), "up\nusr1\nup\n");
    assert_contains!(server.nomad(&["alloc", "fs", &alloc, "main"]).ok(), "local/", "out");
    assert_contains!(server.nomad(&["alloc", "fs", &alloc, "main/out"]).failed(), "escapes");
    for (verb, status) in [("stream", 400), ("stat", 404)] {
        let absent = server.api().get(&format!("/v1/client/fs/{verb}/{alloc}?path=absent"));
        assert_eq!(absent.status, status, "{absent:?}");
    }
    assert_contains!(server.nomad(&["alloc", "fs", &alloc, "main/secrets/key"]).failed(), "secret");
    assert_contains!(server.nomad(&["alloc", "status", "-stats", &alloc]).ok(), "RSS");
    let command = "cat secrets/key -; echo $NOMAD_TASK_NAME >&2; exit 3";
    let ran = server.nomad(&["alloc", "exec", &alloc, "sh", "-c", command]);
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(3), "key\n", "main\n"));

    server.nomad(&["node", "meta", "apply", "-node-id", &node, "-unset", "a", "b=2"]).ok();
    let read_node = || api.get(&format!("/v1/node/{node}")).json();
    until("the new metadata", || read_node()["Meta"] == json!({"b": "2"}));
    worker.kill();
    worker.reconfigure(|it| it.hcl("client {\n disable_remote_exec = true\n meta { c = 3 }\n}"));
    worker.spawn();
    until("the kept metadata", || read_node()["Meta"] == json!({"b": "2", "c": "3"}));
    assert_contains!(
        server.nomad(&["alloc", "exec", &alloc, "true"]).failed(),
        "disable_remote_exec"
    );

    // `tail` keeps a line in memory, and this one is 100 MB long.
    let hungry = Job::batch("hungry").script("head -c 100000000 /dev/zero | tail >/dev/null");
    api.run(&hungry.memory(16).group("RestartPolicy", retrying(0)));
    if read_node()["Attributes"]["os.cgroups.version"].is_string() {
        await_event(api, &api.await_alloc("hungry", "failed"), "OOM Killed");
    } else {
        api.await_alloc("hungry", "complete");
        assert_contains!(worker.log(), "tasks run without CPU and memory limits");
    }

    let unknown = json!([{"DestPath": "local/a", "EmbeddedTmpl": "{{ plugin \"a\" }}"}]);
    let job = Job::batch("unknown").task("Templates", unknown).file(server);
    let explanation = server.nomad(&["job", "run", "-json", &job]).failed();
    assert_contains!(
        explanation,
        "built-in worker does not support the template function",
        "plugin"
    );
}

/// Answers each request for `/health` with the status that the test has set.
fn health_endpoint() -> (u16, Arc<AtomicU16>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, status) = (listener.local_addr().unwrap().port(), Arc::new(AtomicU16::new(200)));
    let current = status.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let is_right = head.first().is_some_and(|line| line == "GET /health HTTP/1.1");
            let status = if is_right { current.load(Ordering::Relaxed) } else { 404 };
            // A TCP check has hung up by now.
            let _ = write!(&stream, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n");
        }
    });
    (port, status)
}

#[test]
fn checks_decide_health_and_restarts_and_templates_follow_services() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let worker = Config::worker("w1", &[server]).spawn();
    let list =
        r#"DB="{{ range nomadService "db" }}{{ .Address }}:{{ .Port }} {{ .Tags }}{{ end }}""#;
    let template =
        json!({"DestPath": "local/env", "EmbeddedTmpl": list, "Envvars": true, "Splay": 0});
    let app = Job::service("app").script("echo \"[$DB]\"; exec sleep 300");
    api.run(&app.task("Templates", json!([template])));
    let app = api.await_alloc("app", "running");
    let app_log = |part: &str| await_file(&worker, &app, "alloc/logs/main.stdout.0", part);
    app_log("[]\n");

    let (port, status) = health_endpoint();
    let checks = json!([
        {"Name": "open", "Type": "tcp", "Interval": SECOND, "Timeout": 9 * SECOND},
        {"Name": "well", "Type": "http", "Path": "/health", "Interval": SECOND, "Timeout": 9 * SECOND,
         "CheckRestart": {"Limit": 2, "Grace": 0}},
    ]);
    let service = json!({
        "Name": "db", "Provider": "nomad", "PortLabel": "p", "Tags": ["${NOMAD_JOB_ID}"], "Checks": checks,
    });
    let db = Job::service("db")
        .group("Networks", json!([{"ReservedPorts": [{"Label": "p", "Value": port}]}]))
        .group("Services", json!([service]))
        .group("RestartPolicy", retrying(1))
        .group("ReschedulePolicy", json!({"Attempts": 0, "Unlimited": false}))
        .group("Update", json!({"MinHealthyTime": SECOND}))
        .group("Migrate", json!({"MinHealthyTime": SECOND}));
    api.run(&db);
    let db = api.await_alloc("db", "running");
    let found = format!("[]\n[127.0.0.1:{port} [db]]\n");
    app_log(&found);
    until("health", || {
        api.get(&format!("/v1/allocation/{db}")).json()["DeploymentStatus"]["Healthy"] == true
    });
    assert_contains!(
        server.nomad(&["alloc", "checks", &db]).ok(),
        "nomad: tcp ok",
        "nomad: http ok"
    );

    status.store(500, Ordering::Relaxed);
    assert_eq!(api.await_alloc("db", "failed"), db);
    assert_eq!(await_event(api, &db, r#"check "well" unhealthy"#)["Restarts"], 1);
    app_log(&format!("{found}[]\n"));
}

#[test]
fn a_sticky_disk_migrates_to_a_stock_client_and_back() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let worker = Config::worker("w1", &[server]).spawn();
    let script = "echo ${node.unique.name} | tee -a local/trail >>$NOMAD_ALLOC_DIR/data/trail
                  exec sleep 300";
    api.run(&Job::service("db").script(script).group("EphemeralDisk", json!({"Migrate": true})));
    let mut alloc = api.await_alloc("db", "running");
    await_file(&worker, &alloc, "alloc/data/trail", "w1\n");
    let stock = Config::stock_client("c1", &[server]).start();

    for (from, to, trail) in [(&worker, &stock, "w1\nc1\n"), (&stock, &worker, "w1\nc1\nw1\n")] {
        for (node, choice) in [(from, "-disable"), (to, "-enable")] {
            server
                .nomad(&["node", "eligibility", choice, &api.await_node(node.name(), "ready")])
                .ok();
        }
        server.nomad(&["alloc", "stop", "-detach", &alloc]).ok();
        alloc = eventually("the move", || {
            Some(api.await_alloc("db", "running")).filter(|it| *it != alloc)
        });
        await_file(to, &alloc, "main/local/trail", trail);
        await_file(to, &alloc, "alloc/data/trail", trail);
    }

    let node = api.get(&format!("/v1/node/{}", api.await_node("w1", "ready"))).json();
    let port = Api::new(text(&node["HTTPAddr"]).parse().unwrap());
    let first = api.await_allocs("db", "complete", 2).into_iter().find(|it| it["NodeName"] == "w1");
    let snapshot = format!("/v1/client/allocation/{}/snapshot", text(&first.unwrap()["ID"]));
    assert_eq!(port.get(&snapshot).status, 403, "it has no token");
}
