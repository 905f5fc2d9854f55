//! Services that are handed out by their health.

use std::fs;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use drover_model::Span;
use drover_tests::{
    ACLS, Address, Agent, Api, Cluster, Config, Job, PATIENCE, Program, ROOT_TOKEN, Running,
    assert_contains, eventually, items, text, throughout, until,
};
use serde_json::{Value, json};

/// Traefik's default interval, and the time that it takes to act.
const TRAEFIK_REFRESH: Duration = Duration::from_secs(17);

/// A web server that takes 2 s to start. It is well while it has the file `local/ok`.
fn app(name: &str, version: &str) -> Job {
    let script = format!(
        "cd $NOMAD_TASK_DIR; [ {version} = bad ] || {{ mkdir {name}; touch ok;
           printf $NOMAD_ALLOC_ID > {name}/who; }}; sleep 2
         exec timeout 300 '{}' -m http.server --bind $NOMAD_IP_http $NOMAD_PORT_http 2>&1",
        Program::Python.path().display()
    );
    let check =
        json!({"Type": "http", "Path": "/ok", "Interval": Span::secs(1), "Timeout": Span::secs(9)});
    let rule = format!("traefik.http.routers.{name}.rule=PathPrefix(`/{name}`)");
    let service = json!({
        "Name": name, "Provider": "nomad", "PortLabel": "http", "Tags": [rule], "Checks": [check],
    });
    let job = Job::service(name).script(&script).dynamic_port("http").memory(128).count(2);
    job.group("Services", json!([service]))
}

fn on(node: &str, job: Job) -> Job {
    job.set(
        "Constraints",
        json!([{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node}]),
    )
}

/// Each instance's allocation and health, of those that the lookup gives.
fn instances(api: Api, lookup: &str) -> Vec<(String, Value)> {
    let found = api.read(&format!("/v1/service/{lookup}")).map(items).unwrap_or_default();
    found.iter().map(|it| (text(&it["AllocID"]), it["Health"].clone())).collect()
}

fn await_passing(api: Api, name: &str, count: usize) -> Vec<String> {
    eventually(&format!("{count} passing instances of {name}"), || {
        let (allocs, healths): (_, Vec<_>) = instances(api, name).into_iter().unzip();
        (healths == vec!["passing"; count]).then_some(allocs)
    })
}

/// It has no checks and no retries of its own.
fn traefik(server: &Agent, watches: bool) -> (SocketAddr, Running) {
    let front = Address::fresh().http;
    let arguments = [
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        &format!("--entryPoints.web.address={front}"),
        &format!("--providers.nomad.endpoint.address=http://{}", server.address().http),
        &format!("--providers.nomad.watch={watches}"),
    ];
    (front, server.cli(Program::Traefik, &arguments))
}

/// The allocation that answers.
fn ask(front: SocketAddr, name: &str) -> Result<String, String> {
    match Api::new(front).request("GET", &format!("/{name}/who"), "") {
        Ok(answer) if answer.status == 200 => Ok(answer.text),
        other => Err(format!("{name} through {front}: {other:?}")),
    }
}

/// Sends requests from before the change until each proxy has reached the allocations that it gives.
fn loses_nothing(fronts: [SocketAddr; 2], name: &str, change: impl FnOnce() -> Vec<String> + Send) {
    for front in fronts {
        until("Traefik to find the service", || ask(front, name).is_ok());
    }
    let is_over = AtomicBool::new(false);
    let (sent, lost) = thread::scope(|scope| {
        let load = scope.spawn(|| {
            let (mut sent, mut lost) = (0, Vec::new());
            // It is bounded, so that it ends if the change fails.
            while !is_over.load(Ordering::Relaxed) && sent < 20 * 2 * PATIENCE.as_secs() {
                lost.extend(fronts.iter().filter_map(|front| ask(*front, name).err()));
                sent += 2;
                thread::sleep(Duration::from_millis(100));
            }
            (sent, lost)
        });
        for alloc in change() {
            for front in fronts {
                // Traefik takes the instances in turn, and the load may take every other turn.
                let reaches = || (0..4).any(|_| ask(front, name).as_ref() == Ok(&alloc));
                until("Traefik to reach a new instance", reaches);
            }
        }
        is_over.store(true, Ordering::Relaxed);
        load.join().unwrap()
    });
    println!("{name}: {} of {sent} requests lost", lost.len());
    assert!(lost.is_empty() && sent > 0, "of {sent} requests: {lost:#?}");
}

