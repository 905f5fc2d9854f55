//! Stale servers, absent servers and the worker's own restarts.

use std::fs;

use drover_model::Timestamp;
use drover_rpc::methods::client::{ApplyMeta, StreamLogs};
use drover_rpc::{Limits, StreamFrame};

use super::*;
use crate::process::Process;
use crate::state::Progress;
use crate::testing::is_running;
use crate::{files, host};

#[tokio::test]
async fn a_task_runs_shows_its_log_and_is_removed_with_its_files() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;

    let session = rig.server.0.borrow().session.clone().unwrap();
    let logs = StreamLogs {
        alloc_id: alloc.id,
        task: "t".into(),
        log_type: "stdout".into(),
        follow: true,
        plain_text: true,
        ..StreamLogs::default()
    };
    let mut wire = session.stream(StreamLogs::NAME, &Body::encode(&logs)).await.unwrap();
    assert_eq!(StreamFrame::decode(&wire.expect(Limits::REQUEST).await.unwrap()).unwrap(), b"t\n");
    let refusal = session.relay("Agent.Profile", &Body::encode(&Empty {})).await.unwrap_err();
    assert_eq!(refusal.message, "Agent.Profile is not supported by the built-in worker");

    rig.server.change(|cluster| (cluster.index, cluster.allocs) = (100, BTreeMap::new()));
    until("the removal", || (worker.status().allocations == 0).then_some(())).await;
    assert!(!is_running(pid) && !rig.state(alloc.id).exists());
    assert_eq!(fs::read_dir(rig.dir.path().join("alloc")).unwrap().count(), 0);
    assert_eq!(wire.read(Limits::REQUEST).await.unwrap(), None);
}

#[tokio::test]
async fn a_stale_list_or_fetch_stops_nothing() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;
    let plausible = Assignment { alloc_modify_index: 99, ..stopped(&alloc) };
    // From an older index, and from a server that claims a new index for old content.
    for stale in [(1, vec![]), (1, vec![plausible]), (99, vec![]), (99, vec![stopped(&alloc)])] {
        rig.server.change(|cluster| (cluster.stale, cluster.fetches) = (Some(stale), 0));
        rig.put(&alloc);
        until("a second try", || (rig.server.0.borrow().fetches >= 2).then_some(())).await;
        assert!(is_running(pid));
    }
    rig.server.change(|cluster| cluster.lists_stale = true);
    until("a second list", || (rig.server.0.borrow().lists >= 2).then_some(())).await;
    assert_eq!(rig.running(alloc.id).await, pid);
    rig.stop(worker, Tasks::Stop).await;
    assert!(!is_running(pid));
}

#[tokio::test]
async fn the_next_worker_attaches_even_if_the_record_is_damaged() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let mut worker = rig.start().await;
    let (pid, node_id) = (rig.run(&alloc).await, worker.status().node_id);
    for damage in [false, true] {
        rig.stop(worker, Tasks::Keep).await;
        if damage {
            fs::write(rig.state(alloc.id).join("progress.json"), "{").unwrap();
        }
        worker = rig.start().await;
        assert_eq!((rig.running(alloc.id).await, worker.status().node_id), (pid, node_id));
    }
    rig.put(&stopped(&alloc));
    rig.reported(alloc.id, ClientStatus::Complete).await;
    assert!(!is_running(pid));
}

#[tokio::test]
async fn a_task_whose_start_was_never_saved_is_not_started_twice() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;
    rig.stop(worker, Tasks::Keep).await;
    let unstarted = Progress::new(&alloc, |_| false, &host::boot_id().unwrap(), Timestamp::now());
    files::save(&rig.state(alloc.id).join("progress.json"), &unstarted).unwrap();
    let worker = rig.start().await;
    assert_eq!(rig.running(alloc.id).await, pid);
    rig.stop(worker, Tasks::Stop).await;
    assert!(!is_running(pid));
}

