//! The owner of one job, who acts in short bursts on it and on the nodes that it runs on. That makes
//! actions meet which would rarely do so by chance.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Allocation, Deployment, DeploymentStatus, HealthCheck};
use drover_rpc::methods::deployment::{Fail, Pause, Promote, SetAllocHealth};
use drover_rpc::methods::job::{Deregister, EvalOptions, Evaluate};
use drover_rpc::methods::scaling::Scale;
use drover_rpc::methods::{alloc, rebalance, version};
use drover_storage::State;
use futures::future::OptionFuture;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{random, random_bool, random_range, random_ratio};
use tokio::time::sleep;

use super::Operator;
use crate::caller::dawdle;
use crate::checks::{Check, require};
use crate::workload::{Behavior, JobFile, any, group};

/// The longest pause within a burst.
const BURST_PACE: Duration = Duration::from_millis(1500);
/// About as long as a call takes, so that two meet in either order.
const RACE: Duration = Duration::from_millis(40);
/// A job can be rebalanced only once its update is over.
const REBALANCE_TRIES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Release,
    ReleaseBroken,
    UpdateInPlace,
    Scale,
    /// While an update with `-preserve-counts` is under way.
    ScaleAndUpdate,
    Revert,
    Stop,
    ForceReschedule,
    PauseOrResume,
    FailDeployment,
    FailTasks,
    StopAllocation,
    Drain,
    DrainAndCancel,
    Disconnect,
    RestartAgent,
    FailTasksAndScaleDown,
    /// Fails the deployment once its canaries have replaced old allocations.
    ReleasePromoteAndFail,
    UpdateFailAndDrain,
}

/// Each takes a job through steps that have to come in one order.
const SEQUENCES: [Action; 5] = [
    Action::ScaleAndUpdate,
    Action::DrainAndCancel,
    Action::FailTasksAndScaleDown,
    Action::ReleasePromoteAndFail,
    Action::UpdateFailAndDrain,
];

/// A run has only some kinds, since many undo each other. Those listed twice come twice as often.
pub fn some_actions() -> Vec<Action> {
    use Action::*;
    let all = [
        Release,
        Release,
        ReleaseBroken,
        ReleaseBroken,
        UpdateInPlace,
        UpdateInPlace,
        Scale,
        Scale,
        Revert,
        Stop,
        ForceReschedule,
        PauseOrResume,
        FailDeployment,
        FailTasks,
        StopAllocation,
        Drain,
        Disconnect,
        Disconnect,
        RestartAgent,
    ];
    let share = random_range(0.2..0.9);
    all.into_iter().chain(SEQUENCES).filter(|_| random_bool(share)).chain([any(&all)]).collect()
}

/// What may happen in mid-move. Few of them leave the job unfit for the next rebalance.
pub fn actions_beside_moves() -> Vec<Action> {
    use Action::*;
    vec![
        Release,
        Scale,
        StopAllocation,
        Drain,
        DrainAndCancel,
        DrainAndCancel,
        Disconnect,
        RestartAgent,
    ]
}

pub struct Owner {
    pub operator: Operator,
    pub file: JobFile,
    pub actions: Vec<Action>,
}

impl Owner {
    pub async fn run(mut self) {
        self.operator.submit_until_taken(self.file.job()).await;
        while self.operator.pause(self.operator.pace).await {
            self.tend_deployment().await;
            if self.file.is_restless && !self.rebalance().await {
                continue;
            }
            for _ in 0..random_range(0..=3) {
                self.act(any(&self.actions)).await;
                if !self.operator.pause(BURST_PACE).await {
                    break;
                }
            }
        }
        // The checks at rest see only what no later action has covered up.
        if random() {
            self.act(any(&SEQUENCES)).await;
        }
    }

