use ClientStatus::{Complete, Failed};
use drover_storage::DeploymentAction::{Fail, Pause, Promote, Resume};
use drover_storage::{EntryVersion, Position, RestoreStep, State, VersionChange};

use super::deployment::release;
use super::*;
use crate::collect::Thresholds;
use crate::{dry_run, explain};

fn after(names: &str, job: Value) -> Value {
    merged(job, json!({"Meta": {AFTER_META: names}}))
}

fn stepped(job: Value) -> Value {
    merged(job, json!({"Meta": {STEP_META: "migrate"}}))
}

fn web(version: u32) -> Value {
    stepped(release(version, json!({})))
}

fn batch() -> Value {
    json!({"Type": "batch"})
}

fn step() -> Value {
    json!({"Type": "batch", "ParameterizedJob": {"MetaOptional": ["v"]}})
}

fn with_step() -> Cluster {
    let mut cluster = Cluster::of("a b c");
    cluster.try_submit("migrate", step()).unwrap();
    cluster
}

/// Version 0 runs and is stable, and the step of `next` runs.
fn migrating(first: Value, next: Value) -> Cluster {
    let mut cluster = with_step();
    cluster.start("web", first);
    cluster.end_run(Complete);
    cluster.start("web", next);
    cluster
}

impl Cluster {
    fn order_of(&self, id: &str) -> Dependencies {
        self.state.dependencies(&key(id)).unwrap()
    }

    fn why_held(&self) -> String {
        self.order_of("web").description
    }

    fn run_of(&self, id: &str) -> JobId {
        self.order_of(id).step.unwrap().run_id
    }

    fn runs_launched(&self) -> u64 {
        self.state.job_record(&key("migrate")).unwrap().children
    }

    /// The one allocation of a step that is live.
    fn live_run(&self) -> Allocation {
        let runs = self.state.allocs(..).filter(|it| it.job_id.starts_with("migrate/"));
        let live = Vec::from_iter(runs.filter(|alloc| !alloc.is_terminal()));
        assert_eq!(live.len(), 1, "{live:?}");
        Allocation::clone(live[0])
    }

    fn end_run(&mut self, status: ClientStatus) {
        self.report(self.live_run().id, status);
        self.settle();
    }

    fn status_of(&self, id: &str) -> JobStatus {
        self.state.job_record(&key(id)).unwrap().status
    }

    fn live_ids(&self, id: &str) -> Vec<AllocId> {
        self.live(id).iter().map(|alloc| alloc.id).collect()
    }

    fn scale_web(&mut self, count: u32) -> Result<(), String> {
        let event = ScalingEvent { count: Some(count), ..ScalingEvent::default() };
        let (job, group) = (key("web"), "g".into());
        self.try_apply(Command::ScaleJob { job, group, event, enforce_index: None })?;
        self.settle();
        Ok(())
    }

    fn revert_web(&mut self, version: u64) {
        let change = VersionChange::Revert { from: None };
        self.apply(Command::ChangeVersion { job: key("web"), version, change, seen: None });
        self.settle();
    }

    /// As a new leader that has just started has it.
    fn reload(&mut self) {
        let mut loaded = State::at(self.state.position().clone());
        self.state.rows().for_each(|row| loaded.load(row));
        self.state = loaded;
    }

    fn restore_from(&mut self, snapshot: &State) {
        let rows = RestoreStep::Rows(snapshot.rows().collect());
        for step in [RestoreStep::Begin { index: snapshot.index() }, rows, RestoreStep::Finish] {
            self.apply(Command::Restore(step));
        }
        self.settle();
    }
}