#[tokio::test]
async fn the_signal_of_an_orderly_reboot_is_not_held_against_a_task() {
    let (rig, alloc) = (Rig::new().await, sleeper());
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;
    rig.stop(worker, Tasks::Keep).await;
    let process = Process::attach(rig.state(alloc.id).join("runs/t")).unwrap();
    process.signal(nix::sys::signal::SIGTERM);
    process.ended().await;
    let record = rig.state(alloc.id).join("progress.json");
    let mut progress: Progress = files::load(&record).unwrap();
    progress.boot_id = "an earlier boot".to_owned();
    files::save(&record, &progress).unwrap();

    // Its policy allows no restarts.
    let worker = rig.start().await;
    assert_ne!(rig.running(alloc.id).await, pid);
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn an_exit_while_no_agent_runs_is_reported_with_its_code() {
    let (rig, alloc) = (Rig::new().await, script("until [ -e go ]; do sleep 0.01; done; exit 7"));
    let worker = rig.start().await;
    rig.run(&alloc).await;
    rig.stop(worker, Tasks::Keep).await;
    fs::write(rig.files(alloc.id).join("t/go"), "").unwrap();
    Process::attach(rig.state(alloc.id).join("runs/t")).unwrap().ended().await;
    let _worker = rig.start().await;
    let report = rig.reported(alloc.id, ClientStatus::Failed).await;
    assert!(report.task_states["t"].events.iter().any(|event| event.exit_code == 7));
}

#[tokio::test]
async fn vanished_tasks_start_again_only_if_a_server_still_wants_them() {
    let (rig, kept, moved) = (Rig::new().await, sleeper(), sleeper());
    let worker = rig.start().await;
    rig.run(&kept).await;
    rig.run(&moved).await;
    rig.stop(worker, Tasks::Keep).await;
    for alloc in [&kept, &moved] {
        let run = rig.state(alloc.id).join("runs/t");
        let process = Process::attach(run.clone()).unwrap();
        process.signal(nix::sys::signal::SIGKILL);
        process.ended().await;
        fs::remove_file(run.join("outcome.json")).unwrap();
    }
    rig.put(&stopped(&moved));
    rig.server.change(|cluster| cluster.is_down = true);

    let worker = rig.start().await;
    let progress = || fs::read_to_string(rig.state(kept.id).join("progress.json")).unwrap();
    until("the wait", || progress().contains("Waiting for a server").then_some(())).await;
    worker.alive().await;
    rig.server.change(|cluster| cluster.is_down = false);
    rig.running(kept.id).await;
    let report = rig.reported(moved.id, ClientStatus::Complete).await;
    assert_eq!(report.task_states["t"].events.iter().filter(|it| it.kind == "Started").count(), 1);
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn the_node_passes_over_a_silent_server_and_registers_again_when_forgotten() {
    let mut rig = Rig::new().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    rig.config.client.servers.push(silent.local_addr().unwrap().to_string());
    let worker = rig.start().await;
    until("a heartbeat", || worker.status().last_heartbeat).await;
    rig.server.change(|cluster| cluster.knows_node = false);
    until("a registration", || rig.server.0.borrow().knows_node.then_some(())).await;
}

#[tokio::test]
async fn heartbeats_go_on_while_a_change_to_the_node_is_refused() {
    let rig = Rig::new().await;
    let worker = rig.start().await;
    until("a heartbeat", || worker.status().last_heartbeat).await;
    rig.server.change(|cluster| cluster.refuses_registration = true);
    let session = rig.server.0.borrow().session.clone().unwrap();
    let change = Body::encode(&json!({"Meta": {"rack": "7"}}));
    session.relay(ApplyMeta::NAME, &change).await.unwrap();

    let mut cluster = rig.server.0.subscribe();
    let so_far = cluster.wait_for(|cluster| cluster.refusals > 0).await.unwrap().heartbeats;
    until("heartbeats", || (cluster.borrow().heartbeats > so_far + 1).then_some(())).await;
    rig.server.change(|cluster| (cluster.refuses_registration, cluster.session) = (false, None));
    until("another try", || cluster.borrow().session.clone()).await;
}

#[tokio::test]
async fn without_servers_only_a_disconnect_block_stops_a_task_and_the_report_waits() {
    let (rig, plain) = (Rig::new().await, sleeper());
    let task = json!({"Name": "t", "Config": {"command": "sleep", "args": ["100"]}});
    let fenced = assignment(json!({"Disconnect": {"StopOnClientAfter": 1}, "Tasks": [task]}));
    let worker = rig.start().await;
    let (kept, ended) = (rig.run(&plain).await, rig.run(&fenced).await);
    rig.server.change(|cluster| cluster.is_down = true);
    until("the task's end", || (!is_running(ended)).then_some(())).await;
    rig.server.change(|cluster| cluster.is_down = false);
    rig.reported(fenced.id, ClientStatus::Failed).await;
    rig.await_event(fenced.id, "stop_on_client_after").await;
    assert!(is_running(kept));
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn hooks_outlive_an_agent_and_are_undone_when_the_allocation_ends() {
    let template = json!({"DestPath": "local/env", "EmbeddedTmpl": "SECS=100", "Envvars": true});
    let config = json!({"command": "sleep", "args": ["${SECS}"]});
    let task = json!({"Name": "t", "Config": config, "Templates": [template]});
    let (rig, alloc) = (Rig::new().await, assignment(json!({"Tasks": [task]})));
    let worker = rig.start().await;
    let pid = rig.run(&alloc).await;
    rig.stop(worker, Tasks::Keep).await;
    let _worker = rig.start().await;
    assert_eq!(rig.running(alloc.id).await, pid);
    let record = rig.state(alloc.id).join("t.rendered.json");
    assert!(record.exists());

    rig.put(&stopped(&alloc));
    rig.reported(alloc.id, ClientStatus::Complete).await;
    assert!(!record.exists() && rig.files(alloc.id).join("t/local/env").exists());
}
