//! What a blocked evaluation lacks, and which ones to wake when capacity is freed.
//!
//! Waking a job in vain costs one run of the scheduler, while not waking it may leave it waiting for
//! ever. So a job is woken whenever the answer is in doubt.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use drover_model::{
    ClaimTarget, EvalStatus, GroupName, Index, Job, JobKey, Node, NodeId, Slot, TaskGroup,
};
use drover_storage::{Ledger, State, Topic};

use crate::filter::{csi, is_open};
use crate::probe::Probe;
use crate::quota::QuotaAsk;
use crate::reconcile::{Cause, PlacementRequest};

/// The allocations of one group that could not be placed.
#[derive(Default)]
pub(crate) struct Need {
    /// The version of the job to place, which is an earlier one while an update is held back.
    pub job_modify_index: Index,
    pub group: GroupName,
    pub count: u32,
    pub slots: Vec<Slot>,
    /// The nodes that they are meant for, if the job runs on every node.
    pub nodes: HashSet<NodeId>,
    /// One of them replaces a live allocation, and may use what that one holds.
    pub replaces: bool,
    pub quota: QuotaWait,
}

/// How far the namespace's quota is what holds allocations back.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum QuotaWait {
    #[default]
    No,
    /// For some nodes or some allocations. Room on a node may help as well.
    Partly,
    Wholly,
}

/// Only the leader keeps this, so it is in no stored row and no reply.
pub struct Blocked {
    /// Empty if they are not known. Then any freed capacity wakes the job.
    needs: Vec<Need>,
    checked_at: AtomicU64,
}

impl Blocked {
    pub(crate) fn new(needs: Vec<Need>, checked_at: Index) -> Self {
        Self { needs, checked_at: checked_at.into() }
    }

    /// For an evaluation that was blocked at `index` and has not run under this leader.
    pub fn since(index: Index) -> Self {
        Self::new(Vec::new(), index)
    }

    /// Nothing that was freed up to this index is of use to the job.
    pub fn checked_at(&self) -> Index {
        self.checked_at.load(Ordering::Relaxed)
    }
}

/// Offers freed capacity to the blocked jobs, which come in the queue's order, and returns those to
/// wake. A job that can use none of it is marked as checked. One that could use only what is set
/// aside for jobs ahead is not, so it is asked again once they have had their turn.
pub fn jobs_to_wake<'b>(
    state: &State,
    blocked: impl Iterator<Item = (&'b JobKey, &'b Blocked)>,
) -> Vec<JobKey> {
    let (last_freed, mut reserved) = (state.index_of(&Topic::Capacity), Ledger::new(state));
    let mut woken = Vec::new();
    for (job, blocked) in blocked.filter(|(_, blocked)| blocked.checked_at() < last_freed) {
        let since = blocked.checked_at();
        let answers = blocked.needs.iter().map(|it| it.offer(state, job, since, &mut reserved));
        match answers.max().unwrap_or(Answer::Wake) {
            Answer::Wake => woken.push(job.clone()),
            _ if needs_may_have_changed(state, job, since) => woken.push(job.clone()),
            Answer::AskAgain => {}
            Answer::NoUse => _ = blocked.checked_at.fetch_max(state.index(), Ordering::Relaxed),
        }
    }
    woken
}

/// A job's answer is the greatest among those of its needs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    NoUse,
    AskAgain,
    Wake,
}

impl Need {
    pub fn new(job: &Job, group: &TaskGroup) -> Self {
        Self {
            job_modify_index: job.job_modify_index,
            group: group.name.clone(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, want: &PlacementRequest) {
        self.slots.push(want.slot);
        self.nodes.extend(want.node.map(|node| node.id));
        self.replaces |= matches!(want.cause, Cause::Update(old) if old.holds_resources());
    }

    /// Sets aside in `reserved` what it can use of the capacity that was freed after `since`.
    fn offer(&self, state: &State, job: &JobKey, since: Index, reserved: &mut Ledger) -> Answer {
        let job = state.job_at(job, self.job_modify_index);
        let Some((job, group)) = job.and_then(|job| Some((job, job.group(&self.group)?))) else {
            return Answer::Wake;
        };
        match self.quota {
            QuotaWait::Wholly | QuotaWait::Partly if quota_has_gained(state, job, since) => {
                return self.offer_quota(job, group, reserved);
            }
            QuotaWait::Wholly => return Answer::NoUse,
            QuotaWait::Partly | QuotaWait::No => {}
        }
        if csi::has_changed(state, job, group, &self.slots, since) {
            return Answer::Wake;
        }
        let mut nodes = Vec::<&Node>::new();
        for target in state.freed_after(since) {
            match target {
                ClaimTarget::Node(id) => nodes.extend(state.node(*id).map(|node| &**node)),
                ClaimTarget::Quota(_) => {}
            }
        }
        let is_wanted = |node: &Node| self.nodes.is_empty() || self.nodes.contains(&node.id);
        nodes.retain(|node| is_wanted(node) && is_open(job, node));

        let (mut probe, stored) = (Probe::new(state, job, group), Ledger::new(state));
        probe.slots = Some(&self.slots);
        let fitting: Vec<_> =
            nodes.extract_if(.., |node| probe.fit(node, &stored).is_some()).collect();
        let makes_own_room = |probe: &mut Probe, node| {
            (self.replaces && probe.is_feasible(node)) || probe.fits_by_preemption(node, &stored)
        };
        if probe.reserve_among(self.count, fitting.iter().copied(), reserved) < self.count
            || nodes.into_iter().any(|node| makes_own_room(&mut probe, node))
        {
            Answer::Wake
        } else if fitting.is_empty() {
            Answer::NoUse
        } else {
            Answer::AskAgain
        }
    }

    /// The same for a quota that has gained room.
    fn offer_quota(&self, job: &Job, group: &TaskGroup, reserved: &mut Ledger) -> Answer {
        let (state, is_plain) =
            (reserved.state(), self.quota == QuotaWait::Wholly && !self.replaces);
        match QuotaAsk::new(state, job, group).filter(|_| is_plain) {
            Some(ask) if !ask.fits(1, &Ledger::new(state)) => Answer::NoUse,
            Some(ask) if !ask.reserve(self.count, reserved) => Answer::AskAgain,
            _ => Answer::Wake,
        }
    }
}

/// A node pool's settings can lessen what a job takes of its quota.
fn quota_has_gained(state: &State, job: &Job, since: Index) -> bool {
    state.quota_gained_at(&job.namespace).is_none_or(|index| index > since)
        || state.index_of(&Topic::NodePools) > since
}

/// Whether something other than freed capacity may make a run end differently.
fn needs_may_have_changed(state: &State, job: &JobKey, since: Index) -> bool {
    // The plan that blocked the job changed it too, and wrote its blocked evaluation.
    let changed = state.index_of(&Topic::Job(job.clone()));
    let mut blocked = state.open_job_evals(job).filter(|eval| eval.status == EvalStatus::Blocked);
    let Some(eval) = blocked.next() else { return true };
    state.index_of(&Topic::SchedulerConfig) > since
        || (eval.kind.on_every_node() && state.index_of(&Topic::Nodes) > since)
        || changed > since.max(eval.modify_index)
        || (changed > since && state.job_allocs(job).any(|alloc| alloc.modify_index > since))
}
