use drover_storage::DeploymentAction::{Fail, Promote};

use super::deployment::{release, updating};
use super::*;

#[test]
fn canaries_run_beside_the_old_version_until_they_are_promoted() {
    for (canaries, trial, promoted) in [
        (1, "0 0 0 1c", "0 1 1"),
        (3, "0 0 0 1c 1c 1c", "1 1 1"),
        (4, "0 0 0 1c 1c 1c 1c", "1 1 1"),
    ] {
        let mut cluster = updating(json!({"Canary": canaries}));
        let refusal = cluster.steer(Promote(None)).unwrap_err();
        assert_eq!(refusal, format!("Task group \"g\" has 0/{canaries} healthy allocations"));
        cluster.settle();
        cluster.wait(Span::hours(9));
        cluster.assert_settled("web");
        assert_eq!(cluster.releases(), trial);
        let waiting = "Deployment is running but requires manual promotion";
        assert_eq!(cluster.deployment().status_description, waiting);

        let canary = cluster.deployment().task_groups["g"].placed_canaries[0];
        let fetched = cluster.state.alloc(canary).unwrap().alloc_modify_index;
        cluster.steer(Promote(None)).unwrap();
        assert_eq!(cluster.releases(), promoted);
        assert!(cluster.state.alloc(canary).unwrap().alloc_modify_index > fetched);
        cluster.settle();
        assert_eq!(cluster.names("web"), "web.g[0] web.g[1] web.g[2]");
        assert_eq!(cluster.deployment().status, DeploymentStatus::Successful);
    }
}

#[test]
fn only_a_restart_needs_canaries() {
    let update = json!({"Canary": 1});
    let mut cluster = Cluster::of("a");
    for job in [json!({}), json!({"Count": 4})] {
        cluster.start("web", merged(release(0, update.clone()), job));
        let deployment = cluster.deployment();
        assert_eq!(deployment.task_groups["g"].placed_canaries, []);
        assert_eq!(deployment.status, DeploymentStatus::Successful);
    }
}

#[test]
fn groups_are_promoted_by_name_or_together_by_themselves() {
    let two_groups = |version, automatic: [bool; 2]| {
        let group = |name, automatic| {
            let task = json!({"Name": "t", "Driver": "raw_exec", "Resources": {"MemoryMB": 10}});
            json!({"Name": name, "Tasks": [task], "Update": {"Canary": 1, "AutoPromote": automatic}})
        };
        let groups = json!([group("g", automatic[0]), group("h", automatic[1])]);
        merged(release(version, json!({})), json!({"TaskGroups": groups}))
    };
    for (automatic, expected) in [([true, true], "1 1"), ([true, false], "0 0 1c 1c")] {
        let mut cluster = Cluster::of("a");
        cluster.start("web", two_groups(0, automatic));
        cluster.start("web", two_groups(1, automatic));
        assert_eq!(cluster.releases(), expected);
    }
    let mut cluster = Cluster::of("a");
    cluster.start("web", two_groups(0, [false; 2]));
    cluster.start("web", two_groups(1, [false; 2]));
    let named = || Promote(Some(vec!["h".into()]));
    cluster.steer(named()).unwrap();
    assert_eq!(cluster.names("web"), "web.g[0] web.g[0] web.h[0]");
    assert_eq!(cluster.steer(named()).unwrap_err(), "no canaries to promote");
}

#[test]
fn the_new_version_stays_within_its_canaries_whatever_happens() {
    let events: [(Event, &str); 8] = [
        (|c| c.live("web").iter().for_each(|a| c.report(a.id, ClientStatus::Complete)), "0 0 0 1c"),
        (|c| ["a", "b"].iter().for_each(|n| c.set_status(n, NodeStatus::Down)), "0 0 0 1c"),
        (|c| ["a", "c"].iter().for_each(|n| c.drain(n, json!({}))), "0 0 0 1c"),
        (|c| c.live("web").iter().for_each(|a| c.report(a.id, ClientStatus::Failed)), "0 0 0 1c"),
        (|c| c.steer(Fail).unwrap(), "0 0 0"),
        (|c| _ = c.submit("web", release(2, json!({"Canary": 1}))), "0 0 0 2c"),
        (|c| _ = c.submit("web", release(0, json!({"Canary": 1}))), "0 0 0"),
        (
            |c| _ = c.submit("web", merged(release(1, json!({"Canary": 1})), json!({"Count": 5}))),
            "0 0 0 0 0 1c",
        ),
    ];
    for (event, expected) in events {
        let mut cluster = updating(json!({"Canary": 1}));
        cluster.settle();
        cluster.wait(Span::hours(1));
        event(&mut cluster);
        cluster.schedule();
        cluster.wait(Span::mins(1));
        cluster.settle();
        cluster.assert_settled("web");
        assert_eq!(cluster.releases(), expected);
    }
}

#[test]
fn a_system_job_tries_a_percentage_of_its_nodes() {
    let system = |version| {
        merged(release(version, json!({"Canary": 40})), json!({"Type": "system", "Count": 1}))
    };
    let mut cluster = Cluster::of("a b c d");
    cluster.start("web", system(0));
    cluster.run("web", system(1));
    assert_eq!(cluster.releases(), "0 0 0 1c");
    cluster.node("e", json!({}));
    cluster.settle();
    cluster.assert_settled("web");
    assert_eq!(cluster.releases(), "0 0 0 1c 1c");
    cluster.steer(Promote(None)).unwrap();
    cluster.settle();
    assert_eq!((&*cluster.releases(), cluster.progress()), ("1 1 1 1 1", [5, 5, 5, 0]));
    assert_eq!(cluster.deployment().status, DeploymentStatus::Successful);
}

#[test]
fn an_automatic_revert_waits_for_no_promotion() {
    for (kind, count, canary) in [("service", 3, 1), ("system", 1, 30)] {
        let version = |v| {
            let update = json!({"Canary": canary, "AutoRevert": true, "MaxParallel": 1});
            merged(release(v, update), json!({"Type": kind, "Count": count}))
        };
        let mut cluster = Cluster::of("a b c");
        cluster.start("web", version(0));
        cluster.start("web", version(1));
        cluster.steer(Promote(None)).unwrap();
        cluster.steer(Fail).unwrap();
        cluster.settle();
        assert_eq!(cluster.releases(), "0 0 0", "{kind}");
        assert_eq!(cluster.deployment().status, DeploymentStatus::Successful, "{kind}");

        // The next version has its canaries again.
        cluster.start("web", version(2));
        assert!(cluster.releases().ends_with("0 2c"), "{kind}");
    }
}
