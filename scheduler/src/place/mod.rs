//! Finds a node for each allocation that a job lacks.

mod metrics;
mod search;
mod walk;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use drover_model::{
    AllocId, AllocName, Allocation, EvalId, GroupName, Job, Node, Placement, PlacementMetrics,
    Stop, TaskGroup,
};
use drover_storage::{Ledger, State};

pub use self::metrics::Unfit;
use self::search::Choice;
pub use self::search::Search;
pub use self::walk::{Walk, all_from};
use crate::blocked::{Need, QuotaWait};
use crate::peers::Peers;
use crate::random::Random;
use crate::reconcile::{Cause, GroupRequest, PlacementRequest};
use crate::{InFlight, MAX_PLACEMENTS};

#[derive(Default)]
pub struct Placed {
    pub placements: Vec<Placement>,
    pub unplaced: Unplaced,
    pub needs: Vec<Need>,
    /// How many nodes each system group turned out not to belong on.
    pub unsuitable: BTreeMap<GroupName, u32>,
    /// The plan is full, and there is more to place.
    pub cut_short: bool,
}

#[derive(Default)]
pub struct Unplaced {
    /// How many allocations of each group wait for room.
    pub queued: BTreeMap<GroupName, u32>,
    pub reasons: BTreeMap<GroupName, PlacementMetrics>,
}

pub fn place<'a>(
    state: &'a State,
    in_flight: &'a InFlight,
    job: &'a Job,
    eval: EvalId,
    stops: &[Stop],
    demands: Vec<GroupRequest<'a>>,
    random: &mut Random,
) -> Placed {
    let mut placer = Placer {
        state,
        in_flight,
        job,
        eval,
        random,
        ledger: Ledger::new(state),
        residents: (state.job_allocs(&job.key()).filter(|alloc| !alloc.is_terminal()))
            .filter_map(|a| Some((a.id, (&a.task_group, &**state.node(a.node_id)?))))
            .collect(),
        placed: Placed::default(),
    };
    placer.ledger.stop(stops);
    for stop in stops {
        placer.residents.remove(&stop.alloc);
    }
    for demand in demands {
        let (group, canaries, before) =
            (demand.group, demand.canaries, placer.placed.placements.len());
        placer.job = demand.job;
        let queued = if demand.wants.is_empty() { 0 } else { placer.place_group(demand) };
        *placer.placed.unplaced.queued.entry(group.name.clone()).or_default() += queued;
        for placement in placer.placed.placements[before..].iter_mut().filter(|_| canaries) {
            placement.alloc.deployment_status.get_or_insert_default().canary = true;
        }
    }
    placer.placed
}

struct Placer<'a, 'r> {
    state: &'a State,
    in_flight: &'a InFlight,
    /// The version that is being placed.
    job: &'a Job,
    eval: EvalId,
    random: &'r mut Random,
    ledger: Ledger<'a>,
    /// The job's live allocations, as the plan so far leaves them.
    residents: HashMap<AllocId, (&'a GroupName, &'a Node)>,
    placed: Placed,
}