#[test]
fn a_job_of_any_kind_starts_once_its_dependencies_are_healthy_or_complete() {
    let at_once = json!({"Update": {"MaxParallel": 0}});
    let system = json!({"Type": "system", "Update": {}});
    for (job, has_deployment) in
        [(json!({}), true), (system, true), (at_once, false), (batch(), false)]
    {
        let mut cluster = Cluster::of("a");
        let eval = cluster.run("web", after("db, seed", job));
        assert_eq!(
            (eval.status, eval.deployment_id.get().is_some()),
            (EvalStatus::Complete, has_deployment)
        );
        assert_eq!(cluster.why_held(), r#"version 0 waits for job "db", which does not exist"#);

        cluster.run("db", json!({}));
        assert!(cluster.why_held().ends_with("which is being deployed"));
        cluster.start("seed", batch());
        assert!(cluster.why_held().ends_with(r#""seed", which has not completed yet"#));
        cluster.reload();
        cluster.wait(Span::hours(5));
        cluster.collect(Thresholds::default());
        assert_eq!((cluster.status_of("web"), cluster.current("web")), (JobStatus::Pending, 0));
        assert_eq!(cluster.open_evals("web"), []);

        cluster.end("seed.g[0]", Complete);
        cluster.settle();
        assert_eq!((cluster.current("web"), &*cluster.why_held()), (1, ""));
        if has_deployment {
            let Deployment { id, status, .. } = cluster.deployment();
            assert_eq!((id, status), (eval.deployment_id, DeploymentStatus::Successful));
        }
    }
}

#[test]
fn a_dependency_that_has_failed_is_met_once_it_is_run_again() {
    let mut cluster = Cluster::of("a");
    let once = json!({"Type": "batch", "Group": {"ReschedulePolicy": {"Attempts": 0}}});
    cluster.start("seed", once);
    cluster.start("web", after("seed", json!({})));
    cluster.end("seed.g[0]", Failed);
    assert!(cluster.why_held().ends_with("which has failed"));
    cluster.evaluate("seed", true);
    cluster.settle();
    cluster.end("seed.g[0]", Complete);
    assert_eq!(cluster.current("web"), 1);
}

#[test]
fn a_dependency_that_goes_away_holds_back_only_the_next_release() {
    let mut cluster = Cluster::of("a b c");
    let web = |version| after("db", release(version, json!({})));
    cluster.start("db", json!({}));
    cluster.submit("web", web(0));
    cluster.stop("db", true);
    cluster.settle();
    cluster.end("web.g[0]", Failed);
    cluster.wait(Span::mins(1));
    cluster.scale_web(4).unwrap();
    assert_eq!(cluster.current("web"), 4);

    cluster.start("web", web(1));
    assert_eq!(cluster.releases(), "0 0 0 0");
    assert!(cluster.scale_web(5).unwrap_err().starts_with("job scaling blocked"));
    cluster.start("web", release(1, json!({})));
    assert_eq!(cluster.releases(), "1 1 1");
}

#[test]
fn a_finished_job_is_kept_for_as_long_as_another_names_it() {
    let mut cluster = Cluster::of("a b c");
    cluster.start("seed", batch());
    cluster.end("seed.g[0]", Complete);
    cluster.start("web", after("seed", release(0, json!({}))));
    cluster.collect(Thresholds::default());
    cluster.start("web", after("seed", release(1, json!({}))));
    assert_eq!(cluster.releases(), "1 1 1");
    assert_eq!(cluster.order_of("seed").dependents, ["web".into()]);

    cluster.start("web", release(1, json!({})));
    cluster.collect(Thresholds::default());
    assert!(cluster.state.job(&key("seed")).is_none());
}

#[test]
fn each_child_of_a_periodic_job_waits() {
    let mut cluster = Cluster::of("a");
    let periodic = json!({"Type": "batch", "Periodic": {"Spec": "0 0 1 1 *"}});
    cluster.try_submit("cron", after("db", periodic)).unwrap();
    cluster.apply(Command::ForceLaunch(key("cron")));
    cluster.settle();
    assert_eq!(cluster.state.child_summary(&key("cron")).pending, 1);
    cluster.start("db", json!({}));
    assert_eq!(cluster.state.child_summary(&key("cron")).running, 1);
}

#[test]
fn what_could_never_stop_waiting_is_refused() {
    let mut cluster = with_step();
    let needy = json!({"Type": "batch", "ParameterizedJob": {"MetaRequired": ["tag"]}});
    for (id, job) in [
        ("a", after("b", json!({}))),
        ("b", after("x c", json!({}))),
        ("circular", after("a", step())),
        ("needy", needy),
        ("nested", stepped(batch())),
        ("cron", json!({"Type": "batch", "Periodic": {"Spec": "0 0 1 1 *"}})),
        ("service", json!({})),
    ] {
        cluster.try_submit(id, job).unwrap();
    }
    for (key, name, expected) in [
        (AFTER_META, "a", "cycle: c -> a -> b -> c"),
        (STEP_META, "circular", "cycle: c -> circular -> a -> b -> c"),
        (AFTER_META, "cron", "never completes"),
        (AFTER_META, "migrate", "never completes"),
        (STEP_META, "absent", "since it does not exist"),
        (STEP_META, "service", "since it is not a batch job"),
        (STEP_META, "cron", "since it is periodic"),
        (STEP_META, "nested", "since it has a step of its own"),
        (STEP_META, "needy", "did not provide required meta keys: [tag]"),
    ] {
        let refusal = cluster.try_submit("c", json!({"Meta": {key: name}})).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_step_runs_once_before_each_release_and_is_told_which() {
    let canary = |version| stepped(release(version, json!({"Canary": 1})));
    let mut cluster = migrating(canary(0), canary(1));
    let run = cluster.state.job(&key(&cluster.run_of("web"))).unwrap().clone();
    let meta = ["v", RUN_JOB_META, RUN_VERSION_META].map(|key| &*run.meta[key]);
    assert_eq!(meta, ["1", "web", "1"]);
    assert_eq!(run.task_groups[0].tasks[0].restart_policy.attempts, 0);

    cluster.reload();
    cluster.start("web", canary(1));
    cluster.wait(Span::hours(1));
    cluster.assert_settled("web");
    let waiting = cluster.deployment();
    let description = format!("Deployment is waiting for step {:?} to complete", &*run.id);
    assert_eq!((waiting.status_description, &*cluster.releases()), (description, "0 0 0"));

    cluster.end_run(Complete);
    assert_eq!((cluster.deployment().id, cluster.current("web")), (waiting.id, 1));
    cluster.steer(Promote(None)).unwrap();
    cluster.settle();
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("1 1 1", 2));
}

#[test]
fn scaling_a_revert_a_start_and_other_options_run_no_step() {
    let mut cluster = migrating(web(0), web(1));
    cluster.end_run(Complete);
    cluster.scale_web(2).unwrap();
    assert_eq!(cluster.releases(), "1 1");
    cluster.revert_web(0);
    cluster.start("web", merged(web(0), json!({"Meta": {MIGRATE_META: "start-first"}})));
    cluster.stop("web", false);
    cluster.settle();
    cluster.start("web", web(0));
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("0 0 0", 2));
    assert_eq!(cluster.order_of("web").step.unwrap().status, StepStatus::Skipped);
}

#[test]
fn a_step_that_does_not_complete_fails_the_deployment_and_is_not_tried_again() {
    let events: [(Event, &str); 6] = [
        (|c| c.report(c.live_run().id, Failed), "has failed"),
        (|c| c.set_status(&c.live_run().node_name, NodeStatus::Down), "has failed"),
        (|c| c.drain(&c.live_run().node_name, json!({"Deadline": -1})), "has failed"),
        (|c| c.stop(&c.run_of("web"), false), "is stopped"),
        (|c| c.stop(&c.run_of("web"), true), "does not exist"),
        (
            |c| {
                c.report(c.live_run().id, Failed);
                c.evaluate(&c.run_of("web"), true);
            },
            "has failed",
        ),
    ];
    for (event, why) in events {
        let mut cluster = migrating(web(0), web(1));
        let run = cluster.run_of("web");
        event(&mut cluster);
        cluster.settle();
        cluster.wait(Span::hours(1));
        let Deployment { status, status_description, .. } = cluster.deployment();
        let expected = format!("Failed due to step {:?}, which {why}", &*run);
        assert_eq!((status, status_description), (DeploymentStatus::Failed, expected));
        assert_eq!(cluster.state.job_allocs(&key(&run)).count(), 1);
        assert_eq!(cluster.releases(), "0 0 0");

        // The loss of its record does not let the version through.
        cluster.collect(Thresholds::default());
        cluster.assert_settled("web");
        cluster.start("web", web(1));
        cluster.end_run(Complete);
        assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("1 1 1", 3));
    }
}

#[test]
fn scaling_after_a_failed_step_scales_the_version_that_runs() {
    let mut cluster = migrating(web(0), web(1));
    let before = cluster.live_ids("web");
    cluster.end_run(Failed);
    cluster.scale_web(4).unwrap();
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("0 0 0 0", 2));
    assert!(before.iter().all(|id| cluster.live_ids("web").contains(id)));
    cluster.start("web", web(1));
    cluster.end_run(Complete);
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("1 1 1", 3));

    let mut cluster = with_step();
    cluster.start("web", web(0));
    cluster.end_run(Failed);
    assert!(cluster.scale_web(4).unwrap_err().contains("its step has failed"));
}

