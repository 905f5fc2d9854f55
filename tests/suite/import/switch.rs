//! The switch under a running stock client, by the steps of `docs/migrate.md`.

use std::collections::BTreeMap;
use std::fs;

use drover_tests::{
    ACLS, Address, Agent, Api, Config, Job, Program, QUICK_AUTOPILOT, ROOT_TOKEN, assert_contains,
    items, repository, text, until,
};
use serde_json::{Value, json};

use super::{import, nomad_server, save};
use crate::login::add_method;

/// Files in `tests/testdata/import`.
const JOB_FILES: [&str; 6] = ["web", "agent", "once", "leap-day", "on-call", "waiting"];
/// Blocks of the old configuration that shape jobs.
const INTEGRATIONS: &str = r#"
    vault {
      enabled = true
      address = "http://127.0.0.1:1"
      default_identity { aud = ["vault.io"] }
    }
    consul {
      service_identity { aud = ["consul.io"] }
    }"#;

#[test]
fn drover_takes_over_from_nomad_1_11_and_no_task_restarts() {
    switch_from(Program::Nomad);
}

#[test]
fn drover_takes_over_from_nomad_1_9_and_no_task_restarts() {
    switch_from(Program::OlderNomad);
}

#[test]
fn drover_takes_over_from_nomad_1_7_with_its_keystore_and_no_task_restarts() {
    switch_from(Program::OldestNomad);
}

fn switch_from(program: Program) {
    let mut nomad = nomad_server(program, INTEGRATIONS);
    let client = Config::stock_client("c1", &[&nomad]).run_by(program).hcl(ACLS).start();
    let root = nomad.root();
    let node = root.await_node("c1", "ready");
    let reader = fill(&nomad, program);
    let web = root.await_alloc("web", "running");
    client.await_task_file(&web, "local/word", "before");
    let identity = client.await_task_file(&web, "secrets/nomad_token", ".");
    let lock = json!({"Lock": {"TTL": "1h", "LockDelay": "15s"}});
    let lock = root.put("/v1/var/lock?lock-acquire", &lock).json();
    // What has been signed and encrypted so far now belongs to a retired key.
    root.put("/v1/operator/keyring/rotate", &json!({})).json();

    nomad.nomad_as(ROOT_TOKEN, "operator scheduler set-config -pause-eval-broker=true").ok();
    let (facts, tasks) = (facts_of(root), tasks_on(&client, root));
    let keys = items(root.get("/.well-known/jwks.json").json()["keys"].take());
    let snapshot = save(&nomad, "nomad.snap");
    nomad.kill();

    // As in an old cluster of three. The other two are up first, and must found nothing.
    let addresses = [nomad.address(), Address::fresh(), Address::fresh()];
    let server = |name: &str, address: Address| {
        let config = Config::server(name).at(address).expect(3).join(addresses.map(|a| a.gossip));
        config.hcl(ACLS).hcl(INTEGRATIONS).hcl(QUICK_AUTOPILOT)
    };
    let others = [server("s2", addresses[1]).start(), server("s3", addresses[2]).start()];
    let mut first = server("s1", addresses[0]).prepare();
    let keystore = format!("-keystore={}", nomad.data_dir().join("server/keystore").display());
    let mut flags = Vec::new();
    if program == Program::OldestNomad {
        assert_contains!(
            import(&first, &[], &snapshot).failed(),
            "pass -keystore",
            "keys,variables"
        );
        flags.push(keystore.as_str());
    }
    let output = import(&first, &flags, &snapshot);
    assert_eq!(output.stderr, "", "there is nothing to warn of");
    assert_contains!(output.ok(), "Allocations", "resumes when Drover starts", "Imported.");
    first.start();
    root.await_voters(3);

    for (path, fact) in facts_of(root) {
        assert_eq!(fact, facts[&path], "{path}");
    }
    // No event tells of what was imported, and a reader who comes from Nomad learns that.
    let gap = root.events("topic=Job&index=2").next().unwrap();
    assert_eq!(gap["Gap"]["From"], 2, "{gap}");
    let published = items(root.get("/.well-known/jwks.json").json()["keys"].take());
    assert!(keys.iter().all(|key| published.contains(key)), "{keys:?} are not in {published:?}");
    assert_eq!(published.len(), keys.len(), "{published:?}");
    let (reader, task) = (root.with_token(&reader), root.with_token(&identity));
    assert_eq!(reader.get("/v1/job/web").status, 200);
    assert_eq!(reader.put("/v1/jobs", &Job::idle("denied").request()).status, 403);
    assert_eq!(task.get("/v1/var/nomad/jobs/web").json()["Items"]["word"], "before");
    assert_contains!(first.api().put("/v1/acl/bootstrap", &json!({})).text, "already done");
    assert_eq!(root.put("/v1/var/lock?lock-renew", &lock).status, 200);
    assert_eq!(dispatch(root)["DispatchedJobID"], facts["dispatched"]);

    root.put("/v1/var/nomad/jobs/web", &json!({"Items": {"word": "after"}})).json();
    client.await_task_file(&web, "local/word", "after");
    let agent =
        root.get(&format!("/v1/allocation/{}", root.await_alloc("agent", "running"))).json();
    let held = &agent["AllocatedResources"]["Tasks"]["main"]["Networks"][0]["DynamicPorts"][0];
    root.run(&Job::service("rival").group("Networks", json!([{"ReservedPorts": [held]}])));
    root.await_blocked("rival");
    root.run(&Job::service("new"));
    root.await_alloc("new", "running");

    for name in JOB_FILES {
        let version = || root.get(&format!("/v1/job/{name}")).json()["Version"].take();
        let before = version();
        submit(&first, program, name);
        // Before 1.11 a system job had no update block by default. It gets one in place.
        assert!(version() == before || (name == "agent" && program != Program::Nomad), "{name}");
    }
    root.put(&format!("/v1/node/{node}/evaluate"), &json!({})).json();
    until("the scheduler to rest", || {
        let evals = items(root.get("/v1/evaluations").json());
        evals.iter().all(|eval| eval["Status"] != "pending")
    });
    let mut now = tasks_on(&client, root);
    now.remove(&root.await_alloc("new", "running"));
    assert_eq!(now, tasks);
    assert_eq!(items(root.get("/v1/job/once/allocations").json()).len(), 1, "it ran again");
    let events = root.get(&format!("/v1/node/{node}")).json()["Events"].to_string();
    assert!(!events.contains("heartbeat"), "{events}");

    // The deployment and the blocked job go on where they were.
    let deployment = text(&root.get("/v1/job/trial/deployment").json()["ID"]);
    first.nomad_as(ROOT_TOKEN, &format!("deployment promote -detach {deployment}")).ok();
    root.await_alloc("trial", "complete");
    let open = format!("node meta apply -node-id {node} open=yes");
    first.nomad_as(ROOT_TOKEN, &open).ok();
    root.await_alloc("waiting", "running");

    // One more joins though it is set to found a cluster alone, and the first is no longer needed.
    let fourth = server("s4", Address::fresh()).expect(1).start();
    root.await_voters(4);
    first.terminate();
    let root = others[0].root();
    let variable = json!({"Items": {"word": "later"}});
    until("a leader", || fourth.root().put("/v1/var/nomad/jobs/web", &variable).status == 200);
    client.await_task_file(&web, "local/word", "later");
    assert_eq!(tasks_on(&client, root)[&web], tasks[&web]);
}

