use super::*;

fn versions(world: &World, job: &str) -> Vec<u64> {
    world.state.job_versions(&key(job)).map(|job| job.version).collect()
}

fn status(world: &World, job: &str) -> JobStatus {
    world.state.job_record(&key(job)).unwrap().status
}

#[test]
fn only_a_change_makes_a_version_and_old_ones_stay_while_in_use() {
    let mut world = World::new();
    assert_eq!(world.evals(register("web", json!({}))), ["web job-register"]);
    assert_eq!(versions(&world, "web"), [0]);

    for priority in 1..=8 {
        world.apply(register("web", json!({"Priority": priority})));
    }
    assert_eq!(versions(&world, "web"), [8, 7, 6, 5, 4, 3, 0]);
    world.commit(Plan { in_place: vec![id(1)], ..world.plan("web") });
    assert_eq!(versions(&world, "web"), [8, 7, 6, 5, 4, 3]);
    assert_eq!(world.state.job_of(&world.alloc(1)).unwrap().version, 8);
    assert_eq!(world.alloc(1).alloc_modify_index, world.state.index());
}

#[test]
fn a_source_follows_the_versions_made_from_it_and_goes_with_them() {
    let mut world = World::new();
    let submit = |changes, text: Option<&str>| Command::RegisterJob {
        job: job("api", changes),
        source: text.map(|text| JobSource { source: text.into(), ..JobSource::default() }.into()),
        enforce_index: None,
        eval_priority: None,
        preserve: None,
    };
    let sources = |world: &World| -> Vec<String> {
        let sources = world.state.job_versions(&key("api")).map(|job| world.state.job_source(job));
        sources.map(|kept| kept.map(|kept| kept.source.clone()).unwrap_or_default()).collect()
    };
    world.apply(submit(json!({}), Some("draft")));
    world.apply(submit(json!({}), Some("first")));
    let first = world.state.job(&key("api")).unwrap().job_modify_index;
    world.apply(stop("api", false));
    world.apply(submit(json!({"Priority": 7, "JobModifyIndex": first}), None));
    let change = crate::VersionChange::Revert { from: None };
    world.apply(Command::ChangeVersion { job: key("api"), version: 0, change, seen: None });
    assert_eq!(sources(&world), ["first", "", "first", "first"]);

    world.apply(stop("api", true));
    assert!(!world.state.rows().any(|row| matches!(row, crate::Row::Submission(_))));
}

#[test]
fn a_job_is_refused_with_its_reason() {
    let mut world = World::new();
    let found = world.state.job(&key("web")).unwrap().job_modify_index;
    let enforcing = |name, index| Command::RegisterJob {
        source: None,
        job: job(name, json!({})),
        enforce_index: Some(index),
        eval_priority: Some(7),
        preserve: None,
    };
    let (from, to) = ("service".to_owned(), "batch".to_owned());
    for (command, refusal) in [
        (enforcing("web", 0), Refusal::JobExists),
        (enforcing("web", 99), Refusal::JobChanged { asked: 99, found }),
        (enforcing("new", 99), Refusal::JobMissing(99)),
        (register("web", json!({"Type": "batch"})), Refusal::JobTypeChanged { from, to }),
        (register("web@none", json!({})), Refusal::JobOutsideNamespaces(key("web@none"))),
        (stop("new", false), Refusal::JobNotFound),
        (Command::EvaluateJob { job: key("new"), force_reschedule: false }, Refusal::JobNotFound),
    ] {
        assert_eq!(world.try_apply(command), Err(refusal));
    }
    for command in [enforcing("web", found), enforcing("new", 0)] {
        let eval = world.apply(command).evals[0];
        assert_eq!(world.state.eval(eval).unwrap().priority, 7);
    }
}

#[test]
fn a_jobs_status_follows_its_allocations_and_evaluations() {
    let mut world = World::new();
    world.apply(register("once", json!({"Type": "batch"})));
    assert_eq!(status(&world, "once"), JobStatus::Pending);
    world.commit(world.placing("once", 2, 1));
    assert_eq!(status(&world, "once"), JobStatus::Running);
    world.apply(report(2, ClientStatus::Complete));
    assert_eq!(status(&world, "once"), JobStatus::Dead);

    world.apply(register("logs", json!({"Type": "system"})));
    assert_eq!(status(&world, "logs"), JobStatus::Running);
    assert_eq!(world.evals(stop("logs", false)), ["logs job-deregister"]);
    assert_eq!(status(&world, "logs"), JobStatus::Dead);
    world.apply(stop("logs", false));
    assert_eq!(versions(&world, "logs"), [1, 0]);
}

#[test]
fn a_purged_job_leaves_its_allocations_their_version_and_its_successor_nothing() {
    let mut world = World::new();
    let purge = Command::StopJob {
        job: key("web"),
        purge: true,
        no_shutdown_delay: true,
        eval_priority: None,
    };
    assert_eq!(world.evals(purge), ["web job-deregister"]);
    assert!(world.state.job(&key("web")).is_none());
    assert!(world.state.job_of(&world.alloc(1)).is_some());
    assert!(world.alloc(1).desired_transition.no_shutdown_delay);
    assert_eq!(world.evals(Command::ExpireNode(id(1))), ["web node-update"]);

    world.apply(register("web", json!({})));
    assert_eq!(world.state.job(&key("web")).unwrap().version, 0);
    assert_eq!(world.state.job_summary(&key("web")).unwrap()["g"], GroupSummary::default());
}

#[test]
fn the_summary_counts_what_the_latest_evaluation_left_queued() {
    let mut world = World::new();
    for queued in [3, 0] {
        world.apply(register("web", json!({})));
        let mut plan = world.plan("web");
        plan.evals[0].snapshot_index = world.state.index();
        plan.evals[0].queued_allocations = [("g".into(), queued)].into();
        world.commit(plan);
        let expected = GroupSummary { queued, running: 1, ..GroupSummary::default() };
        assert_eq!(world.state.job_summary(&key("web")).unwrap()["g"], expected);
    }
}

#[test]
fn a_forced_evaluation_marks_failed_allocations() {
    let mut world = World::new();
    world.commit(world.placing("web", 2, 2));
    world.apply(report(2, ClientStatus::Failed));
    world.apply(Command::EvaluateJob { job: key("web"), force_reschedule: true });
    assert_eq!([1, 2].map(|n| world.alloc(n).desired_transition.force_reschedule), [false, true]);
}
