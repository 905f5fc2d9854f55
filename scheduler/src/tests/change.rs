use super::*;

const NOT_NEEDED: &str = "alloc not needed due to job update";

#[test]
fn scaling_stops_the_highest_slots_and_fills_the_lowest() {
    let mut cluster = Cluster::of("a b");
    cluster.start("web", json!({"Count": 4}));
    let [first, last] = ["web.g[0]", "web.g[3]"].map(|name| cluster.alloc(name).id);
    cluster.start("web", json!({"Count": 2}));
    assert_eq!(cluster.names("web"), "web.g[0] web.g[1]");
    assert_eq!(cluster.why_stopped(last), NOT_NEEDED);
    cluster.end("web.g[1]", ClientStatus::Complete);
    cluster.start("web", json!({"Count": 3}));
    assert_eq!(cluster.names("web"), "web.g[0] web.g[1] web.g[2]");
    assert_eq!((cluster.alloc("web.g[0]").id, cluster.current("web")), (first, 3));
}

#[test]
fn what_the_job_no_longer_has_is_stopped() {
    let changes: [(Event, &str); 4] = [
        (|cluster| cluster.stop("web", false), ""),
        (|cluster| cluster.stop("web", true), ""),
        (|cluster| cluster.start("web", json!({"Count": 0})), ""),
        (|cluster| cluster.start("web", json!({"Group": {"Name": "h"}})), "web.h[0]"),
    ];
    for (change, expected) in changes {
        let mut cluster = Cluster::of("a");
        cluster.start("web", json!({}));
        let old = cluster.alloc("web.g[0]").id;
        change(&mut cluster);
        cluster.schedule();
        assert_eq!((&*cluster.names("web"), cluster.why_stopped(old)), (expected, NOT_NEEDED));
    }
}

#[test]
fn an_update_is_in_place_when_the_task_can_take_it_on() {
    let affinity = json!({"LTarget": "a", "Operand": "=", "RTarget": "b", "Weight": 5});
    for (change, in_place) in [
        (json!({"Priority": 70}), true),
        (json!({"Affinities": [affinity]}), true),
        (json!({"Spreads": [{"Attribute": "${node.class}", "Weight": 5}]}), true),
        (constraint("${attr.kernel.name}", "=", "linux"), true),
        (constraint("", "distinct_hosts", "true"), true),
        (json!({"Group": {"RestartPolicy": {"Attempts": 7}}}), true),
        (json!({"Task": {"KillTimeout": 9, "LogConfig": {"MaxFiles": 3}}}), true),
        (json!({"Task": {"Services": [{"Name": "s", "Provider": "nomad"}]}}), true),
        (json!({"Task": {"Templates": []}}), true),
        (json!({"Meta": {"a": "b"}}), false),
        (json!({"Datacenters": ["dc2"]}), false),
        (constraint("${node.unique.name}", "=", "b"), false),
        (constraint("${attr.gpu}", "is_set", ""), false),
        (json!({"Group": {"EphemeralDisk": {"SizeMB": 500}}}), false),
        (json!({"Group": {"Networks": [{"DynamicPorts": [{"Label": "p"}]}]}}), false),
        (json!({"Task": memory(200)}), false),
        (json!({"Task": {"Name": "u"}}), false),
        (json!({"Task": {"Env": {"A": "b"}}}), false),
        (json!({"Task": {"Config": {"command": "x"}}}), false),
        (json!({"Task": {"Templates": [{"DestPath": "x", "EmbeddedTmpl": "x"}]}}), false),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.start("web", json!({}));
        cluster.node("b", json!({"Datacenter": "dc2", "Attributes": {"gpu": "1"}}));
        let old = cluster.alloc("web.g[0]").id;
        cluster.run("web", change.clone());
        let new = cluster.alloc("web.g[0]");
        assert_eq!((new.id == old, cluster.current("web")), (in_place, 1), "{change}");
        if !in_place {
            assert_eq!(new.previous_allocation, old);
            assert_eq!(cluster.why_stopped(old), "alloc is being updated due to job update");
        }
    }
}

#[test]
fn a_distinct_constraint_moves_only_those_that_break_it() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({"Count": 2}));
    cluster.node("b", json!({}));
    cluster.start("web", merged(json!({"Count": 2}), constraint("", "distinct_hosts", "true")));
    assert_eq!((&*cluster.nodes("web"), cluster.state.allocs(..).count()), ("a b", 3));
}

