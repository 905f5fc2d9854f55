//! Makes short batch jobs: by dispatch, on a schedule, and in a queue for one node.

use drover_rpc::methods::job::{Dispatch, ForceLaunch};
use drover_tests::Job;
use rand::{random, random_range};
use serde_json::json;

use super::Operator;
use crate::workload::{any, any_priority, build, only_on};

/// The `meta` key whose value tells one dispatch from another.
pub const DISPATCH_SERIAL: &str = "serial";
const PARAMETERIZED: &str = "parameterized";
const PERIODIC: &str = "periodic";

#[derive(Clone, Copy, Debug)]
enum Action {
    Dispatch,
    ForceLaunch,
}

pub async fn run(operator: Operator) {
    // Only one or two fit at a time, so the others queue.
    let parent = only_on(Job::batch(PARAMETERIZED).memory(1024), any(&operator.nodes).id());
    let parent = parent.set("ParameterizedJob", json!({"MetaRequired": [DISPATCH_SERIAL]}));
    operator.submit_until_taken(build(&parent)).await;
    operator.submit_until_taken(build(&periodic(&operator))).await;

    let mut serial = 0;
    // The queue has to be worked off afterwards.
    while operator.pause(operator.pace).await && serial < 12 {
        if random_range(0..6) == 0 {
            operator.note(PERIODIC, Action::ForceLaunch);
            operator.attempt(&ForceLaunch { job_id: PERIODIC.into(), enforce_index: None }).await;
        }
        for _ in 0..random_range(1..=3) {
            serial += 1;
            operator.note(PARAMETERIZED, Action::Dispatch);
            let dispatch = Dispatch {
                job_id: PARAMETERIZED.into(),
                meta: [(DISPATCH_SERIAL.to_owned(), serial.to_string())].into(),
                priority: any_priority(),
                ..Dispatch::default()
            };
            operator.attempt(&dispatch).await;
        }
    }
}

/// A run begins on the hour, and its launches end before the calm.
fn periodic(operator: &Operator) -> Job {
    let last = operator.calm.as_secs().min(59);
    let schedule = json!({
        "Enabled": true,
        "SpecType": "cron",
        "Spec": format!("0-{last}/{} 0 * * * * *", random_range(4..=9)),
        "ProhibitOverlap": random::<bool>(),
    });
    Job::batch(PERIODIC).memory(256).set("Periodic", schedule)
}
