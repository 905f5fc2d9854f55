use Eligibility::{Eligible, Ineligible};
use NodeStatus::{Down, Initializing, Ready};

use super::*;

fn messages(node: &Node) -> Vec<&str> {
    node.events.iter().map(|event| &*event.message).collect()
}

fn describe(number: u64, changes: Value) -> Command {
    Command::RegisterNode(node(number, changes))
}

#[test]
fn a_known_node_keeps_what_the_servers_decided() {
    let mut world = World::new();
    world.apply(drain(1, Span::hours(1)));
    world.apply(Command::ExpireNode(id(1)));
    let before = world.node(1);

    let index = world.apply(describe(1, json!({"HTTPAddr": "10.0.0.9:4646"}))).index;
    let moved =
        Node { http_addr: "10.0.0.9:4646".into(), modify_index: index, ..(*before).clone() };
    assert_eq!(*world.node(1), moved);
    assert_eq!(world.state.node_allocs(id(1)).count(), 1);

    let impostor = describe(1, json!({"SecretID": id::<NodeSecret>(9)}));
    assert_eq!(world.try_apply(impostor), Err(Refusal::NodeSecretMismatch));
}

#[test]
fn a_new_node_brings_no_history_of_its_own() {
    let mut world = World::new();
    let claims = json!({"Events": [{"Message": "made up"}], "DrainStrategy": {}, "CreateIndex": 1});
    let index = world.apply(describe(3, claims)).index;
    let node = world.node(3);
    assert_eq!(messages(&node), ["Node registered"]);
    assert_eq!((node.drain_strategy, node.create_index), (None, index));
}

#[test]
fn a_change_to_a_node_evaluates_its_jobs_and_the_system_jobs_that_reach_it() {
    let mut world = World::new();
    world.add_namespace("team");
    world.commit(world.placing("web", 2, 1));
    world.run("web@team", json!({}), 3, 1);
    world.run("elsewhere", json!({}), 4, 2);
    world.run("logs", json!({"Type": "system"}), 5, 1);
    world.run("finished", json!({"Type": "batch"}), 6, 1);
    world.apply(report(6, ClientStatus::Complete));
    world.apply(register("unplaced", json!({"Type": "system"})));
    world.apply(register("far", json!({"Type": "system", "Datacenters": ["dc2"]})));
    world.apply(register("stopped", json!({"Type": "system"})));
    world.apply(stop("stopped", false));

    let system = &["logs", "unplaced"][..];
    let all = &["logs", "unplaced", "web", "web@team"][..];
    let free_disk = json!({"kernel.name": "linux", "unique.storage.bytesfree": "7"});
    let cases = [
        (vec![Command::ExpireNode(id(1))], all),
        (vec![set_status(1, Down)], all),
        (vec![set_status(1, Down), set_status(1, Ready)], all),
        (vec![set_status(1, Ready)], &[]),
        (vec![set_status(1, Initializing)], &[]),
        (vec![Command::DeregisterNodes(vec![id(1), id(1)])], all),
        (vec![Command::EvaluateNode(id(1))], all),
        (vec![set_eligibility(1, Ineligible)], &[]),
        (vec![set_eligibility(1, Ineligible), set_eligibility(1, Eligible)], all),
        (vec![drain(1, Span::ZERO)], &[]),
        (vec![drain(1, Span::ZERO), end_drain(1, false)], &[]),
        (vec![drain(1, Span::ZERO), end_drain(1, true)], all),
        (vec![drain(1, Span::ZERO), set_status(1, Down), end_drain(1, true)], all),
        (vec![describe(1, json!({}))], &[]),
        (vec![describe(1, json!({"Attributes": free_disk}))], &[]),
        (vec![describe(1, json!({"Meta": {"rack": "a"}}))], all),
        (vec![describe(3, json!({}))], system),
        (vec![describe(3, json!({"Status": "initializing"}))], &[]),
        (vec![describe(3, json!({"Status": "initializing"})), set_status(3, Ready)], system),
    ];
    for (commands, jobs) in cases {
        let mut world = world.clone();
        let mut each: Vec<_> = commands.iter().map(|c| world.evals(c.clone())).collect();
        let expected: Vec<_> = jobs.iter().map(|job| format!("{job} node-update")).collect();
        assert_eq!(each.pop().unwrap(), expected, "{commands:?}");
    }
}

