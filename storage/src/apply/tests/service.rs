use super::*;

type Ending = fn(&World) -> Command;

fn listed(world: &World) -> Vec<String> {
    world.state.services().map(|service| service.id.to_string()).collect()
}

fn announce(name: &str, alloc: u64) -> Command {
    Command::RegisterServices(vec![instance(name, alloc)])
}

#[test]
fn a_service_ends_with_its_allocation_and_is_refused_from_then_on() {
    let finished = Refusal::AllocFinished(id(1));
    let cases: [(Ending, _); 5] = [
        (|world| Command::ApplyPlans(vec![world.stopping("web", 1, false)]), &finished),
        (|world| Command::ApplyPlans(vec![world.stopping("web", 1, true)]), &finished),
        (|_| report(1, ClientStatus::Complete), &finished),
        (|_| report(1, ClientStatus::Failed), &finished),
        (|_| Command::DeregisterNodes(vec![id(1)]), &Refusal::NodeNotFound),
    ];
    for (end, refusal) in cases {
        let mut world = World::new();
        world.commit(world.placing("web", 2, 2));
        let all = vec![instance("admin", 1), instance("http", 1), instance("http", 2)];
        world.apply(Command::RegisterServices(all));
        world.apply(Command::ExpireNode(id(1)));
        world.apply(end(&world));
        assert_eq!(listed(&world), ["http-2"]);
        assert_eq!(world.try_apply(announce("http", 1)).as_ref(), Err(refusal));
    }
}

#[test]
fn a_service_outlives_all_that_leaves_its_allocation_running() {
    let mut world = World::new();
    world.apply(announce("http", 1));
    let (allocs, trigger) = (vec![id(1)], Trigger::NodeDrain);
    for command in [
        Command::ExpireNode(id(1)),
        Command::Collect(Garbage { nodes: vec![id(1)], allocs: vec![id(1)], ..Garbage::default() }),
        Command::RegisterNode(node(1, json!({}))),
        set_status(1, NodeStatus::Ready),
        drain(1, Span(-1)),
        Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false },
        stop("web", true),
    ] {
        world.apply(command.clone());
        assert_eq!(listed(&world), ["http-1"], "{command:?}");
    }
}

#[test]
fn a_registration_takes_its_place_from_its_allocation() {
    let mut world = World::new();
    let claimed = ServiceRegistration {
        namespace: "other".into(),
        job_id: "other".into(),
        node_id: id(2),
        ..instance("http", 1)
    };
    world.apply(Command::RegisterServices(vec![claimed]));
    let stored = world.state.services().next().unwrap();
    assert_eq!((&*stored.namespace, &*stored.job_id, stored.node_id), ("default", "web", id(1)));

    let orphan = Command::RegisterServices(vec![instance("admin", 1), instance("http", 9)]);
    assert_eq!(world.try_apply(orphan), Err(Refusal::AllocNotFound(id(9))));
}

#[test]
fn a_registration_is_repeated_changed_and_deleted() {
    let mut world = World::new();
    let created = world.apply(announce("http", 1)).index;
    world.apply(announce("http", 1));
    assert_eq!(world.woken, [].into());

    let renamed = ServiceRegistration { service_name: "www".into(), ..instance("http", 1) };
    let changed = world.apply(Command::RegisterServices(vec![renamed])).index;
    let stored: Vec<_> = world
        .state
        .services()
        .map(|s| (&*s.service_name, s.create_index, s.modify_index))
        .collect();
    assert_eq!(stored, [("www", created, changed)]);

    let delete = Command::DeregisterService { namespace: "default".into(), id: "http-1".into() };
    world.apply(delete.clone());
    assert_eq!(listed(&world), NONE);
    assert_eq!(world.try_apply(delete), Err(Refusal::ServiceNotFound));
}
