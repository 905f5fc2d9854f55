//! Signed identities of nodes, tasks and services.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use drover_model::{AllocId, ClientStatus};
use drover_rpc::methods::alloc::GetAllocs;
use drover_rpc::methods::identity::{IdentityRequest, SignIdentities};
use drover_rpc::methods::node::UpdateStatus;
use drover_rpc::{ErrorKind, Options};
use drover_tests::{Cluster, Config, Job, SimNode, assert_contains, items, text, until};
use serde_json::{Value, json};

/// A token's header and claims, as one object.
pub fn opened(token: &str) -> Value {
    let part =
        |part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
    let parts = token.split('.').take(2).map(part);
    Value::Object(parts.flat_map(|part: serde_json::Map<_, _>| part).collect())
}

#[test]
fn a_stock_client_holds_and_renews_its_own_identity_and_its_tasks() {
    let cluster = Cluster::with(1, r#"server { oidc_issuer = "https://drover.test" }"#);
    let (server, api) = (&cluster[0], cluster[0].api());
    let keys = api.get("/.well-known/jwks.json").json();
    let kinds = Vec::from_iter(items(keys["keys"].clone()).iter().map(|key| text(&key["kty"])));
    assert_eq!(kinds, ["RSA"], "some verifiers refuse a set that holds any other");
    let mut client = Config::stock_client("c1", &[server]).start();
    let node = api.await_node("c1", "ready");
    let discovery = api.get("/.well-known/openid-configuration").json();
    assert_eq!(discovery["jwks_uri"], "https://drover.test/.well-known/jwks.json");
    // The client decodes the keys and writes them out again with a library of its own.
    assert_eq!(client.api().get("/.well-known/jwks.json").json(), keys);
    assert_eq!(client.api().get("/.well-known/openid-configuration").json(), discovery);

    let identity = || server.nomad(&["node", "identity", "get", "-json", &node]).json();
    let first = identity();
    assert_eq!(first["sub"], format!("node:global:default:{node}:default"));
    server.nomad(&["node", "identity", "renew", &node]).ok();
    until("a new node identity", || identity()["jti"] != first["jti"]);
    client.kill();
    client.start();

    let named = json!({"Name": "outside", "Audience": ["a.test"], "TTL": 4e9 as u64, "File": true});
    let job = Job::service("web").task("Identity", json!({"File": true}));
    api.run(&job.task("Identities", json!([named])));
    let alloc = api.await_alloc("web", "running");
    let token =
        |file: &str| opened(&client.await_task_file(&alloc, &format!("secrets/{file}"), "."));
    let (own, outside) = (token("nomad_token"), token("nomad_outside.jwt"));
    for (token, algorithm, audience, name) in
        [(&own, "RS256", "nomadproject.io", "default"), (&outside, "RS256", "a.test", "outside")]
    {
        let subject = format!("global:default:web:main:main:{name}");
        let found =
            ["alg", "aud", "sub", "iss", "nomad_allocation_id"].map(|claim| text(&token[claim]));
        assert_eq!(found, [algorithm, audience, &subject, "https://drover.test", &alloc]);
        assert!(items(keys["keys"].clone()).iter().any(|key| key["kid"] == token["kid"]));
    }
    assert_eq!(own["exp"], Value::Null);
    until("a renewal", || token("nomad_outside.jwt")["exp"].as_i64() > outside["exp"].as_i64());
    assert!(!api.get(&format!("/v1/allocation/{alloc}")).text.contains("SignedIdentities"));
}

#[test]
fn a_nodes_identity_follows_the_keyring_and_ends_with_the_node() {
    let cluster = Cluster::start(1);
    let (api, node) = (cluster[0].api(), SimNode::new("n1", &cluster[0]));
    let status = UpdateStatus { node_id: node.id(), status: "ready".into(), ..Default::default() };
    let heartbeat = |token: &str| {
        let options = Options { auth_token: token.to_owned(), ..Options::default() };
        let answer = node.rpc.call_with(&options, &status).map_err(|error| error.message)?;
        Ok::<_, String>(answer.value.signed_identity)
    };
    let first = node.register().unwrap().value.signed_identity.unwrap();
    assert_eq!(heartbeat(&first), Ok(None));

    api.put("/v1/operator/keyring/rotate", &Value::Null).json();
    let second = heartbeat(&first).unwrap().expect("an identity from the new key");
    assert_eq!(heartbeat(&second), Ok(None));
    let retired = text(&opened(&first)["kid"]);
    api.delete(&format!("/v1/operator/keyring/key/{}", &retired[..36])).json();
    assert_contains!(heartbeat(&first).unwrap_err(), "node not found");

    api.put(&format!("/v1/node/{}/purge", node.id()), &Value::Null).json();
    node.register().unwrap();
    assert_contains!(heartbeat(&second).unwrap_err(), "node not found");

    let asked = json!({"NodeName": "n2", "TTL": "100h"});
    let introduction = api.put("/v1/acl/identity/client-introduction-token", &asked).json();
    let claims = opened(&text(&introduction["JWT"]));
    assert_eq!(claims["sub"], "node-introduction:global:default:n2:default");
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 30 * 60);
    let made = cluster[0].nomad(&["node", "intro", "create", "-json", "-node-name", "n2"]).json();
    let options = Options { auth_token: text(&made["JWT"]), ..Options::default() };
    let register = |name| {
        let new = SimNode::new(name, &cluster[0]);
        let args = drover_rpc::methods::node::Register { node: Some(new.node.clone()) };
        new.rpc.call_with(&options, &args).map(drop).map_err(|error| error.kind)
    };
    assert_eq!([register("n2"), register("n3")], [Ok(()), Err(ErrorKind::Denied)]);
}

