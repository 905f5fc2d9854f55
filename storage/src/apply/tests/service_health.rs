use ServiceHealth::*;

use super::*;
use crate::{EventType, HealthChange, Row};

fn group(meta: Value) -> Value {
    let service = json!({
        "Name": "http", "PortLabel": "p", "Provider": "nomad", "Checks": [{}], "Meta": meta,
        "CanaryTags": ["canary"],
    });
    json!({"TaskGroups": [{"Name": "g", "Count": 3, "Services": [service]}]})
}

fn checked(alloc: u64, health: Option<ServiceHealth>) -> ServiceRegistration {
    let id = format!("_nomad-task-{}-group-g-http-p", id::<AllocId>(alloc)).into();
    ServiceRegistration { id, health, port: alloc as i32, ..instance("http", alloc) }
}

impl World {
    /// The job `app`, with an allocation on node 2 for each health, numbered from 2.
    fn with_instances(healths: &[ServiceHealth]) -> Self {
        let mut world = Self::new();
        for (alloc, health) in (2..).zip(healths) {
            world.add_instance(alloc, Some(*health));
        }
        world
    }

    fn add_instance(&mut self, alloc: u64, health: Option<ServiceHealth>) {
        if self.state.job(&key("app")).is_none() {
            self.apply(register("app", group(json!({}))));
        }
        self.commit(self.placing("app", alloc, 2));
        self.apply(report(alloc, ClientStatus::Running));
        self.announce(alloc, health);
    }

    fn announce(&mut self, alloc: u64, health: Option<ServiceHealth>) {
        self.apply(Command::RegisterServices(vec![checked(alloc, health)]));
    }

    fn instance(&self, alloc: u64) -> Arc<ServiceRegistration> {
        self.state.service(&"default".into(), &checked(alloc, None).id).unwrap().clone()
    }

    fn listed(&self) -> Vec<i32> {
        self.state.listed_instances(&"default".into(), &"http".into()).map(|it| it.port).collect()
    }

    fn stop_app(&mut self, alloc: u64) {
        self.commit(self.stopping("app", alloc, false));
    }

    fn hold_time(&self, alloc: u64) -> Span {
        assert!(self.alloc(alloc).stop_held);
        self.state.hold_time(&self.alloc(alloc))
    }
}

#[test]
fn those_that_pass_are_handed_out_or_else_all() {
    let mut world = World::with_instances(&[Pending, Failing]);
    assert_eq!(world.listed(), [2, 3]);
    world.announce(2, Some(Passing));
    assert_eq!(world.listed(), [2]);
    world.add_instance(4, None);
    assert_eq!((world.instance(4).health, world.listed()), (Some(Pending), vec![2]));
    world.apply(Command::ExpireNode(id(2)));
    assert_eq!(world.listed(), [2]);
    world.apply(report(2, ClientStatus::Failed));
    assert_eq!(world.listed(), [3, 4]);
}

#[test]
fn events_follow_the_list() {
    let mut world = World::with_instances(&[Passing, Pending]);
    let event = |world: &World| Some(Row::Service(world.instance(3)).written_event(None)?.1);
    assert_eq!(event(&world), None);
    world.announce(3, Some(Passing));
    assert_eq!(event(&world), Some(EventType::ServiceRegistration));
    world.announce(3, Some(Failing));
    assert_eq!(event(&world), Some(EventType::ServiceDeregistration));
}

#[test]
fn a_restarted_client_and_an_overtaken_answer_change_nothing() {
    let mut world = World::with_instances(&[Passing, Pending]);
    let late = HealthChange::of(&world.instance(3), Passing);
    world.announce(3, Some(Failing));
    for health in [None, Some(Unknown), Some(Leaving)] {
        world.announce(2, health);
        world.announce(3, health);
        assert_eq!((world.listed(), &world.woken), (vec![2], &[].into()));
    }
    world.apply(Command::SetServiceHealth(vec![late]));
    assert_eq!(world.listed(), [2]);
    world.apply(Command::SetServiceHealth(vec![HealthChange::of(&world.instance(3), Passing)]));
    assert_eq!(world.listed(), [2, 3]);
}

