//! Submits, changes and stops jobs that together want about as much room as there is, drains nodes,
//! and collects garbage.

use std::rc::Rc;
use std::time::Duration;

use drover_model::{DrainStrategy, JobKey, NodeId, Span};
use drover_rpc::methods::job::{Deregister, Register};
use drover_rpc::methods::node::UpdateDrain;
use drover_rpc::methods::operator::GarbageCollect;
use drover_rpc::{Error, Options};
use drover_tests::Job;
use futures::future::join_all;
use rand::random_range;
use serde_json::json;

use crate::caller::{Caller, dawdle};
use crate::checks::Witness;
use crate::world::now;

/// The job that is submitted once and then left alone, so that no change excuses its end.
pub const STEADY: &str = "steady";
const SERVICES: usize = 4;
const PACE: Duration = Duration::from_secs(4);

pub struct Deployer {
    pub caller: Caller,
    pub witness: Rc<Witness>,
    pub nodes: Vec<NodeId>,
}

impl Deployer {
    pub async fn run(self, calm: Duration) {
        while self.submit(rescheduled(Job::service(STEADY).count(4).memory(256))).await.is_err() {
            dawdle(PACE / 10).await;
        }
        drop(self.submit_all_services().await);
        while now() < calm {
            let any_service = random_range(0..SERVICES);
            let outcome = match random_range(0..16) {
                0..4 => self.submit(service(any_service)).await,
                4..6 => self.submit_all_services().await,
                6..8 => self.submit(batch()).await,
                8 => self.submit(system()).await,
                9..11 => self.stop(any_service).await,
                11..15 => self.drain(rand::random_ratio(1, 4)).await,
                _ => self.caller.call(&Options::default(), &GarbageCollect {}).await.map(drop),
            };
            dawdle(if outcome.is_ok() { PACE } else { PACE / 5 }).await;
        }
    }

    /// At once, so that their plans compete for room.
    async fn submit_all_services(&self) -> Result<(), Error> {
        join_all((0..SERVICES).map(|number| self.submit(service(number))))
            .await
            .into_iter()
            .collect()
    }

    async fn submit(&self, job: Job) -> Result<(), Error> {
        let spec = job.request()["Job"].take();
        let job = drover_model::Job::from_api(spec, &"global".into(), &"default".into());
        let job = job.expect("a valid job");
        let (key, may_end) = (job.key(), job.kind.runs_to_completion());
        if may_end {
            self.witness.may_forget(key.clone());
        }
        let register = Register { job: Some(job), ..Register::default() };
        let answer = self.caller.call(&Options::default(), &register).await?;
        self.witness.submitted(key, answer.value.job_modify_index);
        Ok(())
    }

    async fn stop(&self, number: usize) -> Result<(), Error> {
        let key = JobKey::new("default", service_name(number).as_str());
        self.witness.may_forget(key.clone());
        let stop = Deregister { job_id: key.id, purge: rand::random(), ..Deregister::default() };
        self.caller.call(&Options::default(), &stop).await.map(drop)
    }

    /// Starts a drain, or else ends it and lets the node take work again.
    async fn drain(&self, starts: bool) -> Result<(), Error> {
        // Always one of the same two, so that work on the others has no such excuse.
        let node_id = self.nodes[random_range(0..2)];
        if starts {
            self.witness.drained(node_id);
        }
        let strategy = DrainStrategy { deadline: Span::secs(8), ..DrainStrategy::default() };
        let drain = UpdateDrain {
            node_id,
            drain_strategy: starts.then_some(strategy),
            mark_eligible: true,
            ..UpdateDrain::default()
        };
        self.caller.call(&Options::default(), &drain).await.map(drop)
    }
}

fn service_name(number: usize) -> String {
    format!("service-{number}")
}

/// A new version differs in count, in size, in something that can be updated in place, or not at all.
fn service(number: usize) -> Job {
    let update = json!({"MaxParallel": 2, "ProgressDeadline": Span::hours(1)});
    let job = Job::service(&service_name(number))
        .count(random_range(1..=4))
        .memory(512 * random_range(2..=3))
        .dynamic_port("http")
        .group("Update", update)
        .set("Priority", random_range(50..=51));
    let awaited = json!({"LostAfter": Span::secs(12), "Replace": true});
    rescheduled(if number.is_multiple_of(2) { job.group("Disconnect", awaited) } else { job })
}

fn rescheduled(job: Job) -> Job {
    let policy = json!({"Unlimited": true, "Delay": Span::secs(5), "DelayFunction": "constant"});
    job.group("ReschedulePolicy", policy)
}

fn batch() -> Job {
    Job::batch(&format!("batch-{}", now().as_millis())).count(random_range(1..=3)).memory(512)
}

fn system() -> Job {
    Job::system("system").memory(128 * random_range(1..=2))
}
