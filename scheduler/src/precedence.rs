//! Keeps a plan from taking room that a job ahead of it in the queue needs.
//!
//! Workers plan side by side, and a newcomer may see freed room before a blocked job is woken. So
//! each plan is checked against the jobs ahead, in the state that it was made from. It goes on if they
//! cannot use its nodes, or if enough is left for them. Otherwise it yields, and is made again.
//! The same holds for the room in a quota that they share.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use drover_model::{ClaimTarget, EvalStatus, Index, Job, JobKey, Node, NodeId, Plan, TaskGroup};
use drover_storage::{Ledger, State};

use crate::place::all_from;
use crate::probe::Probe;
use crate::quota::QuotaAsk;

/// How many nodes beside the plan's own are searched for the room that it leaves.
const MAX_OTHER_NODES: usize = 256;
/// If the jobs ahead lack more allocations than this, waiting for them is cheaper than counting.
const MAX_RESERVATIONS: u32 = 1_000;
/// With room to spare on this many nodes, new jobs of one priority need not wait for each other, nor
/// any job for a blocked one.
const AMPLE_NODES: usize = 8;

/// A job with an open evaluation.
#[derive(Clone, Copy)]
pub struct WaitingJob<'a> {
    pub job: &'a JobKey,
    pub priority: i32,
    /// The index at which it last found no room. `None` if it has a pending evaluation.
    pub blocked_at: Option<Index>,
}

/// The first of the jobs `ahead` that `plan` would leave without room.
pub fn yields_to<'w>(
    state: &State,
    plan: &Plan,
    priority: i32,
    ahead: impl Iterator<Item = WaitingJob<'w>>,
) -> Option<&'w JobKey> {
    let first = plan.placements.first()?.alloc.node_id;
    let mut ahead = ahead.peekable();
    ahead.peek()?;
    let taken = taken_nodes(state, plan);
    let last_gain = taken.values().map(|(_, gained_at)| *gained_at).max()?;
    let nearby = || {
        let others = all_from(state, first).filter(|node| !taken.contains_key(&node.id));
        taken.values().map(|(node, _)| *node).chain(others.take(MAX_OTHER_NODES))
    };
    let before = Ledger::new(state);
    let mut after = LazyCell::new(|| ledger_after(state, plan));
    let (mut is_ample, mut budget) = (None, MAX_RESERVATIONS);
    let quota = state.quota_name(&plan.job.namespace);

    for mut waiter in ahead {
        // With more room in its quota, or with its quota lifted, it may use nodes that it has
        // passed over.
        let namespace = &waiter.job.namespace;
        let changed_at = state.namespace(namespace).map(|info| info.modify_index);
        if let Some(index) = &mut waiter.blocked_at
            && Some(*index) < state.quota_gained_at(namespace).max(changed_at)
        {
            *index = 0;
        }
        if quota.is_some()
            && waiter.blocked_at.is_none_or(|index| index < last_gain)
            && quota == state.quota_name(&waiter.job.namespace)
            && lacks_quota(waiter, &before, &mut after, nearby)
        {
            return Some(waiter.job);
        }
        let may_lose = match waiter.blocked_at {
            Some(index) => index < last_gain,
            None if waiter.priority > priority => true,
            None => !*is_ample.get_or_insert_with(|| leaves_ample_room(plan, &after, nearby)),
        };
        let job = may_lose.then(|| state.serving_version(waiter.job)).flatten();
        let Some(job) = job.filter(|job| !job.is_parent()) else { continue };
        let is_blocked =
            state.open_job_evals(waiter.job).any(|it| it.status == EvalStatus::Blocked);
        for group in &job.task_groups {
            let mut probe = Probe::new(state, job, group);
            let unseen = taken.values().filter(|(_, at)| waiter.blocked_at < Some(*at));
            let contested: Vec<_> =
                unseen.map(|(node, _)| *node).filter(|n| probe.fit(n, &before).is_some()).collect();
            let is_over_quota = |ask: QuotaAsk| !ask.fits(1, &before);
            if contested.is_empty() || QuotaAsk::new(state, job, group).is_some_and(is_over_quota) {
                continue;
            }
            let is_served = if job.kind.on_every_node() {
                !is_blocked && contested.into_iter().all(|node| probe.reserve(node, &mut after))
            } else {
                let lacking = lacking(state, job, group, waiter);
                let Some(rest) = budget.checked_sub(lacking) else { return Some(waiter.job) };
                budget = rest;
                // Other plans take room at the same time, and each sees only its own.
                let spare_nodes = if is_blocked && lacking > 0 { AMPLE_NODES } else { 0 };
                let lacking = probe.reserve_among(lacking, nearby(), &mut after);
                let roomy = nearby().filter(|node| probe.fit(node, &after).is_some());
                lacking == 0 && roomy.take(spare_nodes).count() == spare_nodes
            };
            if !is_served {
                return Some(waiter.job);
            }
        }
    }
    None
}

