//! Changing a running job, on stock clients and through the stock CLI.

use drover_tests::{
    Agent, Api, Cluster, Config, Job, assert_contains, eventually, is_running, items, text, until,
};
use serde_json::{Value, json};

const SECOND: i64 = 1_000_000_000;
const SHORT_TTL: &str = r#"server {
  min_heartbeat_ttl = "2s"
  heartbeat_grace   = "4s"
}"#;

/// Two allocations that are soon healthy, and that a change of `release` restarts.
fn web(release: &str, mut update: Value) -> Job {
    update["MinHealthyTime"] = json!(SECOND / 2);
    (Job::service("web").count(2).task("Env", json!({"RELEASE": release})))
        .group("Update", update)
        .group("Scaling", json!({"Min": 1, "Max": 3}))
        .group("RestartPolicy", json!({"Attempts": 0}))
}

/// Waits until the latest deployment is of this version and has this status.
#[track_caller]
fn await_deployment(api: Api, version: u64, status: &str) -> String {
    eventually(&format!("the deployment of version {version} to be {status}"), || {
        let latest = api.read("/v1/job/web/deployment")?;
        (latest["JobVersion"] == version && latest["Status"] == status).then(|| text(&latest["ID"]))
    })
}

fn wanted(api: Api) -> Vec<Value> {
    let mut allocs = items(api.get("/v1/job/web/allocations").json());
    allocs.retain(|alloc| alloc["DesiredStatus"] == "run" && alloc["ClientStatus"] != "failed");
    allocs.sort_by_key(|alloc| alloc["CreateIndex"].as_u64());
    allocs
}

fn versions(api: Api) -> Value {
    wanted(api).iter().map(|alloc| alloc["JobVersion"].clone()).collect()
}

fn pids(api: Api, client: &Agent) -> Vec<u32> {
    wanted(api).iter().map(|alloc| client.task_pid(&text(&alloc["ID"]))).collect()
}

