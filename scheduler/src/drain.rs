//! Decides which allocations leave draining nodes next, and which drains are over.

use std::collections::{HashMap, HashSet};
use std::fmt;

use drover_model::{
    AllocId, Allocation, ClientStatus, GroupName, HealthCheck, JobKey, JobType, MigrateOrder, Node,
    NodeId, Slot, Span, Time, Timestamp,
};
use drover_storage::State;
use serde::{Deserialize, Serialize};

/// The most allocations that one review moves. Marking them leads to the next review.
const MAX_MIGRATIONS: usize = 10_000;
/// How long after a drain's deadline its CSI plugins may run on, to release the node's volumes.
const PLUGIN_GRACE: Span = Span::mins(2);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DrainReview {
    /// Allocations to mark for migration.
    pub migrate: Vec<AllocId>,
    /// Allocations whose replacements are to start while they run on.
    pub start_first: Vec<AllocId>,
    /// Each drain that is over: its node, when it started, and whether it reached its deadline.
    pub finished: Vec<(NodeId, Time, bool)>,
    pub waiting: Vec<DrainWait>,
    /// When to review again if nothing changes.
    pub next_deadline: Option<Timestamp>,
}

/// An allocation that holds up a drain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct DrainWait {
    pub node: NodeId,
    pub allocation: AllocId,
    pub job: JobKey,
    pub group: GroupName,
    pub reason: WaitReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub enum WaitReason {
    Marked,
    Stopping,
    Replacement,
    BatchWork,
    SystemJobsLast,
    PluginsLast,
    MaxParallel { max_parallel: u32, unavailable: u32 },
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Marked => f.write_str("It is marked to move, and waits for the scheduler."),
            Self::Stopping => f.write_str("It is told to stop, and its tasks have not ended yet."),
            Self::Replacement => f.write_str("It runs on until its replacement is healthy."),
            Self::BatchWork => f.write_str("It is batch work, left to finish until the deadline."),
            Self::SystemJobsLast => {
                f.write_str("It is a system job, and stops after the node's other work.")
            }
            Self::PluginsLast => f.write_str(
                "It runs a CSI plugin, and stops once the node's other work has released its volumes.",
            ),
            Self::MaxParallel { max_parallel, unavailable } => write!(
                f,
                "Its group has {unavailable} moving or not yet healthy, \
                 and migrate.max_parallel is {max_parallel}."
            ),
        }
    }
}

pub fn review(state: &State, now: Timestamp) -> DrainReview {
    let mut review = DrainReview::default();
    let mut budget = DisruptionBudget::new(state, now);
    for node in state.draining_nodes() {
        let Some(drain) = node.drain_strategy else { continue };
        let is_system = |alloc: &Allocation| kind_of(state, alloc) == JobType::System;
        let forced = is_forced(node, now);
        // An operator may power the node off once it is drained, so tasks get their time to end.
        let remains = |a: &Allocation| if forced { !a.is_terminal() } else { a.holds_resources() };
        let covered: Vec<_> = (state.node_allocs(node.id))
            .filter(|alloc| remains(alloc) && !(drain.ignore_system_jobs && is_system(alloc)))
            .collect();
        if covered.is_empty() {
            review.finished.push((node.id, drain.started_at, forced));
            continue;
        }
        let is_plugin =
            |alloc: &Allocation| state.job_of(alloc).is_some_and(|it| it.runs_csi_plugin());
        let will_stop =
            |a: &Allocation| !(is_plugin(a) || (drain.ignore_system_jobs && is_system(a)));
        let grace_ends = drain.forced_at().map(|at| at + PLUGIN_GRACE);
        let volumes_remain = grace_ends.is_none_or(|end| now < end)
            && state.node_csi_claims(node.id).any(|claim| {
                state.is_due_for_release(claim)
                    || state.alloc(claim.alloc_id).is_some_and(|alloc| will_stop(alloc))
            });
        let deadline =
            if forced { grace_ends.filter(|_| volumes_remain) } else { drain.forced_at() };
        review.next_deadline = review.next_deadline.into_iter().chain(deadline).min();

        // System jobs serve the others (with logs, say) until those have really stopped.
        let others_remain = state
            .node_allocs(node.id)
            .any(|a| a.holds_resources() && !is_system(a) && !is_plugin(a));
        for alloc in covered {
            let step = match kind_of(state, alloc) {
                _ if alloc.is_terminal() => Err(WaitReason::Stopping),
                _ if alloc.desired_transition.migrate => Err(WaitReason::Marked),
                _ if (volumes_remain || (others_remain && !forced)) && is_plugin(alloc) => {
                    Err(WaitReason::PluginsLast)
                }
                _ if forced => Ok(Step::Migrate),
                JobType::Batch | JobType::SysBatch => Err(WaitReason::BatchWork),
                JobType::System if others_remain => Err(WaitReason::SystemJobsLast),
                JobType::System => Ok(Step::Migrate),
                JobType::Service => budget.next_step(alloc),
            };
            match step {
                Ok(Step::Migrate) => review.migrate.push(alloc.id),
                Ok(Step::StartFirst) => review.start_first.push(alloc.id),
                Err(reason) => review.waiting.push(DrainWait {
                    node: node.id,
                    allocation: alloc.id,
                    job: alloc.job_key(),
                    group: alloc.task_group.clone(),
                    reason,
                }),
            }
        }
    }
    review.migrate.truncate(MAX_MIGRATIONS);
    review.start_first.truncate(MAX_MIGRATIONS);
    review
}

