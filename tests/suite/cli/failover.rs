//! `-address` with several servers.

use std::collections::BTreeSet;

use drover_tests::{Cluster, Config, Job, Shell, assert_contains, until};

#[test]
fn commands_and_streams_go_on_when_their_server_dies() {
    let mut cluster = Cluster::start(3);
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let addresses =
        [leader, followers[0], followers[1]].map(|it| cluster[it].address().http.to_string());
    let api = cluster[followers[0]].api();
    let sh = Shell::new(&cluster[followers[0]]).with("NOMAD_ADDR", &addresses.join(","));
    let events = sh.start("drover events -json -topic Job");
    let members = sh.start("drover server members -watch");
    let holder =
        sh.start("drover var lock -ttl 20s a 'echo held; until [ -e done ]; do sleep 0.1; done'");
    until("the streams to open", || {
        cluster[leader].api().metrics().get("drover_events_streams") == 2.0
    });
    holder.await_stdout("held");
    let first = api.run(&Job::idle("before"))["JobModifyIndex"].take();
    events.await_stdout("before");

    // This job comes while the readers still wait on a server that will never tell of it.
    cluster[leader].freeze();
    until("another to lead", || {
        api.status("PUT", "/v1/jobs", &Job::idle("between").request().to_string()) == 200
    });
    cluster[leader].kill();
    sh.ok(&format!(
        "drover job run -detach -json {}",
        Job::idle("after").file(&cluster[followers[0]])
    ));
    api.await_scheduled();
    api.run(&Job::idle("last"));
    events.await_stdout(r#""Key":"last""#);
    let whole = sh.start(&format!("drover events -json -topic Job -index {first}"));
    whole.await_stdout(r#""Key":"last""#);
    let [resumed, whole] =
        [&events, &whole].map(|it| it.stdout().split(r#""Key":"last""#).next().unwrap().to_owned());
    let headlines = |text: &str| {
        Vec::from_iter(text.lines().filter_map(|line| {
            let event: serde_json::Value = line.parse().ok()?;
            Some(format!("{} {} {}", event["Index"], event["Type"], event["Key"]))
        }))
    };
    assert_eq!(headlines(&resumed), headlines(&whole));
    assert_contains!(resumed, "between", "after");

    let failed = format!("{}.global  failed", cluster[leader].name());
    members.await_stdout(&failed);
    assert_eq!(members.stdout().matches("MemberJoined").count(), 0, "{}", members.stdout());
    sh.write("done", "");
    holder.finish().ok();
    assert!(api.get("/v1/var/a").json()["Lock"].is_null());
    assert_contains!(sh.exits(1, "drover agent-info"), &addresses[0]);
}

#[test]
fn a_debug_bundle_outlasts_its_server_and_needs_no_leader() {
    let mut cluster = Cluster::start(3);
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let addresses = [followers[0], leader].map(|it| cluster[it].address().http.to_string());
    let (api, name) = (cluster[leader].api(), cluster[leader].name().to_owned());
    let sh = Shell::new(&cluster[leader]).with("NOMAD_ADDR", &addresses.join(","));
    let _worker = Config::worker("w1", &[&cluster[leader]]).spawn();
    let node = api.await_node("w1", "ready");
    let capture = sh.start("drover operator debug -event-topic Job -event-index 1 -output out");
    let openings = format!("grep -c 'followed from' out/*/server/{name}.global.log");
    let events = "cat out/*/cluster/events.jsonl";
    api.run(&Job::idle("before"));
    sh.await_output(events, "before");
    sh.await_output(&openings, "1");

    cluster[followers[0]].kill();
    api.run(&Job::idle("after"));
    let events = sh.await_output(events, "after");
    assert_eq!(BTreeSet::from_iter(events.lines()).len(), events.lines().count(), "{events}");
    sh.await_output(&openings, "2");
    sh.ok(&format!("kill -TERM {}", capture.pid()));
    assert_contains!(capture.finish().ok(), "Wrote");
    assert_contains!(sh.ok("cat out/*/errors.txt"), "events.jsonl", "broke off");

    cluster[followers[1]].kill();
    until("the leader to step down", || api.status("GET", "/v1/nodes", "") != 200);
    sh.ok("drover operator debug -stale -duration 1s -node-id w1 -output stale");
    assert_contains!(sh.ok("cat stale/*/interval/0000/nodes.json"), &node);
}