#[test]
fn a_step_that_runs_out_of_time_has_failed() {
    let mut cluster = migrating(web(0), web(1));
    cluster.apply(Command::ReportAllocs(vec![AllocReport {
        id: cluster.live_run().id,
        client_status: Complete,
        client_description: "allocation exceeded max_run_duration".into(),
        ..AllocReport::default()
    }]));
    cluster.settle();
    let status = cluster.deployment().status;
    assert_eq!((status, &*cluster.releases()), (DeploymentStatus::Failed, "0 0 0"));
}

#[test]
fn no_changed_file_or_token_restarts_a_step() {
    let task = json!({
        "Templates": [
            {"EmbeddedTmpl": "a", "DestPath": "local/a"},
            {"EmbeddedTmpl": "b", "DestPath": "local/b", "ChangeMode": "signal", "ChangeSignal": "SIGHUP"},
        ],
        "Identities": [{"Name": "i", "Audience": ["a"], "Env": true, "ChangeMode": "restart"}],
        "Vault": {},
    });
    let step = job("migrate", merged(step(), json!({"Task": task})));
    let run = step.run_before(&job("web", web(0))).unwrap();
    let task = &run.task_groups[0].tasks[0];
    let modes = [
        &task.templates[0].change_mode,
        &task.templates[1].change_mode,
        &task.identities[0].change_mode,
        &task.vault.as_ref().unwrap().change_mode,
    ];
    assert_eq!(modes.map(ToString::to_string), ["noop", "signal", "noop", "noop"]);
}

