//! What a node may do with its secret, and who may become one.

use std::fs;

use drover_model::{AllocReport, ClientStatus, DrainStrategy, NodeSecret, ServiceRegistration};
use drover_rpc::methods::node::*;
use drover_rpc::methods::{alloc, job, service};
use drover_rpc::{Answer, Error, ErrorKind, Options};
use drover_tests::{ACLS, Agent, Api, Cluster, Config, Job, SimNode, text};
use serde_json::json;

#[track_caller]
fn assert_denied<T: std::fmt::Debug>(reply: Result<Answer<T>, Error>) {
    assert_eq!(reply.unwrap_err().kind, ErrorKind::Denied);
}

#[test]
fn a_node_speaks_only_for_itself_with_acls_off() {
    speaks_only_for_itself(&Cluster::start(1)[0]);
}

#[test]
fn a_node_speaks_only_for_itself_and_is_no_operator_with_acls_on() {
    let cluster = Cluster::secured(1, "");
    // Not even what anyone may do.
    cluster[0].root().put_policy("anonymous", r#"namespace "*" { policy = "write" }"#);
    let node = speaks_only_for_itself(&cluster[0]);
    assert_denied(node.call(&job::List::default()));
    assert_denied(node.call(&List::default()));
    assert_denied(node.call(&Deregister { node_id: node.id() }));
    let undrain = UpdateDrain { node_id: node.id(), mark_eligible: true, ..Default::default() };
    assert_denied(node.call(&undrain));
}

fn speaks_only_for_itself(server: &Agent) -> SimNode {
    let (api, victim) = (server.root(), SimNode::ready("victim", server));
    api.run(&Job::service("web"));
    let (node_id, alloc_id) = (victim.id(), victim.await_allocs(1)[0]);
    let instance = |alloc_id| service::Upsert {
        services: vec![ServiceRegistration {
            id: "web-1".into(),
            service_name: "web".into(),
            alloc_id,
            ..ServiceRegistration::default()
        }],
    };
    victim.call(&instance(alloc_id)).unwrap();
    let node = SimNode::ready("rogue", server);
    api.run(&Job::service("big").memory(SimNode::MEMORY_MB as u32));
    let own = node.await_allocs(1)[0];
    let paths =
        [format!("node/{node_id}"), format!("allocation/{alloc_id}"), "service/web".to_owned()];
    let look = || paths.each_ref().map(|path| api.get(&format!("/v1/{path}")).json());
    let before = look();

    let down = UpdateStatus { node_id, status: "down".to_owned(), ..Default::default() };
    let drain =
        UpdateDrain { drain_strategy: Some(DrainStrategy::default()), ..Default::default() };
    let failed = |id, node_id| AllocReport {
        id,
        node_id,
        client_status: ClientStatus::Failed,
        ..AllocReport::default()
    };
    let report = |alloc| node.call(&UpdateAlloc { alloc, evals: Vec::new() });
    assert_denied(node.call(&down));
    assert_denied(node.rpc.call(&down));
    assert_denied(node.call(&UpdateDrain { node_id, ..drain.clone() }));
    assert_denied(node.call(&Deregister { node_id }));
    assert_denied(
        node.call(&EmitEvents { node_events: [(node_id, vec![Default::default()])].into() }),
    );
    assert_denied(node.call(&GetClientAllocs { node_id, secret: node.node.secret }));
    assert_denied(node.call(&alloc::GetAllocs { alloc_ids: vec![own, alloc_id] }));
    assert_denied(node.call(&alloc::Stop { alloc_id, no_shutdown_delay: false }));
    assert_denied(report(vec![failed(alloc_id, node_id)]));
    assert_denied(report(vec![failed(alloc_id, node.id())]));
    assert_denied(node.call(&instance(alloc_id)));
    assert_denied(node.call(&instance(own)));
    assert_denied(node.call(&service::Delete { id: "web-1".into() }));
    let usurper = drover_model::Node { id: node_id, ..node.node.clone() };
    assert_denied(node.call(&Register { node: Some(usurper) }));
    // One stray report does not hold up the node's own.
    report(vec![failed(alloc_id, Default::default()), failed(own, node.id())]).unwrap();
    assert_eq!(api.get(&format!("/v1/allocation/{own}")).json()["ClientStatus"], "failed");
    assert_eq!(look(), before);

    // What a client needs in order to take over a disk, and to leave in order.
    let other = node.call(&GetNode { node_id }).unwrap().value.node.unwrap().node;
    assert_eq!((other.id, other.secret), (node_id, NodeSecret::default()));
    let previous = node.call(&alloc::GetAlloc { alloc_id }).unwrap().value.alloc.unwrap();
    assert_eq!((previous.alloc.node_id, previous.job.task_groups.len()), (node_id, 0));
    node.call(&UpdateDrain { node_id: node.id(), ..drain }).unwrap();
    victim.call(&service::Delete { id: "web-1".into() }).unwrap();

    // Only this answer makes a stock client register again.
    let with_token = |token: &str| Options { auth_token: token.to_owned(), ..Options::default() };
    let beat = UpdateStatus { node_id, status: "ready".to_owned(), ..Default::default() };
    let lapsed = with_token("an.old.identity");
    assert_eq!(victim.rpc.call_with(&lapsed, &beat).unwrap_err().message, "node not found");
    victim.rpc.call_with(&lapsed, &Register { node: Some(victim.node.clone()) }).unwrap();
    assert_eq!(SimNode::new("new", server).heartbeat().unwrap_err().message, "node not found");
    node
}

#[test]
fn with_enforce_node_a_new_node_needs_a_token_and_a_known_one_does_not() {
    let cluster = Cluster::secured(1, "acl { enforce_node = true }");
    let (server, root) = (&cluster[0], cluster[0].root());
    let enrol = root.grant("enrol", r#"node_rpc { policy = "write" }"#);
    let operator = root.grant("operator", r#"node { policy = "write" }"#);
    let node = SimNode::new("n1", server);
    assert_denied(register(&node, ""));
    assert_denied(register(&node, &operator));
    assert_denied(node.register());
    register(&node, &enrol).unwrap();
    register(&node, "").unwrap();
    assert_denied(register(&SimNode::new("friend", server), &node.node.secret.to_string()));

    let introduction = introduce(root, "c1", "default");
    let stock = Config::stock_client("c1", &[server]).hcl(ACLS);
    let _stock = stock.env("NOMAD_CLIENT_INTRO_TOKEN", &introduction).start();
    let worker = Config::worker("w1", &[server]).spawn();
    worker.await_log("Permission denied");
    fs::write(worker.data_dir().join("client/intro_token.jwt"), format!("{enrol}\n")).unwrap();
    root.await_node("w1", "ready");
    root.await_node("c1", "ready");
    root.run(&Job::system("all"));
    root.await_allocs("all", "running", 2);
    assert!(!worker.log().contains(&enrol));
    assert!(!server.log().contains(&enrol) && !server.log().contains(&introduction));
}

#[test]
fn an_introduction_token_admits_the_node_that_it_names_as_strictly_as_is_set() {
    // Whether a node gets in with no token, and with another's.
    for (enforcement, expected) in
        [("none", [true, true]), ("warn", [true, false]), ("strict", [false, false])]
    {
        let hcl = format!("server {{ client_introduction {{ enforcement = {enforcement:?} }} }}");
        let cluster = Cluster::with(1, &hcl);
        let (server, api) = (&cluster[0], cluster[0].api());
        let admits = |token: &str| register(&SimNode::new("n1", server), token).is_ok();
        assert!(admits(&introduce(api, "n1", "default")) && admits(&introduce(api, "", "default")));
        assert!(!server.log().contains("a new node has no introduction token"));
        for (name, pool) in [("n2", "default"), ("n1", "gpu")] {
            assert_eq!(
                [admits(""), admits(&introduce(api, name, pool))],
                expected,
                "{enforcement}"
            );
        }
        assert_eq!(
            server.log().contains("a new node has no introduction token"),
            enforcement == "warn"
        );
    }
}

fn introduce(api: Api, name: &str, pool: &str) -> String {
    let node = json!({"NodeName": name, "NodePool": pool});
    text(&api.put("/v1/acl/identity/client-introduction-token", &node).json()["JWT"])
}

fn register(node: &SimNode, token: &str) -> Result<Answer<Update>, Error> {
    let options = Options { auth_token: token.to_owned(), ..Options::default() };
    node.rpc.call_with(&options, &Register { node: Some(node.node.clone()) })
}