fn version(version: &str, count: u32, max_parallel: u32) -> Value {
    json!({"Count": count, "Meta": {"v": version}, "Update": {"MaxParallel": max_parallel}})
}

#[test]
fn an_update_rolls_by_max_parallel() {
    for (max_parallel, steps) in [(0, vec![5]), (1, vec![1, 2, 3, 4, 5]), (2, vec![2, 4, 5])] {
        let mut cluster = Cluster::of("a b");
        cluster.start("web", version("1", 5, max_parallel));
        cluster.submit("web", version("2", 5, max_parallel));
        for expected in steps {
            cluster.schedule();
            cluster.assert_settled("web");
            assert_eq!((cluster.current("web"), cluster.live("web").len()), (expected, 5));
            cluster.obey();
        }
    }
}

#[test]
fn a_failing_version_halts_its_update_until_the_next() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", version("good", 3, 1));
    cluster.run("web", version("bad", 3, 1));
    cluster.end("web.g[0]", ClientStatus::Failed);
    assert_eq!((cluster.current("web"), cluster.live("web").len()), (0, 2));
    cluster.wait(Span::mins(1));
    assert_eq!((cluster.current("web"), cluster.live("web").len()), (1, 3));

    cluster.end("web.g[0]", ClientStatus::Failed);
    cluster.run("web", version("mended", 3, 1));
    assert_eq!((cluster.current("web"), cluster.live("web").len()), (1, 3));
    cluster.settle();
    assert_eq!(cluster.current("web"), 3);
}

#[test]
fn an_update_reuses_its_own_room_and_stops_nothing_without_it() {
    let sized = |v, mb| merged(version(v, 3, 1), json!({"Task": memory(mb)}));
    let mut cluster = Cluster::of("a b");
    cluster.start("web", sized("1", 1000));
    cluster.start("web", sized("2", 1000));
    assert_eq!((cluster.current("web"), cluster.queued("web")), (2, 1));

    let before = cluster.live("web");
    cluster.start("web", sized("3", 1001));
    assert_eq!((cluster.live("web"), cluster.queued("web")), (before, 2));
}

#[test]
fn finished_batch_work_runs_again_only_in_a_new_version() {
    for kind in ["batch", "sysbatch"] {
        let mut cluster = Cluster::of("a");
        cluster.start("sum", json!({"Type": kind}));
        cluster.end("sum.g[0]", ClientStatus::Complete);
        cluster.start("sum", json!({"Type": kind}));
        assert_eq!(cluster.names("sum"), "");
        cluster.start("sum", json!({"Type": kind, "Priority": 60}));
        cluster.end("sum.g[0]", ClientStatus::Complete);
        cluster.stop("sum", true);
        cluster.start("sum", json!({"Type": kind, "Priority": 60}));
        assert_eq!(cluster.names("sum"), "sum.g[0]");
    }
}

#[test]
fn a_batch_job_with_a_lower_count_runs_its_first_slots_and_not_one_that_had_failed() {
    let never = json!({"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}});
    let of_count = |count: u32| json!({"Type": "batch", "Count": count, "Group": never});
    let mut cluster = Cluster::of("a");
    cluster.start("sum", of_count(2));
    cluster.end("sum.g[0]", ClientStatus::Complete);
    cluster.end("sum.g[1]", ClientStatus::Failed);
    cluster.start("sum", of_count(1));
    assert_eq!(cluster.names("sum"), "sum.g[0]");
    cluster.end("sum.g[0]", ClientStatus::Complete);
    assert_eq!(cluster.state.job_outcome(&key("sum")), Some(drover_model::RunOutcome::Complete));
}

#[test]
fn quick_updates_stay_with_a_sticky_disk_while_the_first_version_is_still_stopping() {
    for scarce in [static_port(80), json!({"Task": memory(600)})] {
        let sticky = merged(scarce, json!({"Group": {"EphemeralDisk": {"Sticky": true}}}));
        let mut cluster = Cluster::of("a");
        cluster.start("web", sticky.clone());
        cluster.node("b", json!({}));
        for version in ["1", "2", "3"] {
            cluster.run("web", merged(sticky.clone(), json!({"Meta": {"v": version}})));
            assert_eq!((&*cluster.nodes("web"), cluster.current("web")), ("a", 1), "{version}");
        }
        // Other jobs still find the room taken.
        cluster.run("other", sticky);
        assert_eq!(cluster.nodes("other"), "b");
    }
}
