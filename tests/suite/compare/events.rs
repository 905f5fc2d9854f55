//! What the event stream tells of each object.
//!
//! Nomad takes several commands for what is one of Drover's, so single events do not pair up. The
//! steps of each object do: the states that its events show, in order, each with the type of the
//! event that first showed it.

use std::collections::BTreeMap;

use drover_model::{ClientStatus, Span};
use drover_tests::{Api, text};

use super::facts::{Facts, counted};
use super::*;

/// The pool whose event ends a reading of the stream.
const LAST: &str = "the-end";

/// One line for each object that has had events so far.
pub fn histories(api: Api) -> Facts {
    api.put("/v1/node/pools", &json!({"Name": LAST})).json();
    let lines = api.stream("/v1/event/stream?index=1");
    let events = lines.flat_map(|line| line["Events"].as_array().cloned().unwrap_or_default());
    let events = Vec::from_iter(events.take_while(|event| event["Key"] != LAST));

    let mut steps = BTreeMap::<_, (String, Vec<String>)>::new();
    for event in &events {
        let Some((name, state)) = describe(event, &events) else { continue };
        let (last, steps) = steps.entry((name, text(&event["Key"]))).or_default();
        if *last != state {
            // Nomad's scheduler ends a deployment so. In Drover, whatever command is the cause does.
            let differs = ["successful", "cancelled"].contains(&&*state);
            let kind = if differs { "any type".to_owned() } else { text(&event["Type"]) };
            steps.push(format!("{state} ({kind})"));
            *last = state;
        }
    }
    let lines =
        steps.into_iter().map(|((name, _), (_, steps))| format!("{name}: {}", steps.join(", ")));
    counted(lines.collect())
}

/// The object's name, and its state. `None` for what each server does in its own way.
fn describe(event: &Value, all: &[Value]) -> Option<(String, String)> {
    let topic = text(&event["Topic"]);
    let it = &event["Payload"][&topic];
    let show = |fields: &str| {
        let values = fields.split(' ').map(|field| it[field].to_string().replace('"', ""));
        Vec::from_iter(values).join("/")
    };
    let (name, state) = match &*topic {
        "Job" if event["Payload"]["Deleted"] == true => (show("ID"), "deleted".to_owned()),
        "Job" => (show("ID"), format!("v{} stop={}", it["Version"], it["Stop"])),
        "Allocation" => (show("JobID"), show("DesiredStatus ClientStatus")),
        "Deployment" => (show("JobID JobVersion"), show("Status")),
        "Node" => (show("Name"), show("Status SchedulingEligibility")),
        "Evaluation" if it["TriggeredBy"] == "job-deregister" => {
            // Tools tell a stop from a purge by the job's event beside the evaluation's.
            let beside = all.iter().find(|other| {
                other["Topic"] == "Job"
                    && other["Payload"]["Job"]["ModifyIndex"] == it["ModifyIndex"]
                    && it["Status"] == "complete"
            });
            let job = beside.map(|job| format!(" with {}", text(&job["Type"])));
            (show("JobID TriggeredBy"), show("Status") + &job.unwrap_or_default())
        }
        "Evaluation" if it["TriggeredBy"] == "job-register" => {
            (show("JobID TriggeredBy"), show("Status"))
        }
        "Evaluation" | "Member" => return None,
        _ => (show("Name"), text(&event["Type"])),
    };
    Some((format!("{topic} {name}"), state))
}

const STOPPED: &str = "complete with EvaluationUpdated";

scenarios! {
    fn a_running_job_is_stopped(duel) {
        duel.excuse("job/Stable", "A version that a revert or a stop makes");
        duel.nodes("a");
        duel.run(&Job::service("web").count(2), &["Status = \"successful\""]);
        duel.delete("/v1/job/web");
        duel.agree(&["2x web.main stop/complete"]);
        duel.same_events(&[STOPPED, "2x Allocation web: run/pending (PlanResult)"]);
    }

    fn jobs_with_nothing_to_stop_are_stopped_and_purged(duel) {
        duel.nodes("a");
        duel.run(&Job::batch("done"), &[]);
        duel.end("done", ClientStatus::Complete);
        duel.run(&Job::batch("blocked").memory(100_000), &["blocked is blocked"]);
        duel.run(&Job::batch("purged").memory(100_000), &[]);
        for path in ["done", "blocked", "purged?purge=true"] {
            duel.delete(&format!("/v1/job/{path}"));
            duel.agree(&[]);
        }
        let purged = "purged/job-deregister: pending (JobDeregistered), complete (EvaluationUpdated)";
        duel.same_events(&[STOPPED, purged, "deleted (JobDeregistered)"]);
    }

    fn a_canary_is_promoted_and_the_next_update_fails(duel) {
        let web = |seconds: u32| {
            Job::service("web").group("Update", json!({"Canary": 1})).script(&format!("sleep {seconds}"))
        };
        duel.nodes("a");
        duel.run(&web(1), &["Status = \"successful\""]);
        duel.run(&web(2), &["1x web.main run/running v1"]);
        duel.steer("web", "promote", json!({"All": true}));
        duel.agree(&["v1/Status = \"successful\""]);
        duel.run(&web(3), &["1x web.main run/running v2"]);
        duel.steer("web", "pause", json!({"Pause": true}));
        duel.steer("web", "fail", json!({}));
        duel.agree(&["v2/Status = \"failed\""]);
        duel.same_events(&["paused (DeploymentStatusUpdate), failed (DeploymentStatusUpdate)"]);
    }

    fn nodes_are_drained_and_lost_and_a_pool_comes_and_goes(duel, ttl = "5s") {
        duel.put("/v1/node/pools", json!({"Name": "gpu"}));
        duel.delete("/v1/node/pool/gpu");
        duel.nodes("a");
        duel.run(&Job::service("web"), &["Status = \"successful\""]);
        duel.nodes("b");
        duel.put(&duel.node_path("a", "drain"), json!({"DrainSpec": {"Deadline": Span::hours(1)}}));
        duel.agree(&["web.main stop/complete", "web.main run/running"]);
        duel.nodes("c");
        duel.silence("b");
        duel.agree(&["web.main stop/lost", "web.main run/running"]);
        duel.same_events(&["ready/ineligible (NodeDrain)", "down/eligible", "NodePoolDeleted"]);
    }
}
