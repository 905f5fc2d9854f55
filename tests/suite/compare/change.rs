//! Updates, deployments, versions and failure.

use drover_model::{ClientStatus, Span};

use super::*;

/// Each `release` runs another command.
fn web(release: u32, update: Value) -> Job {
    Job::service("web").count(3).group("Update", update).script(&format!("sleep 30{release}"))
}

fn plain(release: u32) -> Job {
    web(release, json!({}))
}

const RESCHEDULED: &str = "A failed allocation that is replaced";
const NOTHING_LEFT: &str = "A delayed evaluation has nothing left to do";
const SUCCESSFUL: &str = "Status = \"successful\"";

scenarios! {
    fn an_update_in_place(duel) {
        duel.nodes("a b");
        duel.run(&plain(0), &[SUCCESSFUL]);
        duel.run(&plain(0).task("KillTimeout", Span::secs(9).0), &["3x web.main run/running v1"]);
        duel.run(&plain(0).task("KillTimeout", Span::secs(9).0), &["job/Version = 1"]);
    }

    fn a_rolling_update_waits_for_health(duel) {
        duel.nodes("a b");
        let update = || json!({"MaxParallel": 2});
        duel.run(&web(0, update()), &[SUCCESSFUL]);
        duel.health.insert(1, None);
        duel.run(&web(1, update()), &["2x web.main run/running v1", "1x web.main run/running v0"]);
        duel.health.clear();
        duel.agree(&["3x web.main run/running v1", "v1/Status = \"successful\""]);
    }

    fn a_canary_is_promoted(duel) {
        duel.nodes("a b");
        let update = || json!({"Canary": 1});
        duel.run(&web(0, update()), &[SUCCESSFUL]);
        duel.run(&web(1, update()), &["3x web.main run/running v0", "1x web.main run/running v1"]);
        duel.steer("web", "promote", json!({"All": true}));
        duel.agree(&["3x web.main run/running v1", "v1/Status = \"successful\""]);
    }

    fn a_canary_promotes_itself(duel) {
        duel.nodes("a b");
        let update = || json!({"Canary": 3, "AutoPromote": true});
        duel.run(&web(0, update()), &[SUCCESSFUL]);
        duel.run(&web(1, update()), &["3x web.main run/running v1", "v1/Status = \"successful\""]);
    }

    fn an_unhealthy_version_is_reverted(duel) {
        duel.nodes("a b");
        let update = || json!({"AutoRevert": true, "ProgressDeadline": 0});
        duel.run(&web(0, update()), &["job/Stable = true"]);
        duel.health.insert(1, Some(false));
        duel.run(&web(1, update()), &["rolling back to job version 0", "3x web.main run/running v2"]);
    }

    fn a_deployment_misses_its_progress_deadline(duel) {
        duel.nodes("a");
        duel.health.insert(0, None);
        let update = json!({"MinHealthyTime": 1, "HealthyDeadline": 2, "ProgressDeadline": Span::secs(6)});
        duel.run(&web(0, update), &["Failed due to progress deadline"]);
    }

    fn a_deployment_is_paused_and_failed(duel) {
        duel.nodes("a b");
        duel.run(&plain(0), &[SUCCESSFUL]);
        duel.health.insert(1, None);
        duel.run(&plain(1), &["1x web.main run/running v1"]);
        duel.steer("web", "pause", json!({"Pause": true}));
        duel.health.clear();
        duel.agree(&["v1/Status = \"paused\"", "2x web.main run/running v0"]);
        duel.steer("web", "fail", json!({}));
        duel.agree(&["v1/Status = \"failed\""]);
    }

    fn a_plan_shows_its_diff(duel) {
        duel.excuse("Tasks/0/Objects/1/Fields", "Leaves out empty fields");
        duel.nodes("a");
        duel.run(&plain(0), &[SUCCESSFUL]);
        let mut request = plain(1).count(4).memory(128).request();
        request["Diff"] = true.into();
        duel.same("PUT", "/v1/job/web/plan", request.clone(), "/Annotations", &["Place = 1"]);
        duel.same("PUT", "/v1/job/web/plan", request, "/Diff", &["forces create/destroy update", "New = \"128\""]);
    }

    fn a_version_is_reverted_to(duel) {
        duel.nodes("a");
        (0..2).for_each(|release| duel.run(&plain(release), &["job/Stable = true"]));
        duel.same("GET", "/v1/job/web/versions?diffs=true", Value::Null, "/Diffs", &["sleep 301"]);
        duel.put("/v1/job/web/revert", json!({"JobID": "web", "JobVersion": 0}));
        duel.agree(&["3x web.main run/running v2", "sleep 300"]);
    }

    fn an_index_is_enforced(duel) {
        let at = |index: u64| json!({"Job": plain(0).request()["Job"], "EnforceIndex": true, "JobModifyIndex": index});
        duel.nodes("a");
        duel.refused("PUT", "/v1/jobs", at(7), &["job does not exist"]);
        duel.put("/v1/jobs", at(0));
        duel.refused("PUT", "/v1/jobs", at(0), &["job already exists"]);
        duel.refused("PUT", "/v1/jobs", at(1), &["conflicting job modify index"]);
    }

    fn a_group_is_scaled_within_its_policy(duel) {
        duel.excuse("Scaling/ID", "`Scaling.ID`");
        duel.nodes("a b");
        duel.run(&plain(0).group("Scaling", json!({"Min": 1, "Max": 5})), &[SUCCESSFUL]);
        let to = |count: u32| json!({"Count": count, "Target": {"Group": "main"}});
        duel.refused("PUT", "/v1/job/web/scale", to(6), &["greater than scaling policy maximum"]);
        duel.put("/v1/job/web/scale", to(5));
        duel.agree(&["5x web.main run/running v1", "v1/Status = \"successful\""]);
        duel.put("/v1/job/web/scale", to(1));
        duel.agree(&["1x web.main run/running v2"]);
    }

    fn a_job_is_stopped_and_purged(duel) {
        duel.nodes("a");
        duel.run(&plain(0), &[SUCCESSFUL]);
        duel.excuse("job/Stable", "A version that a revert or a stop makes");
        duel.delete("/v1/job/web");
        duel.agree(&["3x web.main stop/complete", "job/Status = \"dead\""]);
        duel.excuse("stop/complete", "A purged job's stopped allocations");
        duel.delete("/v1/job/web?purge=true");
        duel.refused("GET", "/v1/job/web", Value::Null, &["job not found"]);
    }

    fn a_failed_allocation_moves_until_its_attempts_are_used(duel) {
        duel.excuse("stop/failed", RESCHEDULED);
        duel.compares_nodes = true;
        duel.nodes("a");
        duel.run(&Job::batch("sum"), &[]);
        duel.nodes("b");
        duel.end("sum", ClientStatus::Failed);
        duel.agree(&["sum.main run/running v0 on b"]);
        duel.end("sum", ClientStatus::Failed);
        duel.agree(&["sum job/Status = \"dead\""]);
    }

    fn a_failed_service_waits_for_its_delay(duel) {
        duel.nodes("a");
        let policy = json!({"Delay": Span::mins(30)});
        duel.run(&plain(0).group("ReschedulePolicy", policy), &[SUCCESSFUL]);
        duel.end("web", ClientStatus::Failed);
        duel.agree(&["web has a delayed evaluation", "2x web.main run/running"]);
        duel.excuse("stop/failed", RESCHEDULED);
        duel.excuse("delayed evaluation", NOTHING_LEFT);
        duel.put("/v1/job/web/evaluate", json!({"JobID": "web", "EvalOptions": {"ForceReschedule": true}}));
        duel.agree(&["3x web.main run/running"]);
    }

    fn a_silent_nodes_allocations_are_lost(duel, ttl = "5s") {
        duel.compares_nodes = true;
        duel.nodes("a");
        duel.run(&plain(0), &[SUCCESSFUL]);
        duel.nodes("b");
        duel.silence("a");
        duel.agree(&["3x web.main stop/lost v0 on a", "3x web.main run/running v0 on b"]);
    }

    fn a_disconnected_node_returns(duel, ttl = "5s") {
        duel.compares_nodes = true;
        duel.nodes("a");
        let disconnect = json!({"LostAfter": Span::hours(1), "Reconcile": "keep_original"});
        // Nomad waits this long before it places the replacement.
        let job = plain(0).count(1).group("ReschedulePolicy", json!({"Delay": Span::secs(5)}));
        duel.run(&job.group("Disconnect", disconnect), &[SUCCESSFUL]);
        duel.nodes("b");
        duel.silence("a");
        duel.agree(&["web.main run/unknown v0 on a", "web.main run/running v0 on b"]);
        duel.excuse("delayed evaluation", NOTHING_LEFT);
        duel.revive("a");
        duel.agree(&["web.main run/running v0 on a", "web.main stop/complete v0 on b"]);
    }

    fn a_node_is_drained(duel) {
        duel.compares_nodes = true;
        duel.nodes("a");
        duel.run(&plain(0), &[SUCCESSFUL]);
        duel.run(&Job::system("agent"), &[]);
        duel.nodes("b");
        duel.put(&duel.node_path("a", "drain"), json!({"DrainSpec": {"Deadline": Span::hours(1)}}));
        duel.agree(&["3x web.main run/running v0 on b", "agent.main stop/complete v0 on a"]);
    }
}