#[test]
fn only_an_allocations_node_has_its_identities_signed_and_only_while_it_runs() {
    let defaults = r#"consul { service_identity { aud = ["consul.io"] ttl = "1h" } }"#;
    let cluster = Cluster::with(1, defaults);
    let mut node = SimNode::new("n1", &cluster[0]);
    node.node.attributes.insert("consul.version".into(), "1.20.0".into());
    node.register().unwrap();
    node.keep_alive();
    let service = json!([{"Name": "db-${NOMAD_ALLOC_INDEX}", "Provider": "consul"}]);
    cluster[0].api().run(&Job::service("web").group("Services", service));
    let alloc_id = node.await_allocs(1)[0];
    let other = SimNode::ready("n2", &cluster[0]);

    let sign = |by: &SimNode, alloc_id, name: &str| {
        let identities = vec![IdentityRequest {
            alloc_id,
            identity_name: "consul-service_db-${NOMAD_ALLOC_INDEX}-".into(),
            workload: "db-${NOMAD_ALLOC_INDEX}".into(),
            kind: IdentityRequest::SERVICE,
            interpolated: name.into(),
        }];
        let mut reply = by.call(&SignIdentities { identities }).map_err(|e| e.message)?.value;
        let signed = reply.signed_identities.pop().map(|signed| opened(&signed.jwt));
        signed.ok_or_else(|| reply.rejections[0].reason.clone())
    };
    let claims = sign(&node, alloc_id, "db-0").unwrap();
    assert_eq!((&claims["nomad_service"], &claims["aud"]), (&json!("db-0"), &json!("consul.io")));
    assert_contains!(sign(&node, alloc_id, "payments").unwrap_err(), "another name");
    assert_contains!(sign(&node, AllocId::random(), "db-0").unwrap_err(), "not found");
    assert_contains!(sign(&other, alloc_id, "db-0").unwrap_err(), "Permission denied");

    let defaults = |by: &SimNode| {
        let reply = by.call(&GetAllocs { alloc_ids: vec![alloc_id] });
        reply.map_or(0, |reply| reply.value.allocs[0].signed_identities.len())
    };
    assert_eq!([defaults(&node), defaults(&other)], [1, 0]);
    node.report(alloc_id, ClientStatus::Complete).unwrap();
    assert_contains!(sign(&node, alloc_id, "db-0").unwrap_err(), "has ended");
    assert_eq!(defaults(&node), 0);
}

#[test]
fn a_nodes_identity_lasts_as_long_as_its_pool_says() {
    let cluster = Cluster::start(1);
    let pool = json!({"Name": "brief", "NodeIdentityTTL": "10m"});
    until("the pool", || cluster[0].api().put("/v1/node/pools", &pool).status == 200);
    for (pool, seconds) in [("brief", 600), ("default", 24 * 3600)] {
        let mut node = SimNode::new(pool, &cluster[0]);
        node.node.node_pool = pool.into();
        let claims = opened(&node.register().unwrap().value.signed_identity.unwrap());
        assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), seconds);
    }
}
