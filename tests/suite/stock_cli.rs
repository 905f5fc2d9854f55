//! The stock CLI, command by command, against a follower and through a stock client's own port.

use std::fs;

use drover_tests::{
    Agent, Cluster, Config, Job, Output, Program, QUICK_AUTOPILOT, assert_contains, text, until,
};
use nix::sys::signal::Signal;
use serde_json::json;

const WEB: &str = r#"# The front door.
variable "greeting" { default = "hello" }

job "web" {
  group "main" {
    scaling { max = 3 }
    update { min_healthy_time = "1s" }
    network {
      port "http" {}
    }
    service {
      name     = "front"
      provider = "nomad"
      port     = "http"
    }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["300"]
      }
      action "greet" {
        command = "/bin/echo"
        args    = [var.greeting]
      }
    }
  }
}"#;

/// Each command, and parts of what it prints. `$alloc` and the like stand for short IDs.
const READS: &[(&str, &[&str])] = &[
    ("status", &["web", "running"]),
    ("status web", &["Latest Deployment", "$alloc"]),
    ("status $alloc", &["web.main[0]", "Started"]),
    ("status $node", &["c1", "Allocated Resources"]),
    ("status $eval", &["job-register"]),
    ("status $deployment", &["Deployment completed successfully"]),
    ("ui -show-url web", &["/ui/jobs/web"]),
    ("job status -namespace=* we", &["$alloc"]),
    ("job inspect web", &[r#""Name": "greet""#]),
    ("job inspect -hcl web", &["# The front door."]),
    ("job inspect -hcl -with-vars web", &["# The front door."]),
    ("job history -p web", &["Stable", "true"]),
    ("job allocs web", &["$alloc"]),
    ("job deployments web", &["$deployment"]),
    ("job scaling-events web", &["No events found"]),
    ("job validate -var greeting=hi $file", &["Job validation successful"]),
    ("action -job web -group main -task main -i=false -t=false greet", &["good day"]),
    ("alloc status -json", &["$alloc"]),
    ("deployment list -filter 'Status == successful'", &["$deployment"]),
    ("eval list -per-page 1 -filter 'JobID == web'", &["$eval"]),
    ("eval status -verbose $eval", &["complete"]),
    ("node status -filter 'Name == c1'", &["$node"]),
    ("node status -per-page 1", &["-page-token"]),
    ("node status -verbose $node", &["kernel.name"]),
    ("node pool list -filter 'Name != all'", &["spare"]),
    ("node pool info default", &["Default node pool"]),
    ("node pool nodes -filter 'Status == ready' spare", &["w1"]),
    ("node pool jobs default", &["web"]),
    ("namespace list", &["Default shared namespace"]),
    ("namespace status def", &["Default shared namespace"]),
    ("scaling policy list -job web", &["Job:web"]),
    ("scaling policy info $policy", &["Job:web"]),
    ("service list", &["front"]),
    ("service info -filter 'JobID == web' front", &["$alloc"]),
    ("var list -out terse -filter 'Path == app'", &["app"]),
    ("server members", &["s1.global  127.", "s2.global", "true"]),
    ("agent-info", &["known_"]),
    ("operator api /v1/job/web/actions", &[r#""TaskName":"main""#, "good day"]),
    ("operator api /v1/jobs/statuses", &[r#""ClientStatus":"running""#, r#""ID":"web""#]),
    ("operator api /v1/evaluations/count", &[r#""Count":"#]),
    ("operator raft list-peers", &["leader", "follower"]),
    ("operator autopilot get-config", &["CleanupDeadServers = true"]),
    ("operator scheduler get-config", &["binpack"]),
    ("plugin status", &["No CSI plugins"]),
    ("operator root keyring list", &["active"]),
];

const REFUSALS: &[(&str, &[&str])] = &[
    ("node status -filter 'Nope == 1'", &["400", "there is no field Nope"]),
    ("eval list -filter '('", &["400", "at column 2"]),
    ("status nothing", &["Unable to resolve ID"]),
    ("monitor -log-level loud", &["Unknown log level"]),
];

/// Splits `command` at the spaces that are outside single quotes.
fn nomad(agent: &Agent, command: &str) -> Output {
    let parts = command.split('\'').enumerate();
    let words = parts.flat_map(|(at, part)| part.split(move |c| c == ' ' && at % 2 == 0));
    agent.nomad(&Vec::from_iter(words.filter(|word| !word.is_empty())))
}

#[test]
fn the_stock_commands_work_against_a_server_and_through_a_stock_client() {
    let cluster = Cluster::with(2, QUICK_AUTOPILOT);
    let server = &cluster[cluster.followers()[0]];
    let api = server.api();
    let client = Config::stock_client("c1", &[server]).unreachable_http().start();
    let _worker = Config::worker("w1", &[server]).hcl(r#"client { node_pool = "spare" }"#).spawn();
    let nodes = ["c1", "w1"].map(|name| api.await_node(name, "ready"));

    let file = server.dir().join("web.nomad.hcl").display().to_string();
    fs::write(&file, WEB).unwrap();
    nomad(&client, &format!("job run -var 'greeting=good day' {file}")).ok();
    let verdict = nomad(server, &format!("job validate -var greeting=hi {file}")).ok();
    assert_eq!(verdict.trim(), "Job validation successful");
    nomad(server, "var put app key=value").ok();
    let first = |list: &str| api.column(&format!("/v1/{list}"), "ID")[0][..8].to_owned();
    let names = [
        ("$alloc", first("allocations")),
        ("$eval", first("evaluations")),
        ("$deployment", first("deployments")),
        ("$policy", first("scaling/policies")),
        ("$node", nodes[0][..8].to_owned()),
        ("$file", file.clone()),
    ];
    let fill = |text: &str| names.iter().fold(text.to_owned(), |text, (n, v)| text.replace(n, v));

    let mut surprises = Vec::new();
    for agent in [server, &client] {
        for (commands, succeeds) in [(READS, true), (REFUSALS, false)] {
            for (command, parts) in commands {
                let Output { code, stdout, stderr, .. } = nomad(agent, &fill(command));
                let said = stdout + &stderr;
                if (code == Some(0)) != succeeds || !parts.iter().all(|it| said.contains(&fill(it)))
                {
                    surprises.push(format!("{} on {}: {code:?}\n{said}", command, agent.name()));
                }
            }
        }
        until("autopilot to find all healthy", || {
            nomad(agent, "operator autopilot health").stdout.contains("Healthy: true")
        });
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));

    for (round, agent) in [server, &client].into_iter().enumerate() {
        change_the_cluster(agent, round);
    }
    follow_logs(&cluster, &client, &nodes);
    nomad(server, "operator debug -duration 1s -interval 1s -pprof-duration 1s -output debug").ok();
    let bundle = fs::read_dir(server.dir().join("debug")).unwrap().next().unwrap().unwrap().path();
    assert_contains!(fs::read_to_string(bundle.join("interval/0000/jobs.json")).unwrap(), "web");
}

fn change_the_cluster(agent: &Agent, round: usize) {
    let (api, run) = (agent.api(), |command: &str| nomad(agent, command).ok());
    run("namespace apply -description ours team");
    assert_contains!(run("namespace inspect team"), "ours");
    run("namespace delete team");
    fs::write(agent.dir().join("pool.hcl"), r#"node_pool "gpu" { description = "fast" }"#).unwrap();
    run("node pool apply pool.hcl");
    assert_contains!(run("node pool info gpu"), "fast");
    run("node pool delete gpu");
    run("operator root keyring rotate -now");
    assert_eq!(run("operator root keyring list").matches("inactive").count(), round + 1);

    run("job stop -detach web");
    run("job start -detach web");
    assert_contains!(run("job inspect -hcl web"), "# The front door.");

    let id = format!("backlog-{round}");
    let evals = || api.column(&format!("/v1/job/{id}/evaluations"), "ID");
    run("operator scheduler set-config -pause-eval-broker=true");
    for priority in 1..=3 {
        api.run(&Job::idle(&id).set("Priority", priority));
    }
    assert_contains!(run(&format!("eval delete {}", evals()[0])), "deleted 1 evaluation");
    let by_filter = run(&format!("eval delete -yes -filter 'JobID == {id}'"));
    assert_contains!(by_filter, "deleted 2 evaluations");
    assert_eq!(evals(), [""; 0]);
    run("operator scheduler set-config -pause-eval-broker=false");
    assert_contains!(nomad(agent, &format!("job inspect -hcl {id}")).failed(), "couldn't be found");
    run("system reconcile summaries");
    run(&format!("job stop {id}"));
    until("the stopped job to be collected", || {
        run("system gc");
        api.get(&format!("/v1/job/{id}")).status == 404
    });
}

fn follow_logs(cluster: &Cluster, client: &Agent, [stock, worker]: &[String; 2]) {
    let (leader, follower) = (&cluster[cluster.leader()], &cluster[cluster.followers()[0]]);
    let monitor = |agent: &Agent, more: &[&str]| {
        agent.cli(Program::Nomad, &[&["monitor", "-log-level", "trace"], more].concat())
    };
    monitor(follower, &["-node-id", stock]).await_stdout("client");

    let (of_leader, of_worker) = (
        monitor(follower, &["-server-id", "leader", "-json"]),
        monitor(client, &["-node-id", worker]),
    );
    let mut count = 0;
    until("a line from the leader and one from the worker", || {
        // Whatever comes before the monitors have started is not shown.
        count += 1;
        let job = Job::batch(&format!("noise-{count}")).set("NodePool", "spare").script("true");
        leader.api().run(&job);
        leader.api().await_alloc(&format!("noise-{count}"), "complete");
        leader.signal(Signal::SIGHUP);
        of_leader.stdout().contains(r#""@level":"info""#)
            && of_worker.stdout().contains("drover_worker")
    });
}

#[test]
fn a_job_file_is_parsed_and_kept_within_bounds() {
    let cluster = Cluster::with(1, r#"server { job_max_source_size = "1KB" }"#);
    let api = cluster[0].api();
    let variables = "greeting = 1\nundeclared = 2";
    let parse =
        |hcl: &str| api.put("/v1/jobs/parse", &json!({"JobHCL": hcl, "Variables": variables}));
    assert_eq!(parse(WEB).json()["ID"], "web");
    let secret = cluster[0].dir().join("secret");
    fs::write(&secret, "hush").unwrap();
    for hcl in [
        format!(r#"job "a" {{ name = file({secret:?}) }}"#),
        format!(r#"job "a" {{ name = {} }}"#, "[".repeat(100_000)),
        "#".repeat(15 << 20),
    ] {
        let answer = parse(&hcl);
        assert!(answer.status == 400 && !answer.text.contains("hush"), "{:.200}", answer.text);
    }

    let submit = |priority: i32, source: &str| {
        let mut body = Job::idle("web").set("Priority", priority).request();
        body["Submission"] =
            json!({"Source": source, "Format": "hcl2", "VariableFlags": {"a": "b"}});
        api.put("/v1/jobs", &body).json()["Warnings"].to_string()
    };
    submit(1, "small");
    assert_contains!(submit(2, &"x".repeat(1000)), "exceeds maximum of 1000");
    let kept = api.get("/v1/job/web/submission?version=0").json();
    assert_eq!((&kept["Source"], &kept["VariableFlags"]), (&json!("small"), &json!({"a": "b"})));
    assert_eq!(api.get("/v1/job/web/submission?version=1").status, 404);
    assert_eq!(api.get("/v1/job/web/submission").status, 400);

    api.run(&Job::batch("task").set("ParameterizedJob", json!({"Payload": "required"})));
    let child = api.request("PUT", "/v1/job/task/dispatch/payload", "raw").unwrap().json();
    let child = api.get(&format!("/v1/job/{}", text(&child["DispatchedJobID"]))).json();
    assert_eq!(child["Payload"], "cmF3");
}
