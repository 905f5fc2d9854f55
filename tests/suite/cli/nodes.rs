//! Nodes by name, and their identities and ends.

use drover_tests::{
    ACLS, Cluster, Config, Job, ROOT_TOKEN, Shell, SimNode, assert_contains, text, until,
};
use serde_json::json;

use super::{assert_same, dev};

#[test]
fn names_lists_and_purges_nodes() {
    let cluster = Cluster::start(1);
    let (api, sh) = (cluster[0].api(), Shell::new(&cluster[0]));
    let [mut gone, twin, wide] =
        ["db1", "db1", "数据 \"1\""].map(|name| SimNode::ready(name, &cluster[0]));
    assert_contains!(
        sh.exits(1, "drover node eligibility -disable db1"),
        "2 nodes match",
        &twin.id().to_string()
    );
    assert_contains!(sh.exits(1, "drover node status web"), "no node is named");
    assert_contains!(sh.ok("drover status '数据 \"1\"'"), &wide.id().to_string());

    let (id, sh) = (gone.id().to_string(), sh.with("NODE", &gone.id().to_string()[..8]));
    assert_contains!(sh.exits(1, "drover node purge -yes $NODE"), "is ready", "-force");
    gone.go_down(api);
    assert_contains!(sh.exits(1, "drover node purge $NODE"), "-yes");
    sh.ok("echo yes | drover node purge $NODE");
    assert_eq!(api.get(&format!("/v1/node/{id}")).status, 404);
    sh.ok("drover node eligibility -disable db1");
    assert_eq!(api.node(twin.id())["SchedulingEligibility"], "ineligible");
}

#[test]
fn a_drain_keeps_its_total() {
    let (agent, sh, _) = dev();
    let api = agent.api();
    let quick = json!({"MaxParallel": 1, "MinHealthyTime": 1});
    api.run(&Job::service("web").count(2).group("Migrate", quick));
    api.run(&Job::system("logs"));
    api.await_allocs("web", "running", 2);
    api.await_alloc("logs", "running");
    let [ours, stock] =
        ["drover", "nomad"].map(|cli| sh.ok(&format!("{cli} node status -allocs -os")));
    assert!([&ours, &stock].iter().all(|it| it.trim_end().ends_with(" 3")), "{ours}{stock}");
    assert_contains!(ours, &text(&api.get("/v1/nodes?os=true").json()[0]["Attributes"]["os.name"]));

    let drained = sh.ok("drover node drain -enable -deadline 3s dev");
    let mut counts = drained.lines().filter(|line| line.ends_with("gone")).peekable();
    assert!(counts.peek().is_some() && counts.all(|line| line.contains(" of 3 ")), "{drained}");
}

#[test]
fn introduces_a_node_and_renews_its_identity() {
    let cluster =
        Cluster::secured(1, r#"server { client_introduction { enforcement = "strict" } }"#);
    let sh = Shell::new(&cluster[0]).with("NOMAD_TOKEN", ROOT_TOKEN);
    let token = sh.ok("drover node intro create -node-name c1 -ttl 10m");
    assert!(sh.json("drover node intro create -json")["JWT"].is_string());
    let client = Config::stock_client("c1", &[&cluster[0]]).hcl(ACLS);
    let client = client.env("NOMAD_CLIENT_INTRO_TOKEN", token.trim()).start();
    let sh = sh.with("NODE", &cluster[0].root().await_node("c1", "ready"));
    sh.await_output("drover node identity get c1", "nomad_node_id");
    let first = assert_same(&sh, "node identity get -json $NODE", &["/sub", "/jti"]);
    sh.ok("drover node identity renew c1");
    until("a new identity", || sh.json("drover node identity get -json c1")["jti"] != first["jti"]);

    let (sh, rpc) = (Shell::new(&client).with("NOMAD_TOKEN", ROOT_TOKEN), cluster[0].address().rpc);
    sh.ok(&format!("drover node config -update-servers {rpc}"));
    assert_eq!(sh.ok("drover node config -servers"), sh.ok("nomad node config -servers"));
}
