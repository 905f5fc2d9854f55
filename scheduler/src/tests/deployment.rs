use DeploymentStatus::{Cancelled, Failed, Paused, Running, Successful};
use drover_storage::DeploymentAction::{self, Fail, Pause, Promote, Resume, SetHealth};
use drover_storage::RestoreStep;

use super::*;
use crate::collect::Thresholds;
use crate::deadlines;

const DEADLINE: Span = Span::mins(10);

/// Three allocations, which a change of `version` restarts.
pub fn release(version: u32, update: Value) -> Value {
    json!({"Count": 3, "Meta": {"v": version.to_string()}, "Update": update})
}

/// Version 0 runs and is stable, and version 1 has had its first plan.
pub fn updating(update: Value) -> Cluster {
    let mut cluster = Cluster::of("a b c");
    cluster.start("web", release(0, update.clone()));
    cluster.run("web", release(1, update));
    cluster
}

impl Cluster {
    pub fn deployment(&self) -> Deployment {
        Deployment::clone(self.state.job_deployments(&key("web")).next().unwrap())
    }

    /// Desired, placed, healthy and unhealthy.
    pub fn progress(&self) -> [u32; 4] {
        let group = &self.deployment().task_groups["g"];
        [group.desired_total, group.placed_allocs, group.healthy_allocs, group.unhealthy_allocs]
    }

    pub fn steer(&mut self, action: DeploymentAction) -> Result<(), String> {
        let outcome = self.try_apply(Command::SteerDeployment(self.deployment().id, action));
        self.schedule();
        outcome.map(drop)
    }

    /// The `v` in the meta of each live allocation, in order, with `c` for a canary.
    pub fn releases(&self) -> String {
        let show = |alloc: &Allocation| {
            let release = &self.state.job_of(alloc).unwrap().meta["v"];
            format!("{release}{}", if alloc.is_canary() { "c" } else { "" })
        };
        let mut releases = Vec::from_iter(self.live("web").iter().map(|alloc| show(alloc)));
        releases.sort();
        releases.join(" ")
    }

    pub fn pending(&self) -> AllocId {
        self.live("web").iter().find(|a| a.client_status == ClientStatus::Pending).unwrap().id
    }

    fn judge(&mut self, id: AllocId, healthy: bool, at: Time) {
        let health = json!({"Healthy": healthy, "Timestamp": at});
        let report = json!({"ID": id, "ClientStatus": "running", "DeploymentStatus": health});
        self.apply(Command::ReportAllocs(vec![from_json(report).unwrap()]));
        self.schedule();
    }

    fn is_stable(&self) -> bool {
        self.state.job(&key("web")).unwrap().stable
    }
}

#[test]
fn a_version_is_deployed_if_it_has_something_to_roll() {
    for (job, expected) in [
        (json!({"Count": 2}), Some(2)),
        (json!({"Type": "system"}), Some(3)),
        (merged(json!({"Type": "system"}), constraint("${node.unique.name}", "=", "a")), Some(1)),
        (merged(json!({"Type": "system"}), constraint("a", "=", "b")), None),
        (json!({"Count": 0}), None),
        (json!({"Update": {"MaxParallel": 0}}), None),
        (json!({"Type": "batch"}), None),
        (json!({"Type": "sysbatch"}), None),
    ] {
        let mut cluster = Cluster::of("a b c");
        let eval = cluster.run("web", job.clone());
        let deployment = cluster.state.deployment(eval.deployment_id);
        assert_eq!(deployment.map(|d| d.task_groups["g"].desired_total), expected, "{job}");
        assert!(cluster.live("web").iter().all(|alloc| alloc.deployment_id == eval.deployment_id));
        cluster.settle();
        cluster.assert_settled("web");
        assert_eq!(cluster.is_stable(), expected.is_some(), "{job}");
    }
}

#[test]
fn a_deployment_counts_its_way_to_success() {
    let mut cluster = updating(json!({"MaxParallel": 2}));
    for (progress, status) in
        [([3, 2, 0, 0], Running), ([3, 3, 2, 0], Running), ([3, 3, 3, 0], Successful)]
    {
        cluster.assert_settled("web");
        assert_eq!((cluster.progress(), cluster.deployment().status), (progress, status));
        assert_eq!(cluster.is_stable(), status == Successful);
        cluster.obey();
        cluster.schedule();
    }
    assert_eq!(cluster.deployment().status_description, "Deployment completed successfully");
    assert_eq!(cluster.steer(Fail).unwrap_err(), "can't fail terminal deployment");
}