#[test]
fn evaluations_of_one_job_merge_within_a_command_and_follow_from_its_seed() {
    let mut world = World::new();
    world.commit(world.placing("web", 2, 2));
    world.run("api", json!({}), 3, 2);
    let remove = Command::DeregisterNodes(vec![id(1), id(2)]);
    let applied = world.clone().apply(remove.clone());
    assert_eq!(applied, world.clone().apply(remove.clone()));
    assert_ne!(applied.evals[0].to_string()[..8], applied.evals[1].to_string()[..8]);
    assert_eq!(world.evals(remove), ["api node-update", "web node-update"]);
    assert_eq!(world.state.node_count(), 0);
}

#[test]
fn an_unknown_node_refuses_the_whole_command() {
    let mut world = World::new();
    let events = [1, 9].map(|node| (id(node), vec![NodeEvent::default()]));
    for command in [
        set_status(9, Ready),
        Command::ExpireNode(id(9)),
        Command::DeregisterNodes(vec![id(1), id(9)]),
        drain(9, Span::ZERO),
        Command::FinishDrain { node: id(9), started_at: Time::default(), deadline_reached: false },
        set_eligibility(9, Eligible),
        Command::EvaluateNode(id(9)),
        Command::RecordNodeEvents(events.into()),
    ] {
        assert_eq!(world.try_apply(command), Err(Refusal::NodeNotFound));
    }
}

#[test]
fn each_change_has_its_event_and_a_repeat_writes_nothing() {
    let mut world = World::new();
    for (command, message) in [
        (Command::ExpireNode(id(2)), "Node heartbeat missed"),
        (set_status(2, Ready), "Node reregistered by heartbeat"),
        (set_eligibility(2, Ineligible), "Node marked as ineligible for scheduling"),
        (set_eligibility(2, Eligible), "Node marked as eligible for scheduling"),
    ] {
        let index = world.apply(command.clone()).index;
        let event = world.node(2).events.last().cloned().unwrap();
        assert_eq!((&*event.subsystem, &*event.message), ("Cluster", message));
        assert_eq!(event.create_index, index);
        world.apply(command);
        assert_eq!(world.woken, [].into(), "{message}");
    }
}

#[test]
fn a_node_keeps_its_latest_events() {
    let mut world = World::new();
    let numbered = (0..25).map(|n| NodeEvent { message: n.to_string(), ..NodeEvent::default() });
    world.apply(Command::RecordNodeEvents([(id(1), numbered.collect())].into()));
    assert_eq!(messages(&world.node(1)).join(" "), "15 16 17 18 19 20 21 22 23 24");
}

#[test]
fn an_updated_drain_keeps_its_start_and_counts_its_deadline_from_now() {
    let mut world = World::new();
    world.apply(drain(1, Span::ZERO));
    let first = world.node(1).drain_strategy.unwrap();
    assert_eq!(first.forced_at(), None);
    assert_eq!(world.try_apply(set_eligibility(1, Eligible)), Err(Refusal::NodeIsDraining));

    // Each command comes a second after the one before.
    world.apply(drain(1, Span::secs(60)));
    let updated = world.node(1).drain_strategy.unwrap();
    assert_eq!(updated.started_at, first.started_at);
    assert_eq!(updated.forced_at(), Some(first.started_at.0 + Span::secs(62)));

    world.apply(end_drain(1, false));
    let node = world.node(1);
    assert_eq!(
        messages(&node)[1..],
        ["Node drain strategy set", "Node drain strategy updated", "Node drain disabled"]
    );
    let record = node.last_drain.as_ref().unwrap();
    assert_eq!((record.status, record.started_at), (DrainStatus::Canceled, first.started_at));
    assert_eq!((node.drain_strategy, node.scheduling_eligibility), (None, Ineligible));
}

#[test]
fn only_the_drain_that_was_reviewed_is_finished() {
    let mut world = World::new();
    let start = |world: &mut World| {
        world.apply(end_drain(1, false));
        world.apply(drain(1, Span(-1)));
        let started_at = world.node(1).drain_strategy.unwrap().started_at;
        Command::FinishDrain { node: id(1), started_at, deadline_reached: true }
    };
    let [finish_first, finish_second] = [start(&mut world), start(&mut world)];
    world.apply(finish_first);
    assert_eq!(world.state.draining_nodes().count(), 1);

    world.apply(finish_second);
    let node = world.node(1);
    let event = node.events.last().unwrap();
    assert_eq!(event.message, "Node drain complete");
    assert_eq!(event.details["deadline_reached"], "true");
    assert_eq!(node.last_drain.as_ref().unwrap().status, DrainStatus::Complete);
    assert_eq!((node.drain_strategy, node.scheduling_eligibility), (None, Ineligible));
}