#[test]
fn a_wait_for_a_run_that_cannot_start_says_so() {
    for (change, why) in [
        (json!({"Task": memory(5000)}), "which no node can take"),
        (after("db", json!({})), r#"which waits for job "db""#),
    ] {
        let mut cluster = Cluster::of("a");
        cluster.try_submit("migrate", merged(step(), change)).unwrap();
        cluster.start("web", web(0));
        cluster.start("api", web(0));
        assert!(cluster.why_held().contains(why), "{}", cluster.why_held());
        assert_eq!(cluster.order_of("web").step.unwrap().status, StepStatus::Due);
        let behind = format!("after {:?}, {why}", &*cluster.run_of("web"));
        assert!(cluster.order_of("api").description.contains(&behind));
    }
}

#[test]
fn a_wait_names_a_dependencys_failed_deployment() {
    let mut cluster = super::deployment::updating(json!({"Canary": 1}));
    cluster.steer(Fail).unwrap();
    cluster.start("api", after("web", json!({})));
    assert!(cluster.order_of("api").description.ends_with("which has a failed deployment"));
}

#[test]
fn a_run_is_kept_for_as_long_as_a_version_counts_on_it() {
    let mut cluster = migrating(web(0), web(1));
    cluster.start("web", after("db", web(1)));
    cluster.end_run(Complete);
    cluster.collect(Thresholds::default());
    cluster.start("db", json!({}));
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("1 1 1", 2));
}

