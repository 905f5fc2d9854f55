//! Compares an allocation's node with others, by the scheduler's own filters and scores.

use drover_model::{AllocatedResources, Allocation, Job, Node, ResourceClaim, TaskGroup};
use drover_storage::Ledger;

use crate::InFlight;
use crate::peers::Peers;
use crate::place::{Search, Unfit};
use crate::random::Random;
use crate::rank::{Candidate, PACKING};
use crate::reconcile::{Cause, PlacementRequest};

/// A move restarts work, so it has to gain this much on a scale from -1 to 1. The margin also
/// keeps allocations from going back and forth between nodes that are about as good.
const MIN_GAIN: f64 = 0.05;

pub struct Comparison<'a> {
    pub search: Search<'a>,
    want: PlacementRequest<'a>,
    random: Random,
}

pub struct Improvement {
    /// The position of the best target.
    pub target: usize,
    /// The name of the score that gains most.
    pub reason: &'static str,
}

impl<'a> Comparison<'a> {
    /// `example` is any allocation of the group, since none that may move depends on its slot.
    pub fn new(
        ledger: &Ledger<'a>,
        (job, group): (&'a Job, &'a TaskGroup),
        peers: Peers<'a>,
        example: &'a Allocation,
    ) -> Self {
        let mut random = Random::new(0);
        let search = Search::new(ledger.state(), InFlight::none(), job, group, peers, &mut random);
        let cause = Cause::StartFirst(example);
        Self { search, want: PlacementRequest { slot: example.slot(), node: None, cause }, random }
    }

    /// What the node offers a replacement that starts while its original runs.
    pub fn target(&mut self, node: &'a Node, ledger: &Ledger) -> Result<Candidate<'a>, Unfit<'a>> {
        self.search.candidate(node, &self.want, ledger, &mut self.random)
    }

    /// The best of `targets` for an allocation that has `held` on `home`, if it is worth a move.
    pub fn improvement(
        &mut self,
        (home, held): (&'a Node, &AllocatedResources),
        targets: &mut Vec<Candidate<'a>>,
        ledger: &mut Ledger,
    ) -> Option<Improvement> {
        // Every node is scored as if the allocation were yet to be placed.
        let used = ledger.usage(home.id).amounts;
        ledger.release(ResourceClaim::Node(home.id, held));
        let offer = self.search.ask.offer(home, ledger.usage(home.id), &mut self.random);
        ledger.hold(ResourceClaim::Node(home.id, held));
        targets.push(Candidate { node: home, offer: offer.ok()?, used, eviction: None });
        self.search.peers.remove(home);
        let improvement = self.best_beside_last(targets);
        self.search.peers.add(home);
        targets.pop();
        improvement
    }

    fn best_beside_last(&self, nodes: &[Candidate<'a>]) -> Option<Improvement> {
        let Search { ranker, peers, .. } = &self.search;
        let (home, score) = (nodes.last()?, ranker.scorer(nodes, peers, &[]));
        let (now, company) = (score(home), peers.on(home.node));
        let others = nodes.iter().enumerate().filter(|(_, other)| other.node.id != home.node.id);
        let better = others.filter_map(|(target, other)| {
            let (then, joins) = (score(other), peers.on(other.node));
            let gain = then.mean() - now.mean();
            // A node of its own is worth any gain, since no failure then takes two at once.
            let margin = if company > 0 && joins == 0 { 0.0 } else { MIN_GAIN };
            // For the same reason, packing alone does not gather a group on fewer nodes.
            let gains =
                then.gains_over(now).filter(|(name, _)| joins <= company || *name != PACKING);
            let (reason, _) =
                (gain > margin).then(|| gains.max_by(|a, b| a.1.total_cmp(&b.1)))??;
            Some((gain, Improvement { target, reason }))
        });
        better.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, improvement)| improvement)
    }
}
