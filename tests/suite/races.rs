//! Writes that meet another write, or the end of a leader.

use std::thread;

use drover_tests::{Cluster, Config, Job, assert_contains, items, until};
use serde_json::{Value, json};

#[test]
fn a_stock_client_does_not_repeat_a_write_whose_outcome_is_unknown() {
    const DISPATCHES: usize = 20;

    let cluster = Cluster::start(3);
    let (leader, followers) = (&cluster[cluster.leader()], cluster.followers());
    let (api, client) = (leader.api(), Config::stock_client("c1", &[leader]).start());
    api.await_node("c1", "ready");
    api.run(&Job::batch("work").count(0).set("ParameterizedJob", json!({"MetaRequired": ["n"]})));
    until("the client to know no other server", || {
        let only = format!("/v1/agent/servers?address={}", leader.address().rpc);
        client.api().status("PUT", &only, "") == 200
    });

    followers.iter().for_each(|follower| cluster[*follower].freeze());
    let answers = thread::scope(|scope| {
        let dispatch = |n: usize| {
            let (through, body) = (client.api(), json!({"Meta": {"n": n.to_string()}}));
            scope.spawn(move || through.put("/v1/job/work/dispatch", &body))
        };
        let calls = Vec::from_iter((0..DISPATCHES).map(dispatch));
        until("the leader to miss its quorum", || api.leader().is_none());
        followers.iter().for_each(|follower| cluster[*follower].thaw());
        Vec::from_iter(calls.into_iter().map(|call| call.join().unwrap()))
    });

    cluster.leader();
    let children = items(api.get("/v1/jobs?prefix=work/&meta=true").json());
    let mut numbers = Vec::from_iter(children.iter().map(|child| child["Meta"]["n"].to_string()));
    numbers.sort();
    assert!(numbers.windows(2).all(|pair| pair[0] != pair[1]), "{numbers:?}");
    assert!(answers.iter().any(|it| it.text.contains("may or may not stand")), "{answers:?}");
}

#[test]
fn preserved_counts_undo_no_scaling_that_is_under_way() {
    let server = Config::server("s1").expect(1).start();
    let api = server.api();
    api.pause_broker(true);
    for count in 2..40 {
        let job = Job::service("web").set("Meta", json!({"round": count.to_string()}));
        api.run(&Job::service("web"));
        thread::scope(|scope| {
            let scaling = json!({"Count": count, "Target": {"Group": "main"}});
            scope.spawn(move || api.put("/v1/job/web/scale", &scaling).json());
            api.put("/v1/jobs", &preserving(&job)).json();
        });
        assert_eq!(api.get("/v1/job/web").json()["TaskGroups"][0]["Count"], count);
    }
}

#[test]
fn preserved_counts_stay_within_the_scaling_policy_and_the_limit() {
    let server = Config::server("s1").expect(1).start();
    let api = server.api();
    api.pause_broker(true);
    api.run(&Job::service("web").count(40_000));

    let bounded = Job::service("web").group("Scaling", json!({"Min": 1, "Max": 5}));
    let refused = api.put("/v1/jobs", &preserving(&bounded));
    assert_contains!(refused.text, r#"count of group "main""#, "policy maximum: 40000 > 5");

    let mut larger = preserving(&Job::service("web"));
    let second = Job::service("web").count(20_000).group("Name", "second").request();
    larger["Job"]["TaskGroups"]
        .as_array_mut()
        .unwrap()
        .push(second["Job"]["TaskGroups"][0].clone());
    assert_contains!(api.put("/v1/jobs", &larger).text, "60000 > 50000");
    assert_eq!(api.get("/v1/job/web").json()["Version"], 0);
}

fn preserving(job: &Job) -> Value {
    json!({"Job": job.request()["Job"], "PreserveCounts": true})
}