#[test]
fn a_version_that_waits_does_not_lower_the_priority_of_what_runs() {
    let mut cluster = Cluster::of("a");
    cluster.configure(json!({"PreemptionConfig": {"ServiceSchedulerEnabled": true}}));
    let large = |priority| json!({"Priority": priority, "Task": memory(600)});
    cluster.start("web", large(80));
    let before = cluster.live_ids("web");
    cluster.start("web", after("db", large(10)));
    cluster.start("api", large(50));
    assert_eq!((cluster.live_ids("web"), cluster.live_ids("api")), (before, vec![]));
}

#[test]
fn a_failed_step_reverts_if_the_job_asks_for_that() {
    let web = |version| stepped(release(version, json!({"AutoRevert": true})));
    let mut cluster = migrating(web(0), web(1));
    let before = cluster.live_ids("web");
    cluster.end_run(Failed);
    let Deployment { job_version, status, .. } = cluster.deployment();
    assert_eq!((job_version, status), (2, DeploymentStatus::Successful));
    assert_eq!((cluster.live_ids("web"), cluster.runs_launched()), (before, 2));

    // The version that failed has never run, so going back to it takes its step.
    cluster.revert_web(1);
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("0 0 0", 3));
}

#[test]
fn a_step_has_one_run_at_a_time_and_a_new_version_does_not_cut_it_short() {
    let mut cluster = migrating(web(0), web(1));
    let first = cluster.live_run().id;
    cluster.start("api", web(0));
    cluster.start("web", web(2));
    cluster.start("web", web(3));
    assert_eq!(cluster.live_run().id, first);
    assert!(
        cluster
            .why_held()
            .contains(r#"its turn to run step "migrate", after "migrate/dispatch-web-v1-"#)
    );

    cluster.end_run(Complete);
    assert_eq!(cluster.live_run().job_id, cluster.run_of("api"));
    cluster.end_run(Complete);
    assert_eq!((cluster.current("api"), &*cluster.releases()), (3, "0 0 0"));
    cluster.end_run(Complete);
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("3 3 3", 4));
}

#[test]
fn a_run_serves_the_later_versions_of_its_release() {
    let mut cluster = migrating(web(0), web(1));
    cluster.start("web", merged(web(1), json!({"Count": 2})));
    cluster.stop("web", false);
    cluster.settle();
    cluster.start("web", web(1));
    assert_eq!(cluster.releases(), "");
    cluster.end_run(Complete);
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("1 1 1", 2));
}

#[test]
fn a_run_that_has_no_room_is_stopped_once_nothing_waits_for_it() {
    let events: [Event; 4] = [
        |c| _ = c.submit("web", web(1)),
        |c| c.stop("web", false),
        |c| c.stop("web", true),
        |c| c.steer(Fail).unwrap(),
    ];
    for event in events {
        let mut cluster = Cluster::of("a");
        cluster.try_submit("migrate", merged(step(), json!({"Task": memory(5000)}))).unwrap();
        cluster.start("web", web(0));
        let run = cluster.run_of("web");
        cluster.try_submit("migrate", step()).unwrap();
        event(&mut cluster);
        cluster.settle();
        assert_eq!(cluster.status_of(&run), JobStatus::Dead);
        cluster.start("web", web(1));
        cluster.end_run(Complete);
        assert_eq!(cluster.releases(), "1 1 1");
    }
}

#[test]
fn a_plain_batch_job_can_be_a_step_after_its_own_run() {
    let mut cluster = Cluster::of("a");
    cluster.start("migrate", batch());
    cluster.start("web", web(0));
    assert_eq!(cluster.runs_launched(), 0);
    cluster.end("migrate.g[0]", Complete);
    cluster.collect(Thresholds::default());
    cluster.end_run(Complete);
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("0 0 0", 1));
}

