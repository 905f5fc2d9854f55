use super::*;

#[test]
fn work_is_lost_only_with_a_node_that_is_down_or_removed() {
    let events: [(Event, bool); 5] = [
        (|c| c.set_status("a", NodeStatus::Down), true),
        (|c| drop(c.apply(Command::DeregisterNodes(vec![c.node_id("a")]))), true),
        (|c| c.set_status("a", NodeStatus::Initializing), false),
        (|c| c.set_eligibility("a", Eligibility::Ineligible), false),
        (|c| c.node("a", json!({"Drivers": {"raw_exec": {"Healthy": false}}})), false),
    ];
    for (event, lost) in events {
        for kind in ["service", "batch", "system", "sysbatch"] {
            let mut cluster = Cluster::of("a");
            cluster.start("web", json!({"Type": kind}));
            let old = cluster.alloc("web.g[0]").id;
            cluster.node("b", json!({}));
            event(&mut cluster);
            cluster.run("web", json!({"Type": kind, "Priority": 60}));

            let status = cluster.state.alloc(old).unwrap().client_status;
            if lost {
                assert_eq!((status, &*cluster.nodes("web")), (ClientStatus::Lost, "b"), "{kind}");
                assert_eq!(cluster.why_stopped(old), "alloc is lost since its node is down");
            } else {
                assert_eq!((status, cluster.why_stopped(old)), (ClientStatus::Running, ""));
            }
        }
    }
}

#[test]
fn an_allocation_that_was_stopping_is_lost_with_its_node() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    let old = cluster.alloc("web.g[0]").id;
    cluster.stop("web", true);
    cluster.schedule();
    cluster.set_status("a", NodeStatus::Down);
    cluster.schedule();
    assert_eq!(cluster.state.alloc(old).unwrap().client_status, ClientStatus::Lost);
}

#[test]
fn a_late_replacement_still_follows_the_allocation_that_left() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    let old = cluster.alloc("web.g[0]").id;
    cluster.drain("a", json!({}));
    cluster.settle();
    assert_eq!((cluster.why_stopped(old), cluster.queued("web")), ("alloc is being migrated", 1));
    cluster.node("b", json!({}));
    cluster.schedule();
    assert_eq!(cluster.alloc("web.g[0]").previous_allocation, old);
}

fn with_policy(policy: Value) -> Value {
    let base = json!({"Delay": Span::secs(10), "DelayFunction": "constant", "Unlimited": true});
    json!({"Group": {"ReschedulePolicy": merged(base, policy)}})
}

/// Fails the job's allocation, and waits for its replacement. Returns the seconds waited.
fn fail_and_wait(cluster: &mut Cluster) -> Option<i64> {
    let failed = cluster.end("web.g[0]", ClientStatus::Failed);
    cluster.assert_settled("web");
    let followups = cluster.open_evals("web");
    let delay = followups.first()?.wait_until.0 - cluster.now;
    assert_eq!(followups.len(), 1);
    assert_eq!(cluster.state.alloc(failed).unwrap().followup_eval_id, followups[0].id);
    cluster.wait(delay);
    assert_eq!(cluster.alloc("web.g[0]").previous_allocation, failed);
    assert_eq!(cluster.why_stopped(failed), "alloc was rescheduled because it failed");
    Some(delay.0 / Span::secs(1).0)
}

#[test]
fn failures_are_rescheduled_by_policy() {
    let growing = |function| json!({"DelayFunction": function, "MaxDelay": Span::secs(60)});
    let limited = |attempts, secs| json!({"Unlimited": false, "Attempts": attempts, "Interval": Span::secs(secs)});
    // Each allocation runs for so many seconds before it fails.
    for (policy, lifetimes, expected) in [
        (json!({}), &[0; 8][..], &[10; 8][..]),
        (growing("exponential"), &[0; 5], &[10, 20, 40, 60, 60]),
        (growing("exponential"), &[0, 0, 0, 61, 0], &[10, 20, 40, 10, 20]),
        (growing("fibonacci"), &[0; 7], &[10, 10, 20, 30, 50, 60, 60]),
        (growing("fibonacci"), &[0, 0, 0, 0, 0, 61, 0, 0], &[10, 10, 20, 30, 50, 10, 10, 20]),
        (limited(0, 0), &[0], &[]),
        (limited(2, 600), &[0; 3], &[10, 10]),
        (limited(7, 600), &[0; 8], &[10; 7]),
        (limited(1, 600), &[0, 600, 599], &[10, 10]),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.start("web", with_policy(policy.clone()));
        let delays = lifetimes.iter().filter_map(|secs| {
            cluster.wait(Span::secs(*secs));
            fail_and_wait(&mut cluster)
        });
        assert_eq!(delays.collect::<Vec<_>>(), expected, "{policy}");
        let trackers = cluster.state.allocs(..).filter_map(|a| a.reschedule_tracker.as_ref());
        assert!(trackers.into_iter().all(|tracker| tracker.events.len() <= 7));
    }
}

#[test]
fn the_delay_runs_from_the_end_of_the_task_unless_that_lies_ahead() {
    for (ended, expected) in [(-4, 6), (3600, 10)] {
        let mut cluster = Cluster::of("a");
        cluster.start("web", with_policy(json!({})));
        cluster.wait(Span::mins(1));
        let report = json!({
            "ID": cluster.alloc("web.g[0]").id,
            "ClientStatus": "failed",
            "TaskStates": {"t": {"FinishedAt": Time(cluster.now + Span::secs(ended))}},
        });
        cluster.apply(Command::ReportAllocs(vec![from_json(report).unwrap()]));
        cluster.schedule();
        assert_eq!(cluster.open_evals("web")[0].wait_until.0 - cluster.now, Span::secs(expected));
    }
}

#[test]
fn failures_at_one_time_share_a_follow_up_that_ends_with_the_job() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Count": 3}));
    cluster.live("web").iter().for_each(|alloc| cluster.report(alloc.id, ClientStatus::Failed));
    cluster.schedule();
    assert_eq!(cluster.open_evals("web").len(), 1);
    cluster.stop("web", false);
    cluster.schedule();
    assert_eq!(cluster.open_evals("web"), []);
    cluster.run("web", json!({"Count": 3}));
    assert_eq!(cluster.live("web").len(), 3);
}

#[test]
fn a_forced_reschedule_ignores_the_policy_and_avoids_the_node() {
    let mut cluster = Cluster::of("a");
    cluster.start("other", json!({"Count": 5}));
    cluster.start("web", with_policy(json!({"Unlimited": false, "Attempts": 0})));
    cluster.node("b", json!({}));
    cluster.end("web.g[0]", ClientStatus::Failed);
    cluster.assert_settled("web");
    cluster.evaluate("web", true);
    cluster.schedule();
    assert_eq!(cluster.nodes("web"), "b");
}
