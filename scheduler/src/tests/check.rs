use drover_storage::RejectionReason;

use super::*;
use crate::PlanCheck;

fn plan(cluster: &mut Cluster, id: &str, job: Value) -> Plan {
    let eval = cluster.submit(id, job);
    cluster.plan(eval)
}

#[test]
fn the_second_plan_for_the_same_room_loses_what_does_not_fit() {
    for (all_at_once, kept, room_for_third) in [(false, 1, false), (true, 0, true)] {
        let mut cluster = Cluster::of("a");
        let first = plan(&mut cluster, "first", json!({"Task": memory(500)}));
        let job = json!({"Count": 2, "Task": memory(400), "AllAtOnce": all_at_once});
        let second = plan(&mut cluster, "second", job);
        let third = plan(&mut cluster, "third", json!({"Task": memory(500)}));

        let mut check = PlanCheck::new(&cluster.state);
        assert_eq!(check.admit(first.clone()), (first, vec![]));
        let (second, rejections) = check.admit(second);
        assert_eq!((second.placements.len(), second.evals.len()), (kept, 0));
        let expected = format!("node {} has no room: memory", cluster.node_id("a"));
        assert_eq!(Vec::from_iter(rejections.iter().map(ToString::to_string)), [expected]);
        assert_eq!(check.admit(third).1.is_empty(), room_for_third);
    }
}

#[test]
fn an_update_for_a_node_that_has_closed_stops_nothing() {
    let events: [(Event, _); 2] = [
        (|c| c.drain("a", json!({})), RejectionReason::NodeClosed),
        (
            |c| drop(c.apply(Command::DeregisterNodes(vec![c.node_id("a")]))),
            RejectionReason::NodeRemoved,
        ),
    ];
    for (event, reason) in events {
        let mut cluster = Cluster::of("a");
        cluster.start("web", json!({}));
        let update = plan(&mut cluster, "web", json!({"Meta": {"v": "2"}}));
        event(&mut cluster);
        let (update, rejections) = PlanCheck::new(&cluster.state).admit(update);
        assert!(update.is_empty());
        assert_eq!(rejections[0].reason, reason);
    }
}

#[test]
fn the_room_that_a_plan_frees_is_for_that_plan_alone() {
    let mut cluster = Cluster::of("a");
    let early = plan(&mut cluster, "early", json!({"Task": memory(500)}));
    cluster.run("web", json!({"Task": memory(1000)}));
    let shrink = plan(&mut cluster, "web", json!({}));
    let mut check = PlanCheck::new(&cluster.state);
    assert_eq!(check.admit(shrink).1, []);
    assert_eq!(check.admit(early).1.len(), 1);
}
