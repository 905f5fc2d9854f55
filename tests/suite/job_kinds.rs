//! Periodic and parameterized jobs, node pools, preemption and explanations, through both CLIs.

use std::collections::BTreeSet;
use std::fs;

use drover_tests::{
    Cluster, Config, Job, SimNode, assert_contains, eventually, items, text, until,
};
use serde_json::json;

#[test]
fn a_stock_client_runs_dispatched_and_forced_jobs_and_makes_way_for_a_system_job() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = Config::stock_client("c1", &[server]).start();
    api.await_node("c1", "ready");
    let run = |job: &Job| server.nomad(&["job", "run", "-json", &job.file(server)]).ok();

    let task = Job::batch("task")
        .set("ParameterizedJob", json!({"Payload": "required", "MetaRequired": ["who"]}))
        .task("DispatchPayload", json!({"File": "in"}))
        .script("echo $NOMAD_META_who $NOMAD_JOB_PARENT_ID $(od -An -tx1 local/in)");
    assert_contains!(run(&task), "Job registration successful");
    // The second goes through the client's own HTTP port, and so arrives as an RPC.
    for (agent, token) in [(server, "first"), (&client, "second")] {
        fs::write(agent.dir().join("payload"), b"\xff\x00a").unwrap();
        let dispatch = || {
            let arguments =
                ["job", "dispatch", "-detach", "-meta", "who=me", "-idempotency-token", token];
            let said = agent.nomad(&[&arguments[..], &["task", "payload"]].concat()).ok();
            said.split_whitespace()
                .find(|word| word.contains("task/dispatch-"))
                .unwrap()
                .trim_matches('"')
                .to_owned()
        };
        let child = dispatch();
        assert_eq!(dispatch(), child);
        let alloc = api.await_alloc(&child, "complete");
        until("the task's output", || {
            server.nomad(&["alloc", "logs", &alloc]).stdout == "me task ff 00 61\n"
        });
    }
    assert_contains!(
        server.nomad(&["job", "dispatch", "task"]).failed(),
        "Payload is not provided"
    );
    assert_contains!(
        server.nomad(&["job", "status", "task"]).ok(),
        "Dispatched Jobs",
        "0        0        2"
    );

    let periodic = json!({"SpecType": "cron", "Specs": ["0 0 1 1 *"], "TimeZone": "Asia/Tokyo"});
    let cron = Job::batch("cron").set("Periodic", periodic).set("Priority", 10);
    assert_contains!(
        run(&cron.task("Resources", json!({"CPU": 3000}))),
        "next launch time",
        "+09:00"
    );
    assert_contains!(server.nomad(&["job", "periodic", "force", "cron"]).ok(), "\"complete\"");
    let child = text(&api.get("/v1/jobs?prefix=cron/").json()[0]["ID"]);
    assert_contains!(
        server.nomad(&["job", "status", "cron"]).ok(),
        "Previously Launched Jobs",
        &child
    );
    let victim = api.await_alloc(&child, "running");

    run(&Job::system("agent").task("Resources", json!({"CPU": 3000})));
    let evictor = api.await_alloc("agent", "running");
    assert_eq!(api.await_alloc(&child, "complete"), victim);
    assert_contains!(server.nomad(&["alloc", "status", &victim]).ok(), "evict", &evictor);
    server.nomad(&["job", "stop", "cron"]).ok();
}