/// Drover, the jobs and one Traefik have their default timing. The other Traefik sees each change
/// at once, and so any moment at which the list is wrong.
fn four_changes_lose_no_request(start_node: fn(&str, &Agent) -> Agent) {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let _nodes = ["stays", "drains"].map(|name| start_node(name, server));
    let [_, drained] = ["stays", "drains"].map(|name| api.await_node(name, "ready"));
    let with_canary = |name, version| {
        let update = json!({"Canary": 1, "AutoPromote": true});
        on("stays", app(name, version)).group("Update", update)
    };
    let spread = json!([{"Attribute": "${node.unique.name}", "Weight": 100}]);
    api.run(&app("drain", "1").set("Spreads", spread));
    api.run(&with_canary("canary", "1"));
    api.run(&with_canary("bad", "1"));
    api.run(&on("stays", app("scale", "1")));
    for name in ["drain", "canary", "bad", "scale"] {
        await_passing(api, name, 2);
    }
    let nodes = api.column("/v1/service/drain", "NodeID");
    assert!(nodes.contains(&drained) && nodes[0] != nodes[1], "{nodes:?}");
    let proxies = [false, true].map(|watches| traefik(server, watches));
    let fronts = [proxies[0].0, proxies[1].0];

    let deployed = |name: &str, version: u64| {
        until(&format!("version {version} of {name}"), || {
            let deployment = api.get(&format!("/v1/job/{name}/deployment")).json();
            deployment["JobVersion"] == version && deployment["Status"] == "successful"
        });
    };
    let canary = || {
        api.run(&with_canary("canary", "2"));
        api.await_allocs("canary", "complete", 2);
        await_passing(api, "canary", 2)
    };
    let bad = || {
        api.run(&with_canary("bad", "bad"));
        api.await_allocs("bad", "running", 3);
        throughout(TRAEFIK_REFRESH, || assert_eq!(instances(api, "bad").len(), 2));
        assert_eq!(instances(api, "bad?all=true").len(), 3);
        server.drover(&["deployment", "fail", "-detach", &deployment_of(api, "bad")]).ok();
        api.await_alloc("bad", "complete");
        await_passing(api, "bad", 2)
    };
    let drain = || {
        server.drover(&["node", "drain", "-enable", "-detach", "-yes", &drained]).ok();
        api.await_alloc("drain", "complete");
        await_passing(api, "drain", 2)
    };
    let scale = || {
        server.drover(&["job", "scale", "-detach", "scale", "3"]).ok();
        await_passing(api, "scale", 3)
    };
    let changes: [(_, &(dyn Fn() -> Vec<String> + Sync)); 4] =
        [("canary", &canary), ("bad", &bad), ("drain", &drain), ("scale", &scale)];
    thread::scope(|scope| {
        for (name, change) in changes {
            scope.spawn(move || {
                deployed(name, 0);
                loses_nothing(fronts, name, change);
            });
        }
    });
}

fn deployment_of(api: Api, job: &str) -> String {
    text(&api.get(&format!("/v1/job/{job}/deployment")).json()["ID"])
}

#[test]
fn no_request_is_lost_on_built_in_workers() {
    four_changes_lose_no_request(|name, server| Config::worker(name, &[server]).spawn());
}

#[test]
fn no_request_is_lost_on_stock_clients() {
    four_changes_lose_no_request(|name, server| Config::stock_client(name, &[server]).start());
}

