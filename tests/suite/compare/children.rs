//! Periodic and parameterized jobs.

use super::*;

fn yearly() -> Job {
    Job::batch("cron").set("Periodic", json!({"Specs": ["0 0 1 1 *"], "TimeZone": "Asia/Tokyo"}))
}

scenarios! {
    fn a_periodic_job_is_forced_and_stopped(duel) {
        duel.nodes("a");
        duel.run(&yearly(), &["cron job/Status = \"running\""]);
        duel.put("/v1/job/cron/periodic/force", Value::Null);
        duel.agree(&["cron/periodic-TIME.main run/running", "cron children/Running = 1"]);
        duel.refused("PUT", "/v1/job/cron/evaluate", json!({"JobID": "cron"}), &["can't evaluate periodic job"]);
        duel.refused("PUT", "/v1/jobs", Job::batch("cron").request(), &["to being non-periodic"]);
        duel.delete("/v1/job/cron");
        duel.agree(&["cron job/Status = \"dead\"", "cron/periodic-TIME.main run/running"]);
    }

    fn a_periodic_job_does_not_overlap_itself(duel) {
        duel.nodes("a");
        let periodic = json!({"Specs": ["* * * * * * *"], "ProhibitOverlap": true});
        duel.run(&Job::batch("cron").set("Periodic", periodic), &["1x cron/periodic-TIME.main run/running"]);
        (0..3).for_each(|_| duel.agree(&["cron children/Running = 1"]));
    }

    fn the_next_launch_is_planned(duel) {
        duel.same("PUT", "/v1/job/cron/plan", yearly().request(), "/Annotations", &[]);
        let job = Job::batch("cron").set("Periodic", json!({"Specs": ["30 2 L 2 *"]}));
        duel.same("PUT", "/v1/job/cron/plan", job.request(), "/NextPeriodicLaunch", &["T02:30:00Z"]);
    }

    fn a_parameterized_job_is_dispatched(duel) {
        duel.nodes("a");
        let parameters = json!({"Payload": "required", "MetaRequired": ["who"], "MetaOptional": ["how"]});
        let job = Job::batch("task").set("ParameterizedJob", parameters).set("Meta", json!({"how": "gently"}));
        duel.run(&job.task("DispatchPayload", json!({"File": "in"})), &[]);
        let (path, payload) = ("/v1/job/task/dispatch", "aGVsbG8=");
        for (body, words) in [
            (json!({"Meta": {"who": "x"}}), "Payload is not provided but required"),
            (json!({"Payload": payload}), "did not provide required meta keys: [who]"),
            (json!({"Payload": payload, "Meta": {"who": "x", "z": ""}}), "unpermitted metadata keys: [z]"),
        ] {
            duel.refused("PUT", path, body, &[words]);
        }
        duel.put(path, json!({"Payload": payload, "Meta": {"who": "x"}, "Priority": 70, "IdPrefixTemplate": "my"}));
        duel.agree(&["task/dispatch-my-TIME job/Payload = \"aGVsbG8=\"", "job/Priority = 70"]);
    }

    fn a_dispatch_is_idempotent(duel) {
        duel.nodes("a");
        duel.run(&Job::batch("task").set("ParameterizedJob", json!({})), &[]);
        for token in ["one", "one", "two"] {
            duel.put(&format!("/v1/job/task/dispatch?idempotency_token={token}"), json!({}));
        }
        duel.agree(&["task children/Running = 2"]);
        duel.delete("/v1/job/task");
        duel.refused("PUT", "/v1/job/task/dispatch", json!({}), &["is stopped"]);
    }
}