/// Whether the job could run before the plan, and has too little of its quota left after it. If it
/// has enough, that is set aside.
fn lacks_quota<'a, N: Iterator<Item = &'a Node>>(
    waiter: WaitingJob,
    before: &Ledger<'a>,
    after: &mut Ledger,
    nearby: impl Fn() -> N,
) -> bool {
    let state = before.state();
    let Some(job) = state.serving_version(waiter.job).filter(|job| !job.is_parent()) else {
        return false;
    };
    job.task_groups.iter().any(|group| {
        let Some(ask) = QuotaAsk::new(state, job, group) else { return false };
        let lacking = lacking(state, job, group, waiter);
        if lacking == 0 || !ask.fits(1, before) {
            return false;
        }
        // Other plans take of the quota at the same time, and each sees only its own.
        let spare = if waiter.blocked_at.is_some() { AMPLE_NODES as u32 } else { 0 };
        if ask.fits(lacking.saturating_add(spare), after) {
            ask.reserve(lacking.min(MAX_RESERVATIONS), after);
            return false;
        }
        let mut probe = Probe::new(state, job, group);
        nearby().any(|node| probe.fit(node, before).is_some())
    })
}

/// The nodes that the plan places on, each with the index at which it last gained room.
fn taken_nodes<'a>(state: &'a State, plan: &Plan) -> BTreeMap<NodeId, (&'a Node, Index)> {
    let nodes = plan.placements.iter().filter_map(|placement| state.node(placement.alloc.node_id));
    nodes.map(|node| (node.id, (&**node, state.freed_at(&ClaimTarget::Node(node.id))))).collect()
}

fn ledger_after<'a>(state: &'a State, plan: &Plan) -> Ledger<'a> {
    let mut ledger = Ledger::new(state);
    ledger.stop(&plan.stops);
    // The scheduler has granted these from the same state.
    plan.placements.iter().for_each(|placement| drop(ledger.place(placement)));
    ledger
}

/// Whether several nodes could still take another allocation of each group that the plan places.
fn leaves_ample_room<'a, N: Iterator<Item = &'a Node>>(
    plan: &Plan,
    after: &Ledger,
    nearby: impl Fn() -> N,
) -> bool {
    let state = after.state();
    plan.placements.chunk_by(|a, b| a.alloc.task_group == b.alloc.task_group).all(|placements| {
        let alloc = &placements[0].alloc;
        let Some(job) = state.job_of(alloc) else { return false };
        let Some(group) = job.group(&alloc.task_group) else { return false };
        let mut probe = Probe::new(state, job, group);
        nearby().filter(|node| probe.offer(node, after).is_some()).nth(AMPLE_NODES - 1).is_some()
    })
}

/// How many allocations the group wants room for. Too high a guess costs only a short wait.
fn lacking(state: &State, job: &Job, group: &TaskGroup, waiter: WaitingJob) -> u32 {
    let summary = state.job_summary(waiter.job).unwrap_or_default();
    let Some(counts) = summary.get(&group.name) else { return 0 };
    let is_new = !state.version_is_in_use(job) || !job.kind.runs_to_completion();
    let done = if is_new { 0 } else { counts.complete };
    let unfilled = group.count.saturating_sub(counts.starting + counts.running + done);
    counts.queued.max(if waiter.blocked_at.is_none() { unfilled } else { 0 })
}
