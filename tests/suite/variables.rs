//! Variables, their locks, and the root keys that encrypt them.

use std::fs;

use drover_tests::{
    ACLS, Agent, Cluster, Config, Job, assert_contains, eventually, items, text, until,
};
use serde_json::{Value, json};

const SECRET: &str = "correct-horse-battery-staple";

#[test]
fn variables_stay_encrypted_through_rotation_and_failover() {
    let directory = tempfile::tempdir().unwrap();
    let key_file = directory.path().join("key");
    fs::write(&key_file, format!("{}=\n", "A".repeat(43))).unwrap();
    let mut cluster = Cluster::with(3, &format!(r#"keyring "aead" {{ key_file = {key_file:?} }}"#));
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let nomad = |arguments: &[&str]| cluster[follower].nomad(arguments);
    let keyring =
        |arguments: &[&str]| nomad(&[&["operator", "root", "keyring"], arguments].concat());
    let api = cluster[follower].api();

    nomad(&["var", "put", "db/main", &format!("password={SECRET}")]).ok();
    let index = api.get("/v1/var/db/main").json()["ModifyIndex"].take();
    let first = text(&api.get("/v1/operator/keyring/keys").json()[0]["KeyID"]);
    assert_contains!(keyring(&["remove", &first]).failed(), "call rotate first");
    assert_contains!(keyring(&["rotate", "-prepublish", "1h"]).ok(), "prepublished");
    assert_contains!(keyring(&["rotate", "-now"]).ok(), "active");
    assert_contains!(keyring(&["remove", "-force", &first]).failed(), "encrypts variables");
    keyring(&["rotate", "-now", "-full"]).ok();
    until("the variable to move to the new key", || !keyring(&["list"]).ok().contains("rekeying"));
    keyring(&["remove", &first]).ok();
    assert!(!api.get("/.well-known/jwks.json").text.contains(&first));
    assert_eq!(api.get("/v1/var/db/main").json()["ModifyIndex"], index);

    let lock = json!({"Lock": {"TTL": "10s", "LockDelay": "1s"}});
    let held = api.put("/v1/var/db/main?lock-acquire", &lock).json();
    cluster[leader].kill();
    cluster.leader();
    api.put("/v1/var/db/main?lock-renew", &held).json();
    assert_eq!(api.put("/v1/var/db/main?lock-acquire", &lock).status, 409);
    let got = cluster[follower].nomad(&["var", "get", "-item", "password", "db/main"]).ok();
    assert_eq!(got.trim(), SECRET);
    until("the lock to be released", || {
        api.put("/v1/var/db/main?lock-acquire", &lock).status == 200
    });
    assert_eq!(api.put("/v1/var/db/main?lock-renew", &held).status, 409);

    let stopped = &mut cluster[leader];
    let files = fs::read_dir(stopped.data_dir().join("drover-server")).unwrap();
    let disk: Vec<_> = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    let disk = String::from_utf8_lossy(&disk);
    assert!(
        disk.contains("key-check") && !disk.contains(SECRET) && !stopped.log().contains(SECRET)
    );
    fs::write(&key_file, format!("{}A=\n", "B".repeat(42))).unwrap();
    stopped.spawn();
    assert!(!stopped.await_exit().success());
    assert_contains!(stopped.log(), "key_file is not the one");
}

#[test]
fn the_api_is_the_same_at_a_server_and_through_a_stock_client() {
    let cluster = Cluster::start(1);
    let client = Config::stock_client("c1", &[&cluster[0]]).start();
    cluster[0].api().await_node("c1", "ready");
    for agent in [&cluster[0], &client] {
        check_and_set(agent);
        locks(agent);
    }
    let api = cluster[0].api();
    let put = |path: &str, value: Value| api.put(path, &json!({"Items": {"k": value}}));
    assert_contains!(put("/v1/var/a.b", "v".into()).text, "invalid path");
    assert_contains!(put("/v1/var/a", "v".repeat(64 << 10).into()).text, "64KiB");
    assert_contains!(put("/v1/var/a?namespace=none", "v".into()).text, "namespace not found");
    let mistyped = put("/v1/var/a", 123_456.into());
    assert!(mistyped.status == 400 && !mistyped.text.contains("123456"), "{mistyped:?}");
}

fn check_and_set(agent: &Agent) {
    let api = agent.api();
    let put = |path: &str, value: &str| api.put(path, &json!({"Items": {"k": value}}));
    let index = put("/v1/var/app/a?cas=0", "one").json()["ModifyIndex"].take();
    let conflict = put("/v1/var/app/a?cas=0", "two");
    assert_eq!(conflict.status, 409);
    assert_contains!(conflict.text, r#""k":"one""#);
    assert_contains!(agent.nomad(&["var", "put", "app/a", "k=two"]).failed(), "conflict");
    put(&format!("/v1/var/app/a?cas={index}"), "two").json();
    assert_eq!(api.delete(&format!("/v1/var/app/a?cas={index}")).status, 409);

    put("/v1/var/app/b", "three").json();
    put("/v1/var/other", "four").json();
    let listed = api.get("/v1/vars?prefix=app/&namespace=*");
    assert!(!listed.text.contains("three"));
    let paths: Vec<_> = items(listed.json()).iter().map(|one| text(&one["Path"])).collect();
    assert_eq!(paths, ["app/a", "app/b"]);
    assert_contains!(agent.nomad(&["var", "list", "-out", "terse", "o"]).ok(), "other");
    agent.nomad(&["var", "purge", "app/a"]).ok();
    assert_eq!(api.get("/v1/var/app/a").status, 404);
}

fn locks(agent: &Agent) {
    let api = agent.api();
    let held = api.put("/v1/var/app/b?lock-acquire", &json!({})).json();
    assert_eq!((&held["Lock"]["TTL"], &held["Lock"]["LockDelay"]), (&json!("15s"), &json!("15s")));
    let (holder, stranger) = (json!({"Lock": held["Lock"]}), json!({"Items": {"k": "x"}}));
    assert_eq!(api.put("/v1/var/app/b", &stranger).status, 409);
    assert_eq!(api.delete("/v1/var/app/b").status, 409);
    api.put("/v1/var/app/b?lock-renew", &holder).json();
    api.put("/v1/var/app/b?lock-release", &holder).json();
    assert_eq!(api.put("/v1/var/app/b?lock-renew", &holder).status, 409);
    assert_eq!(api.get("/v1/var/app/b").json()["Items"]["k"], "three");
    assert_contains!(agent.nomad(&["var", "lock", "app/b", "echo", "inside"]).ok(), "inside");
    assert_eq!(api.get("/v1/var/app/b").json()["Lock"], Value::Null);
}

#[test]
fn a_stock_clients_templates_follow_its_tasks_own_variables_and_services() {
    let cluster = Cluster::secured(1, "");
    let (server, api) = (&cluster[0], cluster[0].root());
    let client = Config::stock_client("c1", &[server]).hcl(ACLS).start();
    api.put("/v1/var/nomad/jobs/webmail", &json!({"Items": {"password": SECRET}})).json();
    let set = |color: &str| api.put("/v1/var/nomad/jobs/web", &json!({"Items": {"color": color}}));
    set("blue").json();
    let template = r#"{{ with nomadVar "nomad/jobs/web" }}color={{ .color }}{{ end }};
        vars={{ len (nomadVarList "nomad/jobs") }}; db={{ len (nomadService "db") }};"#;
    let template = json!({"EmbeddedTmpl": template, "DestPath": "local/out", "ChangeMode": "noop"});
    let job = Job::service("web").task("Identity", json!({"File": true}));
    api.run(&job.task("Templates", json!([template])));
    let alloc = api.await_alloc("web", "running");
    let rendered = |part| client.await_task_file(&alloc, "local/out", part);
    assert_contains!(rendered("color=blue"), "vars=1;", "db=0;");

    // The task's identity outlives the key's retirement.
    api.put("/v1/operator/keyring/rotate?full=true", &Value::Null).json();
    set("green").json();
    rendered("color=green");
    api.put("/v1/var/nomad/jobs/web/main", &json!({"Items": {"a": "b"}})).json();
    let service = json!([{"Name": "db", "Provider": "nomad", "PortLabel": "sql"}]);
    api.run(&Job::service("db").dynamic_port("sql").group("Services", service));
    rendered("vars=2; db=1;");
    api.delete("/v1/job/db").json();
    rendered("db=0;");

    let retired = eventually("the old key to be emptied", || {
        let keys = items(api.get("/v1/operator/keyring/keys").json());
        Some(text(&keys.iter().find(|key| key["State"] == "inactive")?["KeyID"]))
    });
    let refusal = api.delete(&format!("/v1/operator/keyring/key/{retired}"));
    assert_contains!(refusal.text, "hold its identities");

    let token = client.await_task_file(&alloc, "secrets/nomad_token", ".");
    for task in [server, &client].map(|agent| agent.api().with_token(&token)) {
        assert_eq!(task.get("/v1/var/nomad/jobs/web").json()["Items"]["color"], "green");
        assert_eq!(task.get("/v1/var/nomad/jobs/webmail").status, 403);
        assert_eq!(task.put("/v1/var/nomad/jobs/web", &json!({"Items": {"a": "b"}})).status, 403);
    }
    api.delete("/v1/job/web").json();
    server.api().with_token(&token).await_status("/v1/var/nomad/jobs/web", 403);
}

#[test]
fn no_reply_shows_more_of_a_variable_than_its_caller_may_read() {
    let cluster = Cluster::secured(1, "");
    let root = cluster[0].root();
    let may = |capability: &str| {
        let rule = format!(r#"path "db" {{ capabilities = ["{capability}"] }}"#);
        let policy = format!(r#"namespace "default" {{ variables {{ {rule} }} }}"#);
        cluster[0].api().with_token(&root.grant(capability, &policy))
    };
    let (reader, writer) = (may("read"), may("write"));
    let variable = json!({"Items": {"password": SECRET}});
    root.put("/v1/var/db", &variable).json();
    root.put("/v1/var/mail", &variable).json();

    let conflict = writer.put("/v1/var/db?cas=0", &json!({"Items": {"a": "b"}}));
    let held = writer.put("/v1/var/db?lock-acquire", &json!({}));
    assert_eq!((conflict.status, held.status), (409, 200));
    assert!(!conflict.text.contains(SECRET) && !held.text.contains(SECRET));
    let lock = text(&held.json()["Lock"]["ID"]);
    let (read, listed) = (reader.get("/v1/var/db").text, reader.get("/v1/vars").text);
    assert!(read.contains(SECRET) && !read.contains(&lock), "{read}");
    assert!(listed.contains("db") && !listed.contains("mail") && !listed.contains(&lock));
    assert_contains!(root.get("/v1/var/db").text, &lock);
}
