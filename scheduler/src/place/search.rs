//! Looks at as few nodes as it can for each allocation of a group.
//!
//! A search walks round the nodes once, from a random ID. Those that had room go into a queue, to
//! be sampled again; the rest are not looked at twice. Only an empty sample leads to a scan of all
//! nodes, which proves that nothing fits and gathers the reasons.

use std::collections::VecDeque;

use drover_model::{
    AllocatedResources, Job, Node, NodeId, PlacementMetrics, SharedResources, TaskGroup,
};
use drover_storage::State;

use super::Miss;
use super::metrics::{self, Refusal};
use crate::filter::Filter;
use crate::ledger::Ledger;
use crate::offer::Ask;
use crate::peers::Peers;
use crate::random::Random;
use crate::rank::Ranker;
use crate::reconcile::{Cause, Want};

/// How many nodes with room are compared for one allocation.
const SAMPLE: usize = 8;
/// The same for a group with affinities or spreads, whose best nodes may be rare.
const WIDE_SAMPLE: usize = 100;
/// How many nodes are walked past for one allocation before a smaller sample will do.
const MAX_STEPS: u32 = 1_000;

pub struct Choice<'a> {
    pub node: &'a Node,
    pub resources: AllocatedResources,
    pub metrics: PlacementMetrics,
}

type Candidate<'a> = (&'a Node, SharedResources);

pub struct Search<'a> {
    pub peers: Peers<'a>,
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    filter: Filter<'a>,
    ask: Ask<'a>,
    ranker: Ranker<'a>,
    unseen: Box<dyn Iterator<Item = &'a Node> + 'a>,
    had_room: VecDeque<&'a Node>,
    /// Why nodes were refused, once an allocation has gone without one.
    reasons: Option<PlacementMetrics>,
}

impl<'a> Search<'a> {
    pub fn new(
        state: &'a State,
        job: &'a Job,
        group: &'a TaskGroup,
        peers: Peers<'a>,
        random: &mut Random,
    ) -> Self {
        let config = state.scheduler_config();
        let start: NodeId = random.id();
        Self {
            peers,
            state,
            job,
            group,
            filter: Filter::new(job, group),
            ask: Ask::new(group, config),
            ranker: Ranker::new(job, group, config.scheduler_algorithm),
            unseen: Box::new(state.nodes(start..).chain(state.nodes(..start)).map(|node| &**node)),
            had_room: VecDeque::new(),
            reasons: None,
        }
    }

    pub fn into_reasons(self) -> Option<PlacementMetrics> {
        self.reasons.map(|reasons| metrics::with_census(reasons, self.state, self.job))
    }