#[test]
fn a_rolling_update_is_planned_run_scaled_and_reverted() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = Config::stock_client("c1", &[server]).start();
    api.await_node("c1", "ready");
    let first = web("a", json!({})).file(server);
    assert_contains!(server.nomad(&["job", "run", "-json", &first]).ok(), "completed successfully");
    let old = pids(api, &client);

    // Through the client's own port, so that the RPC shapes are Nomad's too.
    let second = web("b", json!({})).file(server);
    let plan = client.nomad(&["job", "plan", "-json", &second]);
    assert_eq!(plan.code, Some(1), "{plan:?}");
    assert_contains!(
        plan.stdout,
        "(1 create/destroy update, 1 ignore)",
        r#"Env[RELEASE]: "a" => "b""#,
        "forces create/destroy update",
        "All tasks successfully allocated",
    );
    let index = api.get("/v1/job/web").json()["JobModifyIndex"].to_string();
    assert_contains!(plan.stdout, &format!("-check-index {index}"));
    let run = |index| client.nomad(&["job", "run", "-check-index", index, "-json", &second]);
    assert_contains!(run("1").failed(), "conflicting job modify index");
    assert_contains!(run(&index).ok(), "completed successfully");
    let new = wanted(api);
    assert_eq!(versions(api), json!([1, 1]));
    let healthy_at = new[0]["DeploymentStatus"]["ModifyIndex"].as_u64();
    assert!(healthy_at < new[1]["CreateIndex"].as_u64(), "both were updated at once: {new:?}");
    until("the old tasks to end", || !old.iter().copied().any(is_running));

    let kept = pids(api, &client);
    assert_contains!(server.nomad(&["job", "scale", "web", "4"]).failed(), "policy maximum: 4 > 3");
    client.nomad(&["job", "scale", "web", "3"]).ok();
    await_deployment(api, 2, "successful");
    assert_eq!(pids(api, &client)[..2], kept);
    assert_contains!(client.nomad(&["job", "scaling-events", "web"]).ok(), "main");
    let policy = text(&api.get("/v1/scaling/policies?job=web").json()[0]["ID"]);
    assert_contains!(server.nomad(&["scaling", "policy", "list"]).ok(), &policy[..8]);
    assert_contains!(client.nomad(&["scaling", "policy", "info", &policy]).ok(), "Job:web");

    client.nomad(&["job", "tag", "apply", "-name", "gold", "-version", "0", "web"]).ok();
    let history = client.nomad(&["job", "history", "-p", "web"]).ok();
    assert_contains!(history, r#"Count: "2" => "3""#, "Stable      = true", "gold");
    let against_tag = server.nomad(&["job", "history", "-p", "-diff-tag", "gold", "web"]).ok();
    assert_eq!(against_tag.matches(r#""a" => "b""#).count(), 2, "{against_tag}");
    assert_contains!(
        client.nomad(&["job", "revert", "web", "gold"]).ok(),
        "completed successfully"
    );
    assert_eq!(versions(api), json!([3, 3]));
    server.nomad(&["job", "tag", "unset", "-name", "gold", "web"]).ok();
    assert_contains!(server.nomad(&["job", "status", "web"]).ok(), "Latest Deployment");
    assert_eq!(client.nomad(&["job", "deployments", "web"]).ok().matches("successful ").count(), 4);

    server.nomad(&["job", "stop", "web"]).ok();
    server.nomad(&["job", "start", "web"]).ok();
    await_deployment(api, 5, "successful");
    assert_eq!(api.get(&format!("/v1/scaling/policy/{policy}")).json()["Enabled"], true);
    server.nomad(&["job", "stop", "-purge", "web"]).ok();
    assert_contains!(server.nomad(&["deployment", "list"]).ok(), "No deployments found");
}

#[test]
fn a_canary_is_promoted_and_a_bad_version_reverts_by_itself() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let client = Config::stock_client("c1", &[server]).start();
    api.run(&web("a", json!({})));
    await_deployment(api, 0, "successful");
    let old = pids(api, &client);
    let await_canary = |version| {
        let id = await_deployment(api, version, "running");
        until("a healthy canary", || {
            let allocs = items(api.get(&format!("/v1/deployment/allocations/{id}")).json());
            let health = allocs.first().map(|alloc| &alloc["DeploymentStatus"]);
            health.is_some_and(|health| health["Canary"] == true && health["Healthy"] == true)
        });
        id
    };

    api.run(&web("b", json!({"Canary": 1})));
    let id = await_canary(1);
    assert_contains!(server.nomad(&["deployment", "status", &id[..8]]).ok(), "manual promotion");
    client.nomad(&["deployment", "fail", "-detach", &id]).ok();
    until("the canary to stop", || versions(api) == json!([0, 0]));
    assert_eq!(pids(api, &client), old);

    api.run(&web("c", json!({"Canary": 1, "AutoRevert": false})));
    let id = await_canary(2);
    client.nomad(&["deployment", "pause", &id]).ok();
    await_deployment(api, 2, "paused");
    server.nomad(&["deployment", "resume", "-detach", &id]).ok();
    assert_eq!(versions(api), json!([0, 0, 2]));
    let canary = pids(api, &client)[2];
    assert_contains!(client.nomad(&["deployment", "promote", &id]).ok(), "completed successfully");
    assert_eq!((versions(api), pids(api, &client)[0]), (json!([2, 2]), canary));

    // Version 3 is the one to go back to, and promotes its canary by itself.
    api.run(&web("d", json!({"Canary": 1, "AutoPromote": true})));
    await_deployment(api, 3, "successful");
    let survivor = wanted(api).into_iter().find(|alloc| alloc["Name"] == "web.main[1]").unwrap();
    let hasty =
        json!({"AutoRevert": true, "HealthyDeadline": 2 * SECOND, "ProgressDeadline": 3 * SECOND});
    let bad = web("e", hasty).task("KillTimeout", SECOND).script("exit 1").file(server);
    let output = server.nomad(&["job", "run", "-json", &bad]).failed();
    assert_contains!(output, "Failed due to progress deadline - rolling back to job version 3");
    await_deployment(api, 5, "successful");
    assert_eq!((versions(api), &wanted(api)[0]["ID"]), (json!([5, 5]), &survivor["ID"]));
}

#[test]
fn work_outlasts_a_disconnection_and_then_moves_without_a_gap() {
    let cluster = Cluster::with(1, SHORT_TTL);
    let (server, api) = (&cluster[0], cluster[0].api());
    let first = Config::stock_client("c1", &[server]).start();
    let job = (web("a", json!({})).count(1))
        .group("Meta", json!({"drover_migrate": "start-first"}))
        .group("ReschedulePolicy", json!({"Delay": 5 * SECOND}))
        .group("Migrate", json!({"MinHealthyTime": SECOND}))
        .group("Disconnect", json!({"LostAfter": 600 * SECOND, "Reconcile": "keep_original"}));
    api.run(&job);
    await_deployment(api, 0, "successful");
    let original = api.await_alloc("web", "running");
    let pid = first.task_pid(&original);
    let second = Config::stock_client("c2", &[server]).start();
    api.await_node("c2", "ready");

    first.freeze();
    api.await_node("c1", "disconnected");
    assert_eq!(api.await_alloc("web", "unknown"), original);
    let stand_in = api.await_alloc("web", "running");
    first.thaw();
    assert_eq!(api.await_alloc("web", "complete"), stand_in);
    assert_eq!(
        (api.await_alloc("web", "running"), first.task_pid(&original)),
        (original.clone(), pid)
    );

    server.nomad(&["node", "drain", "-enable", "-yes", &api.await_node("c1", "ready")]).ok();
    let [successor] = &wanted(api)[..] else { panic!("{:?}", wanted(api)) };
    assert!(is_running(second.task_pid(&text(&successor["ID"]))));
    let stopped = api.get(&format!("/v1/allocation/{original}")).json();
    let healthy_at = successor["DeploymentStatus"]["ModifyIndex"].as_u64().unwrap();
    assert!(healthy_at < stopped["AllocModifyIndex"].as_u64().unwrap(), "{successor}\n{stopped}");
}