/// Gives Nomad one of each thing, and waits until all is at rest. Returns a token that only reads.
fn fill(nomad: &Agent, program: Program) -> String {
    let root = nomad.root();
    root.put("/v1/namespace/team", &json!({"Name": "team", "Meta": {"a": "b"}})).json();
    root.put("/v1/node/pool/gpu", &json!({"Name": "gpu"})).json();
    root.put("/v1/var/other?namespace=team", &json!({"Items": {"é": "\0"}})).json();
    root.put_policy("read", r#"namespace "*" { policy = "read" }"#);
    root.put("/v1/acl/role", &json!({"Name": "reader", "Policies": [{"Name": "read"}]})).json();
    let token = json!({"Type": "client", "Roles": [{"Name": "reader"}], "ExpirationTTL": "1h"});
    let reader = text(&root.put("/v1/acl/token", &token).json()["SecretID"]);
    add_method(root, "ci", "JWT", "local", json!({"JWKSURL": "http://127.0.0.1:1/keys"}));

    let quick = json!({"MinHealthyTime": 1, "Canary": 1});
    let service = |name: &str| json!({"Name": "trial", "Provider": "nomad", "Tags": [name]});
    let trial = Job::service("trial").group("Update", quick);
    let ports = ["a", "b", "c", "d", "e"];
    let trial = trial
        .group("Networks", json!([{"DynamicPorts": ports.map(|port| json!({"Label": port}))}]))
        .group("Services", Vec::from(ports.map(|port| with(service(port), "PortLabel", port))));
    root.run(&trial);
    JOB_FILES.into_iter().for_each(|name| submit(nomad, program, name));
    dispatch(root);
    root.put("/v1/job/leap-day/periodic/force", &json!({})).json();
    until("the first version to be stable", || root.get("/v1/job/trial").json()["Stable"] == true);
    // While the canary waits, the version that the other allocation runs falls out of the history.
    for version in 1..=7 {
        let mut next = trial.clone().task("Env", json!({"V": version.to_string()}));
        if version < 7 {
            next = next.memory(1 << 30);
        }
        root.run(&next);
        if version == 1 {
            let unstable = json!({"JobID": "trial", "JobVersion": 0, "Stable": false});
            root.put("/v1/job/trial/stable", &unstable).json();
        }
    }

    root.await_blocked("waiting");
    root.await_allocs("trial", "running", 2);
    until("every job to be at rest", || {
        let is_at_rest = |alloc: &Value| match &*text(&alloc["JobID"]) {
            "web" | "trial" => alloc["DeploymentStatus"]["Healthy"] == true,
            id if id == "once" || id.starts_with("leap-day") => alloc["ClientStatus"] == "complete",
            _ => alloc["ClientStatus"] == "running",
        };
        let allocs = items(root.get("/v1/allocations").json());
        allocs.len() == 7 && allocs.iter().all(is_at_rest)
    });
    until("every other deployment to end", || {
        let deployments = items(root.get("/v1/deployments").json());
        deployments.iter().all(|one| one["JobID"] == "trial" || one["Status"] == "successful")
    });
    reader
}

fn with(mut object: Value, field: &str, value: &str) -> Value {
    object[field] = value.into();
    object
}

fn submit(server: &Agent, program: Program, name: &str) {
    let file = format!("{name}.nomad.hcl");
    fs::copy(repository(&format!("tests/testdata/import/{file}")), server.dir().join(&file))
        .unwrap();
    server.cli(program, &["job", "run", "-detach", "-token", ROOT_TOKEN, &file]).finish().ok();
}

/// Makes a job the first time, and names it again afterwards.
fn dispatch(root: Api) -> Value {
    root.put("/v1/job/on-call/dispatch?idempotency_token=one", &json!({"Payload": "aGn/"})).json()
}

/// The process ID of each allocation that has not ended.
fn tasks_on(client: &Agent, root: Api) -> BTreeMap<String, u32> {
    let allocs = items(root.get("/v1/allocations").json());
    let live = allocs.iter().filter(|alloc| alloc["ClientStatus"] != "complete");
    live.map(|alloc| {
        assert_eq!(alloc["DesiredStatus"], "run", "{alloc}");
        (text(&alloc["ID"]), client.task_pid(&text(&alloc["ID"])))
    })
    .collect()
}

/// What both servers must say alike.
fn facts_of(root: Api) -> BTreeMap<String, Value> {
    let dispatched = root.get("/v1/jobs?prefix=on-call/").json()[0]["ID"].take();
    let child = format!("/v1/job/{}", text(&dispatched));
    let choices = ["x", "y", "z"].map(|key| format!("/v1/service/trial?choose=3%7C{key}"));
    let subjects = [
        ("/v1/nodes", "ID Name Status CreateIndex"),
        ("/v1/jobs", "ID ParentID Status JobModifyIndex SubmitTime"),
        ("/v1/job/web", "Version Stable"),
        ("/v1/job/web/submission?version=0", "Source Format"),
        ("/v1/job/leap-day/summary", "Children"),
        ("/v1/job/waiting/summary", "Summary"),
        (&child, "Payload Dispatched"),
        ("/v1/allocations", "ID JobVersion ClientStatus DesiredStatus CreateIndex"),
        ("/v1/deployments", "ID JobVersion Status"),
        ("/v1/scaling/policies", "ID Target"),
        ("/v1/service/trial", "ID Port Tags"),
        (&choices[0], "ID"),
        (&choices[1], "ID"),
        (&choices[2], "ID"),
        ("/v1/namespaces", "Name Description"),
        ("/v1/node/pools", "Name"),
        ("/v1/vars?namespace=*", "Namespace Path ModifyIndex"),
        ("/v1/var/other?namespace=team", "Items"),
        ("/v1/operator/keyring/keys", "KeyID State"),
        ("/v1/acl/tokens", "AccessorID Type ExpirationTime"),
        ("/v1/acl/roles", "ID Policies"),
        ("/v1/acl/auth-method/ci", "Type MaxTokenTTL TokenNameFormat CreateIndex"),
        ("/v1/acl/binding-rules", "ID AuthMethod"),
    ];
    let facts = subjects.map(|(path, fields)| {
        let answer = root.get(path).json();
        let objects = answer.as_array().cloned().unwrap_or_else(|| vec![answer]);
        let pick = |object: &Value| json!(Vec::from_iter(fields.split(' ').map(|f| &object[f])));
        let mut rows = Vec::from_iter(objects.iter().map(pick));
        assert!(!rows.is_empty(), "{path}");
        // A template sees services in the order of the answer.
        if !path.starts_with("/v1/service/") {
            rows.sort_by_key(Value::to_string);
        }
        (path.to_owned(), Value::from(rows))
    });
    facts.into_iter().chain([("dispatched".to_owned(), dispatched)]).collect()
}
