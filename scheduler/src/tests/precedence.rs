use super::*;
use crate::{WaitingJob, yields_to};

/// Whether a new job of priority 50 and 400 MB has to wait for the job `first`.
fn newcomer_yields(cluster: &mut Cluster) -> bool {
    let first = cluster.open_evals("first").remove(0);
    let blocked_at = (first.status == EvalStatus::Blocked).then_some(first.snapshot_index);
    let waiter = WaitingJob { job: &key("first"), priority: first.priority, blocked_at };
    let eval = cluster.submit("new", json!({"Task": memory(400)}));
    let plan = cluster.plan(eval);
    assert_eq!(plan.placements.len(), 1);
    yields_to(&cluster.state, &plan, 50, [waiter].into_iter()).is_some()
}

#[test]
fn freed_room_is_kept_for_a_blocked_job_that_needs_it() {
    for (first, expected) in [
        (json!({"Task": memory(700)}), true),
        (json!({"Task": memory(300), "Count": 3}), true),
        (json!({"Task": memory(700), "Type": "system"}), true),
        // There is enough for both, but not for a second newcomer that is planned meanwhile.
        (json!({"Task": memory(300), "Count": 2}), true),
        (json!({"Task": memory(600), "Type": "system"}), true),
        // It cannot use the room.
        (json!({"Task": memory(1001)}), false),
        (merged(json!({"Task": memory(700)}), constraint("a", "=", "b")), false),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.start("big", json!({"Type": "batch", "Task": memory(1000)}));
        cluster.start("first", first.clone());
        cluster.report(cluster.alloc("big.g[0]").id, ClientStatus::Complete);
        assert_eq!(newcomer_yields(&mut cluster), expected, "{first}");
    }
}

#[test]
fn a_blocked_job_holds_nobody_up_while_eight_nodes_have_room_to_spare() {
    for (nodes, expected) in [(9, true), (10, false)] {
        let mut cluster = Cluster::of("");
        cluster.start("first", json!({"Task": memory(700)}));
        (0..nodes).for_each(|n| cluster.node(&format!("n{n}"), json!({})));
        assert_eq!(newcomer_yields(&mut cluster), expected, "{nodes}");
    }
}

#[test]
fn a_blocked_job_has_no_claim_on_a_node_that_its_constraints_rule_out() {
    let mut cluster = Cluster::of("a");
    cluster.start("big", json!({"Type": "batch", "Task": memory(500)}));
    let first = json!({"Count": 9, "Task": memory(300)});
    cluster.start("first", merged(first, constraint("", "distinct_hosts", "true")));
    cluster.report(cluster.alloc("big.g[0]").id, ClientStatus::Complete);
    assert!(!newcomer_yields(&mut cluster));
}

#[test]
fn jobs_are_planned_side_by_side_unless_room_is_short() {
    for (nodes, priority, count, expected) in [
        (1, 50, 1, true),
        (2, 50, 1, false),
        (2, 50, 2, true),
        (20, 50, 19, false),
        (20, 90, 19, false),
        (20, 90, 20, true),
    ] {
        let mut cluster = Cluster::of("");
        (0..nodes).for_each(|n| cluster.node(&format!("n{n}"), json!({})));
        cluster.submit("first", json!({"Priority": priority, "Count": count, "Task": memory(700)}));
        assert_eq!(newcomer_yields(&mut cluster), expected, "{nodes} {priority} {count}");
    }
}
