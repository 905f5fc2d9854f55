//! Drover alone: its own CLI against `drover agent -dev`.

use std::fs;
use std::path::PathBuf;

use drover_tests::{
    Agent, Config, Job, Program, assert_contains, is_running, items, repository, text,
};
use nix::sys::signal::Signal;
use serde_json::json;

#[test]
fn runs_the_examples_and_leaves_nothing_behind() {
    let mut agent = Config::dev("dev").start();
    let api = agent.api();
    let node = api.await_node("dev", "ready");
    assert_contains!(agent.drover(&["node", "status"]).ok(), &node[..8], "eligible", "ready");
    assert_eq!(agent.drover(&["job", "status"]).ok(), "No jobs\n");

    let placed = agent.drover(&["job", "run", &example("hello")]).ok();
    let alloc = api.await_alloc("hello", "running");
    let short = &alloc[..8];
    assert_contains!(placed, &format!("Allocation {short} of hello.hello[0] placed on dev"));
    assert_contains!(agent.drover(&["job", "status", "hel"]).ok(), short, "= running");
    assert_contains!(agent.drover(&["node", "status", &node[..3]]).ok(), short, "= 32 of ");
    let log = agent.cli(Program::Drover, &["alloc", "logs", "-f", short]);
    log.await_stdout("Hello from port ");

    agent.drover(&["job", "run", "-var", "workers=1", &example("batch")]).ok();
    let done = api.await_alloc("batch", "complete");
    assert_eq!(agent.drover(&["alloc", "logs", &done]).ok(), "Worker 0 of 1 is done\n");
    assert_eq!(agent.drover(&["alloc", "logs", "--stderr", &done, "work"]).ok(), "");
    agent.drover(&["job", "stop", "-purge", "batch"]).ok();
    assert_eq!(items(agent.drover(&["job", "status", "-json"]).json()).len(), 1);

    assert_contains!(agent.drover(&["job", "stop", "hel"]).failed(), "nothing was changed");
    agent.drover(&["job", "stop", "hello"]).ok();
    assert_eq!(api.await_alloc("hello", "complete"), alloc);
    assert_contains!(agent.drover(&["job", "status"]).ok(), "dead (stopped)");

    api.run(&Job::batch("left"));
    let pid = agent.task_pid(&api.await_alloc("left", "running"));
    api.put(&format!("/v1/node/{node}/drain"), &json!({"DrainSpec": {"Deadline": 0}})).json();
    let draining = agent.drover(&["node", "status", &node]).ok();
    assert_contains!(draining, "with no deadline", "Drain Waits For", "batch work");

    let data = data_dir(&agent);
    assert!(data.starts_with(agent.dir()) && data.is_dir(), "{data:?}");
    agent.signal(Signal::SIGINT);
    assert!(agent.await_exit().success());
    assert!(!is_running(pid) && !data.exists());
}

#[test]
fn shows_its_server_and_explains_what_it_cannot_do() {
    let mut agent = Config::dev("dev").start();
    agent.api().await_node("dev", "ready");
    assert_contains!(agent.drover(&["server", "members"]).ok(), "dev.global", "alive   true");
    let members = agent.drover(&["server", "members", "-json"]).json();
    assert_eq!(text(&members[0]["Name"]), "dev.global");
    assert_contains!(agent.drover(&["operator", "raft", "list-peers"]).ok(), "leader  true");
    let watch = agent.cli(Program::Drover, &["server", "members", "-watch"]);
    watch.await_stdout("dev.global");

    let huge = Job::service("huge").memory(100_000_000).file(&agent);
    let unplaced = agent.drover(&["job", "run", &huge]);
    assert_eq!(unplaced.code, Some(2), "{unplaced:?}");
    for report in [unplaced.stdout, agent.drover(&["job", "status", "huge"]).ok()] {
        assert_contains!(report, r#"1 node out of "memory""#);
    }

    fs::write(agent.dir().join("typo.hcl"), "job \"a\" {\n  priorty = 1\n}\n").unwrap();
    for (command, cause) in [
        ("job run typo.hcl", "typo.hcl:2"),
        ("job run absent.hcl", "cannot read absent.hcl"),
        ("job status nope", "no job has an ID that starts with"),
        ("job status -region mars", "No path to region"),
        ("alloc logs web", "not the start of an ID"),
        ("server force-leave dev", "no member is named"),
    ] {
        assert_contains!(agent.drover(&command.split(' ').collect::<Vec<_>>()).failed(), cause);
    }

    let api = agent.api();
    assert_eq!(api.get("/v1/agent/servers").json()[0], agent.address().rpc.to_string());
    assert_eq!(api.status("PUT", "/v1/agent/force-leave?node=nobody", ""), 200);
    assert_eq!(api.get("/v1/scaling/policy/nope").status, 404);

    assert!(agent.terminate().success());
    assert_eq!(watch.finish().code, Some(1));
    assert_contains!(agent.drover(&["node", "status"]).failed(), "no answer from");
}

fn example(name: &str) -> String {
    repository(&format!("examples/{name}.nomad.hcl")).display().to_string()
}

/// The directory that the banner names.
fn data_dir(agent: &Agent) -> PathBuf {
    let log = agent.log();
    let line = log.lines().find_map(|line| line.strip_prefix("Data ")?.split_once("= "));
    line.expect("a banner").1.into()
}
