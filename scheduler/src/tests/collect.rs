use super::*;
use crate::collect::{MAX_GARBAGE, Thresholds, garbage};

/// How many nodes, jobs and allocations there are.
fn rows(cluster: &Cluster) -> [usize; 3] {
    let state = &cluster.state;
    [state.node_count(), state.job_records(..).count(), state.allocs(..).count()]
}

#[test]
fn each_kind_is_kept_for_its_threshold() {
    let [eval, job, batch_eval, node] = [1, 4, 6, 24].map(Span::hours);
    let update = |cluster: &mut Cluster, kind: &str| {
        cluster.start("job", json!({"Type": kind, "Meta": {"v": "2"}}));
    };
    let finish =
        |cluster: &mut Cluster, _: &str| _ = cluster.end("job.g[0]", ClientStatus::Complete);
    type Ending = fn(&mut Cluster, &str);
    let cases: [(&str, Ending, Span, [usize; 3]); 6] = [
        ("service", update, eval, [2, 1, 1]),
        ("batch", update, batch_eval, [2, 1, 1]),
        ("service", |cluster, _| cluster.stop("job", true), eval, [2, 0, 0]),
        ("batch", |cluster, _| cluster.stop("job", false), job, [2, 0, 0]),
        ("batch", finish, job, [2, 0, 0]),
        ("service", |cluster, _| cluster.set_status("idle", NodeStatus::Down), node, [1, 1, 1]),
    ];
    for (kind, ending, threshold, expected) in cases {
        let mut cluster = Cluster::of("a");
        cluster.node("idle", json!({"NodePool": "other"}));
        cluster.start("job", json!({"Type": kind}));
        ending(&mut cluster, kind);
        cluster.settle();
        let before = rows(&cluster);
        assert_ne!(before, expected);
        for (wait, expected) in [(Span(threshold.0 - 1), before), (Span(1), expected)] {
            cluster.wait(wait);
            cluster.collect(Thresholds { node, job, eval, batch_eval });
            assert_eq!(rows(&cluster), expected, "{kind} {threshold}");
        }
        assert_eq!(cluster.state.evals(..).count(), expected[2], "{kind} {threshold}");
    }
}

#[test]
fn what_keeps_a_job_settled_is_kept() {
    let never = json!({"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}});
    for (job, status) in [
        (json!({"Type": "batch"}), ClientStatus::Complete),
        (json!({"Type": "batch", "Group": never}), ClientStatus::Failed),
        (json!({"Group": never}), ClientStatus::Failed),
        (json!({}), ClientStatus::Failed),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.start("job", merged(job, json!({"Count": 2})));
        cluster.end("job.g[0]", status);
        cluster.collect(Thresholds::default());
        assert_eq!(rows(&cluster), [1, 1, 2]);
        cluster.assert_settled("job");
    }
}

#[test]
fn an_allocation_outlasts_the_start_of_its_successor() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    let old = cluster.alloc("web.g[0]").id;
    cluster.run("web", json!({"Meta": {"v": "2"}}));
    cluster.report(old, ClientStatus::Complete);
    cluster.collect(Thresholds::default());
    assert!(cluster.state.alloc(old).is_some());
    cluster.obey();
    cluster.collect(Thresholds::default());
    assert!(cluster.state.alloc(old).is_none());
}

#[test]
fn one_call_chooses_a_bounded_amount() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    (0..MAX_GARBAGE + 10).for_each(|_| _ = cluster.evaluate("web", false));
    cluster.schedule();
    let chosen = garbage(&cluster.state, cluster.now, &Thresholds::default());
    assert_eq!(chosen.evals.len(), MAX_GARBAGE);
    cluster.collect(Thresholds::default());
    assert_eq!(cluster.state.evals(..).count(), 1);
}

#[test]
fn a_sticky_disk_is_kept_while_its_replacement_waits_for_room() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Group": {"EphemeralDisk": {"Sticky": true, "Migrate": true}}}));
    let first = cluster.alloc("web.g[0]").id;
    cluster.drain("a", json!({}));
    cluster.settle();
    assert_eq!(cluster.queued("web"), 1);
    cluster.collect(Thresholds::default());

    cluster.set_eligibility("a", Eligibility::Eligible);
    cluster.settle();
    assert_eq!(cluster.alloc("web.g[0]").previous_allocation, first);
}