#[test]
fn an_update_in_place_needs_fresh_verdicts_and_is_available_meanwhile() {
    let mut cluster = Cluster::of("a");
    cluster.run("web", json!({}));
    let (id, first) = (cluster.pending(), Time(cluster.now));
    cluster.judge(id, true, first);
    cluster.run("web", json!({"Priority": 60}));
    assert!(cluster.alloc("web.g[0]").is_available(JobType::Service));
    cluster.judge(id, true, first);
    assert_eq!(cluster.progress(), [1, 1, 0, 0]);
    cluster.judge(id, true, Time(first.0 + Span::secs(10)));
    assert_eq!(cluster.deployment().status, Successful);
}

#[test]
fn one_unhealthy_allocation_halts_the_update() {
    let mut cluster = updating(json!({"MaxParallel": 2}));
    for healthy in [false, true] {
        cluster.judge(cluster.pending(), healthy, Time::default());
    }
    assert_eq!((cluster.progress(), &*cluster.releases()), ([3, 2, 1, 1], "0 1 1"));
}

#[test]
fn the_progress_deadline_runs_from_the_last_progress() {
    let nearly = Span(DEADLINE.0 - 1);
    let renewals: [(Event, DeploymentStatus); 4] = [
        (|_| {}, Failed),
        (|c| c.report(c.pending(), ClientStatus::Failed), Failed),
        (|c| c.obey(), Running),
        (|c| c.steer(Pause).unwrap(), Paused),
    ];
    for (event, expected) in renewals {
        let mut cluster = updating(json!({}));
        cluster.wait(nearly);
        event(&mut cluster);
        assert!(cluster.deployment().is_active());
        cluster.wait(nearly);
        assert_eq!(cluster.deployment().status, expected);
    }
}

#[test]
fn a_new_leader_waits_for_late_reports() {
    let cluster = updating(json!({}));
    let elected = cluster.now + Span::hours(1);
    let review = deadlines::review(&cluster.state, elected, elected);
    assert_eq!(review.overdue, []);
    let later = review.next_deadline.unwrap();
    assert_eq!(
        deadlines::review(&cluster.state, elected, later).overdue,
        [cluster.deployment().id]
    );
}

#[test]
fn a_failed_deployment_reverts_if_it_is_told_to() {
    let unhealthy: Event = |c| {
        c.steer(SetHealth { healthy: vec![], unhealthy: vec![c.pending()] }).unwrap();
    };
    let crash: Event = |c| c.report(c.pending(), ClientStatus::Failed);
    let failures: [(Span, Event, &str); 4] = [
        (DEADLINE, |c| c.wait(DEADLINE), "Failed due to progress deadline"),
        (DEADLINE, |c| c.steer(Fail).unwrap(), "Deployment marked as failed"),
        (DEADLINE, unhealthy, "Failed due to unhealthy allocations"),
        (Span::ZERO, crash, "Failed due to unhealthy allocations"),
    ];
    for (deadline, failure, why) in failures {
        for revert in [false, true] {
            let mut cluster = updating(json!({"AutoRevert": revert, "ProgressDeadline": deadline}));
            let id = cluster.deployment().id;
            failure(&mut cluster);
            cluster.settle();
            cluster.collect(Thresholds { eval: Span::hours(1), ..Thresholds::default() });
            let failed = cluster.state.deployment(id).unwrap();
            let sequel = if revert { " - rolling back to job version 0" } else { "" };
            assert_eq!(
                (failed.status, &failed.status_description),
                (Failed, &[why, sequel].concat())
            );
            if revert {
                let deployment = cluster.deployment();
                assert_eq!((deployment.job_version, deployment.status), (2, Successful));
                assert_eq!(cluster.releases(), "0 0 0");
            } else {
                cluster.collect(Thresholds::default());
                cluster.assert_settled("web");
                assert_eq!(cluster.releases().matches('0').count(), 2, "{why}");
            }
        }
    }
}

#[test]
fn a_revert_needs_a_stable_version_that_differs() {
    let update = json!({"AutoRevert": true});
    let mut cluster = Cluster::of("a");
    cluster.run("web", release(0, update.clone()));
    cluster.wait(DEADLINE);
    assert!(
        cluster
            .deployment()
            .status_description
            .ends_with("no stable job version to auto revert to")
    );

    let mut cluster = updating(update.clone());
    (2..12).for_each(|version| drop(cluster.run("web", release(version, update.clone()))));
    cluster.wait(DEADLINE);
    cluster.wait(DEADLINE);
    let deployment = cluster.deployment();
    assert_eq!((deployment.job_version, deployment.status), (12, Failed));
    assert!(deployment.status_description.contains("not rolling back to stable job version 0"));
}

#[test]
fn what_failed_its_deployment_is_retried_only_by_force() {
    let mut cluster = updating(json!({}));
    cluster.report(cluster.pending(), ClientStatus::Failed);
    cluster.steer(Fail).unwrap();
    cluster.wait(Span::hours(1));
    assert_eq!((&*cluster.releases(), cluster.open_evals("web").len()), ("0 0", 0));
    cluster.evaluate("web", true);
    cluster.schedule();
    assert_eq!(cluster.releases(), "0 0 1");
}

