use ClientStatus::{Complete, Failed, Lost, Pending, Running};

use super::*;

#[test]
fn a_report_changes_the_clients_part_and_gives_it_nothing_to_fetch() {
    let mut world = World::new();
    let before = world.alloc(1);
    let tasks = [("t".to_owned(), TaskState::default())].into();
    let healthy = Some(Health { healthy: Some(true), ..Health::default() });
    let update =
        AllocReport { task_states: tasks, deployment_status: healthy, ..report_of(1, Running) };
    let index = world.apply(Command::ReportAllocs(vec![update.clone()])).index;
    let after = world.alloc(1);
    assert_eq!(after.task_states, update.task_states);
    assert_eq!((after.modify_index, after.alloc_modify_index), (index, before.alloc_modify_index));

    world.apply(report(1, Running));
    assert_eq!(world.alloc(1).healthy(), Some(true), "a report without a verdict keeps the last");
}

#[test]
fn a_report_that_cannot_be_used_is_skipped_and_the_others_apply() {
    let mut world = World::new();
    for alloc in 2..=3 {
        world.commit(world.placing("web", alloc, 2));
    }
    world.apply(report(2, Failed));
    let unknown = report_of(9, Running);
    let foreign = AllocReport { node_id: id(2), ..report_of(1, Failed) };
    let late = report_of(2, Running);
    world.apply(Command::ReportAllocs(vec![unknown, foreign, late, report_of(3, Running)]));
    assert_eq!([1, 2, 3].map(|n| world.alloc(n).client_status), [Running, Failed, Running]);
    assert!(world.state.alloc(id(9)).is_none());
}

#[test]
fn an_allocation_that_ends_while_wanted_is_evaluated() {
    let never = json!({"TaskGroups": [{"Name": "g", "ReschedulePolicy": {"Attempts": 0}}]});
    let nothing: fn(&mut World) = |_| {};
    let cases: [(_, fn(&mut World), _, _); 11] = [
        (json!({}), nothing, Failed, true),
        (json!({}), nothing, Complete, true),
        (json!({}), nothing, Running, false),
        (json!({"Type": "system"}), nothing, Complete, true),
        (json!({"Type": "batch"}), nothing, Failed, true),
        (json!({"Type": "batch"}), nothing, Complete, false),
        (never, nothing, Failed, false),
        (json!({}), |world| drop(world.apply(report(2, Failed))), Failed, false),
        (json!({}), |world| drop(world.apply(stop("job", false))), Complete, false),
        (json!({}), |world| world.commit(world.stopping("job", 2, false)), Complete, false),
        (json!({}), |world| world.commit(world.stopping("job", 2, false)), Failed, false),
    ];
    for (case, (job, first, status, evaluated)) in cases.into_iter().enumerate() {
        let mut world = World::new();
        world.run("job", job, 2, 1);
        first(&mut world);
        let expected = Vec::from_iter(evaluated.then_some("job alloc-failure"));
        assert_eq!(world.evals(report(2, status)), expected, "case {case}");
    }
}

#[test]
fn failures_in_one_batch_share_an_evaluation_for_each_job() {
    let mut world = World::new();
    world.add_namespace("team");
    world.commit(world.placing("web", 2, 2));
    world.run("web@team", json!({}), 3, 2);
    let failures = Command::ReportAllocs([1, 2, 3].map(|n| report_of(n, Failed)).into());
    assert_eq!(world.evals(failures), ["web alloc-failure", "web@team alloc-failure"]);
}

#[test]
fn a_healthy_allocation_moves_a_rolling_update_on() {
    let healthy = |alloc| {
        let deployment_status = Some(Health { healthy: Some(true), ..Health::default() });
        Command::ReportAllocs(vec![AllocReport { deployment_status, ..report_of(alloc, Running) }])
    };
    let mut world = World::new();
    assert_eq!(world.evals(healthy(1)), NONE);
    world.run("web", json!({"Priority": 60}), 2, 2);
    assert_eq!(world.evals(healthy(2)), ["web rolling-update"]);
    assert_eq!(world.evals(healthy(2)), NONE);
}

#[test]
fn a_migration_is_marked_and_evaluated_together() {
    let mut world = World::new();
    let (allocs, trigger) = (vec![id(9), id(1)], Trigger::AllocStop);
    let command = Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: true };
    assert_eq!(world.evals(command), ["web alloc-stop"]);
    let asked = world.alloc(1).desired_transition;
    assert!(asked.migrate && asked.no_shutdown_delay);
}

#[test]
fn a_drain_that_was_cancelled_since_its_review_moves_nothing() {
    let mut world = World::new();
    world.apply(drain(1, Span(-1)));
    world.apply(end_drain(1, true));
    let (allocs, trigger) = (vec![id(1)], Trigger::NodeDrain);
    let command = Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false };
    assert_eq!(world.evals(command), NONE);
    assert!(!world.alloc(1).desired_transition.migrate);
}

