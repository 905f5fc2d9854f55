//! What servers know of each other, and what they tell operators.

use std::collections::BTreeSet;

use drover_rpc::methods::event::FROM_NOW;
use drover_tests::{
    Agent, Cluster, Config, Job, Program, assert_contains, headline, items, text, until,
};
use nix::sys::signal::Signal;
use serde_json::Value;

#[test]
fn a_watcher_on_the_last_server_sees_the_others_fail_and_one_return() {
    let mut cluster = Cluster::start(3);
    let api = cluster[2].api();
    let table = cluster[2].cli(Program::Drover, &["server", "members", "-watch"]);
    let json = cluster[2].cli(Program::Drover, &["server", "members", "-watch", "-json"]);
    table.await_stdout("s3.global");
    json.await_stdout("s3.global");
    let mut history = api.events("topic=Member&index=1");
    let joins = ["MemberJoined s1.global", "MemberJoined s2.global", "MemberJoined s3.global"];
    await_events(&mut history, &[&joins[..], &["LeaderElected"]].concat());
    let mut events = api.events(&format!("topic=Member&index={FROM_NOW}"));

    cluster[0].kill();
    cluster[1].kill();
    await_events(
        &mut events,
        &["MemberFailed s1.global", "MemberFailed s2.global", "LeaderLost", "QuorumLost"],
    );
    let mut one = api.events("topic=Member:s2.global&index=1");
    let failure = one.through(|event| event["Type"] == "MemberFailed").pop().unwrap();
    let listed = items(api.get("/v1/agent/members").json()["Members"].take());
    assert!(listed.contains(&failure["Payload"]["Member"]), "{failure} is not among {listed:?}");
    assert!(text(&failure["Payload"]["Time"]).ends_with('Z'), "{failure}");
    assert_eq!(api.members(), ["s1.global failed", "s2.global failed", "s3.global alive"]);
    assert_contains!(cluster[2].drover(&["server", "members"]).ok(), "s1.global", "failed");

    cluster[0].start();
    await_events(&mut events, &["MemberJoined s1.global", "QuorumRegained", "LeaderElected"]);
    assert_eq!(api.members(), ["s1.global alive", "s2.global failed", "s3.global alive"]);

    table.await_stdout("s2.global  failed");
    json.await_stdout(r#""Type":"MemberFailed""#);
    assert_eq!(items(cluster[2].drover(&["server", "members", "-json"]).json()).len(), 3);
}

#[test]
fn leaving_differs_from_failing_and_can_be_forced() {
    let mut cluster =
        Cluster::launch(4, |config| config.expect(4).hcl("leave_on_terminate = true"));
    let (leaver, followers) = (cluster.leader(), cluster.followers());
    let [stays, witness, stops] = followers[..] else { panic!("{followers:?}") };
    let [left, failed] = [leaver, stops].map(|n| format!("{}.global", cluster[n].name()));
    let api = cluster[stays].api();
    api.await_voters(4);
    let mut events = api.events(&format!("topic=Member&index={FROM_NOW}"));

    assert!(cluster[leaver].terminate().success());
    let seen = await_events(&mut events, &[&format!("MemberLeft {left}")]);
    assert!(!seen.contains(&format!("MemberFailed {left}")), "{seen:?}");
    api.await_member(&format!("{left} left"));
    assert!(!api.await_voters(3).contains_key(&left));

    // `leave_on_interrupt` is not set.
    cluster[stops].signal(Signal::SIGINT);
    assert!(cluster[stops].await_exit().success());
    await_events(&mut events, &[&format!("MemberFailed {failed}")]);
    assert!(api.await_voters(3).contains_key(&failed));

    cluster[witness].nomad(&["server", "force-leave", &failed]).ok();
    await_events(&mut events, &[&format!("MemberLeft {failed}")]);
    assert!(!api.await_voters(2).contains_key(&failed));
    cluster[witness].nomad(&["server", "force-leave", "-prune", &left]).ok();
    await_events(&mut events, &[&format!("MemberReaped {left}")]);
    assert_eq!(api.members().len(), 3);
    api.run(&Job::idle("web"));

    cluster[stays].reconfigure(|config| config.hcl("leave_on_interrupt = true"));
    cluster[stays].kill();
    cluster[stays].start();
    cluster.leader();
    cluster[stays].signal(Signal::SIGINT);
    assert!(cluster[stays].await_exit().success());
    cluster[witness].api().await_member(&format!("{}.global left", cluster[stays].name()));
    cluster[witness].api().await_voters(1);
    cluster[witness].api().run(&Job::idle("alone"));
}

#[test]
fn a_stalled_server_fails_and_rejoins_by_itself() {
    let cluster = Cluster::start(3);
    let stalled = &cluster[cluster.leader()];
    let api = cluster[cluster.followers()[0]].api();
    stalled.freeze();
    api.await_member(&format!("{}.global failed", stalled.name()));
    api.run(&Job::idle("meanwhile"));

    stalled.thaw();
    // It may still think that it leads, and must not answer from what it has.
    let response = stalled.api().get("/v1/job/meanwhile");
    assert!(response.status == 200 || response.text.contains("No cluster leader"), "{response:?}");
    for server in &cluster.servers {
        until("all to be alive", || server.api().members().iter().all(|m| m.ends_with("alive")));
    }
    stalled.api().await_jobs(&["meanwhile"]);
}

#[test]
fn gossip_is_encrypted_and_its_key_rotates() {
    const OLD: &str = "b2xkLWtleS1vZi0xNi1ieQ==";
    let with_key = |key: &str| format!("server {{ encrypt = {key:?} }}");
    let mut cluster = Cluster::with(2, &with_key(OLD));
    let gossip = cluster[0].address().gossip.to_string();
    let join = |server: &Agent| server.nomad(&["server", "join", &gossip]);
    assert_contains!(join(&Config::server("plain").start()).failed(), "encrypt");

    let new = cluster[0].drover(&["operator", "gossip", "keyring", "generate"]).ok();
    let new = new.trim();
    let newcomer = Config::server("newcomer").hcl(with_key(new)).start();
    assert_contains!(join(&newcomer).failed(), "key");
    assert_eq!(cluster[0].api().members(), ["s1.global alive", "s2.global alive"]);

    let keyring = |server: &Agent, words: &[&str]| {
        server.nomad(&[&["operator", "gossip", "keyring"], words].concat())
    };
    keyring(&cluster[0], &["install", new]).ok();
    assert_contains!(keyring(&cluster[1], &["list"]).ok(), OLD, new);
    assert_contains!(keyring(&cluster[0], &["remove", OLD]).failed(), "in use");
    keyring(&cluster[1], &["use", new]).ok();
    keyring(&cluster[0], &["remove", OLD]).ok();

    // Its configuration still has the old key.
    cluster[1].kill();
    cluster[1].start();
    cluster[1].api().await_member("s1.global alive");
    assert!(!keyring(&cluster[1], &["list"]).ok().contains(OLD));
    join(&newcomer).ok();
    cluster[1].api().await_member("newcomer.global alive");
    assert_contains!(join(&Config::server("stale").hcl(with_key(OLD)).start()).failed(), "key");
}

/// Reads until each of `wanted` has come, in any order, and gives all that came. An event is its
/// type and its member's name, or its type alone.
#[track_caller]
fn await_events(events: &mut impl Iterator<Item = Value>, wanted: &[&str]) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    while !wanted.iter().all(|line| seen.contains(*line)) {
        let event = events.next().unwrap_or_else(|| panic!("the stream ended after {seen:?}"));
        seen.extend([headline(&event), text(&event["Type"])]);
    }
    seen
}
