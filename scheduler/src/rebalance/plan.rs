//! Finds the moves for a set of jobs, which share the room that there is.

use drover_model::{
    GroupName, Job, JobType, KeptInPlace, Move, Rebalance, RebalancePlan, TaskGroup, Timestamp,
};
use drover_storage::{Ledger, State};

use super::DRAINING;
use super::layout::{Layout, Member};
use super::nodes::NodeSample;
use super::stages::Stages;
use crate::drain::DisruptionBudget;
use crate::quota::QuotaAsk;

/// The most allocations that move in one plan, which is one command.
const MAX_MOVES: usize = 2_000;
/// The most of one job, whose row is stored again at each step.
const MAX_JOB_MOVES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutOfTime;

/// The layouts of one job's groups.
type JobLayout<'a> = Vec<Layout<'a>>;

/// The same state and jobs always give the same plan. `check_time` can abandon it.
pub fn plan<'a>(
    state: &'a State,
    jobs: &[&'a Job],
    now: Timestamp,
    check_time: &dyn Fn() -> Result<(), OutOfTime>,
) -> Result<RebalancePlan, OutOfTime> {
    let mut kept = Vec::new();
    let mut layouts = Vec::from_iter(jobs.iter().map(|job| movable(state, job, now, &mut kept)));
    let sample = NodeSample::new(state, jobs);
    let truncated = settle(state, &mut layouts, &sample, check_time)?;
    layouts.retain(|job| move_count(job) > 0);
    let mut stages = Stages::new(ledger_at_rest(state), &layouts);
    if !stages.fill(Some(&sample), check_time)? {
        // A detour that leads nowhere would be a restart for nothing.
        stages = Stages::new(ledger_at_rest(state), &layouts);
        stages.fill(None, check_time)?;
    }
    let jobs = layouts.iter().zip(stages.moves).filter(|(_, moves)| !moves.is_empty());
    let jobs = jobs.map(|(groups, moves)| rebalance(groups[0].job, moves));
    Ok(RebalancePlan { jobs: jobs.collect(), kept, truncated })
}

/// The job's groups that may move. The others are added to `kept`.
fn movable<'a>(
    state: &'a State,
    job: &'a Job,
    now: Timestamp,
    kept: &mut Vec<KeptInPlace>,
) -> JobLayout<'a> {
    let mut keep = |task_group, reason| {
        let (namespace, job_id) = (job.namespace.clone(), job.id.clone());
        kept.push(KeptInPlace { namespace, job_id, task_group, reason });
    };
    if let Some(reason) = job_obstacle(state, job) {
        keep(GroupName::default(), reason.to_owned());
        return Vec::new();
    }
    let groups = job.task_groups.iter().filter(|group| group.count > 0);
    let layouts = groups.filter_map(|group| {
        layout(state, job, group, now).map_err(|reason| keep(group.name.clone(), reason)).ok()
    });
    layouts.collect()
}

fn job_obstacle(state: &State, job: &Job) -> Option<&'static str> {
    let key = job.key();
    let mut live = state.job_allocs(&key).filter(|alloc| !alloc.is_terminal());
    if job.kind != JobType::Service {
        Some(
            "Only a service job is moved: batch work would run again, and a system job is everywhere.",
        )
    } else if job.stop {
        Some("It is stopped.")
    } else if state.rebalance(&key).is_some_and(|rebalance| rebalance.is_running()) {
        Some("It is being rebalanced already.")
    } else if state.is_held(&key) {
        Some("Its latest version waits for another job.")
    } else if state.current_deployment(&key).is_some_and(|deployment| deployment.is_active()) {
        Some("Its deployment has not ended.")
    } else if live.any(|alloc| alloc.job_modify_index != job.job_modify_index) {
        Some("Some of its allocations run an earlier version.")
    } else {
        None
    }
}

/// The error says why the group stays as it is.
fn layout<'a>(
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    now: Timestamp,
) -> Result<Layout<'a>, String> {
    job.check_movable(group).map_err(|immovable| immovable.to_string())?;
    if state.is_being_drained(&job.key(), &group.name) {
        return Err(DRAINING.to_owned());
    }
    let members = Vec::from_iter(
        (state.job_allocs(&job.key()))
            .filter(|alloc| alloc.task_group == group.name && state.is_steady(alloc))
            .filter_map(|alloc| Some(Member::new(alloc, state.node(alloc.node_id)?))),
    );
    let first = members.first().ok_or("None of its allocations is healthy.")?;
    DisruptionBudget::new(state, now).next_step(first.alloc).map_err(|wait| wait.to_string())?;
    if QuotaAsk::new(state, job, group).is_some_and(|ask| !ask.fits(1, &Ledger::new(state))) {
        return Err("Its quota has no room for a replacement to start first.".to_owned());
    }
    Ok(Layout { job, group, members })
}

/// A ledger without what is stopping, so that a plan does not depend on how long that takes.
fn ledger_at_rest(state: &State) -> Ledger<'_> {
    let mut ledger = Ledger::new(state);
    let stopping = state.allocs(..).filter(|alloc| alloc.is_terminal());
    stopping.flat_map(|alloc| alloc.claims()).for_each(|claim| ledger.release(claim));
    ledger
}

fn move_count(job: &[Layout]) -> usize {
    job.iter().map(|layout| layout.moves().count()).sum()
}

/// Improves each group in turn until none changes. Says whether a limit cut that short.
fn settle<'a>(
    state: &'a State,
    jobs: &mut [JobLayout<'a>],
    sample: &NodeSample<'a>,
    check_time: &dyn Fn() -> Result<(), OutOfTime>,
) -> Result<bool, OutOfTime> {
    let (mut ledger, mut total) = (ledger_at_rest(state), 0);
    loop {
        let mut is_settled = true;
        for job in jobs.iter_mut() {
            for position in 0..job.len() {
                let (of_job, own) = (move_count(job), job[position].moves().count());
                let left = (MAX_MOVES - total).min(MAX_JOB_MOVES - of_job);
                if left == 0 {
                    break;
                }
                let comparison =
                    job[position].comparison(&ledger, job.iter().flat_map(Layout::moves));
                let layout = &mut job[position];
                let nodes = sample.of(layout.job, layout.group);
                is_settled &=
                    !layout.improve(comparison, &nodes, &mut ledger, own + left, check_time)?;
                total = total - own + layout.moves().count();
            }
        }
        if is_settled {
            return Ok(total == MAX_MOVES || jobs.iter().any(|it| move_count(it) == MAX_JOB_MOVES));
        }
    }
}

fn rebalance(job: &Job, mut moves: Vec<Move>) -> Rebalance {
    moves.sort_by_key(|it| (it.stage, it.task_group.clone(), it.name.slot()));
    Rebalance {
        namespace: job.namespace.clone(),
        job_id: job.id.clone(),
        job_modify_index: job.job_modify_index,
        moves,
        ..Rebalance::default()
    }
}