    async fn act(&mut self, action: Action) {
        self.operator.note(&self.file.key.id, action);
        let state = self.operator.witness.newest();
        let job_id = self.file.key.id.clone();
        let live = self.live(&state);
        let (target, deployment) = (live.choose(&mut rand::rng()), self.deployment(&state));
        let operator = &self.operator;
        match (action, target, deployment) {
            (Action::Release, ..) => self.release(Behavior::Works).await,
            (Action::ReleaseBroken, ..) => {
                use Behavior::*;
                self.release(any(&[FailsAtOnce, FailsAtOnce, ExitsAtOnce, StaysUnhealthy])).await;
            }
            (Action::UpdateInPlace, ..) => {
                self.file.change_in_place();
                self.submit(random()).await;
            }
            (Action::Scale, ..) => self.scale().await,
            (Action::ScaleAndUpdate, ..) => {
                self.file.change_in_place();
                let update = async {
                    dawdle(RACE).await;
                    self.submit(true).await;
                };
                tokio::join!(self.scale(), update);
            }
            (Action::Revert, ..) => {
                let running = state.job_history(&self.file.key).filter(|job| !job.stop);
                let job_version = running.choose(&mut rand::rng()).map_or(0, |job| job.version);
                let revert = version::Revert { job_id, job_version, ..Default::default() };
                operator.attempt(&revert).await;
            }
            (Action::Stop, ..) => {
                operator.witness.may_forget(self.file.key.clone());
                operator
                    .attempt(&Deregister { job_id, purge: random(), ..Default::default() })
                    .await;
            }
            (Action::ForceReschedule, ..) => {
                let eval_options = EvalOptions { force_reschedule: true };
                operator.attempt(&Evaluate { job_id, eval_options }).await;
            }
            (Action::PauseOrResume, _, Some(deployment)) => {
                let pause = deployment.status == DeploymentStatus::Running;
                operator.attempt(&Pause { deployment_id: deployment.id, pause }).await;
            }
            (Action::FailDeployment, ..) => self.fail_deployment().await,
            (Action::FailTasks, ..) => {
                for alloc in live.iter().filter(|_| random()) {
                    operator.node(alloc.node_id).fail_task(alloc.id);
                }
            }
            (Action::StopAllocation, Some(target), _) => self.stop_allocation(target).await,
            (Action::Drain, Some(target), _) => operator.drain(target.node_id).await,
            (Action::DrainAndCancel, Some(target), _) => {
                operator.drain(target.node_id).await;
                dawdle(BURST_PACE).await;
                // The job may come to lack another allocation just as this one is to stay.
                let other = live.iter().find(|other| other.node_id != target.node_id);
                let stop = OptionFuture::from(other.map(|other| self.stop_allocation(other)));
                tokio::join!(operator.undrain(target.node_id), stop);
            }
            (Action::Disconnect, Some(target), _) => operator.disconnect(target.node_id),
            (Action::RestartAgent, Some(target), _) => operator.restart_agent(target.node_id),
            (Action::FailTasksAndScaleDown, ..) => {
                let failing = live.iter().filter(|_| random());
                let failed = failing.map(|it| operator.node(it.node_id).fail_task(it.id)).count();
                sleep(BURST_PACE).await;
                self.scale_to((live.len() - failed) as u32).await;
            }
            (Action::ReleasePromoteAndFail, ..) => {
                self.release(Behavior::Works).await;
                sleep(BURST_PACE * 2).await;
                self.tend_deployment().await;
                dawdle(BURST_PACE / 4).await;
                self.fail_deployment().await;
            }
            (Action::UpdateFailAndDrain, Some(target), _) => {
                self.release(Behavior::Works).await;
                dawdle(BURST_PACE).await;
                self.fail_deployment().await;
                self.operator.drain(target.node_id).await;
            }
            // There is no deployment or allocation to act on.
            _ => {}
        }
    }

