use super::*;

fn chosen_job(world: &World, name: &str) -> Garbage {
    let index = world.state.job_record(&key(name)).unwrap().modify_index;
    Garbage { jobs: vec![(key(name), index)], ..Garbage::default() }
}

#[test]
fn what_is_alive_is_not_collected() {
    let mut world = World::new();
    let evals = world.apply(Command::ExpireNode(id(1))).evals;
    let (allocs, nodes) = (vec![id(1)], vec![id(1), id(2)]);
    world.apply(Command::Collect(Garbage { allocs, evals, nodes, ..chosen_job(&world, "web") }));
    assert_eq!(world.woken, [].into());
}

#[test]
fn a_job_takes_its_rows_with_it_unless_it_was_submitted_again() {
    let mut world = World::new();
    world.apply(stop("web", false));
    world.commit(world.stopping("web", 1, false));
    world.apply(report(1, ClientStatus::Complete));
    let garbage = Command::Collect(chosen_job(&world, "web"));

    let mut revived = world.clone();
    revived.apply(register("web", json!({})));
    revived.commit(revived.plan("web"));
    revived.apply(garbage.clone());
    assert!(revived.state.job(&key("web")).is_some());

    world.apply(garbage);
    assert_eq!(read(&world.state, &Topic::Job(key("web"))), "");
}

#[test]
fn a_collected_allocation_wakes_its_node_and_stays_in_the_summary() {
    let mut world = World::new();
    let evals = world.apply(Command::ExpireNode(id(1))).evals;
    world.commit(world.stopping("web", 1, true));
    let (allocs, nodes) = (vec![id(1)], vec![id(1)]);
    world.apply(Command::Collect(Garbage {
        allocs,
        evals: evals.clone(),
        nodes,
        ..Garbage::default()
    }));

    let state = &world.state;
    assert!(state.alloc(id(1)).is_none() && state.eval(evals[0]).is_none());
    assert!(state.node(id(1)).is_none() && state.usage(id(1)).is_none());
    assert_eq!(state.index_of(&Topic::NodeAllocs(id(1))), state.index());
    assert_eq!(state.job_summary(&key("web")).unwrap()["g"].lost, 1);
}
