use super::*;
use crate::{AclCommand, AclKey, Precondition};

fn last_drain(world: &World) -> Precondition {
    let updated_at = world.node(1).last_drain.as_ref().map(|it| it.updated_at).unwrap_or_default();
    Precondition::LastDrain { node: id(1), updated_at }
}

#[test]
fn a_guarded_change_to_a_node_is_refused_after_any_change_to_its_drain() {
    let mut world = World::new();
    let changes = [drain(1, Span::hours(1)), drain(1, Span::hours(2)), end_drain(1, false)];
    for change in changes {
        let seen = last_drain(&world);
        world.apply(set_status(1, NodeStatus::Ready));
        world.apply(Command::Guarded(seen.clone(), change.into()));
        for late in [end_drain(1, true), set_eligibility(1, Eligibility::Eligible)] {
            let outcome = world.try_apply(Command::Guarded(seen.clone(), late.into()));
            assert_eq!(outcome.unwrap_err(), Refusal::DrainChanged);
        }
    }
    assert_eq!(world.node(1).scheduling_eligibility, Eligibility::Ineligible);
}

#[test]
fn a_guarded_stop_spares_another_version_and_a_namesake() {
    let mut world = World::new();
    let guarded_stop = |world: &World| {
        let job_modify_index = world.state.job(&key("web")).unwrap().job_modify_index;
        let seen = Precondition::JobVersion { job: key("web"), job_modify_index };
        Command::Guarded(seen, stop("web", false).into())
    };
    let late = guarded_stop(&world);
    assert_eq!(late.since(), EntryVersion::V2);
    for change in
        [register("web", json!({"Priority": 60})), stop("web", true), register("web", json!({}))]
    {
        world.apply(change);
        assert_eq!(world.try_apply(late.clone()).unwrap_err(), Refusal::JobReplaced);
    }
    world.apply(guarded_stop(&world));
    assert!(world.state.job(&key("web")).unwrap().stop);
}

#[test]
fn a_guarded_policy_is_written_only_over_the_one_that_was_seen() {
    let mut world = World::new();
    let guarded = |modify_index, command: AclCommand| {
        let seen = Precondition::Acl { key: AclKey::Policy("ops".into()), modify_index };
        Command::Guarded(seen, Command::Acl(command).into())
    };
    let put =
        || AclCommand::PutPolicies(vec![from_json(json!({"source": {"Name": "ops"}})).unwrap()]);
    let delete = || AclCommand::DeletePolicies(vec!["ops".into()]);
    let index = |world: &World| world.state.acl().policy("ops").unwrap().source.modify_index;
    world.apply(guarded(0, put()));
    let first = index(&world);
    world.apply(guarded(first, put()));
    for late in [guarded(0, put()), guarded(first, put()), guarded(first, delete())] {
        assert_eq!(world.try_apply(late).unwrap_err(), Refusal::AclChanged);
    }
    let second = index(&world);
    world.apply(guarded(second, delete()));
    assert_eq!(world.try_apply(guarded(second, put())).unwrap_err(), Refusal::AclChanged);
}
