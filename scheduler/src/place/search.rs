//! Looks at as few nodes as it can for each allocation of a group.
//!
//! Only an empty sample leads to a scan of all nodes, which proves that none has room and gathers
//! the reasons. Only after that is anything evicted.

use std::collections::VecDeque;

use drover_model::{
    AllocId, AllocatedResources, HostVolumeMount, Job, Node, NodeId, PlacementMetrics, Slot,
    TaskGroup,
};
use drover_storage::{Ledger, State};

use super::PlacementFailure;
use super::metrics::{self, Unfit};
use super::walk::{self, Walk};
use crate::InFlight;
use crate::filter::{Filter, Mismatch, VolumeFault, is_open};
use crate::offer::{Ask, Offer};
use crate::peers::Peers;
use crate::preempt;
use crate::quota::QuotaAsk;
use crate::random::Random;
use crate::rank::{Candidate, Ranker, Ranking};
use crate::reconcile::{Cause, PlacementRequest};

/// How many nodes with room are compared for one allocation.
const SAMPLE: usize = 8;
/// The same for a group with affinities or spreads, whose best nodes may be rare.
const WIDE_SAMPLE: usize = 100;
/// How many full nodes are compared, when something has to be evicted.
const EVICTION_SAMPLE: usize = 32;

pub struct Choice<'a> {
    pub node: &'a Node,
    pub resources: AllocatedResources,
    pub victims: Vec<AllocId>,
    pub metrics: PlacementMetrics,
}

pub struct Search<'a> {
    pub peers: Peers<'a>,
    state: &'a State,
    in_flight: &'a InFlight,
    job: &'a Job,
    group: &'a TaskGroup,
    filter: Filter<'a>,
    pub ask: Ask<'a>,
    quota: Option<QuotaAsk<'a>>,
    pub ranker: Ranker<'a>,
    start: NodeId,
    /// Begun for the first allocation that may go anywhere.
    walk: Option<Walk<'a>>,
    /// The best nodes that lost the latest choice. They join the next sample, so that a good node is
    /// not forgotten because one sample had a better.
    runners_up: Vec<&'a Node>,
    preempts: bool,
    /// The nodes that the latest scan found suitable but full.
    full_nodes: VecDeque<&'a Node>,
    /// Why nodes were refused, once none has had room for an allocation.
    reasons: Option<PlacementMetrics>,
}

impl<'a> Search<'a> {
    pub fn new(
        state: &'a State,
        in_flight: &'a InFlight,
        job: &'a Job,
        group: &'a TaskGroup,
        peers: Peers<'a>,
        random: &mut Random,
    ) -> Self {
        let config = state.scheduler_config_for(job);
        Self {
            peers,
            state,
            in_flight,
            job,
            group,
            filter: Filter::new(state, job, group),
            ask: Ask::new(group, &config),
            quota: QuotaAsk::new(state, job, group),
            ranker: Ranker::new(job, group, config.scheduler_algorithm),
            start: random.id(),
            walk: None,
            runners_up: Vec::new(),
            preempts: config.preemption_config.allows(job.kind),
            full_nodes: VecDeque::new(),
            reasons: None,
        }
    }

    pub fn into_reasons(mut self, queued: u32, ledger: &Ledger) -> Option<PlacementMetrics> {
        let shortfall = self.quota.filter(|_| queued > 0).map(|it| it.shortfall(queued, ledger));
        if let Some(shortfall) = shortfall.filter(|lines| !lines.is_empty()) {
            self.reasons.get_or_insert_default().quota_exhausted = shortfall;
        }
        self.reasons.map(|reasons| metrics::with_node_counts(reasons, self.state, self.job))
    }