#[test]
fn a_step_that_is_gone_when_its_time_comes_fails_the_deployment() {
    let mut cluster = with_step();
    cluster.start("web", after("db", web(0)));
    cluster.stop("migrate", true);
    cluster.start("db", json!({}));
    let why = cluster.deployment().status_description;
    assert_eq!(why, r#"Failed due to step "migrate", which does not exist"#);
    assert_eq!(cluster.status_of("web"), JobStatus::Dead);
}

#[test]
fn the_old_version_is_healed_as_it_was_while_a_new_one_waits() {
    let events: [Event; 3] = [
        |c| c.set_status(&c.alloc("web.g[0]").node_name, NodeStatus::Down),
        |c| c.drain(&c.alloc("web.g[0]").node_name, json!({})),
        |c| _ = c.end("web.g[0]", Failed),
    ];
    let changes = [
        json!({"Count": 1}),
        json!({"Count": 9}),
        json!({"Group": {"Name": "other"}}),
        json!({"Group": {"ReschedulePolicy": {"Attempts": 0, "Unlimited": false}}}),
        json!({"Meta": {"v": "0"}, "Priority": 60}),
    ];
    for (event, change) in events.iter().flat_map(|it| changes.iter().map(move |to| (it, to))) {
        for update in [json!({}), json!({"MaxParallel": 0})] {
            let mut cluster = Cluster::of("a b c");
            cluster.start("web", release(0, update.clone()));
            let before = cluster.live_ids("web");
            // More versions than are usually kept.
            for version in 1..9 {
                let next = merged(release(version, update.clone()), change.clone());
                cluster.start("web", after(&format!("db{version}"), next));
            }
            cluster.collect(Thresholds::default());
            assert_eq!((cluster.live_ids("web"), cluster.current("web")), (before.clone(), 0));

            event(&mut cluster);
            cluster.settle();
            cluster.wait(Span::mins(1));
            cluster.settle();
            assert_eq!((&*cluster.releases(), cluster.current("web")), ("0 0 0", 0), "{change}");
            assert_ne!(cluster.alloc("web.g[0]").id, before[0]);
            assert_eq!(cluster.state.draining_nodes().count(), 0);
        }
    }
}

#[test]
fn a_rollout_that_a_waiting_version_cuts_short_goes_no_further() {
    for (update, expected) in [(json!({}), "0 0 1"), (json!({"Canary": 1}), "0 0 0")] {
        let mut cluster = super::deployment::updating(update.clone());
        cluster.start("web", after("db", release(2, update)));
        cluster.collect(Thresholds::default());
        cluster.end("web.g[2]", Failed);
        cluster.wait(Span::mins(1));
        cluster.settle();
        assert_eq!(cluster.releases(), expected);
    }
}

#[test]
fn a_new_node_gets_the_old_version_of_a_system_job_that_waits() {
    let mut cluster = Cluster::of("a");
    let system = |datacenter| json!({"Type": "system", "Update": {}, "Datacenters": [datacenter]});
    cluster.start("web", system("dc1"));
    cluster.start("web", after("db", system("elsewhere")));
    cluster.node("b", json!({}));
    cluster.settle();
    assert_eq!((&*cluster.nodes("web"), cluster.current("web")), ("a b", 0));
    cluster.start("db", json!({}));
    assert_eq!(cluster.deployment().status, DeploymentStatus::Cancelled);
}

#[test]
fn finished_batch_work_is_not_repeated_while_the_next_version_waits() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", batch());
    cluster.end("web.g[0]", Complete);
    cluster.start("web", after("db", json!({"Type": "batch", "Priority": 60})));
    cluster.collect(Thresholds::default());
    cluster.assert_settled("web");
    cluster.start("db", json!({}));
    assert_eq!(cluster.current("web"), 1);
}

#[test]
fn a_pause_holds_back_the_step_and_then_the_rollout() {
    let mut cluster = with_step();
    cluster.start("web", after("db", web(0)));
    cluster.steer(Pause).unwrap();
    cluster.start("db", json!({}));
    assert_eq!(cluster.runs_launched(), 0);
    cluster.steer(Resume).unwrap();
    cluster.steer(Pause).unwrap();
    cluster.end_run(Complete);
    assert_eq!(cluster.why_held(), "version 0 waits for its deployment to be resumed");
    assert_eq!(cluster.releases(), "");
    cluster.steer(Resume).unwrap();
    cluster.settle();
    assert_eq!(cluster.deployment().status, DeploymentStatus::Successful);
}