    pub fn choose(
        &mut self,
        want: &Want<'a>,
        ledger: &Ledger,
        random: &mut Random,
    ) -> Result<Choice<'a>, Miss> {
        let mut trial = Trial { slot: want.slot, ledger, random, nodes: 0 };
        let candidates = match want.node {
            Some(node) => vec![self.only(node, &mut trial)?],
            None => self.candidates(want, &mut trial),
        };
        self.best(candidates, want, &trial).ok_or(Miss::NoRoom)
    }

    fn only(&mut self, node: &'a Node, trial: &mut Trial) -> Result<Candidate<'a>, Miss> {
        self.try_node(node, trial).map_err(|refusal| {
            metrics::note(self.reasons.get_or_insert_default(), node, &refusal);
            match refusal {
                Refusal::Filtered(_) => Miss::Unsuitable,
                Refusal::Exhausted(_) => Miss::NoRoom,
            }
        })
    }

    fn candidates(&mut self, want: &Want<'a>, trial: &mut Trial) -> Vec<Candidate<'a>> {
        let disk = self.group.ephemeral_disk;
        let sticky = disk.sticky || disk.migrate;
        // An update has just made room on its node, which the walk may have given up on.
        let returns = sticky || matches!(want.cause, Cause::Update(_));
        let home = want.cause.previous().filter(|_| returns);
        let home = home.and_then(|previous| self.state.node(previous.node_id));
        let mut found = Vec::from_iter(home.and_then(|node| self.try_open(node, trial)));

        let rest_are_full = self.reasons.is_some() && !self.filter.depends_on_slot();
        if rest_are_full || (sticky && !found.is_empty()) {
            return found;
        }
        self.sample(&mut found, trial);
        if found.is_empty() {
            self.scan(trial);
            self.sample(&mut found, trial);
        }
        found
    }

    fn sample(&mut self, found: &mut Vec<Candidate<'a>>, trial: &mut Trial) {
        let is_choosy = self.ranker.has_affinities() || !self.peers.spreads().is_empty();
        let given = found.len();
        let size = given + if is_choosy { WIDE_SAMPLE } else { SAMPLE };
        let mut steps = 0;
        while found.len() < size {
            let walks = steps < MAX_STEPS || (found.is_empty() && self.had_room.is_empty());
            let unseen = if walks { self.unseen.next() } else { None };
            let Some(node) = unseen.or_else(|| self.had_room.pop_front()) else { break };
            found.extend(self.try_open(node, trial));
            steps += 1;
        }
        self.had_room.extend(found[given..].iter().map(|(node, _)| *node));
    }

    /// Tries every node, since this plan's own stops can open one that the walk gave up on.
    fn scan(&mut self, trial: &mut Trial) {
        let mut reasons = PlacementMetrics::default();
        for node in self.state.nodes(..).filter(|node| is_open(self.job, node)) {
            match self.try_node(node, trial) {
                Ok(_) => self.had_room.push_back(node),
                Err(refusal) => metrics::note(&mut reasons, node, &refusal),
            }
        }
        if self.had_room.is_empty() {
            self.reasons.get_or_insert(reasons);
        }
    }

    fn try_open(&mut self, node: &'a Node, trial: &mut Trial) -> Option<Candidate<'a>> {
        is_open(self.job, node).then(|| self.try_node(node, trial).ok())?
    }

    fn try_node(
        &mut self,
        node: &'a Node,
        trial: &mut Trial,
    ) -> Result<Candidate<'a>, Refusal<'a>> {
        trial.nodes += 1;
        self.filter.admit(node, trial.slot).map_err(Refusal::Filtered)?;
        self.peers.admit(node).map_err(Refusal::Filtered)?;
        let offer = self.ask.offer(node, trial.ledger.usage(node.id), trial.random);
        Ok((node, offer.map_err(Refusal::Exhausted)?))
    }

    fn best(
        &self,
        mut found: Vec<Candidate<'a>>,
        want: &Want,
        trial: &Trial,
    ) -> Option<Choice<'a>> {
        let ask = self.ask.amounts();
        let loads: Vec<_> = (found.iter())
            .map(|(node, _)| (*node, trial.ledger.usage(node.id).amounts.plus(ask)))
            .collect();
        let failures = want.cause.tracker().into_iter().flat_map(|tracker| &tracker.events);
        let failed_on: Vec<_> = failures.map(|event| event.prev_node_id).collect();

        let (position, score) = self.ranker.best(&loads, &self.peers, &failed_on)?;
        let (node, offer) = found.swap_remove(position);
        let metrics = PlacementMetrics {
            node_pool: self.job.node_pool.clone(),
            nodes_evaluated: trial.nodes,
            score_meta_data: vec![score],
            ..PlacementMetrics::default()
        };
        Some(Choice { node, resources: self.ask.accept(offer), metrics })
    }
}

/// The search for one allocation.
struct Trial<'t> {
    slot: u32,
    ledger: &'t Ledger,
    random: &'t mut Random,
    /// How many nodes it has tried.
    nodes: u32,
}

fn is_open(job: &Job, node: &Node) -> bool {
    node.accepts_work() && job.reaches(node)
}