#[test]
fn health_is_followed_with_acls_through_an_election_and_restarts() {
    let cluster = Cluster::secured(2, "");
    let (server, api) = (&cluster[0], cluster[0].root());
    let mut nodes = [
        Config::worker("n0", &[server]).spawn(),
        Config::stock_client("n1", &[server]).hcl(ACLS).start(),
    ];
    // It is a task's service, and only the node knows its name.
    let check =
        json!({"Type": "http", "Path": "/ok", "Interval": Span::secs(1), "Timeout": Span::secs(9)});
    let service = json!({
        "Name": "web-${NOMAD_DC}", "Provider": "nomad", "PortLabel": "http", "Checks": [check],
    });
    let job = app("web", "1").group("Services", json!([])).task("Services", json!([service]));
    api.run(&job.group("Constraints", json!([{"Operand": "distinct_hosts"}])));
    let mut allocs = await_passing(api, "web-dc1", 2);
    allocs.sort_by_key(|id| text(&api.alloc(id)["NodeName"]));
    let files =
        [0, 1].map(|n| nodes[n].data_dir().join(format!("alloc/{}/main/local/ok", allocs[n])));
    let drover = |command: &str| server.start_drover_as(ROOT_TOKEN, command).finish().ok();

    for (sick, well) in [(0, 1), (1, 0)] {
        fs::remove_file(&files[sick]).unwrap();
        assert_eq!(await_passing(api, "web-dc1", 1), [&*allocs[well]]);
        assert_eq!(instances(api, "web-dc1?choose=2%7Ckey").len(), 1);
        assert_contains!(drover("service info web-dc1"), "passing", "failing (withheld)");
        assert_contains!(drover(&format!("alloc status {}", allocs[sick])), "failing (withheld)");
        assert_contains!(drover("job status web"), "1 failing (withheld), 1 passing");

        let index = || api.get("/v1/service/web-dc1?all=true").json();
        let before = index();
        let leader = format!("operator raft transfer-leadership -peer-address {}", {
            cluster[cluster.followers()[0]].address().rpc
        });
        drover(&leader);
        nodes[well].terminate();
        nodes[well].spawn();
        until("the restarted node to answer", || {
            let checks = api.read(&format!("/v1/client/allocation/{}/checks", allocs[well]));
            checks.is_some_and(|checks| checks.to_string().contains("success"))
        });
        assert_eq!(index(), before);

        fs::remove_file(&files[well]).unwrap();
        until("all to be handed out once none passes", || instances(api, "web-dc1").len() == 2);
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        await_passing(api, "web-dc1", 2);
    }
}

/// If it did, groups that read each other's services would restart each other without end.
#[test]
fn a_restart_for_one_list_does_not_change_another() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let _nodes =
        [Config::worker("n0", &[server]).spawn(), Config::stock_client("n1", &[server]).start()];
    let data = r#"{{ range nomadService "db" }}{{ .Port }}{{ end }}"#;
    let template = json!({"EmbeddedTmpl": data, "DestPath": "local/db", "Splay": Span::millis(1)});
    // It outlives the signal, so the servers hear of the restart before a check fails.
    let job =
        app("web", "1").task("KillSignal", "SIGCONT").task("KillTimeout", json!(Span::secs(3)));
    let job = job.task("Templates", json!([template]));
    api.run(&job.group("Constraints", json!([{"Operand": "distinct_hosts"}])));
    let allocs = await_passing(api, "web", 2);
    let list = || api.get("/v1/service/web?all=true").json();
    let before = list();

    let db = json!([{"Name": "db", "Provider": "nomad", "PortLabel": "db"}]);
    api.run(&Job::service("db").dynamic_port("db").group("Services", db));
    for instance in items(before.clone()) {
        let alloc = text(&instance["AllocID"]);
        let address = format!("{}:{}", text(&instance["Address"]), instance["Port"]);
        until("the restart", || api.alloc(&alloc)["TaskStates"]["main"]["Restarts"] == 1);
        until("it to answer again", || ask(address.parse().unwrap(), "web").is_ok());
    }
    assert_eq!(list(), before);

    // A restart with another cause is not excused.
    for alloc in &allocs {
        server.drover(&["alloc", "restart", "-task", "main", alloc]).ok();
        let failing = (alloc.clone(), json!("failing"));
        until("the failure to count", || instances(api, "web?all=true").contains(&failing));
    }
}
