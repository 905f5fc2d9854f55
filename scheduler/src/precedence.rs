//! Keeps a plan from taking room that a job ahead of it in the queue needs.
//!
//! Workers plan side by side, and a newcomer may see freed room before a blocked job is woken. So
//! each plan is held against the jobs ahead, in the state that it was made from. It goes on if they
//! cannot use its nodes, or if enough is left for them. Otherwise it yields, and is made again.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use drover_model::{
    AllocatedResources, EvalStatus, Index, Job, JobKey, Node, NodeId, Plan, TaskGroup,
};
use drover_storage::State;

use crate::filter::{Filter, is_open};
use crate::ledger::Ledger;
use crate::offer::Ask;
use crate::peers::Peers;
use crate::place::all_from;
use crate::random::Random;

/// How many nodes beside the plan's own are searched for the room that it leaves.
const MAX_OTHER_NODES: usize = 256;
/// If the jobs ahead lack more allocations than this, waiting for them is cheaper than counting.
const MAX_RESERVATIONS: u32 = 1_000;
/// With room to spare on this many nodes, new jobs of one priority need not wait for each other, nor
/// any job for a blocked one.
const AMPLE_NODES: usize = 8;
/// How many slots are tried, for a group whose volumes depend on the slot.
const MAX_SLOTS: u32 = 64;

/// A job with an open evaluation.
#[derive(Clone, Copy)]
pub struct Waiter<'a> {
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
    ahead: impl Iterator<Item = Waiter<'w>>,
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

    for waiter in ahead {
        let may_lose = match waiter.blocked_at {
            Some(index) => index < last_gain,
            None if waiter.priority > priority => true,
            None => !*is_ample.get_or_insert_with(|| leaves_ample_room(plan, &after, nearby)),
        };
        let job = may_lose.then(|| state.job(waiter.job)).flatten();
        let Some(job) = job.filter(|job| !job.stop && !job.is_parent()) else { continue };
        let is_blocked =
            state.open_job_evals(waiter.job).any(|it| it.status == EvalStatus::Blocked);
        for group in &job.task_groups {
            let mut probe = Probe::new(state, job, group);
            let unseen = taken.values().filter(|(_, at)| waiter.blocked_at < Some(*at));
            let contested: Vec<_> =
                unseen.map(|(node, _)| *node).filter(|n| probe.fit(n, &before).is_some()).collect();
            if contested.is_empty() {
                continue;
            }
            let is_served = if job.kind.on_every_node() {
                !is_blocked && contested.into_iter().all(|node| probe.reserve(node, &mut after))
            } else {
                let mut lacking = lacking(state, job, group, waiter);
                let Some(rest) = budget.checked_sub(lacking) else { return Some(waiter.job) };
                budget = rest;
                // Other plans take room at the same time, and each sees only its own.
                let spare_nodes = if is_blocked && lacking > 0 { AMPLE_NODES } else { 0 };
                for node in nearby() {
                    while lacking > 0 && probe.reserve(node, &mut after) {
                        lacking -= 1;
                    }
                    if lacking == 0 {
                        break;
                    }
                }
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

/// The nodes that the plan places on, each with the index at which it last gained room.
fn taken_nodes<'a>(state: &'a State, plan: &Plan) -> BTreeMap<NodeId, (&'a Node, Index)> {
    let nodes = plan.placements.iter().filter_map(|placement| state.node(placement.alloc.node_id));
    nodes.map(|node| (node.id, (&**node, state.room_gained_at(node)))).collect()
}

fn ledger_after(state: &State, plan: &Plan) -> Ledger {
    let mut ledger = Ledger::new(state);
    let replaced = plan.placements.iter().filter_map(|placement| placement.replaces.as_ref());
    plan.stops.iter().chain(replaced).for_each(|stop| drop(ledger.release(stop)));
    for placement in &plan.placements {
        placement.alloc.preempted_allocations.iter().for_each(|id| drop(ledger.release_alloc(*id)));
        ledger.add(&placement.alloc);
    }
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
fn lacking(state: &State, job: &Job, group: &TaskGroup, waiter: Waiter) -> u32 {
    let summary = state.job_summary(waiter.job).unwrap_or_default();
    let Some(counts) = summary.get(&group.name) else { return 0 };
    let is_new = !state.version_is_in_use(job) || !job.kind.runs_to_completion();
    let done = if is_new { 0 } else { counts.complete };
    let unfilled = group.count.saturating_sub(counts.starting + counts.running + done);
    counts.queued.max(if waiter.blocked_at.is_none() { unfilled } else { 0 })
}

/// Tries one group on nodes. What is costly to prepare waits until a node has the resources.
struct Probe<'a> {
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    ask: Ask<'a>,
    random: Random,
    filter: Option<Filter<'a>>,
    peers: Option<Peers<'a>>,
}

impl<'a> Probe<'a> {
    fn new(state: &'a State, job: &'a Job, group: &'a TaskGroup) -> Self {
        let (ask, random) = (Ask::new(group, state.scheduler_config()), Random::new(0));
        Self { state, job, group, ask, random, filter: None, peers: None }
    }

    /// What an allocation would get on the node, wherever the job's others are.
    fn offer(&mut self, node: &Node, ledger: &Ledger) -> Option<AllocatedResources> {
        if self.group.count == 0 || !is_open(self.job, node) {
            return None;
        }
        let offer = self.ask.offer(node, ledger.usage(node.id), &mut self.random).ok()?;
        let filter = self.filter.get_or_insert_with(|| Filter::new(self.job, self.group));
        let slots = if filter.depends_on_slot() { self.group.count.min(MAX_SLOTS) } else { 1 };
        (0..slots).any(|slot| filter.admit(node, slot).is_ok()).then(|| self.ask.accept(offer))
    }

    /// The same, if the job's other allocations allow one more there.
    fn fit(&mut self, node: &Node, ledger: &Ledger) -> Option<AllocatedResources> {
        let resources = self.offer(node, ledger)?;
        let Self { state, job, group, .. } = *self;
        let peers = self.peers.get_or_insert_with(|| {
            let live = state.job_allocs(&job.key()).filter(|alloc| !alloc.is_terminal());
            let residents = live.filter_map(|a| Some((&a.task_group, &**state.node(a.node_id)?)));
            Peers::new(job, group, residents)
        });
        let is_served = job.kind.on_every_node() && peers.on(node) > 0;
        (!is_served && peers.admit(node).is_ok()).then_some(resources)
    }

    fn reserve(&mut self, node: &Node, ledger: &mut Ledger) -> bool {
        let Some(resources) = self.fit(node, ledger) else { return false };
        ledger.reserve(node.id, &resources);
        if let Some(peers) = &mut self.peers {
            peers.add(node);
        }
        true
    }
}
