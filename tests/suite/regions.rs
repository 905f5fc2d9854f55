//! Federation.

use drover_rpc::Options;
use drover_rpc::methods::job::List;
use drover_tests::{Cluster, Config, Job, Rpc, SimNode, assert_contains, headline, until};
use serde_json::json;

#[test]
fn any_server_forwards_to_another_region_until_that_is_gone() {
    let home = Cluster::start(2);
    let follower = &home[home.followers()[0]];
    let api = follower.api();
    let mut far = Config::server("far").region("eu").expect(1).join(home.gossip()).start();
    until("both regions", || api.get("/v1/regions").json() == json!(["eu", "global"]));
    far.api().await_voters(1);
    assert_ne!(far.api().cluster_id(), api.cluster_id());
    assert_contains!(follower.nomad(&["server", "members"]).ok(), "far.eu", "s1.global");

    let node = SimNode::ready("n1", &far);
    let servers = node.heartbeat().unwrap().value.servers;
    assert_eq!(servers.len(), 1, "a node is told only of its own region: {servers:?}");
    let job = Job::batch("abroad").file(follower);
    follower.nomad(&["job", "run", "-region", "eu", "-json", &job]).ok();
    node.await_allocs(1);
    assert_eq!(api.get("/v1/job/abroad?region=eu").json()["Region"], "eu");
    assert_eq!(api.get("/v1/job/abroad").status, 404);
    assert_eq!(api.get("/v1/status/leader?region=eu").json(), far.address().rpc.to_string());

    let event = api.events("region=eu&topic=Job&index=1").next().unwrap();
    assert_eq!(headline(&event), "JobRegistered abroad");

    api.run(&Job::idle("named").set("Region", "eu"));
    far.api().await_jobs(&["abroad", "named"]);

    // The other way, and over RPC.
    far.api().put("/v1/jobs?region=global", &Job::idle("local").request()).json();
    let options = Options { region: "global".into(), ..Options::default() };
    let jobs = Rpc::connect(&far).call_with(&options, &List::default()).unwrap().value.jobs;
    assert_eq!(jobs.iter().map(|job| job.id.to_string()).collect::<Vec<_>>(), ["local"]);
    assert_eq!(api.await_voters(2).into_keys().collect::<Vec<_>>(), ["s1.global", "s2.global"]);

    far.kill();
    until("the region to be forgotten", || api.get("/v1/regions").json() == json!(["global"]));
    assert_contains!(api.get("/v1/jobs?region=eu").text, "No path to region");
}
