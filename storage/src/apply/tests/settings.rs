use super::*;

#[test]
fn a_namespace_goes_only_once_its_jobs_are_dead() {
    let mut world = World::new();
    ["spare", "team"].into_iter().for_each(|name| world.add_namespace(name));
    world.apply(register("web@team", json!({})));
    let delete = |name: &str| Command::DeleteNamespaces(vec!["spare".into(), name.into()]);
    for (name, refusal) in [
        ("default", Refusal::NamespaceIsDefault),
        ("none", Refusal::NamespaceNotFound),
        ("team", Refusal::NamespaceInUse(key("web@team"))),
    ] {
        assert_eq!(world.try_apply(delete(name)), Err(refusal));
    }
    world.apply(stop("web@team", false));
    world.apply(delete("team"));
    assert_eq!(Vec::from_iter(world.state.namespaces().map(|n| &*n.name)), ["default"]);
}

#[test]
fn the_scheduler_configuration_is_checked_and_set() {
    let mut world = World::new();
    let config = SchedulerConfig { reject_job_registration: true, ..SchedulerConfig::default() };
    let set = |index| Command::SetSchedulerConfig { config: config.clone(), enforce_index: index };
    let first = world.apply(set(Some(0))).index;
    assert_eq!(world.try_apply(set(Some(0))), Err(Refusal::ConfigChanged));
    let second = world.apply(set(Some(first))).index;
    let stored = world.state.scheduler_config();
    assert_eq!((stored.create_index, stored.modify_index), (first, second));
}