#[test]
fn a_held_update_mends_gaps_with_the_version_that_was_there() {
    let gaps: [Event; 3] = [
        |c| c.set_status(&c.alloc("web.g[2]").node_name, NodeStatus::Down),
        |c| c.drain(&c.alloc("web.g[2]").node_name, json!({})),
        |c| _ = c.end("web.g[2]", ClientStatus::Failed),
    ];
    for hold in [Pause, Fail] {
        for gap in gaps {
            let mut cluster = updating(json!({}));
            cluster.steer(hold.clone()).unwrap();
            cluster.settle();
            gap(&mut cluster);
            cluster.wait(Span::mins(1));
            cluster.settle();
            cluster.assert_settled("web");
            assert_eq!(cluster.releases(), "0 0 1", "{hold:?}");
        }
    }
}

#[test]
fn a_pause_voids_the_plan_under_way_and_a_resume_goes_on() {
    let mut cluster = updating(json!({}));
    cluster.obey();
    let plan = cluster.next_plan().unwrap();
    cluster.steer(Pause).unwrap();
    assert_eq!(cluster.apply(Command::ApplyPlans(vec![plan])).void_plans, [0]);
    cluster.wait(Span::hours(1));
    assert_eq!(cluster.releases(), "0 0 1");
    cluster.steer(Resume).unwrap();
    cluster.wait(Span::secs(1));
    cluster.settle();
    assert_eq!((&*cluster.releases(), cluster.deployment().status), ("1 1 1", Successful));
}

#[test]
fn a_deployment_ends_with_its_version() {
    let endings: [(Event, Option<&str>); 3] = [
        (
            |c| _ = c.submit("web", release(2, json!({}))),
            Some("Cancelled due to newer version of job"),
        ),
        (|c| c.stop("web", false), Some("Cancelled because job is stopped")),
        (|c| c.stop("web", true), None),
    ];
    for (ending, why) in endings {
        let mut cluster = updating(json!({}));
        let id = cluster.deployment().id;
        ending(&mut cluster);
        let ended = cluster.state.deployment(id).map(|d| (d.status, &*d.status_description));
        assert_eq!(ended, why.map(|why| (Cancelled, why)));
        cluster.settle();
        cluster.collect(Thresholds::default());
        assert!(cluster.state.deployment(id).is_none());
    }
}

#[test]
fn an_operator_can_be_the_judge_of_health() {
    let mut cluster = updating(json!({"HealthCheck": "manual"}));
    let outsider = cluster.alloc("web.g[2]").id;
    let refusal = cluster.steer(SetHealth { healthy: vec![outsider], unhealthy: vec![] });
    assert!(refusal.unwrap_err().contains("is not part of deployment"));
    for _ in 0..3 {
        let id = cluster.pending();
        let report = AllocReport { id, client_status: ClientStatus::Running, ..Default::default() };
        cluster.apply(Command::ReportAllocs(vec![report]));
        cluster.assert_settled("web");
        cluster.steer(SetHealth { healthy: vec![id], unhealthy: vec![] }).unwrap();
    }
    assert_eq!(cluster.deployment().status, Successful);
    assert_eq!(cluster.steer(Promote(None)).unwrap_err(), "can't promote terminal deployment");
}

#[test]
fn a_system_deployment_follows_its_nodes_and_judges_for_old_clients() {
    let mut cluster = Cluster::of("a b");
    cluster.run("web", json!({"Type": "system"}));
    cluster.node("old", json!({"Attributes": {"nomad.version": "1.9.7"}}));
    cluster.set_status("b", NodeStatus::Down);
    cluster.schedule();
    for alloc in cluster.live("web") {
        let report = json!({"ID": alloc.id, "ClientStatus": "running"});
        cluster.apply(Command::ReportAllocs(vec![from_json(report).unwrap()]));
    }
    assert_eq!(cluster.progress(), [2, 3, 1, 0]);
    cluster.obey();
    assert_eq!(cluster.deployment().status, Successful);
}

#[test]
fn a_restored_deployment_has_its_whole_deadline_again() {
    let mut cluster = updating(json!({"AutoRevert": true}));
    let (index, rows) = (cluster.state.index(), cluster.state.rows().collect());
    cluster.now = cluster.now + Span::hours(24);
    for step in [RestoreStep::Begin { index }, RestoreStep::Rows(rows), RestoreStep::Finish] {
        cluster.apply(Command::Restore(step));
    }
    let review = deadlines::review(&cluster.state, cluster.now, cluster.now);
    assert_eq!(review.next_deadline, Some(cluster.now + DEADLINE));
}
