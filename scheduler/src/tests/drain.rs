use super::*;
use crate::drain::{DrainWait, WaitReason};

fn reasons(waiting: &[DrainWait]) -> Vec<(&str, WaitReason)> {
    let mut reasons = Vec::from_iter(waiting.iter().map(|wait| (&*wait.job.id, wait.reason)));
    reasons.sort_by_key(|(job, _)| *job);
    reasons
}

#[test]
fn max_parallel_holds_across_all_draining_nodes() {
    for (max_parallel, steps) in [(1, vec![1, 1, 1, 1]), (3, vec![3, 1])] {
        let mut cluster = Cluster::of("a b");
        let migrate = json!({"Migrate": {"MaxParallel": max_parallel}});
        cluster.start("web", json!({"Count": 4, "Group": migrate}));
        cluster.node("c", json!({}));
        cluster.drain("a", json!({}));
        cluster.drain("b", json!({}));
        for expected in steps {
            assert_eq!(cluster.review_drains().migrate.len(), expected);
            assert_eq!(cluster.review_drains().migrate, []);
            cluster.schedule();
            assert_eq!(cluster.review_drains().migrate, []);
            cluster.obey();
        }
        assert_eq!(cluster.nodes("web"), "c c c c");
        cluster.review_drains();
        assert_eq!(cluster.state.draining_nodes().count(), 0);
    }
}

#[test]
fn an_allocation_that_is_not_available_need_not_wait() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    cluster.run("web", json!({"Count": 3}));
    cluster.drain("a", json!({}));
    let review = cluster.review_drains();
    assert_eq!((review.migrate.len(), review.waiting.len()), (2, 1));
    let wait = &review.waiting[0];
    assert_eq!(
        wait.reason.to_string(),
        "Its group has 2 moving or not yet healthy, and migrate.max_parallel is 1."
    );
    assert_eq!(from_json::<DrainWait>(json!(wait)).as_ref(), Ok(wait));
}

#[test]
fn an_allocation_that_runs_waits_for_its_verdict() {
    let mut cluster = Cluster::of("a");
    cluster.run("web", json!({"Count": 3}));
    let ids = Vec::from_iter(cluster.live("web").iter().map(|alloc| alloc.id));
    let running =
        |&id| AllocReport { id, client_status: ClientStatus::Running, ..Default::default() };
    cluster.apply(Command::ReportAllocs(ids.iter().map(running).collect()));
    cluster.drain("a", json!({}));
    assert_eq!(cluster.review_drains().migrate, []);

    let deployment_status = Some(Health { healthy: Some(false), ..Health::default() });
    let unhealthy = AllocReport { deployment_status, ..running(&ids[0]) };
    cluster.apply(Command::ReportAllocs(vec![unhealthy]));
    assert_eq!(cluster.review_drains().migrate, [ids[0]]);
}

fn mixed_node() -> Cluster {
    let mut cluster = Cluster::of("a");
    cluster.start("agent", json!({"Type": "system"}));
    cluster.start("sum", json!({"Type": "batch"}));
    cluster.start("web", json!({"Count": 2}));
    cluster.node("b", json!({}));
    cluster.settle();
    cluster
}

#[test]
fn batch_work_finishes_and_system_jobs_go_last() {
    let mut cluster = mixed_node();
    let agent = cluster.live("agent")[0].id;
    cluster.drain("a", json!({"Deadline": Span::hours(1)}));
    cluster.settle();
    let review = cluster.review_drains();
    let expected = [("agent", WaitReason::SystemJobsLast), ("sum", WaitReason::BatchWork)];
    assert_eq!(reasons(&review.waiting), expected);
    assert_eq!(review.next_deadline, Some(cluster.now + Span::hours(1)));

    cluster.end("sum.g[0]", ClientStatus::Complete);
    assert_eq!(cluster.review_drains().migrate, [agent]);
    assert_eq!(reasons(&cluster.review_drains().waiting), [("agent", WaitReason::Marked)]);
    cluster.schedule();
    assert_eq!(cluster.why_stopped(agent), "alloc not needed as node is tainted");
    assert_eq!(reasons(&cluster.review_drains().waiting), [("agent", WaitReason::Stopping)]);
    cluster.obey();
    assert_eq!(
        cluster.review_drains().finished,
        [(cluster.node_id("a"), Time(cluster.now), false)]
    );
    assert_eq!(["agent", "sum", "web"].map(|job| cluster.nodes(job)), ["b", "", "b b"]);
}