fn kind_of(state: &State, alloc: &Allocation) -> JobType {
    state.job_of(alloc).map(|job| job.kind).unwrap_or_default()
}

fn is_forced(node: &Node, now: Timestamp) -> bool {
    // A drain that is forced from its start does not depend on whose clock started it.
    node.drain_strategy
        .is_some_and(|drain| drain.forced_at().is_some_and(|at| at <= now.max(drain.started_at.0)))
}

/// Whether it runs, and will never get a verdict: its client gives none, and its deployment is over.
fn runs_unjudged(state: &State, alloc: &Allocation) -> bool {
    let client_judges = || {
        let update = state.job_of(alloc).and_then(|job| job.group(&alloc.task_group)?.update);
        update.is_some_and(|it| it.max_parallel > 0 && it.health_check != HealthCheck::Manual)
    };
    !alloc.is_terminal()
        && alloc.client_status == ClientStatus::Running
        && alloc.healthy().is_none()
        && state.deployment(alloc.deployment_id).is_some_and(|found| !found.is_active())
        && !client_judges()
}

pub(crate) enum Step {
    Migrate,
    StartFirst,
}

/// The availability of each service group, across all nodes. Drains and rebalances both take from
/// it, and what a deployment is starting counts against it.
pub(crate) struct DisruptionBudget<'a> {
    state: &'a State,
    now: Timestamp,
    groups: HashMap<(JobKey, GroupName), Availability>,
}

struct Availability {
    /// The slots of the allocations that serve, and are not on their way out.
    serving: HashSet<Slot>,
    /// How far those fall short of the count.
    unavailable: u32,
}

impl<'a> DisruptionBudget<'a> {
    pub fn new(state: &'a State, now: Timestamp) -> Self {
        Self { state, now, groups: HashMap::new() }
    }

    /// Counts the allocation as moving, if its group can spare it.
    pub fn next_step(&mut self, alloc: &Allocation) -> Result<Step, WaitReason> {
        let (state, now, key) = (self.state, self.now, alloc.job_key());
        let stays = |alloc: &Allocation| {
            let stays_up = |node: &Node| !node.status.is_silent() && !is_forced(node, now);
            !alloc.desired_transition.migrate
                && !alloc.is_canary()
                && state.node(alloc.node_id).is_some_and(|node| stays_up(node))
        };
        let serves = |alloc: &Allocation| {
            (alloc.is_available(JobType::Service) || runs_unjudged(state, alloc)) && stays(alloc)
        };
        // One that runs and has no verdict yet is likely serving already.
        let may_serve = alloc.client_status == ClientStatus::Running
            && alloc.healthy() != Some(false)
            && stays(alloc);
        let job = state.serving_version(&key).filter(|_| may_serve);
        let Some((job, group)) = job.and_then(|job| Some((job, job.group(&alloc.task_group)?)))
        else {
            return Ok(Step::Migrate);
        };

        let availability =
            self.groups.entry((key.clone(), group.name.clone())).or_insert_with(|| {
                let staying = (state.job_allocs(&key))
                    .filter(|a| a.task_group == group.name && !a.desired_transition.start_first);
                let serving: Vec<_> = staying.filter(|a| serves(a)).map(|a| a.slot()).collect();
                let unavailable = group.count.saturating_sub(serving.len() as u32);
                Availability { serving: serving.into_iter().collect(), unavailable }
            });
        let unavailable = availability.unavailable;
        if alloc.desired_transition.start_first {
            let is_replaced = unavailable == 0 || availability.serving.contains(&alloc.slot());
            return is_replaced.then_some(Step::Migrate).ok_or(WaitReason::Replacement);
        }
        let max_parallel = group.migrate.map_or(1, |migrate| migrate.max_parallel);
        if unavailable >= max_parallel {
            return Err(WaitReason::MaxParallel { max_parallel, unavailable });
        }
        availability.unavailable += 1;
        let starts_first = job.migrate_order(group) == Ok(MigrateOrder::StartFirst);
        Ok(if starts_first { Step::StartFirst } else { Step::Migrate })
    }
}
