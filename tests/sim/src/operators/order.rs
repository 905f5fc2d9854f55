//! Jobs that wait for another and share a step, whose runs are now and then cut short.

use drover_model::{JobType, NodeId};
use drover_rpc::methods::alloc;
use drover_rpc::methods::job::Deregister;
use drover_tests::Job;
use rand::random;
use serde_json::json;

use super::Operator;
use super::jobs::{Action, Owner};
use crate::caller::dawdle;
use crate::checks::live_step_allocs;
use crate::workload::{DEPENDENCY, JobFile, RELEASE_META, STEP, any, build, dependency};

#[derive(Clone, Copy, Debug)]
enum Mishap {
    FailTask,
    StopAllocation,
    StopRun,
    Disconnect,
}

/// Each of `owners` keeps one job that waits.
pub async fn run(
    operator: Operator,
    owners: [Operator; 2],
    nodes: Vec<NodeId>,
    actions: Vec<Action>,
) {
    let step = Job::batch(STEP).set("Priority", any(&[50, 80]));
    let step = step.set("ParameterizedJob", json!({"MetaRequired": [RELEASE_META]}));
    operator.submit_until_taken(build(&step)).await;

    let [first, second] = owners;
    let own = |operator, kind: JobType, number| {
        let file = JobFile::ordered(&format!("ordered-{kind}-{number}"), kind, &nodes);
        Owner { operator, file, actions: [&actions[..], &[Action::Release]].concat() }.run()
    };
    let kind = any(&[JobType::Service, JobType::System, JobType::Batch]);
    tokio::join!(own(first, JobType::Service, 1), own(second, kind, 2), disturb(&operator));
}

async fn disturb(operator: &Operator) {
    dawdle(operator.pace).await;
    operator.note(DEPENDENCY, format_args!("Submit"));
    operator.submit_until_taken(dependency()).await;
    while operator.pause(operator.pace * 3).await {
        let state = operator.witness.newest();
        let Some(target) = live_step_allocs(&state).next() else { continue };
        let mishap =
            any(&[Mishap::FailTask, Mishap::StopAllocation, Mishap::StopRun, Mishap::Disconnect]);
        operator.note(&target.job_id, mishap);
        match mishap {
            Mishap::FailTask => operator.node(target.node_id).fail_task(target.id),
            Mishap::StopAllocation => {
                operator.witness.asked_to_stop(target.id);
                operator.attempt(&alloc::Stop { alloc_id: target.id, ..Default::default() }).await;
            }
            Mishap::StopRun => {
                let job_id = target.job_id.clone();
                operator
                    .attempt(&Deregister { job_id, purge: random(), ..Default::default() })
                    .await;
            }
            Mishap::Disconnect => operator.disconnect(target.node_id),
        }
    }
}
