use super::*;

const NOW: Timestamp = Timestamp(3_600_000_000_000);

impl World {
    /// As `degraded 2/3`. It also checks that a restart of the server would give the same.
    fn health(&self, job: &str, now: Timestamp) -> String {
        let mut reloaded = State::at(self.state.position().clone());
        self.state.rows().for_each(|row| reloaded.load(row));
        let health = self.state.job_health(&key(job), now).unwrap();
        assert_eq!(reloaded.job_health(&key(job), now).unwrap(), health);
        if let Some(outcome) = self.state.job_outcome(&key(job)) {
            assert_eq!(outcome.to_string(), health.condition.to_string());
        }
        format!("{} {}/{}", health.condition, health.up + health.done, health.wanted)
    }

    fn place(&mut self, job: &str, alloc: u64, status: ClientStatus) {
        self.commit(self.placing(job, alloc, 1));
        self.apply(report(alloc, status));
        self.commit(self.plan(job));
    }
}

fn of_count(kind: &str, count: u32) -> Value {
    json!({"Type": kind, "TaskGroups": [{"Name": "g", "Count": count}]})
}

fn crashed_twice(alloc: u64) -> Command {
    let events = ["Started", "Restarting", "Started", "Restarting", "Started"];
    let events = events.map(|kind| json!({"Type": kind, "Time": NOW}));
    let tasks = json!({"t": {"State": "running", "Restarts": 85, "Events": events}});
    let task_states = from_json(tasks).unwrap();
    Command::ReportAllocs(vec![AllocReport {
        task_states,
        ..report_of(alloc, ClientStatus::Running)
    }])
}

#[test]
fn a_task_that_keeps_restarting_fails_its_job_until_it_has_been_steady() {
    let mut world = World::new();
    assert_eq!(world.health("web", NOW), "running 1/1");
    world.apply(crashed_twice(1));
    assert_eq!(world.health("web", NOW), "failing 0/1");
    assert_eq!(world.health("web", NOW + Span::mins(11)), "running 1/1");
    assert_eq!(world.state.job_health(&key("web"), NOW).unwrap().restarts, 85);

    world.apply(stop("web", false));
    assert_eq!(world.health("web", NOW), "stopped 0/1");
    world.apply(stop("web", true));
    world.apply(register("web", json!({})));
    assert_eq!(world.health("web", NOW), "starting 0/1");
    assert_eq!(world.state.job_health(&key("web"), NOW).unwrap().restarts, 0);
}

#[test]
fn a_job_is_degraded_until_what_has_failed_is_replaced() {
    let mut world = World::new();
    world.apply(register("api", of_count("service", 3)));
    world.place("api", 2, ClientStatus::Running);
    world.place("api", 3, ClientStatus::Running);
    assert_eq!(world.health("api", NOW), "starting 2/3");
    world.place("api", 4, ClientStatus::Failed);
    assert_eq!(world.health("api", NOW), "degraded 2/3");
    world.place("api", 5, ClientStatus::Running);
    assert_eq!(world.health("api", NOW), "running 3/3");
}

#[test]
fn a_system_job_wants_one_allocation_on_each_node_that_it_reached() {
    let mut world = World::new();
    world.apply(register("agent", of_count("system", 1)));
    assert_eq!(world.health("agent", NOW), "idle 0/0");
    world.place("agent", 2, ClientStatus::Running);
    world.place("agent", 3, ClientStatus::Running);
    assert_eq!(world.health("agent", NOW), "running 2/2");
    world.apply(report(3, ClientStatus::Failed));
    assert_eq!(world.health("agent", NOW), "degraded 1/2");
}

#[test]
fn a_parent_fails_with_its_newest_child_and_recovers_with_the_next() {
    let mut world = World::new();
    let mut parent = of_count("batch", 1);
    parent["Periodic"] = json!({"Enabled": true, "Spec": "@daily", "SpecType": "cron"});
    world.apply(register("nightly", parent));
    assert_eq!(world.health("nightly", NOW), "idle 0/0");
    for (alloc, status, own, of_parent) in [
        (2, ClientStatus::Failed, "failed 0/1", "failing 0/1"),
        (3, ClientStatus::Complete, "complete 1/1", "idle 1/2"),
    ] {
        let (name, mut child) = (format!("nightly/periodic-{alloc}"), of_count("batch", 1));
        child["ParentID"] = json!("nightly");
        world.apply(register(&name, child));
        world.place(&name, alloc, status);
        assert_eq!(world.health(&name, NOW), own);
        assert_eq!(world.health("nightly", NOW), of_parent);
    }
}