    fn live<'a>(&self, state: &'a State) -> Vec<&'a Arc<Allocation>> {
        state.job_allocs(&self.file.key).filter(|alloc| !alloc.is_terminal()).collect()
    }

    fn deployment<'a>(&self, state: &'a State) -> Option<&'a Arc<Deployment>> {
        state.current_deployment(&self.file.key).filter(|deployment| deployment.is_active())
    }

    /// Mostly gives the verdicts and the promotion that the deployment waits for.
    async fn tend_deployment(&self) {
        let state = self.operator.witness.newest();
        let Some(deployment) = self.deployment(&state).filter(|_| random_ratio(3, 4)) else {
            return;
        };
        let deployment_id = deployment.id;
        let update = state.job(&self.file.key).and_then(|job| group(job).update);
        if update.is_some_and(|update| update.health_check == HealthCheck::Manual) {
            let unjudged = (self.live(&state).into_iter())
                .filter(|alloc| alloc.deployment_id == deployment_id && alloc.healthy().is_none());
            let (healthy, unhealthy) = unjudged.map(|it| it.id).partition(|_| random_ratio(9, 10));
            self.operator.note(&self.file.key.id, format_args!("SetHealth"));
            self.operator.attempt(&SetAllocHealth { deployment_id, healthy, unhealthy }).await;
        }
        if deployment.task_groups.values().any(|group| group.awaits_promotion()) {
            self.operator.note(&self.file.key.id, format_args!("Promote"));
            self.operator.attempt(&Promote { deployment_id, all: true, groups: Vec::new() }).await;
        }
    }

    /// Says whether anything is moving, so that the actions which follow can meet it.
    async fn rebalance(&mut self) -> bool {
        self.operator.note(&self.file.key.id, format_args!("Rebalance"));
        let state = self.operator.witness.newest();
        for node in state.draining_nodes().filter(|_| random()) {
            self.operator.undrain(node.id).await;
        }
        let open = state.nodes(..).filter(|node| node.accepts_work());
        let Some(node) = open.choose(&mut rand::rng()) else { return false };
        self.file.prefer(node.id);
        self.submit(true).await;
        let start = rebalance::Start {
            job_id: Some(self.file.key.id.clone()),
            node_pool: None,
            enforce_moves: None,
        };
        for _ in 0..REBALANCE_TRIES {
            self.operator.attempt(&start).await;
            if !self.operator.pause(BURST_PACE).await {
                break;
            }
            if self
                .operator
                .witness
                .newest()
                .rebalance(&self.file.key)
                .is_some_and(|it| it.is_running())
            {
                return self.operator.pause(BURST_PACE * 2).await;
            }
        }
        false
    }

    async fn release(&mut self, behavior: Behavior) {
        self.file.release(behavior);
        if random_ratio(1, 3) {
            self.file.change_count();
        }
        self.submit(false).await;
    }

    async fn fail_deployment(&self) {
        if let Some(deployment) = self.deployment(&self.operator.witness.newest()) {
            self.operator.attempt(&Fail { deployment_id: deployment.id }).await;
        }
    }

    async fn stop_allocation(&self, target: &Allocation) {
        self.operator.witness.asked_to_stop(target.id);
        self.operator.attempt(&alloc::Stop { alloc_id: target.id, ..Default::default() }).await;
    }

    async fn scale(&self) {
        self.scale_to(self.file.any_count()).await;
    }

    async fn scale_to(&self, count: u32) {
        let scale = Scale {
            job_id: self.file.key.id.clone(),
            target: [("Group".to_owned(), group(&self.file.job()).name.to_string())].into(),
            count: Some(count.into()),
            ..Scale::default()
        };
        self.operator.attempt(&scale).await;
    }

    async fn submit(&self, preserve_counts: bool) {
        let Ok(answer) = self.operator.submit(self.file.job(), preserve_counts).await else {
            return;
        };
        let (key, index) = (&self.file.key, answer.meta.index);
        let state = self.operator.witness.state_with(index);
        let mut versions = state.job_history(key).skip_while(|job| job.job_modify_index != index);
        if preserve_counts && let (Some(new), Some(old)) = (versions.next(), versions.next()) {
            let (was, is) = (group(old).count, group(new).count);
            require!(
                was == is,
                Check::WritesLast,
                "-preserve-counts took {key} from {was} to {is}"
            );
        }
    }
}