#[test]
fn a_replacement_stops_and_links_its_predecessor_which_holds_its_room_until_it_ends() {
    let mut world = World::new();
    let mut plan = world.placing("web", 2, 2);
    plan.placements[0].alloc.previous_allocation = id(1);
    plan.placements[0].replaces = world.stopping("web", 1, false).stops.pop();
    world.commit(plan);

    let (old, new, index) = (world.alloc(1), world.alloc(2), world.state.index());
    assert_eq!((old.desired_status, old.client_status), (DesiredStatus::Stop, Running));
    assert_eq!((old.next_allocation, old.alloc_modify_index), (new.id, index));
    assert_eq!((new.client_status, new.create_index), (Pending, index));
    assert_eq!(world.state.usage(id(1)).unwrap().allocs, 1);
    world.apply(report(1, Complete));
    assert_eq!(**world.state.usage(id(1)).unwrap(), Usage::default());
}

#[test]
fn a_plan_that_was_overtaken_is_void_and_the_next_is_not() {
    let mut world = World::new();
    world.apply(register("other", json!({})));
    world.apply(Command::ExpireNode(id(1)));
    let stops = world.stopping("web", 1, true).stops;
    let plan = Plan { stops, ..world.placing("web", 2, 2) };

    for overtaker in [
        register("web", json!({"Priority": 60})),
        stop("web", true),
        set_status(1, NodeStatus::Ready),
        Command::ExpireNode(id(2)),
        Command::DeregisterNodes(vec![id(2)]),
        set_eligibility(2, Eligibility::Ineligible),
        drain(2, Span::ZERO),
    ] {
        let mut world = world.clone();
        world.apply(overtaker.clone());
        let applied = world.apply(Command::ApplyPlans(vec![plan.clone(), world.plan("other")]));
        assert_eq!(applied.void_plans, [0], "{overtaker:?}");
        assert!(!world.alloc(1).is_terminal() && world.state.alloc(id(2)).is_none());
        assert!(world.state.eval(plan.evals[0].id).unwrap().is_open());
        assert_eq!(world.state.open_job_evals(&key("other")).count(), 0);
    }
    world.commit(plan);
    assert_eq!([1, 2].map(|n| world.alloc(n).client_status), [Lost, Pending]);
}

#[test]
fn a_plan_that_no_longer_fits_is_void_from_version_2() {
    let small = json!({"NodeResources": {"Memory": {"MemoryMB": 128}}});
    for (version, void_plans) in [(EntryVersion::V1, vec![]), (EntryVersion::V2, vec![1])] {
        let mut world = World::new();
        world.state.position.version = version;
        world.apply(Command::RegisterNode(node(1, small.clone())));
        // The node has room for one more, and then only for a plan that stops another.
        let stops = world.stopping("web", 1, false).stops;
        let replacing = Plan { stops, ..world.placing("web", 4, 1) };
        let plans = vec![world.placing("web", 2, 1), world.placing("web", 3, 1), replacing];
        assert_eq!(world.apply(Command::ApplyPlans(plans)).void_plans, void_plans);
    }
}

#[test]
fn the_first_report_of_an_unknown_allocation_has_it_fetched_again_from_version_2() {
    let absences: [fn(&State) -> Vec<Command>; 2] = [
        |_| vec![Command::ExpireNode(id(2))],
        |state| {
            use crate::RestoreStep::{Begin, Finish, Rows};
            let steps = [Begin { index: state.index() }, Rows(state.rows().collect()), Finish];
            steps.map(Command::Restore).into()
        },
    ];
    for absence in absences {
        for (version, expected) in [(EntryVersion::V1, false), (EntryVersion::V2, true)] {
            let mut world = World::new();
            let group = json!({"Name": "g", "Count": 1, "Disconnect": {"LostAfter": 1}});
            world.run("api", json!({"TaskGroups": [group]}), 2, 2);
            world.state.position.version = version;
            for command in absence(&world.state) {
                world.state.apply_next(proposal(world.state.index(), command)).unwrap();
            }
            let mut is_fetched = || {
                let index = world.apply(report(2, ClientStatus::Running)).index;
                world.state.alloc(id(2)).unwrap().alloc_modify_index == index
            };
            assert_eq!([is_fetched(), is_fetched()], [expected, false]);
        }
    }
}

#[test]
fn a_plan_is_void_if_the_batch_work_that_it_stops_has_finished_since() {
    for (version, expected) in [(EntryVersion::V1, false), (EntryVersion::V2, true)] {
        let mut world = World::new();
        world.run("once", json!({"Type": "batch"}), 2, 2);
        world.state.position.version = version;
        world.apply(Command::EvaluateJob { job: key("once"), force_reschedule: false });
        let mut plan = world.stopping("once", 2, false);
        plan.evals[0].snapshot_index = world.state.index();
        world.apply(report(2, ClientStatus::Complete));
        let is_void = !world.apply(Command::ApplyPlans(vec![plan])).void_plans.is_empty();
        assert_eq!(is_void, expected, "{version}");
    }
}

#[test]
fn a_client_that_runs_what_has_failed_is_told_once_and_the_failure_stands() {
    let mut world = World::new();
    world.apply(report(1, Failed));
    let told = world.apply(report(1, Running)).index;
    world.apply(report(1, Running));
    world.apply(report(1, Complete));
    let alloc = world.alloc(1);
    assert_eq!((alloc.client_status, alloc.alloc_modify_index), (Failed, told));
}
