//! When a silent node is marked down, and when it is not. A busy machine can only make these wait
//! longer, so they check that nothing happens too early.

use std::time::{Duration, Instant};

use drover_model::Span;
use drover_tests::{Api, Cluster, SHORT_TTL, SimNode, throughout, until};
use serde_json::{Value, json};

#[test]
fn a_node_gets_the_configured_ttl_and_grace() {
    let settings = r#"server {
      min_heartbeat_ttl         = "2s"
      heartbeat_grace           = "3s"
      max_heartbeats_per_second = 1
    }"#;
    let cluster = Cluster::with(1, settings);
    let api = cluster[0].api();
    let nodes = Vec::from_iter((1..=4).map(|n| SimNode::new(&format!("n{n}"), &cluster[0])));
    for (node, least) in nodes.iter().zip([2, 2, 3, 4]) {
        let ttl = node.register().unwrap().value.heartbeat_ttl;
        assert!((Span::secs(least)..=Span::secs(least * 2)).contains(&ttl), "{ttl} for {least}");
    }

    let asked = Instant::now();
    let ttl = nodes[0].heartbeat().unwrap().value.heartbeat_ttl;
    api.await_node("n1", "down");
    assert!(asked.elapsed() >= (ttl.to_std() + Duration::from_secs(3)));
    assert_eq!(api.node_events(nodes[0].id()).pop().unwrap(), "Node heartbeat missed");
    // One that never sent a heartbeat is timed from its registration.
    api.await_node("n4", "down");
}

#[test]
fn a_stalled_or_new_leader_gives_nodes_time_to_be_heard() {
    let mut cluster = Cluster::with(1, SHORT_TTL);
    let api = cluster[0].api();
    let mut node = SimNode::ready("n1", &cluster[0]);
    let id = node.id();
    let past_ttl_and_grace = Duration::from_secs(10);
    let stays_ready = |span| throughout(span, || assert_eq!(api.node(id)["Status"], "ready"));

    node.fall_silent();
    cluster[0].freeze();
    std::thread::sleep(past_ttl_and_grace);
    cluster[0].thaw();
    stays_ready(Duration::from_secs(1));

    cluster[0].kill();
    cluster[0].start();
    cluster.leader();
    stays_ready(past_ttl_and_grace);

    // This takes the place of the minute that clients get to reconnect.
    cluster[0].kill();
    cluster[0].reconfigure(|config| config.hcl(r#"server { failover_heartbeat_ttl = "2s" }"#));
    let started = Instant::now();
    cluster[0].start();
    api.await_node("n1", "down");
    assert!((2..60).contains(&started.elapsed().as_secs()));
}

#[test]
fn a_frozen_followers_nodes_get_time_to_find_another_server() {
    let cluster = Cluster::with(3, SHORT_TTL);
    let (api, follower) = (cluster[cluster.leader()].api(), &cluster[cluster.followers()[0]]);
    let node = SimNode::ready("n1", follower);
    follower.freeze();
    let past_ttl_and_grace = Duration::from_secs(11);
    throughout(past_ttl_and_grace, || assert_eq!(api.node(node.id())["Status"], "ready"));
}

#[test]
fn the_brake_holds_mass_silence_for_a_bounded_time() {
    let cluster = Cluster::with(
        1,
        &format!("{SHORT_TTL}\nserver {{ heartbeat_brake {{ max_hold = \"12s\" }} }}"),
    );
    let (api, mut nodes) = (cluster[0].api(), fleet(&cluster, 21));

    // A node that is removed is timed no longer.
    let removed = nodes.pop().unwrap().id();
    api.put(&format!("/v1/node/{removed}/purge"), &json!({})).json();
    until("20 nodes to be timed", || liveness(api)["tracked"] == "20");

    let silenced = Instant::now();
    nodes.iter_mut().for_each(SimNode::fall_silent);
    until("the brake to engage", || liveness(api)["brake"] == "engaged");
    cluster[0].await_log("holding back");
    nodes[0].keep_alive();
    until("a node to be down", || down(api) > 0);
    assert!(silenced.elapsed() >= Duration::from_secs(12));
    until("the silent nodes to be down", || down(api) == 19);
    assert_eq!(api.node_events(nodes[0].id()), ["Node registered"]);
    until("the brake to be off", || liveness(api)["brake"] == "off");
}

/// Were it on, it would hold for five minutes.
#[test]
fn the_brake_is_off_in_a_small_cluster() {
    let cluster = Cluster::with(1, SHORT_TTL);
    drop(fleet(&cluster, 19));
    until("the silent nodes to be down", || down(cluster[0].api()) == 19);
}

fn fleet(cluster: &Cluster, size: usize) -> Vec<SimNode> {
    (0..size).map(|n| SimNode::ready(&format!("n{n}"), &cluster[0])).collect()
}

fn down(api: Api) -> usize {
    api.column("/v1/nodes", "Status").iter().filter(|status| *status == "down").count()
}

fn liveness(api: Api) -> Value {
    api.get("/v1/agent/self").json()["stats"]["heartbeats"].take()
}
