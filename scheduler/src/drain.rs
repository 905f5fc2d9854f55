//! Decides which allocations leave draining nodes next, and which drains are over.

use std::collections::HashMap;
use std::fmt;

use drover_model::{
    AllocId, Allocation, ClientStatus, GroupName, JobKey, JobType, Node, NodeId, NodeStatus, Time,
    Timestamp,
};
use drover_storage::State;
use serde::{Deserialize, Serialize};

/// The most allocations that one review moves. Marking them leads to the next review.
const MAX_MIGRATIONS: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DrainReview {
    /// Allocations to mark for migration.
    pub migrate: Vec<AllocId>,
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
    BatchWork,
    SystemJobsLast,
    MaxParallel { max_parallel: u32, unavailable: u32 },
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Marked => f.write_str("It is marked to move, and waits for the scheduler."),
            Self::Stopping => f.write_str("It is told to stop, and its tasks have not ended yet."),
            Self::BatchWork => f.write_str("It is batch work, left to finish until the deadline."),
            Self::SystemJobsLast => {
                f.write_str("It is a system job, and stops after the node's other work.")
            }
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
    let mut groups = Groups { state, now, unavailable: HashMap::new() };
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
        let deadline = drain.forced_at().filter(|_| !forced);
        review.next_deadline = review.next_deadline.into_iter().chain(deadline).min();

        // System jobs serve the others (with logs, say) until those have really stopped.
        let others_remain =
            state.node_allocs(node.id).any(|a| a.holds_resources() && !is_system(a));
        for alloc in covered {
            let wait = match kind_of(state, alloc) {
                _ if alloc.is_terminal() => Some(WaitReason::Stopping),
                _ if alloc.desired_transition.migrate => Some(WaitReason::Marked),
                _ if forced => None,
                JobType::Batch | JobType::SysBatch => Some(WaitReason::BatchWork),
                JobType::System => others_remain.then_some(WaitReason::SystemJobsLast),
                JobType::Service => groups.take_turn(alloc).err(),
            };
            match wait {
                None => review.migrate.push(alloc.id),
                Some(reason) => review.waiting.push(DrainWait {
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

/// How far each service group is below its count, across all nodes.
struct Groups<'a> {
    state: &'a State,
    now: Timestamp,
    unavailable: HashMap<(JobKey, GroupName), u32>,
}

impl Groups<'_> {
    /// Counts the allocation as moving, if its group can spare it.
    fn take_turn(&mut self, alloc: &Allocation) -> Result<(), WaitReason> {
        let (state, now, key) = (self.state, self.now, alloc.job_key());
        let stays = |alloc: &Allocation| {
            let stays_up = |node: &Node| node.status != NodeStatus::Down && !is_forced(node, now);
            !alloc.desired_transition.migrate
                && state.node(alloc.node_id).is_some_and(|node| stays_up(node))
        };
        let serves = |alloc: &Allocation| alloc.is_available(JobType::Service) && stays(alloc);
        // One that runs and has no verdict yet is likely serving already.
        let may_serve = alloc.client_status == ClientStatus::Running
            && alloc.healthy() != Some(false)
            && stays(alloc);
        let job = state.job(&key).filter(|job| !job.stop);
        let group = job.and_then(|job| job.group(&alloc.task_group));
        let Some(group) = group.filter(|_| may_serve) else { return Ok(()) };

        let unavailable =
            self.unavailable.entry((key.clone(), group.name.clone())).or_insert_with(|| {
                let serving = state.job_allocs(&key).filter(|a| a.task_group == group.name);
                group.count.saturating_sub(serving.filter(|a| serves(a)).count() as u32)
            });
        let max_parallel = group.migrate.map_or(1, |migrate| migrate.max_parallel);
        if *unavailable >= max_parallel {
            return Err(WaitReason::MaxParallel { max_parallel, unavailable: *unavailable });
        }
        *unavailable += 1;
        Ok(())
    }
}
