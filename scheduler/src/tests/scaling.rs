//! Which allocations stop when a group has too many.

use drover_storage::DeploymentAction::{Fail, Promote};
use drover_storage::DrainChange;

use super::deployment::release;
use super::*;

#[test]
fn scaling_down_stops_what_is_of_least_use() {
    let troubles: [Event; 3] = [
        |_| {},
        // Their replacements are pending.
        |c| c.wait(Span::secs(30)),
        |c| {
            c.wait(Span::secs(30));
            for name in ["web.g[0]", "web.g[1]"] {
                let health = json!({"Healthy": false});
                let report = json!({"ID": c.alloc(name).id, "ClientStatus": "running", "DeploymentStatus": health});
                c.apply(Command::ReportAllocs(vec![from_json(report).unwrap()]));
            }
        },
    ];
    for trouble in troubles {
        let mut cluster = Cluster::of("a b");
        cluster.start("web", json!({"Count": 4}));
        let healthy = ["web.g[2]", "web.g[3]"].map(|name| cluster.alloc(name).id);
        cluster.end("web.g[0]", ClientStatus::Failed);
        cluster.end("web.g[1]", ClientStatus::Failed);
        trouble(&mut cluster);
        cluster.start("web", json!({"Count": 2}));
        cluster.wait(Span::hours(1));
        cluster.assert_settled("web");
        assert_eq!(Vec::from_iter(cluster.live("web").iter().map(|alloc| alloc.id)), healthy);

        cluster.start("web", json!({"Count": 3}));
        assert_eq!(cluster.names("web"), "web.g[0] web.g[2] web.g[3]");
    }
}

#[test]
fn a_lower_count_takes_effect_when_the_canaries_are_promoted() {
    let endings: [(bool, Event, &str); 5] = [
        (false, |c| c.steer(Promote(None)).unwrap(), "1 1 1 1"),
        (false, |c| c.steer(Fail).unwrap(), "0 0 0 0 0 0"),
        (true, |c| c.steer(Fail).unwrap(), "0 0 0 0 0 0"),
        (false, |c| c.set_status("a", NodeStatus::Down), "0 0 0 0 0 0 1c"),
        (
            false,
            |c| c.start("web", merged(release(1, json!({"Canary": 1})), json!({"Count": 0}))),
            "",
        ),
    ];
    for (revert, ending, expected) in endings {
        let version = |v, count| {
            merged(release(v, json!({"Canary": 1, "AutoRevert": revert})), json!({"Count": count}))
        };
        let mut cluster = Cluster::of("a");
        cluster.start("web", version(0, 6));
        cluster.node("b", json!({}));
        cluster.start("web", version(1, 4));
        assert_eq!(cluster.releases(), "0 0 0 0 0 0 1c");
        ending(&mut cluster);
        cluster.settle();
        cluster.assert_settled("web");
        assert_eq!(cluster.releases(), expected);
    }
}

#[test]
fn a_cancelled_hand_over_does_not_stand_in_for_another_slot() {
    let mut cluster = Cluster::of("a b");
    let job = json!({"Count": 2, "Task": memory(600), "Meta": {"drover_migrate": "start-first"}});
    cluster.start("web", job);
    let [first, second] = ["web.g[0]", "web.g[1]"].map(|name| cluster.alloc(name));
    cluster.node("c", json!({}));
    cluster.drain(&first.node_name, json!({}));
    cluster.review_drains();
    cluster.schedule();
    cluster.set_status(&second.node_name, NodeStatus::Down);
    cluster.schedule();
    assert_eq!((&*cluster.names("web"), cluster.queued("web")), ("web.g[0] web.g[0]", 1));

    cluster.apply(Command::SetDrain(DrainChange { node: first.node_id, ..Default::default() }));
    cluster.settle();
    assert_eq!(cluster.names("web"), "web.g[0] web.g[1]");
    assert_eq!(cluster.alloc("web.g[0]").id, first.id);
}
