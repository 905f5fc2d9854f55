use super::*;
use crate::VersionChange::{self, Revert, SetStable, Tag, Untag};

fn change(version: u64, change: VersionChange) -> Command {
    Command::ChangeVersion { job: key("web"), version, change, seen: None }
}

fn tag(name: &str) -> VersionChange {
    Tag(VersionTag { name: name.into(), ..VersionTag::default() })
}

fn scale(group: &str, count: Option<u32>) -> Command {
    let event = ScalingEvent { count, ..ScalingEvent::default() };
    Command::ScaleJob { job: key("web"), group: group.into(), event, enforce_index: None }
}

fn with_policy(max: u32) -> Value {
    let policy = json!({"Min": 1, "Max": max, "Enabled": true, "Target": {"Group": "g"}});
    json!({"TaskGroups": [{"Name": "g", "Count": 1, "Scaling": policy}]})
}

impl World {
    fn job(&self) -> Arc<Job> {
        self.state.job(&key("web")).unwrap().clone()
    }

    fn policy(&self) -> Option<ScalingPolicy> {
        self.state.scaling_policies().next().map(|(_, policy)| policy.clone())
    }
}

#[test]
fn a_revert_is_a_new_version_without_the_old_ones_marks() {
    let mut world = World::new();
    world.apply(change(0, SetStable(true)));
    world.apply(change(0, tag("gold")));
    world.apply(register("web", json!({})));
    assert_eq!((world.job().version, world.job().stable), (0, true));

    world.apply(register("web", json!({"Priority": 60})));
    assert_eq!(world.evals(change(0, Revert { from: Some(1) })), ["web job-register"]);
    let job = world.job();
    assert_eq!((job.version, job.priority, job.stable, &job.version_tag), (2, 50, false, &None));
}

#[test]
fn marked_versions_outlast_the_others() {
    let mut world = World::new();
    for version in 1..=12 {
        world.apply(register("web", json!({"Priority": version})));
        match version {
            1 | 2 => world.apply(change(version, tag(&version.to_string()))),
            3 | 4 => world.apply(change(version, SetStable(true))),
            _ => continue,
        };
    }
    world.apply(change(1, Untag));
    let kept = Vec::from_iter(world.state.job_history(&key("web")).map(|job| job.version));
    assert_eq!(kept, [12, 11, 10, 9, 8, 7, 4, 2, 0]);
}

#[test]
fn changes_that_cannot_be_made_are_refused() {
    let mut world = World::new();
    world.apply(change(0, tag("gold")));
    world.apply(register("web", with_policy(5)));
    let mut deployment = Deployment::new(id(1), &world.job(), 50);
    let group = DeploymentGroup { desired_total: 1, ..DeploymentGroup::default() };
    deployment.task_groups.insert("g".into(), group);
    world.commit(Plan { deployment: Some(deployment), ..world.plan("web") });
    for (command, expected) in [
        (change(1, Revert { from: None }), "can't revert to current version"),
        (change(0, Revert { from: Some(0) }), "Current job has version 1; enforcing version 0"),
        (change(7, Untag), r#"job "web" in namespace "default" at version 7 not found"#),
        (
            change(1, tag("gold")),
            r#"tag "gold" already exists on a different version of job "web""#,
        ),
        (scale("h", None), r#"task group "h" specified for scaling does not exist in job"#),
        (scale("g", Some(0)), "group count was less than scaling policy minimum: 0 < 1"),
        (scale("g", Some(6)), "group count was greater than scaling policy maximum: 6 > 5"),
        (scale("g", Some(2)), "job scaling blocked due to active deployment"),
    ] {
        assert_eq!(world.try_apply(command).unwrap_err().to_string(), expected);
    }
    world.apply(stop("web", true));
    assert_eq!(world.state.deployments(..).count(), 0);
}

#[test]
fn a_sysbatch_group_is_not_scaled_beyond_its_limit() {
    let mut world = World::new();
    world.apply(stop("web", true));
    world.apply(register("web", json!({"Type": "sysbatch"})));
    assert_eq!(world.try_apply(scale("g", Some(101))), Err(Refusal::SysBatchCount));
    assert_eq!(world.evals(scale("g", Some(100))), ["web job-scaling"]);
}

#[test]
fn scaling_makes_a_version_and_keeps_the_latest_events() {
    let mut world = World::new();
    assert_eq!(world.try_apply(scale("g", Some(50_001))), Err(Refusal::JobTooLarge(50_001)));
    for _ in 0..MAX_SCALING_EVENTS {
        assert_eq!(world.evals(scale("g", None)), NONE);
    }
    assert_eq!(world.evals(scale("g", Some(4))), ["web job-scaling"]);
    assert_eq!((world.job().version, world.job().task_groups[0].count), (1, 4));
    let events = &world.state.job_scaling(&key("web")).unwrap().events["g"];
    assert_eq!((events.len(), events[0].previous_count), (MAX_SCALING_EVENTS, 1));
    assert!(world.state.eval(events[0].eval_id.unwrap()).is_some());
}

#[test]
fn a_policy_keeps_its_id_and_follows_its_job() {
    let mut world = World::new();
    world.apply(register("web", with_policy(5)));
    let first = world.policy().unwrap();
    world.apply(scale("g", Some(2)));
    assert_eq!(world.policy().as_ref(), Some(&first));
    let modify_index = world.apply(register("web", with_policy(9))).index;
    assert_eq!(world.policy(), Some(ScalingPolicy { max: 9, modify_index, ..first }));
    world.apply(stop("web", false));
    assert!(!world.policy().unwrap().enabled);
    world.apply(stop("web", true));
    assert_eq!(world.policy(), None);
}

#[test]
fn a_change_is_refused_if_the_version_is_not_the_one_that_was_seen() {
    let mut world = World::new();
    world.apply(change(0, tag("gold")));
    let seen = Some(crate::SeenVersion::from(&*world.job()));
    let decided =
        |change| Command::ChangeVersion { job: key("web"), version: 0, change, seen: seen.clone() };
    world.clone().apply(decided(Untag));

    let mut retagged = world.clone();
    retagged.apply(change(0, tag("silver")));
    assert_eq!(retagged.try_apply(decided(Untag)), Err(Refusal::VersionOutdated));

    world.apply(stop("web", true));
    world.apply(register("web", json!({"Priority": 60})));
    world.apply(change(0, tag("gold")));
    world.apply(register("web", json!({"Priority": 70})));
    assert_eq!(world.try_apply(decided(Revert { from: None })), Err(Refusal::VersionOutdated));
}

#[test]
fn a_dead_job_is_not_evaluated_in_a_namespace_that_is_gone() {
    let mut world = World::new();
    world.add_namespace("team");
    world.run("once@team", json!({"Type": "batch"}), 2, 1);
    world.apply(report(2, ClientStatus::Complete));
    world.apply(Command::DeleteNamespaces(vec!["team".into()]));
    let evaluate = Command::EvaluateJob { job: key("once@team"), force_reschedule: true };
    assert_eq!(world.try_apply(evaluate), Err(Refusal::JobOutsideNamespaces(key("once@team"))));
}
