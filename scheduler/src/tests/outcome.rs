use super::*;

fn large(count: u32) -> Value {
    json!({"Count": count, "Task": memory(600)})
}

#[test]
fn what_finds_no_room_is_explained_and_waits() {
    let mut cluster = Cluster::of("");
    cluster.node("a", json!({"NodeClass": "small"}));
    cluster.node("b", json!({"Drivers": {"raw_exec": {"Detected": false}}}));
    cluster.node("c", json!({"SchedulingEligibility": "ineligible"}));
    let eval = cluster.run("web", large(4));

    let expected = json!({
        "NodePool": "default", "NodesInPool": 2, "NodesAvailable": {"dc1": 2}, "NodesEvaluated": 2,
        "NodesFiltered": 1, "ConstraintFiltered": {"missing drivers": 1},
        "NodesExhausted": 1, "DimensionExhausted": {"memory": 1}, "ClassExhausted": {"small": 1},
        "CoalescedFailures": 2,
    });
    assert_eq!(eval.failed_groups["g"], from_json(expected).unwrap());
    assert_eq!((eval.status, cluster.queued("web")), (EvalStatus::Complete, 3));
    let blocked = cluster.state.eval(eval.blocked_eval).unwrap();
    assert_eq!(
        (blocked.status, blocked.triggered_by),
        (EvalStatus::Blocked, Trigger::QueuedAllocs)
    );
    assert_eq!((blocked.previous_eval, blocked.snapshot_index), (eval.id, eval.snapshot_index));
}

#[test]
fn a_blocked_evaluation_lasts_until_all_is_placed() {
    let mut cluster = Cluster::of("");
    let blocked = cluster.run("web", large(1)).blocked_eval;
    assert!(cluster.plan(blocked).is_empty());
    assert_eq!(cluster.run("web", large(2)).blocked_eval, blocked);

    for (node, status, queued) in [("a", EvalStatus::Blocked, 1), ("b", EvalStatus::Complete, 0)] {
        cluster.node(node, json!({}));
        cluster.schedule();
        assert_eq!(cluster.state.eval(blocked).unwrap().status, status);
        assert_eq!(cluster.queued("web"), queued);
    }
    assert_eq!(cluster.open_evals("web"), []);
}

#[test]
fn an_evaluation_cancels_those_whose_work_it_does() {
    let endings: [Event; 3] = [
        |cluster| cluster.stop("web", false),
        |cluster| cluster.stop("web", true),
        |cluster| _ = cluster.submit("web", large(1)),
    ];
    for ending in endings {
        let mut cluster = Cluster::of("a");
        let blocked = cluster.run("web", large(2)).blocked_eval;
        let pending = cluster.evaluate("web", false);
        ending(&mut cluster);
        let latest = cluster.state.open_evals_after(0).last().unwrap().id;
        cluster.commit(cluster.plan(latest));
        for id in [blocked, pending] {
            let eval = cluster.state.eval(id).unwrap();
            assert_eq!(eval.status, EvalStatus::Canceled);
            assert_eq!(eval.status_description, "canceled after more recent eval was processed");
        }
        let summary = cluster.state.job_summary(&key("web"));
        assert_eq!(summary.map_or(0, |summary| summary["g"].queued), 0);
    }
}
