//! Finds a node for each allocation that a job lacks.

mod metrics;
mod search;
mod walk;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, EvalId, GroupName, Job, Node, Placement, PlacementMetrics, Stop, TaskGroup,
};
use drover_storage::State;

use self::search::{Choice, Search};
pub use self::walk::all_from;
use crate::ledger::Ledger;
use crate::peers::Peers;
use crate::random::Random;
use crate::reconcile::{Cause, Demand, Want};
use crate::{MAX_PLACEMENTS, Underway};

#[derive(Default)]
pub struct Placed {
    pub placements: Vec<Placement>,
    pub unplaced: Unplaced,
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
    underway: &'a Underway,
    job: &'a Job,
    eval: EvalId,
    stops: &[Stop],
    demands: Vec<Demand<'a>>,
    random: &mut Random,
) -> Placed {
    let mut placer = Placer {
        state,
        underway,
        job,
        eval,
        random,
        ledger: Ledger::new(state),
        residents: (state.job_allocs(&job.key()).filter(|alloc| !alloc.is_terminal()))
            .filter_map(|a| Some((a.id, (&a.task_group, &**state.node(a.node_id)?))))
            .collect(),
        placed: Placed::default(),
    };
    for stop in stops {
        placer.ledger.release(stop);
        placer.residents.remove(&stop.alloc);
    }
    for demand in demands {
        let (group, canaries, before) =
            (demand.group, demand.canaries, placer.placed.placements.len());
        placer.job = demand.job;
        let queued = if demand.wants.is_empty() { 0 } else { placer.meet(demand) };
        *placer.placed.unplaced.queued.entry(group.name.clone()).or_default() += queued;
        for placement in placer.placed.placements[before..].iter_mut().filter(|_| canaries) {
            placement.alloc.deployment_status.get_or_insert_default().canary = true;
        }
    }
    placer.placed
}

struct Placer<'a, 'r> {
    state: &'a State,
    underway: &'a Underway,
    /// The version that is being placed.
    job: &'a Job,
    eval: EvalId,
    random: &'r mut Random,
    ledger: Ledger,
    /// The job's live allocations, as the plan so far leaves them.
    residents: HashMap<AllocId, (&'a GroupName, &'a Node)>,
    placed: Placed,
}

impl<'a> Placer<'a, '_> {
    /// Places what it can of one group, and returns how many allocations wait for room.
    fn meet(&mut self, Demand { group, wants, unlisted, mut leeway, .. }: Demand<'a>) -> u32 {
        let peers = Peers::new(self.job, group, self.residents.values().copied());
        let mut search =
            Search::new(self.state, self.underway, self.job, group, peers, self.random);
        let (mut missing, mut stalled) = (unlisted, 0);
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
                (Err(Miss::Unsuitable), _) => {
                    *self.placed.unsuitable.entry(group.name.clone()).or_default() += 1;
                }
                (Ok(()), _) => leeway = leeway.saturating_sub(1),
                (Err(Miss::NoRoom), cause) if cause.interrupts() => stalled += 1,
                (Err(Miss::NoRoom), _) => missing += 1,
            }
        }

        // Updates beyond the leeway wait for their turn, not for room.
        let queued = missing.saturating_add(leeway.min(stalled));
        let runs_nowhere = || self.residents.values().all(|(name, _)| **name != group.name);
        if let Some(mut reasons) = search.into_reasons().filter(|_| queued > 0 || runs_nowhere()) {
            reasons.coalesced_failures = queued.saturating_sub(1);
            self.placed.unplaced.reasons.insert(group.name.clone(), reasons);
        }
        queued
    }

    fn fill(
        &mut self,
        group: &'a TaskGroup,
        want: &Want<'a>,
        search: &mut Search<'a>,
    ) -> Result<(), Miss> {
        let replaces = want.cause.replaces();
        let released = replaces.as_ref().and_then(|stop| self.ledger.release(stop));
        let vacated = replaces.as_ref().and_then(|stop| self.residents.get(&stop.alloc)).copied();
        vacated.inspect(|(_, node)| search.peers.remove(node));

        let choice = search.choose(want, &self.ledger, self.random).inspect_err(|_| {
            released.inspect(|alloc| self.ledger.add(alloc));
            vacated.inspect(|(_, node)| search.peers.add(node));
        })?;

        let node = choice.node;
        let alloc = self.allocation(group, want, choice);
        alloc.preempted_allocations.iter().for_each(|id| drop(self.ledger.release_alloc(*id)));
        self.ledger.add(&alloc);
        search.peers.add(node);
        self.residents.insert(alloc.id, (&group.name, node));
        if let Some(stop) = &replaces {
            self.residents.remove(&stop.alloc);
        }
        self.placed.placements.push(Placement { alloc, replaces });
        Ok(())
    }

    fn allocation(&mut self, group: &TaskGroup, want: &Want, choice: Choice) -> Allocation {
        Allocation {
            id: self.random.id(),
            name: format!("{}.{}[{}]", self.job.id, group.name, want.slot),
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
enum Miss {
    /// It waits until the cluster changes.
    NoRoom,
    /// It was meant for one node, where the group does not belong.
    Unsuitable,
}
