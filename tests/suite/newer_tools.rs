//! What Nomad 2.0's tools send, replayed from its documentation. No binary of it is run.

use std::fs;

use drover_rpc::methods::alloc::GetAllocs;
use drover_rpc::methods::identity::{IdentityRequest, SignIdentities};
use drover_tests::{Cluster, Job, ROOT_TOKEN, SimNode, assert_contains, headline, text};
use serde_json::{Value, json};

use crate::identities::opened;

const ACCESSOR: &str = "11111111-0000-4000-8000-000000000001";
const SECRET: &str = "22222222-0000-4000-8000-000000000002";

#[test]
fn settings_that_are_not_set_change_no_job_and_the_others_are_kept() {
    let cluster = Cluster::start(1);
    let api = cluster[0].api();
    let job = |script: Value| {
        let template = json!({
            "EmbeddedTmpl": "a", "DestPath": "a", "ChangeMode": "script", "ChangeScript": script,
        });
        Job::batch("work").task("Templates", json!([template]))
    };
    let stored = || api.get("/v1/job/work").json();
    api.run(&job(json!({"Command": "true"})));
    let unchanged = job(json!({"Command": "true", "RunOnFirstRender": false}))
        .group("MaxRunDuration", Value::Null)
        .task("Identity", json!({"ExtraClaims": null}));
    api.run(&unchanged);
    assert_eq!(stored()["Version"], 0);

    // A client that would ignore the limit is not given the work.
    let _old = SimNode::ready("n1", &cluster[0]);
    api.run(&unchanged.group("MaxRunDuration", 60_000_000_000_u64).count(2));
    assert_eq!(stored()["TaskGroups"][0]["MaxRunDuration"], 60_000_000_000_u64);
    let blocked = api.get(&format!("/v1/evaluation/{}", api.await_blocked("work")));
    assert_contains!(blocked.json()["FailedTGAllocs"].to_string(), "semver >= 2.0.2");

    for (version, latest, tagged) in [(0, true, 1), (0, false, 0)] {
        let tag = json!({"Version": version, "Latest": latest, "Description": ""});
        api.put(&format!("/v1/job/work/versions/v{tagged}/tag"), &tag).json();
        let versions = api.get("/v1/job/work/versions").json();
        assert_eq!(versions["Versions"][1 - tagged]["VersionTag"]["Name"], format!("v{tagged}"));
    }

    let path = "/v1/operator/scheduler/configuration";
    api.put(path, &json!({"NodeLimitForFeasibilityChecks": 7, "Later": false})).json();
    let later = api.put(path, &json!({"PreemptionConfig": {"Later": true}}));
    assert_eq!((later.status, later.text.contains("no setting \"Later\"")), (400, true));
    assert_eq!(api.get(path).json()["SchedulerConfig"]["NodeLimitForFeasibilityChecks"], 7);
}

#[test]
fn a_namespace_adds_its_claims_to_identities() {
    let cluster = Cluster::start(1);
    let (api, node) = (cluster[0].api(), SimNode::ready("n1", &cluster[0]));
    let namespace = json!({
        "Name": "default",
        "RequiredExtraClaims": {"who": "${job.meta.customer}+${job.id}"},
        "OptionalExtraClaims": {"where": "${node.datacenter}", "who": "other", "unasked": "x"},
    });
    api.put("/v1/namespace", &namespace).json();
    let stored = api.get("/v1/namespace/default").json();
    assert_eq!(stored["OptionalExtraClaims"], namespace["OptionalExtraClaims"]);
    let long = json!({"Name": "long", "RequiredExtraClaims": {"a": "x".repeat(2048)}});
    assert_contains!(api.put("/v1/namespace", &long).text, "the limit is 2048");

    let named = json!({"Name": "outside", "Audience": ["a"], "ExtraClaims": ["where", "who", "?"]});
    let job = Job::service("web").set("Meta", json!({"customer": "acme"}));
    api.run(&job.task("Identities", json!([named])));
    let alloc_id = api.await_alloc("web", "pending").parse().unwrap();
    let fetched = node.call(&GetAllocs { alloc_ids: vec![alloc_id] }).unwrap().value;
    let own = opened(&fetched.allocs[0].signed_identities["main"]);
    assert_eq!(own["extra_claims"], json!({"who": "acme+web"}));
    let wanted = IdentityRequest {
        alloc_id,
        kind: IdentityRequest::TASK,
        workload: "main".into(),
        identity_name: "outside".into(),
        ..IdentityRequest::default()
    };
    let signed = node.call(&SignIdentities { identities: vec![wanted] }).unwrap().value;
    let outside = opened(&signed.signed_identities[0].jwt);
    assert_eq!(outside["extra_claims"], json!({"who": "acme+web", "where": "dc1"}));
}

