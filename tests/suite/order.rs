//! Jobs that wait for others, and the step before a rollout, on real nodes and through both CLIs.

use std::fs;

use drover_tests::{
    Agent, Cluster, Config, Job, Program, ROOT_TOKEN, assert_contains, eventually, text, until,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

fn quick(job: Job) -> Job {
    job.group("Update", json!({"MinHealthyTime": 200_000_000}))
}

fn web(release: &str) -> Job {
    let meta =
        json!({"drover_after": "db", "drover_before_rollout": "migrate", "release": release});
    quick(Job::service("web").set("Meta", meta))
}

fn step() -> Job {
    Job::batch("migrate").set("ParameterizedJob", json!({"MetaRequired": ["release"]}))
}

#[test]
fn a_step_runs_once_across_an_election_and_its_failure_fails_the_deployment() {
    let mut cluster = Cluster::start(3);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let client = Config::stock_client("c1", &cluster.running()).start();
    let (api, dir) = (cluster[follower].api(), client.dir().display());
    let runs = || fs::read_to_string(client.dir().join("runs")).unwrap_or_default();
    api.await_node("c1", "ready");
    api.run(&step().script(&format!(
        "echo $NOMAD_META_drover_rollout_job $NOMAD_META_release >> {dir}/runs
         for i in $(seq 900); do test -e {dir}/go && break; sleep 0.1; done
         test $NOMAD_META_release != bad"
    )));

    let server = &cluster[follower];
    let said = server.nomad(&["job", "run", "-detach", "-json", &web("a").file(server)]);
    let reason = r#"version 0 waits for job "db", which does not exist"#;
    assert_contains!(format!("{}{}", said.stdout, said.stderr), reason);
    assert_contains!(server.drover(&["job", "status", "web"]).ok(), reason, "migrate", "due");
    assert_contains!(server.drover(&["job", "explain", "web"]).failed(), reason);
    let status = client.nomad(&["job", "status", "web"]).ok();
    assert_contains!(status, "pending", r#"Deployment is waiting for job "db""#);
    let deployment = text(&api.get("/v1/job/web/deployment").json()["ID"]);
    assert_contains!(server.nomad(&["deployment", "status", &deployment]).ok(), "is waiting");

    api.run(&quick(Job::service("db")));
    until("the step to start", || !runs().is_empty());
    cluster[leader].kill();
    fs::write(client.dir().join("go"), "").unwrap();
    until("the deployment to succeed", || {
        api.read(&format!("/v1/deployment/{deployment}"))
            .is_some_and(|it| it["Status"] == "successful")
    });
    let first = api.await_alloc("web", "running");

    let server = &cluster[follower];
    let plan = server.nomad(&["job", "plan", "-json", &web("bad").file(server)]);
    assert_contains!(plan.stdout, "1 create/destroy update", "before these changes, version 1");
    let run = |release| server.nomad(&["job", "run", "-json", &web(release).file(server)]);
    assert_contains!(run("bad").failed(), r#"Failed due to step "migrate/dispatch-web-v1-"#);
    assert_contains!(server.drover(&["job", "status", "web"]).ok(), "version 0 stays", "retry");
    assert_eq!(api.await_alloc("web", "running"), first);

    assert_contains!(run("b").ok(), "completed successfully");
    assert_eq!(runs(), "web a\nweb bad\nweb b\n");
}

#[test]
fn a_step_that_dies_with_its_worker_is_not_run_again() {
    let cluster = Cluster::start(1);
    let (api, mut worker) = (cluster[0].api(), Config::worker("w1", &[&cluster[0]]).spawn());
    let file = worker.dir().join("runs");
    let runs = || fs::read_to_string(&file).unwrap_or_default();
    api.run(&step().script(&format!("echo $PPID $$ >> {}; exec sleep 90", file.display())));
    let meta = json!({"drover_before_rollout": "migrate", "release": "a"});
    api.run(&Job::service("web").set("Meta", meta));
    until("the step to start", || runs().ends_with('\n'));

    worker.kill();
    for pid in runs().split_whitespace() {
        // The task may have ended with its supervisor.
        let _ = kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL);
    }
    worker.spawn();
    until("the deployment to fail", || {
        api.get("/v1/job/web/deployment").json()["Status"] == "failed"
    });
    assert_eq!(runs().lines().count(), 1);
}

#[test]
fn a_change_to_options_restarts_no_task_on_either_kind_of_node() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let nodes =
        [Config::stock_client("c1", &[server]).start(), Config::worker("w1", &[server]).spawn()];
    for node in &nodes {
        api.await_node(node.name(), "ready");
    }
    let job = |meta: Value| {
        let service =
            json!({"Name": "web", "Provider": "nomad", "PortLabel": "http", "Meta": meta});
        let job = quick(Job::service("web").count(2).dynamic_port("http"));
        (job.set("Constraints", json!([{"Operand": "distinct_hosts"}])))
            .task("Services", json!([service]))
            .task("Templates", json!([{"EmbeddedTmpl": "text", "DestPath": "local/file"}]))
            .set("Meta", meta.clone())
            .group("Meta", meta.clone())
            .task("Meta", meta)
    };
    let tasks_after = |meta| {
        server
            .cli(Program::Drover, &["job", "run", "-json", &job(meta).file(server)])
            .finish()
            .ok();
        let allocs = api.await_allocs("web", "running", 2);
        let pids = |node: &Agent| {
            let alloc = allocs.iter().find(|alloc| alloc["NodeName"] == node.name()).unwrap();
            let id = text(&alloc["ID"]);
            (node.task_pid(&id), id)
        };
        nodes.each_ref().map(pids)
    };
    let before = tasks_after(json!({}));
    assert_eq!(tasks_after(json!({"drover_migrate": "start-first"})), before);
    assert_eq!(api.get("/v1/job/web").json()["Version"], 1);
}

#[test]
fn naming_a_job_takes_the_right_to_read_or_to_run_it() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    root.put("/v1/node/pool/gpu", &json!({"Name": "gpu"}));
    eventually("the pool", || root.read("/v1/node/pool/gpu"));
    root.run(&step().set("NodePool", "gpu"));
    let rules =
        |more| format!(r#"namespace "default" {{ capabilities = ["submit-job", {more}] }}"#);
    let all = rules(r#""read-job", "dispatch-job""#);
    for (name, rules, refusal) in [
        ("blind", rules(r#""dispatch-job""#), "meta.drover_after needs read-job"),
        ("reader", rules(r#""read-job""#), "meta.drover_before_rollout needs dispatch-job"),
        ("barred", format!("{all}\nnode_pool \"gpu\" {{ policy = \"deny\" }}"), "deny node pool"),
    ] {
        let (token, file) = (root.grant(name, &rules), web("a").file(server));
        for verb in ["run", "plan"] {
            let said = server.nomad_as(&token, &format!("job {verb} -json {file}")).failed();
            assert_contains!(said.split_whitespace().collect::<Vec<_>>().join(" "), refusal);
        }
    }
    server.api().with_token(&root.grant("owner", &all)).run(&web("a"));

    let circular = Job::service("db").set("Meta", json!({"drover_after": "web"})).file(server);
    let said = server.nomad_as(ROOT_TOKEN, &format!("job validate -json {circular}")).failed();
    assert_contains!(said, "db -> web -> db");
}
