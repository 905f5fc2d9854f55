use std::thread;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_tests::{ACLS, Cluster, Config, Job, ROOT_TOKEN, assert_contains, until};
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::*;

const COMPLETE: &str = "/v1/acl/oidc/complete-auth";

#[test]
fn bad_tokens_are_refused_and_make_nothing() {
    let (provider, cluster) = (Provider::start(), Cluster::secured(1, ""));
    let (api, root) = (cluster[0].api(), cluster[0].root());
    let with = |setting: &str, value: Value| {
        let mut config = provider.jwt_config();
        config[setting] = value;
        config
    };
    add_method(root, "ci", "JWT", "local", with("ClockSkewLeeway", json!("-1s")));
    add_method(root, "elsewhere", "JWT", "local", with("BoundIssuer", json!(["https://a.test"])));
    add_method(root, "sso", "OIDC", "local", provider.oidc_config(CALLBACK));
    let misspelt = json!({"Config": with("BoundAudience", json!(["drover"]))});
    assert_contains!(root.put("/v1/acl/auth-method/ci", &misspelt).text, "BoundAudience");

    let (brief, good) =
        (provider.jwt(json!({"ttl": "1s", "template": "{}"})), provider.jwt(json!({})));
    let [header, payload, _] = Vec::from_iter(good.split('.'))[..] else { panic!("no JWT") };
    let claims: Value = serde_json::from_slice(&BASE64.decode(payload).unwrap()).unwrap();
    let keys = provider.vault.api().get("/v1/identity/oidc/.well-known/keys").json();
    let public =
        EncodingKey::from_secret(&BASE64.decode(text(&keys["keys"][0]["n"])).unwrap()).unwrap();
    let confused = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &public).unwrap();
    provider.vault.write("identity/oidc/key/other", json!({"allowed_client_ids": "*"}));
    let other = provider.jwt(json!({"key": "other"}));
    let by_other_key = format!("{header}.{payload}.{}", other.rsplit('.').next().unwrap());
    // It has no team, so it is given nothing while it lasts.
    until("a JWT to expire", || log_in(api, "ci", &brief).status == 401);

    for (method, jwt, reason) in [
        ("ci", by_other_key, "signature"),
        ("ci", format!("{}.{payload}.", BASE64.encode(r#"{"alg":"none"}"#)), "algorithm"),
        ("ci", confused, "algorithm"),
        ("ci", provider.jwt(json!({"client_id": "other"})), "audience"),
        ("elsewhere", good.clone(), "issuer"),
        ("ci", brief, "expired"),
    ] {
        let refusal = log_in(api, method, &jwt);
        assert!(refusal.status == 401 && refusal.text.contains(reason), "{reason}: {refusal:?}");
    }
    assert_contains!(log_in(api, "sso", &good).text, "is of type OIDC");

    // The second login's code was not made for the first one's PKCE challenge.
    let [mut first, second, third] = [(); 3].map(|()| provider.begin(api, "sso"));
    first["Code"] = second["Code"].clone();
    assert_contains!(api.put(COMPLETE, &first).text, "invalid_grant");
    assert_eq!(status_for(api, &api.put(COMPLETE, &third).json()), 200);
    let replayed = api.put(COMPLETE, &third);
    assert!(replayed.status == 401 && replayed.text.contains("state"), "{replayed:?}");
    assert_eq!(root.get("/v1/acl/tokens").json().as_array().unwrap().len(), 2);
}

#[test]
fn logins_outlast_an_election_new_keys_and_a_provider_that_hangs() {
    let (provider, cluster) = (Provider::start(), Cluster::secured(3, ""));
    let leader = cluster.leader();
    let (api, root) = (cluster[(leader + 1) % 3].api(), cluster[leader].root());
    add_method(root, "ci", "JWT", "local", provider.jwt_config());
    add_method(root, "cold", "JWT", "local", provider.jwt_config());
    add_method(root, "sso", "OIDC", "local", provider.oidc_config(CALLBACK));

    let begun = provider.begin(api, "sso");
    let successor = json!(cluster[(leader + 2) % 3].address().rpc);
    let transfer = format!("/v1/operator/raft/transfer-leadership?address={}", text(&successor));
    root.put(&transfer, &json!({})).json();
    until("another leader", || api.read("/v1/status/leader") == Some(successor.clone()));
    assert_eq!(status_for(api, &api.put(COMPLETE, &begun).json()), 200);

    // Vault publishes each key one rotation ahead.
    log_in(api, "ci", &provider.jwt(json!({}))).json();
    for _ in 0..2 {
        provider.vault.write("identity/oidc/key/ci/rotate", json!({}));
    }
    let jwt = provider.jwt(json!({}));
    log_in(api, "ci", &jwt).json();

    provider.vault.freeze();
    thread::scope(|scope| {
        let waiting = [(); 20].map(|()| scope.spawn(|| log_in(api, "cold", &jwt)));
        root.run(&Job::idle("meanwhile"));
        assert_eq!(status_for(api, &log_in(api, "ci", &jwt).json()), 200);
        assert!(!waiting.iter().any(|login| login.is_finished()));
        provider.vault.thaw();
        waiting.into_iter().for_each(|login| drop(login.join().unwrap().json()));
    });
}

#[test]
fn a_region_logs_in_by_copied_methods_and_ends_their_tokens_with_them() {
    let (provider, home) = (Provider::start(), Cluster::secured(1, ""));
    let replica = format!(
        r#"server {{ authoritative_region = "global" }} acl {{ replication_token = "{ROOT_TOKEN}" }}"#
    );
    let far = Config::server("far").region("eu").expect(1).join(home.gossip());
    let far = far.hcl(ACLS).hcl(replica).start();
    let abroad = far.root();
    abroad.await_status("/v1/acl/tokens", 200);
    add_method(abroad, "ci", "JWT", "global", provider.jwt_config());
    add_method(abroad, "wide", "OIDC", "global", provider.oidc_config(CALLBACK));
    add_method(abroad, "sso", "OIDC", "local", provider.oidc_config(CALLBACK));
    until("the rules to arrive", || abroad.get("/v1/acl/binding-rules").json()[2].is_object());

    let (here, there) = (far.api(), home[0].api());
    let by_oidc = |method| here.put(COMPLETE, &provider.begin(here, method)).json();
    let jwt = provider.jwt(json!({}));
    let tokens = [by_oidc("sso"), by_oidc("wide"), log_in(here, "ci", &jwt).json()];
    let statuses = |api| tokens.each_ref().map(|token| status_for(api, token));
    assert_eq!([statuses(here), statuses(there)], [[200, 200, 200], [403, 200, 200]]);

    for name in ["sso", "ci"] {
        abroad.delete(&format!("/v1/acl/auth-method/{name}")).json();
    }
    until("the tokens to end", || statuses(here) == [403, 200, 403]);
    assert_eq!(abroad.get("/v1/acl/binding-rules").json().as_array().unwrap().len(), 1);
}