#[test]
fn version_1_knows_no_health_and_its_instances_stay_listed() {
    let mut world = World::new();
    world.state.position.version = EntryVersion::V1;
    (2..5).for_each(|alloc| world.add_instance(alloc, None));
    world.stop_app(4);
    assert!(world.instance(2).health.is_none() && !world.alloc(4).stop_held);
    world.apply(Command::Upgrade(EntryVersion::V2));
    world.announce(3, None);
    world.add_instance(5, None);
    assert_eq!((world.instance(3).health, world.listed()), (Some(Unknown), vec![2, 3]));
}

#[test]
fn opting_out_takes_effect_in_place() {
    let mut world = World::with_instances(&[Passing, Failing]);
    for (policy, health) in [("ignore", None), ("require", Some(Unknown))] {
        world.apply(register("app", group(json!({SERVICE_HEALTH_META: policy}))));
        world.commit(Plan { in_place: vec![id(2), id(3)], ..world.plan("app") });
        assert_eq!((world.instance(3).health, world.listed()), (health, vec![2, 3]));
    }
}

#[test]
fn an_instance_leaves_the_list_before_its_node_is_told() {
    let mut world = World::with_instances(&[Passing, Passing, Pending]);
    world.stop_app(2);
    assert_eq!((world.listed(), world.hold_time(2)), (vec![3], Span::secs(20)));
    let index = world.apply(Command::ReleaseStops { allocs: vec![id(2)], seen: u64::MAX }).index;
    assert_eq!((world.alloc(2).stop_held, world.alloc(2).alloc_modify_index), (false, index));
    assert_eq!(world.state.services().count(), 2);

    // The last that passes stands in until its successor does.
    world.stop_app(3);
    assert_eq!((world.listed(), world.hold_time(3)), (vec![3], Span::mins(1)));
    let seen = world.state.index();
    world.announce(4, Some(Passing));
    world.apply(Command::ReleaseStops { allocs: vec![id(3)], seen });
    assert_eq!((world.listed(), world.hold_time(3)), (vec![4], Span::secs(20)));

    world.stop_app(4);
    assert_eq!([3, 4].map(|alloc| world.hold_time(alloc)), [Span::ZERO; 2]);
}

#[test]
fn a_promoted_canary_takes_over_once_it_has_the_usual_tags() {
    let mut world = World::with_instances(&[Passing]);
    let mut plan = world.placing("app", 3, 2);
    plan.placements[0].alloc.deployment_status = Some(Health { canary: true, ..Health::default() });
    world.commit(plan);
    let tags = vec!["canary".to_owned()];
    let canary = ServiceRegistration { tags, ..checked(3, Some(Passing)) };
    world.apply(Command::RegisterServices(vec![canary]));
    world.commit(Plan { in_place: vec![id(3)], ..world.stopping("app", 2, false) });
    assert_eq!((world.alloc(3).is_canary(), world.listed()), (false, vec![2, 3]));
    world.announce(3, None);
    assert_eq!(world.listed(), [3]);
}

#[test]
fn a_stop_is_held_only_while_that_helps() {
    let endings: [fn(&mut World); 8] = [
        |world| {
            world.stop_app(2);
            let (allocs, trigger) = (vec![id(2)], Trigger::AllocStop);
            world.apply(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: true });
        },
        |world| {
            world.stop_app(2);
            let mut plan = world.placing("app", 4, 2);
            plan.placements[0].alloc.preempted_allocations = vec![id(2)];
            world.commit(plan);
        },
        |world| {
            world.announce(2, Some(Failing));
            world.stop_app(2);
        },
        |world| {
            let (allocs, trigger) = (vec![id(2)], Trigger::AllocStop);
            world.apply(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: true });
            world.stop_app(2);
        },
        |world| {
            world.stop_app(2);
            world.apply(report(2, ClientStatus::Pending));
        },
        |world| {
            world.stop_app(2);
            world.apply(Command::ExpireNode(id(2)));
            world.commit(world.stopping("app", 2, true));
        },
        |world| {
            world.apply(drain(2, Span(-1)));
            world.stop_app(2);
            let started_at = world.node(2).drain_strategy.unwrap().started_at;
            world.apply(Command::FinishDrain { node: id(2), started_at, deadline_reached: true });
        },
        |world| {
            world.stop_app(2);
            world.restore(&world.state.clone());
        },
    ];
    for (number, end) in endings.into_iter().enumerate() {
        let mut world = World::with_instances(&[Passing, Passing]);
        end(&mut world);
        assert!(!world.alloc(2).stop_held, "ending {number}");
        assert_eq!((world.state.services().count(), world.listed()), (1, vec![3]), "{number}");
    }
}