    pub fn choose(
        &mut self,
        want: &PlacementRequest<'a>,
        ledger: &Ledger,
        random: &mut Random,
    ) -> Result<Choice<'a>, PlacementFailure> {
        // One that is meant for a certain node waits for its quota only if it belongs there.
        let quota = self.quota.as_mut().filter(|_| want.node.is_none());
        if quota.is_some_and(|quota| !quota.admits(want, None, ledger)) {
            return Err(PlacementFailure::OverQuota);
        }
        let previous = want.cause.previous().map(|alloc| alloc.id).unwrap_or_default();
        let mut attempt = Attempt { want, previous, ledger, random, nodes: 0 };
        // A move is never worth an eviction.
        if let Some(id) = want.cause.destination() {
            let found = self.state.node(id).and_then(|node| self.try_open(node, &mut attempt));
            return self
                .best(Vec::from_iter(found), want, &attempt)
                .ok_or(PlacementFailure::NoRoom);
        }
        let mut found = match want.node {
            Some(node) => vec![self.only(node, &mut attempt)?],
            None => self.with_room(want, &mut attempt),
        };
        if !found.is_empty() {
            return self.best(found, want, &attempt).ok_or(PlacementFailure::NoRoom);
        }
        found = self.by_eviction(&mut attempt);
        let choice = self.best(found, want, &attempt).ok_or(PlacementFailure::NoRoom)?;
        // Its victims may leave room for the next allocation too.
        self.prefer_for_eviction(choice.node);
        Ok(choice)
    }

    /// What one node offers an allocation that follows none.
    pub fn candidate(
        &mut self,
        node: &'a Node,
        want: &PlacementRequest<'a>,
        ledger: &Ledger,
        random: &mut Random,
    ) -> Result<Candidate<'a>, Unfit<'a>> {
        let previous = AllocId::default();
        self.try_node(node, &mut Attempt { want, previous, ledger, random, nodes: 0 })
    }

    /// The dynamic host volumes that the slot's allocation gets on the chosen node.
    pub fn mount(&mut self, node: &Node, slot: Slot, random: &mut Random) -> Vec<HostVolumeMount> {
        self.filter.host_volumes.mount(node, slot, random)
    }

    fn prefer_for_eviction(&mut self, node: &'a Node) {
        // A node that was sampled last is near the back.
        let mut recent = self.full_nodes.iter().enumerate().rev().take(EVICTION_SAMPLE);
        if let Some((at, _)) = recent.find(|(_, other)| other.id == node.id) {
            self.full_nodes.remove(at);
        }
        self.full_nodes.push_front(node);
    }

    fn only(
        &mut self,
        node: &'a Node,
        attempt: &mut Attempt,
    ) -> Result<Candidate<'a>, PlacementFailure> {
        self.try_node(node, attempt).or_else(|unfit| {
            let failure = match unfit {
                Unfit::Filtered(Mismatch::HostVolume(_, VolumeFault::WrittenBy(_))) => {
                    PlacementFailure::NoRoom
                }
                Unfit::Filtered(_) => PlacementFailure::Unsuitable,
                Unfit::OverQuota => PlacementFailure::NoRoom,
                Unfit::Exhausted(_) => match self.try_evicting(node, attempt) {
                    Some(candidate) => return Ok(candidate),
                    None => PlacementFailure::NoRoom,
                },
            };
            metrics::note(self.reasons.get_or_insert_default(), node, &unfit);
            Err(failure)
        })
    }

    fn with_room(
        &mut self,
        want: &PlacementRequest<'a>,
        attempt: &mut Attempt,
    ) -> Vec<Candidate<'a>> {
        let disk = self.group.ephemeral_disk;
        let sticky = disk.sticky || disk.migrate;
        // An update has just made room on its node, which the walk may have given up on.
        let returns = sticky || matches!(want.cause, Cause::Update(_));
        let home = want.cause.previous().filter(|_| returns);
        let home = home.and_then(|previous| self.state.node(previous.node_id));
        let mut found = Vec::from_iter(home.and_then(|node| self.try_open(node, attempt)));
        let is_full = self.preempts && found.is_empty();
        if let Some(node) = home.filter(|node| is_full && is_open(self.job, node)) {
            self.prefer_for_eviction(node);
        }

        let rest_are_full = self.reasons.is_some() && !self.filter.depends_on_slot();
        if rest_are_full || (sticky && !found.is_empty()) {
            return found;
        }
        let mut walk = (self.walk.take()).unwrap_or_else(|| {
            Walk::new(self.state, &self.filter, self.start, self.has_preferences())
        });
        let size = self.sample_size();
        found.extend(walk.sample(size, |node| self.try_open(node, attempt)));
        if found.is_empty() {
            self.scan(&mut walk, attempt);
            found = walk.sample(size, |node| self.try_open(node, attempt));
        }
        self.walk = Some(walk);
        for node in std::mem::take(&mut self.runners_up) {
            if found.iter().all(|candidate| candidate.node.id != node.id) {
                found.extend(self.try_open(node, attempt));
            }
        }
        found
    }

    fn has_preferences(&self) -> bool {
        self.ranker.has_affinities() || !self.peers.spreads().is_empty()
    }

    fn sample_size(&self) -> usize {
        match self.state.scheduler_config().node_limit_for_feasibility_checks {
            _ if !self.has_preferences() => SAMPLE,
            0 => WIDE_SAMPLE,
            limit => limit as usize,
        }
    }

    /// Tries every node, since this plan's own stops can open one that the walk gave up on.
    fn scan(&mut self, walk: &mut Walk<'a>, attempt: &mut Attempt) {
        let (mut reasons, mut has_room) = (PlacementMetrics::default(), false);
        self.full_nodes.clear();
        for node in walk::all_from(self.state, self.start).filter(|node| is_open(self.job, node)) {
            match self.try_node(node, attempt) {
                Ok(_) => {
                    walk.revisit(node);
                    has_room = true;
                }
                Err(unfit) => {
                    if self.preempts && matches!(unfit, Unfit::Exhausted(_)) {
                        self.full_nodes.push_back(node);
                    }
                    metrics::note(&mut reasons, node, &unfit);
                }
            }
        }
        if !has_room {
            self.reasons.get_or_insert(reasons);
        }
    }

    /// A sample of the full nodes on which room can be made. The others are forgotten.
    fn by_eviction(&mut self, attempt: &mut Attempt) -> Vec<Candidate<'a>> {
        let mut found = Vec::new();
        while found.len() < EVICTION_SAMPLE
            && let Some(node) = self.full_nodes.pop_front()
        {
            if !matches!(self.try_node(node, attempt), Err(Unfit::Filtered(_))) {
                found.extend(self.try_evicting(node, attempt));
            }
        }
        self.full_nodes.extend(found.iter().map(|candidate| candidate.node));
        found
    }

    fn try_evicting(&mut self, node: &'a Node, attempt: &mut Attempt) -> Option<Candidate<'a>> {
        if !self.preempts {
            return None;
        }
        let (offer, eviction) =
            preempt::make_room(self.job, &mut self.ask, node, attempt.ledger, attempt.random)?;
        self.check_quota(node, &offer, attempt).ok()?;
        let used = attempt.ledger.usage(node.id).amounts.minus(eviction.freed).plus(offer.amounts);
        Some(Candidate { node, offer, used, eviction: Some(eviction) })
    }

    fn try_open(&mut self, node: &'a Node, attempt: &mut Attempt) -> Option<Candidate<'a>> {
        is_open(self.job, node).then(|| self.try_node(node, attempt).ok())?
    }

    fn try_node(
        &mut self,
        node: &'a Node,
        attempt: &mut Attempt,
    ) -> Result<Candidate<'a>, Unfit<'a>> {
        attempt.nodes += 1;
        self.filter.admit(node, attempt.want.slot).map_err(Unfit::Filtered)?;
        self.peers.admit(node).map_err(Unfit::Filtered)?;
        (self.filter.host_volumes.admit_writer(
            node,
            attempt.want.slot,
            attempt.previous,
            attempt.ledger,
        ))
        .map_err(Unfit::Filtered)?;
        let usage = attempt.ledger.usage(node.id);
        let offer = self.ask.offer(node, usage, attempt.random).map_err(Unfit::Exhausted)?;
        self.check_quota(node, &offer, attempt)?;
        let used = usage.amounts.plus(self.in_flight.on(node.id)).plus(offer.amounts);
        Ok(Candidate { node, used, offer, eviction: None })
    }

    fn check_quota(
        &mut self,
        node: &Node,
        offer: &Offer,
        attempt: &Attempt,
    ) -> Result<(), Unfit<'a>> {
        let Some(quota) = &mut self.quota else { return Ok(()) };
        let resources = self.ask.accept(offer.clone());
        let is_within = quota.admits(attempt.want, Some((node, &resources)), attempt.ledger);
        if is_within { Ok(()) } else { Err(Unfit::OverQuota) }
    }

    fn best(
        &mut self,
        mut found: Vec<Candidate<'a>>,
        want: &PlacementRequest,
        attempt: &Attempt,
    ) -> Option<Choice<'a>> {
        let failures = want.cause.tracker().into_iter().flat_map(|tracker| &tracker.events);
        let failed_on: Vec<_> = failures.map(|event| event.prev_node_id).collect();

        let Ranking { winner, score, runners_up } =
            self.ranker.rank(&found, &self.peers, &failed_on)?;
        self.runners_up = runners_up;
        let Candidate { node, offer, eviction, .. } = found.swap_remove(winner);
        let metrics = PlacementMetrics {
            node_pool: self.job.node_pool.clone(),
            nodes_evaluated: attempt.nodes,
            score_meta_data: vec![score],
            ..PlacementMetrics::default()
        };
        let victims = eviction.unwrap_or_default().victims;
        Some(Choice { node, resources: self.ask.accept(offer), victims, metrics })
    }
}

/// The search for one allocation.
struct Attempt<'t> {
    want: &'t PlacementRequest<'t>,
    /// The allocation that it follows, if any.
    previous: AllocId,
    ledger: &'t Ledger<'t>,
    random: &'t mut Random,
    /// How many nodes it has tried.
    nodes: u32,
}