#[test]
fn a_periodic_job_launches_once_for_each_time_across_an_election() {
    const PERIOD: i64 = 2;
    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let api = cluster[cluster.followers()[0]].api();
    api.run(&Job::batch("cron").set("Periodic", json!({"Specs": ["*/2 * * * * * *"]})));
    let await_launches = |count: usize| {
        eventually(&format!("{count} launches"), || {
            let jobs = items(api.read("/v1/jobs?prefix=cron/")?);
            (jobs.len() >= count).then_some(jobs)
        })
    };
    await_launches(2);
    cluster[leader].kill();
    cluster.leader();
    let launches = await_launches(await_launches(2).len() + 2);

    // Each launch is for the first time after the one before it was made: none is made twice, and
    // the one that fell due without a leader is not lost.
    let due = |job: &serde_json::Value| {
        text(&job["ID"])["cron/periodic-".len()..].parse::<i64>().unwrap()
    };
    for pair in launches.windows(2) {
        let made = pair[0]["SubmitTime"].as_i64().unwrap() / 1_000_000_000;
        assert_eq!(due(&pair[1]), (made / PERIOD + 1) * PERIOD, "{pair:#?}");
    }
    for job in &launches {
        let evals = items(api.get(&format!("/v1/job/{}/evaluations", text(&job["ID"]))).json());
        assert_eq!(evals.iter().filter(|eval| eval["TriggeredBy"] == "periodic-job").count(), 1);
    }
}

#[test]
fn pools_and_the_schedulers_settings_are_managed_and_a_waiting_job_is_explained() {
    let cluster = Cluster::with(
        1,
        "server { default_scheduler_config { preemption_config { batch_scheduler_enabled = true } } }",
    );
    let (server, api) = (&cluster[0], cluster[0].api());
    let nomad = |line: &str| server.nomad(&Vec::from_iter(line.split(' ')));
    nomad("operator scheduler set-config -preempt-service-scheduler=true").ok();
    let config =
        nomad("operator scheduler get-config -json").json()["SchedulerConfig"]["PreemptionConfig"]
            .take();
    let enabled = config
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, on)| **on == true)
        .map(|(name, _)| &name[..5]);
    assert_eq!(BTreeSet::from_iter(enabled), ["Batch", "Servi", "Syste"].into());

    let port = json!([{"ReservedPorts": [{"Label": "http", "Value": 80}]}]);
    let job =
        |id| Job::service(id).set("NodePool", "gpu").group("Networks", port.clone()).memory(2304);
    assert_contains!(
        nomad(&format!("job validate -json {}", job("web").file(server))).failed(),
        "nonexistent node pool"
    );
    fs::write(server.dir().join("pool.hcl"), "node_pool \"gpu\" {\n description = \"Graphics\"\n}")
        .unwrap();
    nomad("node pool apply pool.hcl").ok();
    let _plain = SimNode::ready("plain", server);
    let mut gpu = SimNode::new("gpu1", server);
    gpu.node.node_pool = "gpu".to_owned();
    gpu.register().unwrap();
    gpu.keep_alive();
    api.run(&job("web"));
    api.await_alloc("web", "pending");
    api.run(&job("api"));
    until("api to wait", || {
        api.get("/v1/job/api/summary").json()["Summary"]["main"]["Queued"] == 1
    });
    assert_contains!(nomad("node pool list").ok(), "all", "default", "Graphics");
    assert_contains!(nomad("node pool info gpu").ok(), "Graphics");
    assert_contains!(nomad("node pool jobs gpu").ok(), "web", "api");
    assert_eq!(nomad("node pool nodes -json gpu").json().as_array().unwrap().len(), 1);
    assert_contains!(nomad("node pool delete gpu").failed(), "has nodes");

    assert_contains!(
        server.drover(&["job", "explain", "api"]).failed(),
        "0 placed, 1 waiting for a node",
        "0 of 2 nodes can take another allocation",
        "port 80 is held by job web; needs 512 MB more memory",
        "is in node pool default, not gpu",
    );
    assert_eq!(server.drover(&["job", "explain", "-json", "web"]).json()["Groups"][0]["Placed"], 1);
    assert_eq!(api.get("/v1/job/none/explain").status, 404);

    api.run(&Job::batch("task").set("ParameterizedJob", json!({})));
    nomad("operator scheduler set-config -reject-job-registration=true").ok();
    for command in
        ["job dispatch task", "job scale web 2", "job revert web 0", "job run -json job.json"]
    {
        assert_contains!(nomad(command).failed(), "disabled by the scheduler configuration");
    }
}
