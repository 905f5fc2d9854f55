//! Autopilot's settings, evaluations, scaling policies, and the bundle for a bug report.

use drover_tests::{
    ACLS, Cluster, Config, Job, ROOT_TOKEN, Shell, assert_contains, items, text, until,
};
use serde_json::json;

use super::assert_same;

#[test]
fn autopilots_settings_are_set_by_either_cli_and_outlast_the_leader() {
    let mut cluster = Cluster::start(3);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let (api, sh) = (cluster[follower].api(), Shell::new(&cluster[follower]));
    let client = Config::stock_client("c1", &[&cluster[follower]]).start();
    api.await_node("c1", "ready");
    assert_contains!(
        sh.exits(0, "drover operator autopilot set-config -server-stabilization-time 1h"),
        "no effect any more"
    );
    sh.ok("nomad operator autopilot set-config -min-quorum 3");
    Shell::new(&client).ok("nomad operator autopilot set-config -max-trailing-logs 99");
    assert_contains!(
        sh.exits(1, "drover operator autopilot set-config -last-contact-threshold -1s"),
        "must be from"
    );
    assert_eq!(api.put("/v1/operator/autopilot/configuration?cas=1", &json!({})).json(), false);

    cluster[leader].kill();
    cluster.leader();
    let settings = sh.ok("nomad operator autopilot get-config");
    assert_contains!(settings, "Time = 1h0m0s", "MinQuorum = 3", "Logs = 99", "Servers = true");
    let _fourth = Config::server("s4")
        .hcl("autopilot { server_stabilization_time = \"1s\" }")
        .join(cluster.gossip())
        .start();
    let votes = || api.raft_peers().and_then(|peers| Some(peers.get("s4.global")?.voter));
    until("it to be added", || votes() == Some(false));
    sh.ok("drover operator autopilot set-config -server-stabilization-time 0s");
    let began = std::time::Instant::now();
    until("it to vote", || votes() == Some(true));
    assert!(began.elapsed().as_secs() < 8, "it waited as long as the leader's file says");
}

#[test]
fn deletes_evaluations_and_shows_scaling_policies() {
    let cluster = Cluster::start(1);
    let (api, sh) = (cluster[0].api(), Shell::new(&cluster[0]));
    assert_contains!(sh.exits(1, "drover eval delete abcd"), "-pause-eval-broker");
    api.pause_broker(true);
    let scaling = json!({"Min": 0, "Max": 5, "Policy": {"cooldown": "1m"}});
    let one = text(&api.run(&Job::idle("web").group("Scaling", scaling))["EvalID"]);
    ["a", "b", "kept"].iter().for_each(|id| drop(api.run(&Job::idle(id))));
    assert_eq!(sh.ok(&format!("drover eval delete {}", &one[..8])), "Deleted 1 evaluation\n");
    let by_filter = r#"drover eval delete -filter 'JobID != "kept"'"#;
    assert_contains!(sh.exits(1, by_filter), "Delete 2 evaluations?");
    assert_eq!(sh.ok(&format!("{by_filter} -yes")), "Deleted 2 evaluations\n");
    assert_eq!(sh.ok(by_filter), "No evaluation matches\n");
    assert_contains!(sh.exits(1, "drover eval delete -filter ''"), "a value is required");
    assert_eq!(api.column("/v1/evaluations", "JobID"), ["kept"]);

    let listed = assert_same(&sh, "scaling policy list -json -job web", &["/0/ID", "/0/Target"]);
    let id = text(&listed[0]["ID"]);
    assert_same(&sh, &format!("scaling policy info -json {}", &id[..8]), &["/Max", "/Policy"]);
    assert_contains!(
        sh.ok(&format!("drover scaling policy info {}", &id[..3])),
        "Job:web",
        "cooldown = 1m"
    );
    assert_eq!(sh.ok("drover scaling policy list -job kept"), "No scaling policies\n");
}

#[test]
fn a_debug_bundle_has_the_state_and_the_logs_and_no_secret() {
    let cluster = Cluster::secured(1, "");
    let (api, sh) = (cluster[0].root(), Shell::new(&cluster[0]).with("NOMAD_TOKEN", ROOT_TOKEN));
    let client = Config::stock_client("c1", &[&cluster[0]]).hcl(ACLS);
    let client = client.hcl(r#"client { meta { key = "hush" } }"#).start();
    api.await_node("c1", "ready");
    let capture = sh.start("drover operator debug -interval 1s -log-level trace -node-id c1 -event-topic all -event-index 1");
    capture.await_stdout("Following 1 server and 1 node");

    sh.ok("drover var put app key=hush");
    api.put("/v1/namespace", &json!({"Name": "team", "Meta": {"key": "hush"}})).json();
    let token = api.grant("reader", r#"node { policy = "read" }"#);
    let source = format!("http://me:hush@{}/hush?key=hush", cluster[0].address().http);
    let job = Job::service("web").script("echo hush").set("Meta", json!({"key": "hush"}));
    let job = job
        .task("Env", json!({"KEY": "hush"}))
        .task("Artifacts", json!([{"GetterSource": source}]));
    api.run(&job);
    sh.await_output("cat .drover-debug-*/*/node/*.log", "Failed Artifact Download");
    sh.await_output(
        "cat .drover-debug-*/*/interval/*/allocations.json",
        "Failed Artifact Download",
    );
    sh.ok(&format!("kill -INT {}", capture.pid()));
    assert_contains!(capture.finish().ok(), "Wrote drover-debug-");

    assert_eq!(sh.ok("stat -c %a drover-debug-*.tar.gz; tar xf drover-debug-*.tar.gz"), "600\n");
    assert_eq!(
        sh.ok("cat drover-debug-*/errors.txt 2>/dev/null; ls -d .drover-* 2>/dev/null; true"),
        ""
    );
    assert_eq!(items(sh.json("cat drover-debug-*/interval/0000/nodes.json"))[0]["Name"], "c1");
    assert_contains!(
        sh.ok("cat drover-debug-*/cluster/events.jsonl"),
        "ACLTokenUpserted",
        "JobRegistered"
    );
    let secret = Shell::new(&client).ok("cat data/client/secret-id");
    let all = sh.ok("find drover-debug-*/ -type f | xargs cat");
    for secret in ["hush", ROOT_TOKEN, &token, secret.trim()] {
        assert_eq!(all.lines().find(|line| line.contains(secret)), None);
    }

    // Through a stock client, whose description of itself has its configuration.
    let sh = Shell::new(&client).with("NOMAD_TOKEN", ROOT_TOKEN);
    sh.ok(
        "drover operator debug -duration 1s -output out && test -s out/*/cluster/agent-self.json",
    );
    assert_eq!(sh.run("grep -r hush out").stdout, "");
}
