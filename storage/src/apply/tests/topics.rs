//! That no change goes unnoticed is checked everywhere. These check that few are woken.

use drover_model::{ClientStatus, Eligibility};

use super::{World, instance, report, set_eligibility};
use crate::Topic::*;
use crate::testing::{id, key};
use crate::{Command, Position, State};

#[test]
fn a_change_wakes_only_its_own_readers() {
    let mut world = World::new();
    world.commit(world.placing("web", 2, 2));
    let cases = [
        (
            report(2, ClientStatus::Running),
            vec![Allocs, Alloc(id(2)), NodeAllocs(id(2)), Jobs, Job(key("web"))],
        ),
        (set_eligibility(1, Eligibility::Ineligible), vec![Nodes, Node(id(1))]),
        (
            Command::RegisterServices(vec![instance("http", 1)]),
            vec![Services, Service("default".into(), "http".into())],
        ),
    ];
    for (command, topics) in cases {
        let untouched = world.state.index_of(&NodeAllocs(id(1)));
        world.apply(command);
        assert_eq!(world.woken, topics.into_iter().collect());
        assert_eq!(world.state.index_of(&NodeAllocs(id(1))), untouched);
    }
}

#[test]
fn a_node_is_woken_by_new_orders_and_not_by_its_own_reports() {
    let mut world = World::new();
    for (command, wakes) in [
        (Command::ApplyPlans(vec![world.placing("web", 2, 1)]), true),
        (report(1, ClientStatus::Running), false),
        (Command::ApplyPlans(vec![world.stopping("web", 1, false)]), true),
        (report(1, ClientStatus::Complete), false),
    ] {
        world.apply(command.clone());
        assert_eq!(world.woken.contains(&Assignments(id(1))), wakes, "{command:?}");
    }
}

#[test]
fn capacity_changes_when_there_may_be_more_room() {
    let mut world = World::new();
    for (command, frees) in [
        (Command::ApplyPlans(vec![world.placing("web", 2, 2)]), false),
        (Command::ApplyPlans(vec![world.stopping("web", 1, false)]), false),
        (report(1, ClientStatus::Complete), true),
        (set_eligibility(1, Eligibility::Ineligible), false),
        (set_eligibility(1, Eligibility::Eligible), true),
        (Command::ExpireNode(id(1)), false),
    ] {
        world.apply(command.clone());
        assert_eq!(world.woken.contains(&Capacity), frees, "{command:?}");
    }
}

#[test]
fn an_index_is_never_zero() {
    assert_eq!(State::at(Position::default()).index_of(&NodeAllocs(id(1))), 1);
}
