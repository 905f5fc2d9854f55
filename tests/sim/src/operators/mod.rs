//! The people and programs that use the cluster while it suffers.

mod admin;
pub mod children;
mod host_volumes;
mod jobs;
mod nodes;
mod order;
mod quotas;
mod rebalance;
mod variables;
mod volumes;

use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use drover_model::{Job, JobType, NodeId};
use drover_rpc::methods::job::{Register, Submitted};
use drover_rpc::{Answer, Error, Method, Options};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use rand::{random_range, random_ratio};

use self::jobs::Owner;
use self::variables::Scribe;
use crate::caller::{Caller, dawdle};
use crate::checks::Witness;
use crate::mix::Mix;
use crate::node::Node;
use crate::workload::{JobFile, any};
use crate::world::now;

const RETRY_PAUSE: Duration = Duration::from_millis(400);
/// Most rounds of the rebalanced job meet some obstacle, so it has many.
const RESTLESS_PACE: Duration = Duration::from_secs(2);

/// The work of each of a run's operators. It ends soon after `calm`.
pub fn all(
    mix: Mix,
    calm: Duration,
    witness: &Rc<Witness>,
    nodes: &[Rc<Node>],
    mut new_caller: impl FnMut() -> Caller,
) -> Vec<LocalBoxFuture<'static, ()>> {
    let mut operator = || Operator {
        caller: new_caller(),
        witness: witness.clone(),
        nodes: nodes.to_vec(),
        pace: mix.pace(),
        calm,
    };
    let restores = random_ratio(1, 4);
    let mut work = vec![admin::run(operator(), restores).boxed_local()];
    if random_ratio(1, 2) {
        work.push(children::run(operator()).boxed_local());
    }
    if random_ratio(1, 3) {
        work.push(quotas::run(operator()).boxed_local());
    }
    let (ids, actions) = (Vec::from_iter(nodes.iter().map(|node| node.id())), jobs::some_actions());
    if random_ratio(1, 2) {
        work.push(host_volumes::run(operator()).boxed_local());
        let file = JobFile::sticky("sticky", &ids);
        work.push(
            Owner { operator: operator(), file, actions: actions.clone() }.run().boxed_local(),
        );
    }
    if random_ratio(1, 2) {
        work.push(rebalance::run(operator()).boxed_local());
        let (file, actions) = (JobFile::restless("restless", &ids), jobs::actions_beside_moves());
        let operator = Operator { pace: RESTLESS_PACE, ..operator() };
        work.push(Owner { operator, file, actions }.run().boxed_local());
    }
    for number in 0..random_range(3..=5) {
        use JobType::*;
        let kind =
            any(&[Service, Service, Service, Service, Service, Batch, System, System, SysBatch]);
        let file = JobFile::new(&format!("{kind}-{number}"), kind, &ids);
        work.push(
            Owner { operator: operator(), file, actions: actions.clone() }.run().boxed_local(),
        );
    }
    if random_ratio(1, 2) {
        let owners = [operator(), operator()];
        work.push(order::run(operator(), owners, ids.clone(), actions.clone()).boxed_local());
    }
    if random_ratio(1, 2) {
        let last_word = if restores { calm + admin::RESTORE_TIME } else { calm };
        work.push(volumes::run(operator(), last_word).boxed_local());
        let file = JobFile::with_volumes("store", &ids);
        work.push(Owner { operator: operator(), file, actions }.run().boxed_local());
    }
    // A restore takes acknowledged writes back, so their outcome would show nothing.
    let scribes = if restores || mix == Mix::Operators { 0 } else { 3 };
    for _ in 0..scribes {
        work.push(
            Scribe { caller: new_caller(), witness: witness.clone() }.run(calm).boxed_local(),
        );
    }
    work
}

/// What all who act on jobs and nodes have. They choose their targets from the newest state.
pub struct Operator {
    caller: Caller,
    witness: Rc<Witness>,
    nodes: Vec<Rc<Node>>,
    pace: Duration,
    calm: Duration,
}

impl Operator {
    /// Waits for up to `most`, and says whether there is still time to act.
    async fn pause(&self, most: Duration) -> bool {
        dawdle(most.min(self.calm.saturating_sub(now()))).await;
        now() + RETRY_PAUSE < self.calm
    }

    fn note(&self, subject: &str, action: impl Debug) {
        tracing::warn!(subject, "{action:?}");
        self.witness.acted();
    }

    /// Through a stock client's HTTP port.
    async fn call<M: Method>(&self, args: &M) -> Result<Answer<M::Reply>, Error> {
        self.caller.call_as_client(&Options::default(), args).await
    }

    /// For an action that may be refused or lost. The checks go by what became of the state.
    async fn attempt<M: Method>(&self, args: &M) {
        drop(self.call(args).await);
    }

    async fn submit(&self, job: Job, preserve_counts: bool) -> Result<Answer<Submitted>, Error> {
        let key = job.key();
        if job.kind.runs_to_completion() {
            self.witness.may_forget(key.clone());
        }
        let register = Register { job: Some(job), preserve_counts, ..Register::default() };
        let answer = self.call(&register).await?;
        self.witness.submitted(key, answer.value.job_modify_index);
        Ok(answer)
    }

    async fn submit_until_taken(&self, job: Job) {
        while self.submit(job.clone(), false).await.is_err() {
            dawdle(RETRY_PAUSE).await;
        }
    }

    fn node(&self, id: NodeId) -> &Node {
        self.nodes.iter().find(|node| node.id() == id).expect("one of the run's nodes")
    }
}
