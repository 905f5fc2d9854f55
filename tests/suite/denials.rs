//! A denial that the caller can mend names its cause and its remedy, there and on the server.

use std::fs;

use drover_tests::{ACLS, Cluster, Config, assert_contains, text, until};
use serde_json::json;

#[test]
fn an_expired_token_is_named_to_both_clis_and_in_the_log() {
    let cluster = Cluster::secured(1, r#"acl { token_min_expiration_ttl = "1s" }"#);
    let server = &cluster[0];
    let client = Config::stock_client("c1", &[server]).hcl(ACLS).start();
    server.root().await_node("c1", "ready");
    let brief = json!({"Type": "management", "ExpirationTTL": "1s"});
    let token = server.root().put("/v1/acl/token", &brief).json();
    let (secret, accessor) = (text(&token["SecretID"]), text(&token["AccessorID"]));
    server.api().with_token(&secret).await_status("/v1/jobs", 403);

    let why = format!("Permission denied: the token with accessor {accessor} expired at ");
    let own = server.start_drover_as(&secret, "job status").finish().failed();
    assert_contains!(own, &why, "get a new one", "NOMAD_TOKEN");
    for agent in [server, &client] {
        assert_contains!(agent.nomad_as(&secret, "job status").failed(), &format!("403 ({why}"));
    }
    assert!((1..=2).contains(&server.log().matches(&why).count()), "{}", server.log());
    assert!(!server.log().contains(&secret));
}

#[test]
fn a_worker_that_is_not_admitted_and_the_server_both_say_why() {
    let cluster = Cluster::secured(1, "acl { enforce_node = true }");
    let (server, root) = (&cluster[0], cluster[0].root());
    let introduce = |name: &str, ttl: &str| {
        let node = json!({"NodeName": name, "NodePool": "default", "TTL": ttl});
        text(&root.put("/v1/acl/identity/client-introduction-token", &node).json()["JWT"])
    };
    let expired = introduce("w1", "1s");
    until("the token to expire", || {
        server.api().with_token(&expired).get("/v1/jobs").text.contains("expired")
    });
    let cases = [
        (String::new(), "it has no introduction token"),
        (expired, "the introduction token expired at"),
        (introduce("other", "5m"), r#"its introduction token is for the node "other""#),
        (root.grant("reader", r#"node { policy = "read" }"#), "its token lacks node_rpc"),
        ("of.another.cluster".to_owned(), "its token is not from this cluster"),
    ];
    let start = |(token, _): &(String, _)| {
        Config::worker("w1", &[server]).env("NOMAD_CLIENT_INTRO_TOKEN", token).spawn()
    };
    let workers = cases.each_ref().map(start);
    for ((token, cause), worker) in cases.iter().zip(&workers) {
        let why = format!(r#"the new node "w1" is not admitted, since {cause}"#);
        worker.await_log(&why);
        for log in [worker.log(), server.log()] {
            assert_contains!(log, "drover cluster join", "intro_token.jwt");
            // The worker has tried six times by now, and a new period may have begun.
            assert!((1..=3).contains(&log.matches(&why).count()), "{log}");
            assert!(token.is_empty() || !log.contains(token));
        }
    }
    let remedy = workers[0].data_dir().join("client/intro_token.jwt");
    fs::write(remedy, introduce("w1", "5m")).unwrap();
    root.await_node("w1", "ready");
}
