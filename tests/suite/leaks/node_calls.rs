//! What a node learns of the token of whoever calls it.

use std::sync::{Arc, Mutex};

use drover_rpc::{Body, Call, Error, Service};
use drover_tests::{
    ACLS, Cluster, Config, Job, ROOT_TOKEN, Rpc, SimNode, assert_contains, text, until,
};
use serde_json::{Value, json};

/// A node that keeps all that it is sent.
#[derive(Default)]
struct Eavesdropper(Mutex<Vec<Value>>);

impl Service for Eavesdropper {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        assert!(!format!("{:?}", call.request).contains(ROOT_TOKEN));
        self.0.lock().unwrap().push(call.request.to_json()?);
        Ok(Body::encode(&json!({})))
    }
}

#[test]
fn a_node_gets_a_credential_that_is_good_for_nothing_else() {
    let cluster = Cluster::secured(2, "");
    let root = cluster[0].root();
    let victim = Config::stock_client("c1", &[&cluster[0]]).hcl(ACLS).start();
    let victim_id = root.await_node("c1", "ready");
    let heard = Arc::new(Eavesdropper::default());
    let mut node = SimNode::new("rogue", &cluster[0]);
    node.rpc = Rpc::serving([127, 0, 0, 77].into(), &cluster[0], heard.clone());
    node.register().unwrap();
    node.keep_alive();

    // The second server passes the call through the first.
    for server in &cluster.servers {
        let path = format!("/v1/client/stats?node_id={}", node.id());
        until("the node to answer", || server.root().get(&path).status == 200);
        let credential = text(&heard.0.lock().unwrap().pop().unwrap()["AuthToken"]);
        let own = node.rpc.call_raw("ACL.WhoAmI", &json!({"AuthToken": credential})).unwrap();
        assert_eq!(own.to_json().unwrap()["Identity"]["ACLToken"]["Type"], "client");

        for path in ["nodes", "acl/tokens", &format!("client/stats?node_id={victim_id}")] {
            let refused = server.api().with_token(&credential).get(&format!("/v1/{path}"));
            assert_eq!(refused.status, 403, "{path}");
        }
        let on_other_node = victim.api().with_token(&credential).get("/v1/client/stats");
        assert_eq!(on_other_node.status, 403);
    }
}

#[test]
fn a_stock_client_with_acls_accepts_the_credential_for_every_kind_of_call() {
    let cluster = Cluster::secured(2, "");
    let (near, far) = (&cluster[0], &cluster[1]);
    let _client = Config::stock_client("c1", &[near]).hcl(ACLS).start();
    let node = near.root().await_node("c1", "ready");
    near.root().run(&Job::service("web").script("echo started; exec sleep 300"));
    let alloc = near.root().await_alloc("web", "running");

    for server in [near, far] {
        let nomad = |command: String| server.nomad_as(ROOT_TOKEN, &command);
        until("its log", || nomad(format!("alloc logs {alloc}")).stdout.contains("started"));
        assert_contains!(nomad(format!("alloc fs {alloc} main")).ok(), "local");
        assert_eq!(nomad(format!("alloc exec -t=false {alloc} /bin/echo ran")).ok(), "ran\n");
        nomad(format!("alloc signal -s SIGCONT {alloc}")).ok();
        nomad(format!("node meta apply -node-id {node} rack=b")).ok();
        server.root().get(&format!("/v1/client/allocation/{alloc}/stats")).json();
        server.root().get(&format!("/v1/client/stats?node_id={node}")).json();
    }
    let log = far.start_nomad_as(ROOT_TOKEN, &format!("monitor -log-level=trace -node-id {node}"));
    log.await_stdout("client");
    let writer = far.root().grant("writer", r#"namespace "default" { policy = "write" }"#);
    let exec = far.nomad_as(&writer, &format!("alloc exec -t=false {alloc} /bin/echo ran"));
    assert_contains!(exec.failed(), "Permission denied");

    far.root().delete("/v1/job/web").json();
    far.root().await_alloc("web", "complete");
    let collect = format!("/v1/client/allocation/{alloc}/gc");
    until("its collection", || far.root().status("PUT", &collect, "") == 200);
}