#[test]
fn a_job_that_is_stopped_in_a_hurry_releases_its_held_stops() {
    let mut world = World::with_instances(&[Passing, Passing]);
    world.stop_app(2);
    let job = key("app");
    world.apply(Command::StopJob {
        job,
        purge: false,
        no_shutdown_delay: true,
        eval_priority: None,
    });
    assert!(!world.alloc(2).stop_held);
}

#[test]
fn a_held_stop_keeps_its_port_only_from_those_that_wait_for_it() {
    let with_port = |world: &World, alloc| {
        let mut plan = world.placing("app", alloc, 2);
        let resources = json!({"Shared": {"Ports": [{"Label": "p", "Value": 80}]}});
        plan.placements[0].alloc.allocated_resources = Arc::new(from_json(resources).unwrap());
        plan
    };
    let replacing = |world: &World, mut plan: Plan, old| {
        plan.placements[0].alloc.previous_allocation = id(old);
        plan.placements[0].replaces = world.stopping("app", old, false).stops.pop();
        plan
    };
    let serving = || {
        let mut world = World::with_instances(&[Passing]);
        world.commit(with_port(&world, 3));
        world.apply(report(3, ClientStatus::Running));
        world.announce(3, Some(Passing));
        world
    };

    let mut world = serving();
    for new in [4, 5] {
        world.commit(replacing(&world, with_port(&world, new), new - 1));
        assert!(world.alloc(3).stop_held, "{new} waits for it");
    }

    // Its replacement has another port, and its own goes to a newcomer.
    let mut world = serving();
    let mut plan = replacing(&world, world.placing("app", 4, 2), 3);
    plan.placements.extend(with_port(&world, 5).placements);
    world.commit(plan);
    assert!(!world.alloc(3).stop_held);

    let mut world = serving();
    world.commit(Plan { stops: world.stopping("app", 3, false).stops, ..with_port(&world, 4) });
    assert!(!world.alloc(3).stop_held);
}

#[test]
fn a_held_stop_does_not_fail_its_successors_deployment() {
    let mut world = World::with_instances(&[Passing, Passing]);
    let mut plan = world.placing("app", 4, 1);
    plan.placements[0].alloc.previous_allocation = id(2);
    plan.placements[0].replaces = world.stopping("app", 2, false).stops.pop();
    let mut deployment = Deployment::new(id(9), world.state.job(&key("app")).unwrap(), 50);
    let group =
        DeploymentGroup { desired_total: 3, progress_deadline: Span(1), ..Default::default() };
    deployment.task_groups.insert("g".into(), group);
    world.commit(Plan { deployment: Some(deployment), ..plan });
    let expire = |world: &mut World| {
        world.apply(Command::ExpireDeployments(vec![id(9)]));
        world.state.deployment(id(9)).unwrap().status
    };
    assert_eq!(expire(&mut world), DeploymentStatus::Running);
    world.apply(Command::ReleaseStops { allocs: vec![id(2)], seen: u64::MAX });
    assert_eq!(expire(&mut world), DeploymentStatus::Failed);
}

#[test]
fn health_from_a_snapshot_is_not_trusted() {
    let snapshot = World::with_instances(&[Passing, Failing]).state;
    let mut world = World::new();
    world.restore(&snapshot);
    assert_eq!((world.instance(3).health, world.listed()), (Some(Unknown), vec![2, 3]));
}