#[test]
fn a_token_is_made_with_the_ids_that_it_is_given() {
    let cluster = Cluster::secured(1, "");
    let (server, root) = (&cluster[0], cluster[0].root());
    root.put_policy("read", r#"namespace "*" { policy = "read" }"#);
    let upload = |accessor: &str, secret: &str, kind: &str| {
        let policies = Vec::from_iter((kind == "client").then_some("read"));
        let token =
            json!({"AccessorID": accessor, "SecretID": secret, "Type": kind, "Policies": policies});
        root.put("/v1/acl/token", &token)
    };
    for (accessor, secret, kind, complaint) in [
        (ACCESSOR, "", "client", "cannot find token"),
        ("", SECRET, "client", "needs an accessor"),
        (ACCESSOR, ACCESSOR, "client", "must differ"),
        (ACCESSOR, ROOT_TOKEN, "client", "another token's"),
        (ACCESSOR, SECRET, "management", "only a client token"),
    ] {
        assert_contains!(upload(accessor, secret, kind).text, complaint);
    }

    fs::write(server.dir().join("secret"), format!("\u{feff}{SECRET}\r\n")).unwrap();
    let create = format!("acl token create -policy read -accessor {ACCESSOR} secret");
    server.start_drover_as(ROOT_TOKEN, &create).finish().ok();
    let own = root.with_token(SECRET).get("/v1/acl/token/self").json();
    assert_eq!(own["AccessorID"], ACCESSOR);
    assert_eq!(upload(ACCESSOR, SECRET, "client").json()["CreateIndex"], own["CreateIndex"]);
    let other = SECRET.replace('2', "3");
    assert_contains!(upload(ACCESSOR, &other, "client").text, "secret cannot be changed");
}

#[test]
fn a_variables_events_go_to_those_who_may_list_it_and_hold_no_secret() {
    let cluster = Cluster::secured(1, "");
    let root = cluster[0].root();
    assert_eq!(cluster[0].api().status("GET", "/v1/event/stream?topic=Variable", ""), 403);
    let rules = r#"namespace "default" { variables { path "app/*" { capabilities = ["list"] } } }"#;
    let mut events = root.with_token(&root.grant("lister", rules)).events("topic=Variable");

    let items = json!({"Items": {"word": "hidden"}});
    root.put("/v1/var/other", &items).json();
    root.put("/v1/var/app/a", &items).json();
    let lock = root.put("/v1/var/app/lock?lock-acquire", &json!({"Lock": {"TTL": "1m"}})).json();
    root.put("/v1/operator/keyring/rotate?full=true", &json!({})).json();
    root.delete("/v1/var/app/a");

    let seen = events.through(|event| event["Payload"]["Deleted"] == true);
    let headlines = ["a", "lock", "a"].map(|name| format!("VariableUpdated app/{name}"));
    assert_eq!(Vec::from_iter(seen.iter().map(headline)), headlines);
    assert_eq!(seen[0]["Payload"]["Metadata"]["Path"], "app/a");
    let all = Value::from(seen).to_string();
    for secret in ["hidden", "Items", &text(&lock["Lock"]["ID"])] {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
}

#[test]
fn a_reload_through_the_api_says_what_came_of_it() {
    let cluster = Cluster::start(1);
    let (server, api) = (&cluster[0], cluster[0].api());
    let reload = |hcl: &str| {
        fs::write(server.dir().join("config/zz.hcl"), hcl).unwrap();
        api.put("/v1/agent/reload", &json!({}))
    };
    assert_eq!(reload(r#"log_level = "warn""#).json()["message"], "agent configuration reloaded");
    let pending = reload(r#"datacenter = "other""#).json();
    assert_contains!(text(&pending["message"]), "restart the agent to apply: datacenter");
    let broken = reload("log_level = ");
    assert_eq!(broken.status, 400);
    assert_contains!(broken.text, "not reloaded", "zz.hcl");
}
