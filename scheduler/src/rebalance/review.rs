//! Decides which moves begin, which wait, and which are given up.

use std::collections::{HashMap, HashSet};

use drover_model::{
    Allocation, Index, Job, Move, MoveStatus, NodeId, QuotaName, Rebalance, ResourceClaim, Span,
    TaskGroup, Timestamp,
};
use drover_storage::{Ledger, MoveAction, MoveStep, State};

use super::DRAINING;
use super::compare::Comparison;
use crate::drain::DisruptionBudget;
use crate::filter::is_open;
use crate::peers::{Peers, residents};
use crate::place::Unfit;

/// Beyond `migrate.healthy_deadline`, for the scheduler and for a client that gives no verdict.
const VERDICT_GRACE: Span = Span::mins(1);
/// A plan that has stood still for this long is too old to be taken up by surprise.
const MAX_STANDSTILL: Span = Span::hours(1);

const NO_VERDICT: &str = "A replacement was not healthy within migrate.healthy_deadline.";
const NOT_STEADY: &str = "The allocation has ended, or is no longer healthy.";
const EARLIER_STAGE: &str = "It waits for a move of an earlier stage to make room.";
const STOPPING: &str = "It waits for an allocation on that node to stop.";
const QUOTA_IN_USE: &str = "It waits for another move to give back its share of the quota.";
const NODE_CLOSED: &str = "That node no longer takes work.";
const NO_GAIN: &str = "The group's allocations have moved, and this move no longer gains.";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RebalanceReview {
    /// Those of one job are together.
    pub steps: Vec<MoveStep>,
    /// When to review again if nothing changes.
    pub next_deadline: Option<Timestamp>,
}

/// Deadlines start again at `leading_since`, since no report could arrive without a leader.
pub fn review(state: &State, leading_since: Timestamp, now: Timestamp) -> RebalanceReview {
    let mut reviewer = Reviewer::new(state, now);
    let mut review = RebalanceReview::default();
    for rebalance in state.running_rebalances() {
        let Some(job) = state.job(&rebalance.job_key()) else { continue };
        let mut step = |moving: &Move, action| {
            let (job, create_index) = (job.key(), rebalance.create_index);
            let (name, stage, seen) = (moving.name.clone(), moving.stage, moving.status);
            review.steps.push(MoveStep { job, create_index, name, stage, seen, action });
        };
        let Some((due, late)) = deadline(rebalance, job, leading_since) else { continue };
        if due <= now {
            step(late, MoveAction::Fail(why_late(late)));
            continue;
        }
        review.next_deadline = review.next_deadline.into_iter().chain([due]).min();

        let under_way = rebalance.moves.iter().filter(|it| it.is_under_way());
        let (mut busy, mut held) =
            (HashSet::<_>::from_iter(under_way.map(|it| &it.task_group)), HashSet::new());
        for moving in rebalance.moves.iter().filter(|it| it.status == MoveStatus::Waiting) {
            let group = &moving.task_group;
            if held.contains(group) {
                continue;
            }
            match reviewer.decide(rebalance, job, moving) {
                MoveAction::Wait(why) => {
                    held.insert(group);
                    // Waiting for the move ahead is no news, and would double the writes.
                    if !busy.contains(group) && why != moving.description {
                        step(moving, MoveAction::Wait(why));
                    }
                }
                action => {
                    busy.insert(group);
                    step(moving, action);
                }
            }
        }
    }
    review
}

/// When the rebalance fails unless it gets on, and the move that is then to blame.
fn deadline<'r>(
    rebalance: &'r Rebalance,
    job: &Job,
    leading_since: Timestamp,
) -> Option<(Timestamp, &'r Move)> {
    let starting = rebalance.moves.iter().filter(|it| it.status == MoveStatus::Starting);
    let verdicts = starting.map(|moving| {
        let migrate = job.group(&moving.task_group).and_then(|group| group.migrate);
        let allowed = migrate.map_or(Span::ZERO, |migrate| migrate.healthy_deadline);
        (moving.start_time.max(leading_since) + allowed + VERDICT_GRACE, moving)
    });
    verdicts.min_by_key(|(due, _)| *due).or_else(|| {
        let next = rebalance.moves.iter().find(|moving| !moving.is_over())?;
        Some((rebalance.progress_time.max(leading_since) + MAX_STANDSTILL, next))
    })
}

fn why_late(moving: &Move) -> String {
    match moving.status {
        MoveStatus::Starting => NO_VERDICT.to_owned(),
        MoveStatus::Stopping => format!("{} has not stopped within an hour.", moving.name),
        _ => format!("Nothing moved for an hour. {}", moving.description).trim_end().to_owned(),
    }
}

struct Reviewer<'a> {
    state: &'a State,
    budget: DisruptionBudget<'a>,
    /// It also holds what the replacements will take that are yet to be placed.
    ledger: Ledger<'a>,
    /// For each plan and node, the first stage with a move that has yet to leave that node.
    departures: HashMap<(Index, NodeId), u32>,
    /// The quotas of which a move has a second share.
    lent_quotas: HashSet<&'a QuotaName>,
}