#[test]
fn the_deadline_moves_everything_that_the_drain_covers() {
    for (deadline, ignore, agents) in [(60, false, "b"), (-1, false, "b"), (60, true, "a b")] {
        let mut cluster = mixed_node();
        let started = Time(cluster.now);
        cluster.drain("a", json!({"Deadline": Span::secs(deadline), "IgnoreSystemJobs": ignore}));
        cluster.wait(Span::secs(deadline));
        let review = cluster.review_drains();
        assert_eq!((review.waiting, review.next_deadline), (vec![], None));
        cluster.schedule();
        assert_eq!(cluster.review_drains().finished, [(cluster.node_id("a"), started, true)]);
        assert_eq!(["agent", "sum", "web"].map(|job| cluster.nodes(job)), [agents, "b", "b b"]);
    }
}

/// Node `a` runs the job and has begun to drain. Node `b` is free.
fn starting_first(count: u32) -> Cluster {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Count": count, "Meta": {"drover_migrate": "start-first"}}));
    cluster.node("b", json!({}));
    cluster.drain("a", json!({"Deadline": Span::hours(1)}));
    cluster.review_drains();
    cluster.schedule();
    cluster
}

#[test]
fn a_group_that_starts_first_never_falls_below_its_count() {
    for count in [1, 3] {
        let mut cluster = starting_first(count);
        for _ in 0..count {
            let review = cluster.review_drains();
            assert!(reasons(&review.waiting).contains(&("web", WaitReason::Replacement)));
            cluster.assert_settled("web");
            let (live, replacement) = (cluster.live("web"), cluster.pending());
            let available = live.iter().filter(|alloc| alloc.is_available(JobType::Service));
            assert_eq!((available.count() as u32, live.len() as u32), (count, count + 1));
            assert!(cluster.state.alloc(replacement).unwrap().previous_allocation.is_unset());
            cluster.obey();
            assert_eq!(cluster.review_drains().migrate.len(), 1);
            cluster.schedule();
        }
        cluster.settle();
        assert_eq!(cluster.nodes("web"), vec!["b"; count as usize].join(" "));
        assert_eq!(cluster.state.draining_nodes().count(), 0);
    }
}

#[test]
fn a_hand_over_ends_with_the_drain_or_with_the_allocation() {
    let endings: [(Event, &str); 5] = [
        (|c| c.wait(Span::hours(1)), "b"),
        (|c| c.set_status("a", NodeStatus::Down), "b"),
        (|c| c.set_status("b", NodeStatus::Down), "a"),
        (|c| c.stop("web", false), ""),
        (
            |c| {
                let cancel =
                    drover_storage::DrainChange { node: c.node_id("a"), ..Default::default() };
                c.apply(Command::SetDrain(cancel));
            },
            "a",
        ),
    ];
    for (ending, expected) in endings {
        let mut cluster = starting_first(1);
        ending(&mut cluster);
        cluster.review_drains();
        cluster.schedule();
        assert_eq!(cluster.nodes("web"), expected);
    }
}

#[test]
fn a_drain_does_not_wait_for_verdicts_that_nobody_will_give() {
    let mut cluster = Cluster::of("a");
    cluster.run("web", json!({"Count": 3, "Update": {"HealthCheck": "manual"}}));
    let ids = Vec::from_iter(cluster.live("web").iter().map(|alloc| alloc.id));
    let running =
        |&id| AllocReport { id, client_status: ClientStatus::Running, ..Default::default() };
    cluster.apply(Command::ReportAllocs(ids.iter().map(running).collect()));
    cluster.node("b", json!({}));
    cluster.drain("a", json!({}));
    assert_eq!(cluster.review_drains().migrate, []);

    cluster.steer(drover_storage::DeploymentAction::Fail).unwrap();
    for _ in ids {
        let moved = cluster.review_drains().migrate;
        assert_eq!(moved.len(), 1);
        cluster.schedule();
        assert_eq!(cluster.review_drains().migrate, []);
        cluster.report(moved[0], ClientStatus::Complete);
        cluster.report(cluster.pending(), ClientStatus::Running);
    }
    assert_eq!(cluster.nodes("web"), "b b b");
}
