//! Allocations that come after others, and those that are collected.

use std::fs;

use super::*;
use crate::testing::is_running;

async fn finished(rig: &Rig, alloc: Assignment) -> AllocId {
    rig.run(&alloc).await;
    rig.put(&stopped(&alloc));
    rig.reported(alloc.id, ClientStatus::Complete).await.id
}

#[tokio::test]
async fn a_preemptor_waits_for_each_running_victim_and_for_no_other() {
    let mut rig = Rig::new().await;
    rig.config.client.gc_max_allocs = 2;
    let worker = rig.start().await;
    let (collected, done) = (finished(&rig, sleeper()).await, finished(&rig, sleeper()).await);
    let preempted_allocations = vec![collected, done, AllocId::random()];
    let first = Assignment { preempted_allocations, ..sleeper() };
    let first_pid = rig.run(&first).await;
    until("the collection", || (!rig.files(collected).exists()).then_some(())).await;
    assert!(rig.files(done).exists());

    let other = sleeper();
    let other_pid = rig.run(&other).await;
    let next =
        Assignment { preempted_allocations: vec![collected, first.id, other.id], ..sleeper() };
    rig.put(&next);
    for victim in [&first, &other] {
        rig.await_event(next.id, &format!("Waiting for allocation {:.8}", victim.id)).await;
        rig.reported(next.id, ClientStatus::Pending).await;
        rig.put(&stopped(victim));
    }
    rig.running(next.id).await;
    assert!(!is_running(first_pid) && !is_running(other_pid));
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn a_replacement_waits_for_its_previous_one_on_another_node() {
    let (rig, previous) = (Rig::new().await, AllocId::random());
    let worker = rig.start().await;
    rig.run(&Assignment { previous_allocation: AllocId::random(), ..sleeper() }).await;

    let set = |status| {
        rig.server.change(|cluster| {
            cluster.index += 1;
            cluster.elsewhere.insert(previous, status);
        });
    };
    set(ClientStatus::Running);
    let next = Assignment { previous_allocation: previous, ..sleeper() };
    rig.put(&next);
    rig.await_event(next.id, &format!("Waiting for allocation {previous:.8}")).await;
    set(ClientStatus::Lost);
    rig.running(next.id).await;
    rig.stop(worker, Tasks::Stop).await;
}

fn sticky() -> Assignment {
    let script = "echo x | tee -a local/marks >>../alloc/data/marks; exec sleep 100";
    let task = json!({"Name": "t", "Config": {"command": "sh", "args": ["-c", script]}});
    assignment(json!({"EphemeralDisk": {"Sticky": true}, "Tasks": [task]}))
}

fn after(previous: &Assignment) -> Assignment {
    Assignment { previous_allocation: previous.id, ..sticky() }
}

async fn marks(rig: &Rig, id: AllocId, expected: &str) {
    let has = |file| fs::read_to_string(rig.files(id).join(file)).is_ok_and(|it| it == expected);
    until("the marks", || (has("t/local/marks") && has("alloc/data/marks")).then_some(())).await;
}

#[tokio::test]
async fn a_stopped_replacement_leaves_alone_an_original_that_is_kept() {
    let (rig, original) = (Rig::new().await, sticky());
    let (worker, extra) = (rig.start().await, after(&original));
    let pid = rig.run(&original).await;
    rig.put(&extra);
    rig.await_event(extra.id, "Waiting for allocation").await;
    rig.put(&stopped(&extra));
    rig.reported(extra.id, ClientStatus::Complete).await;
    marks(&rig, original.id, "x\n").await;
    assert!(is_running(pid));
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn a_sticky_disk_passes_a_refused_replacement_and_one_that_never_arrived() {
    let (rig, first) = (Rig::new().await, sticky());
    let worker = rig.start().await;
    rig.run(&first).await;
    marks(&rig, first.id, "x\n").await;
    let mut refused = after(&first);
    refused.job.task_groups[0].tasks[0].driver = "qemu".into();
    let lost = Assignment { client_status: ClientStatus::Lost, ..stopped(&after(&refused)) };
    let last = after(&lost);
    [&refused, &lost, &last].into_iter().for_each(|it| rig.put(it));
    rig.await_event(last.id, &format!("Waiting for allocation {:.8}", refused.id)).await;
    rig.put(&stopped(&first));
    marks(&rig, last.id, "x\nx\n").await;
    rig.reported(refused.id, ClientStatus::Failed).await;
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn a_sticky_disk_outlasts_collection_and_passes_to_the_replacement() {
    let mut rig = Rig::new().await;
    rig.config.client.gc_max_allocs = 0;
    let (worker, old) = (rig.start().await, sticky());
    rig.run(&old).await;
    marks(&rig, old.id, "x\n").await;
    let next = Assignment { previous_allocation: finished(&rig, old).await, ..sticky() };
    finished(&rig, sleeper()).await;
    rig.put(&next);
    marks(&rig, next.id, "x\nx\n").await;
    rig.stop(worker, Tasks::Stop).await;
}

#[tokio::test]
async fn a_collected_allocation_is_reported_again_and_never_run_again() {
    let (mut rig, alloc) = (Rig::new().await, script("exit 7"));
    rig.config.client.gc_disk_usage_threshold = 0;
    rig.config.client.gc_interval = std::time::Duration::from_millis(20);
    let worker = rig.start().await;
    rig.put(&alloc);
    let report = rig.reported(alloc.id, ClientStatus::Failed).await;
    until("the collection", || (worker.status().allocations == 0).then_some(())).await;
    assert!(!rig.files(alloc.id).exists());

    // This server goes on saying that it is pending.
    rig.stop(worker, Tasks::Keep).await;
    let worker = rig.start().await;
    assert_eq!(rig.reported(alloc.id, ClientStatus::Failed).await, report);
    assert_eq!(worker.status().allocations, 0);

    rig.server.change(|cluster| (cluster.index, cluster.allocs) = (100, BTreeMap::new()));
    let record = rig.dir.path().join(format!("client/collected/{}", alloc.id));
    until("the record's removal", || (!record.exists()).then_some(())).await;
}