#[test]
fn a_restore_does_not_run_a_step_that_may_have_run_since() {
    let mut cluster = with_step();
    cluster.start("web", after("db", web(0)));
    let waiting = cluster.state.clone();
    cluster.start("db", json!({}));
    let running = cluster.state.clone();
    cluster.end_run(Complete);

    cluster.restore_from(&waiting);
    cluster.start("db", json!({}));
    assert!(cluster.why_held().contains("Failed due to a restore"));
    assert_eq!(cluster.runs_launched(), 0);

    cluster.restore_from(&running);
    cluster.end_run(Complete);
    assert_eq!((&*cluster.releases(), cluster.runs_launched()), ("0 0 0", 1));
}

#[test]
fn the_older_format_knows_no_order() {
    let (source, enforce_index, eval_priority, preserve) = (None, None, None, None);
    let job = job("web", after("db", json!({})));
    let register = Command::RegisterJob { job, source, enforce_index, eval_priority, preserve };
    assert_eq!(register.since(), EntryVersion::V2);

    // An older leader has put it in the log.
    let mut cluster = Cluster::seeded(0);
    cluster.state = State::at(Position::default());
    cluster.apply(register);
    assert_eq!(cluster.state.gate(&key("web")), None);
}

#[test]
fn a_plan_shows_what_follows_the_wait_and_an_explanation_names_it() {
    let cluster = migrating(web(0), web(1));
    let run = dry_run(&cluster.state, job("web", web(2)), cluster.now, 0).unwrap();
    assert_eq!(run.updates["g"].destructive_update, 1);
    assert!(run.hold_reason.unwrap().starts_with("version 2 waits for its turn"));

    let explanation = explain(&cluster.state, cluster.state.job(&key("web")).unwrap());
    assert_eq!((explanation.held, explanation.notes), (true, vec![cluster.why_held()]));
    assert_eq!(explanation.groups[0].placed, 3);
}

#[test]
fn a_change_to_options_alone_replaces_nothing_and_runs_nothing_again() {
    let meta = json!({"Meta": {"drover_x": "1"}});
    let service = |meta: Value| json!({"Services": [merged(json!({"Name": "s"}), meta)]});
    let changes = [
        meta.clone(),
        json!({"Group": meta}),
        json!({"Task": meta}),
        json!({"Task": service(meta)}),
    ];
    for kind in [JobType::Service, JobType::System, JobType::Batch, JobType::SysBatch] {
        for change in changes.clone() {
            let mut cluster = Cluster::of("a b");
            let count = if kind.on_every_node() { 1 } else { 2 };
            let first = json!({"Type": kind, "Count": count, "Task": service(json!({}))});
            cluster.start("web", first.clone());
            if kind.runs_to_completion() {
                cluster.end("web.g[0]", Complete);
            }
            let before = cluster.live_ids("web");
            cluster.start("web", merged(first, change));
            assert_eq!(cluster.state.job_allocs(&key("web")).count(), 2, "{kind}");
            assert_eq!((cluster.current("web"), cluster.live_ids("web")), (before.len(), before));
        }
    }
}

#[test]
fn a_change_to_options_alone_leaves_a_rollout_where_it_is() {
    let starts_first = json!({"Meta": {MIGRATE_META: "start-first"}});
    for (update, action, status) in [
        (json!({"Canary": 1}), Promote(None), DeploymentStatus::Successful),
        (json!({}), Fail, DeploymentStatus::Failed),
    ] {
        let mut cluster = super::deployment::updating(update.clone());
        if action == Fail {
            cluster.steer(Fail).unwrap();
        }
        cluster.settle();
        let (before, deployment) = (cluster.live_ids("web"), cluster.deployment().id);
        cluster.start("web", merged(release(1, update), starts_first.clone()));
        assert_eq!(cluster.live_ids("web"), before);
        assert_eq!(cluster.steer(action).is_ok(), status == DeploymentStatus::Successful);
        cluster.settle();
        let last = cluster.deployment();
        assert_eq!((last.id, last.job_version, last.status), (deployment, 2, status));
    }
}