impl<'a> Placer<'a, '_> {
    /// Places what it can of one group, and returns how many allocations wait for room.
    fn place_group(
        &mut self,
        GroupRequest { group, wants, unlisted, mut leeway, .. }: GroupRequest<'a>,
    ) -> u32 {
        let peers = Peers::new(self.job, group, self.residents.values().copied());
        let mut search =
            Search::new(self.state, self.in_flight, self.job, group, peers, self.random);
        let (mut missing, mut stalled) = (unlisted, 0);
        let (mut need, mut lacks_nodes) = (Need::new(self.job, group), false);
        for want in wants {
            if want.cause.interrupts() && leeway == 0 {
                continue;
            }
            if self.placed.placements.len() == MAX_PLACEMENTS {
                self.placed.cut_short = true;
                break;
            }
            match (self.fill(group, &want, &mut search), &want.cause) {
                // The allocation that failed is counted against the leeway already.
                (Ok(()), Cause::Failure(..)) => {}
                (Err(PlacementFailure::Unsuitable), _) => {
                    *self.placed.unsuitable.entry(group.name.clone()).or_default() += 1;
                }
                // A move does not wait for room: its rebalance gives it up.
                (Err(_), cause) if cause.destination().is_some() => {}
                (Ok(()), _) => leeway = leeway.saturating_sub(1),
                (
                    Err(failure @ (PlacementFailure::NoRoom | PlacementFailure::OverQuota)),
                    cause,
                ) => {
                    lacks_nodes |= matches!(failure, PlacementFailure::NoRoom);
                    *if cause.interrupts() { &mut stalled } else { &mut missing } += 1;
                    need.add(&want);
                }
            }
        }

        // Updates beyond the leeway wait for their turn, not for room.
        let queued = missing.saturating_add(leeway.min(stalled));
        let reasons = search.into_reasons(queued, &self.ledger);
        if reasons.as_ref().is_some_and(|it| !it.quota_exhausted.is_empty()) {
            need.quota = if lacks_nodes { QuotaWait::Partly } else { QuotaWait::Wholly };
        }
        self.placed.needs.extend((queued > 0).then_some(Need { count: queued, ..need }));
        let runs_nowhere = || self.residents.values().all(|(name, _)| **name != group.name);
        if let Some(mut reasons) = reasons.filter(|_| queued > 0 || runs_nowhere()) {
            reasons.coalesced_failures = queued.saturating_sub(1);
            self.placed.unplaced.reasons.insert(group.name.clone(), reasons);
        }
        queued
    }

    fn fill(
        &mut self,
        group: &'a TaskGroup,
        want: &PlacementRequest<'a>,
        search: &mut Search<'a>,
    ) -> Result<(), PlacementFailure> {
        let replaces = want.cause.replaces();
        let released = self.ledger.replace(replaces.as_ref());
        let replaced = replaces.as_ref().map(|stop| stop.alloc);
        let vacated = replaced.and_then(|id| self.residents.get(&id)).map(|(_, node)| *node);
        if let Some(node) = vacated {
            search.peers.remove(node);
        }

        let placed = search.choose(want, &self.ledger, self.random).and_then(|choice| {
            let node = choice.node;
            let mut alloc = self.allocation(group, want, choice);
            alloc.host_volume_mounts = search.mount(node, want.slot, self.random);
            let placement = Placement { alloc, replaces };
            self.ledger.place(&placement).map_err(|_| PlacementFailure::NoRoom)?;
            Ok((node, placement))
        });
        let (node, placement) = placed.inspect_err(|_| {
            self.ledger.restore(released);
            if let Some(node) = vacated {
                search.peers.add(node);
            }
        })?;

        search.peers.add(node);
        self.residents.insert(placement.alloc.id, (&group.name, node));
        if let Some(id) = replaced {
            self.residents.remove(&id);
        }
        self.placed.placements.push(placement);
        Ok(())
    }

    fn allocation(
        &mut self,
        group: &TaskGroup,
        want: &PlacementRequest,
        choice: Choice,
    ) -> Allocation {
        Allocation {
            id: self.random.id(),
            name: AllocName::new(&self.job.id, &group.name, want.slot),
            namespace: self.job.namespace.clone(),
            job_id: self.job.id.clone(),
            job_modify_index: self.job.job_modify_index,
            task_group: group.name.clone(),
            eval_id: self.eval,
            node_id: choice.node.id,
            node_name: choice.node.name.clone(),
            allocated_resources: Arc::new(choice.resources),
            metrics: Arc::new(choice.metrics),
            previous_allocation: want.cause.previous().map(|alloc| alloc.id).unwrap_or_default(),
            preempted_allocations: choice.victims,
            reschedule_tracker: want.cause.tracker().cloned(),
            ..Allocation::default()
        }
    }
}

/// Why an allocation was not placed.
pub enum PlacementFailure {
    /// It waits until the cluster changes.
    NoRoom,
    /// It waits for its quota, which allows it on no node.
    OverQuota,
    /// It was meant for one node, where the group does not belong.
    Unsuitable,
}