impl<'a> Reviewer<'a> {
    fn new(state: &'a State, now: Timestamp) -> Self {
        let mut reviewer = Self {
            state,
            budget: DisruptionBudget::new(state, now),
            ledger: Ledger::new(state),
            departures: HashMap::new(),
            lent_quotas: HashSet::new(),
        };
        for rebalance in state.running_rebalances() {
            for moving in rebalance.moves.iter().filter(|it| !it.is_over()) {
                let first =
                    reviewer.departures.entry((rebalance.create_index, moving.from_node_id));
                first.and_modify(|it| *it = moving.stage.min(*it)).or_insert(moving.stage);
                if let Some(alloc) = state.alloc(moving.alloc_id).filter(|_| moving.is_under_way())
                {
                    reviewer.count_under_way(moving, alloc);
                }
            }
        }
        reviewer
    }

    fn count_under_way(&mut self, moving: &Move, original: &'a Allocation) {
        self.lent_quotas.extend(self.state.quota_name(&original.namespace));
        for claim in original.claims().filter(|_| moving.replacement_id.is_unset()) {
            match claim {
                ResourceClaim::Node(_, held) => {
                    self.ledger.hold(ResourceClaim::Node(moving.to_node_id, held));
                }
                ResourceClaim::Quota(_) => self.ledger.hold(claim),
                // A group that may move only reads its host volumes.
                ResourceClaim::HostVolume { .. } => {}
            }
        }
    }

    fn decide(&mut self, rebalance: &Rebalance, job: &'a Job, moving: &Move) -> MoveAction {
        if self.awaits_earlier_stage(rebalance, moving) {
            return MoveAction::Wait(EARLIER_STAGE.to_owned());
        }
        let state = self.state;
        let alloc = state.alloc(moving.alloc_id).filter(|alloc| state.is_steady(alloc));
        let Some((alloc, group)) = alloc.zip(job.group(&moving.task_group)) else {
            return MoveAction::Skip(NOT_STEADY.to_owned());
        };
        if state.is_being_drained(&job.key(), &group.name) {
            return MoveAction::Wait(DRAINING.to_owned());
        }
        if let Err(reason) = self.budget.next_step(alloc) {
            return MoveAction::Wait(reason.to_string());
        }
        let action = self.check_target(rebalance, (job, group), moving, alloc);
        if action == MoveAction::Begin {
            self.count_under_way(moving, alloc);
        }
        action
    }

    /// The job's own moves count wherever they are, for detours and `distinct_property`.
    fn awaits_earlier_stage(&self, rebalance: &Rebalance, moving: &Move) -> bool {
        let own = rebalance.moves.iter().find(|other| !other.is_over()).map(|other| other.stage);
        let on_target = self.departures.get(&(rebalance.create_index, moving.to_node_id)).copied();
        own.into_iter().chain(on_target).any(|stage| stage < moving.stage)
    }

    fn check_target(
        &mut self,
        rebalance: &Rebalance,
        (job, group): (&'a Job, &'a TaskGroup),
        moving: &Move,
        alloc: &'a Allocation,
    ) -> MoveAction {
        let state = self.state;
        let target = state.node(moving.to_node_id).filter(|node| is_open(job, node));
        let Some((home, target)) = state.node(alloc.node_id).zip(target) else {
            return MoveAction::Skip(NODE_CLOSED.to_owned());
        };
        let peers = Peers::new(job, group, residents(state, job));
        let mut comparison = Comparison::new(&self.ledger, (job, group), peers, alloc);
        let is_stopping = |alloc: &Allocation| alloc.is_terminal() && alloc.holds_resources();
        let quota_is_lent =
            state.quota_name(&job.namespace).is_some_and(|name| self.lent_quotas.contains(name));
        let why = match comparison.target(target, &self.ledger) {
            Ok(_) if !is_disturbed(state, rebalance, group) => return MoveAction::Begin,
            Ok(offer) => {
                let home = (&**home, &*alloc.allocated_resources);
                match comparison.improvement(home, &mut vec![offer], &mut self.ledger) {
                    Some(_) => return MoveAction::Begin,
                    None => NO_GAIN.to_owned(),
                }
            }
            Err(Unfit::OverQuota) if quota_is_lent => {
                return MoveAction::Wait(QUOTA_IN_USE.to_owned());
            }
            Err(Unfit::Exhausted(_)) if state.node_allocs(target.id).any(|it| is_stopping(it)) => {
                return MoveAction::Wait(STOPPING.to_owned());
            }
            Err(Unfit::OverQuota) => "The quota has no room for the replacement.".to_owned(),
            Err(Unfit::Exhausted(lack)) => format!("That node no longer has room: {lack}."),
            Err(Unfit::Filtered(mismatch)) => format!("That node no longer suits: {mismatch}."),
        };
        MoveAction::Skip(why)
    }
}

/// Whether something other than the rebalance has placed one of the group since the plan.
fn is_disturbed(state: &State, rebalance: &Rebalance, group: &TaskGroup) -> bool {
    let own = HashSet::<_>::from_iter(rebalance.moves.iter().map(|it| it.replacement_id));
    state.job_allocs(&rebalance.job_key()).any(|alloc| {
        alloc.create_index > rebalance.create_index
            && alloc.task_group == group.name
            && !(alloc.is_terminal() || own.contains(&alloc.id))
    })
}
