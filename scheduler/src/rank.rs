//! Chooses among nodes that have room.
//!
//! Each criterion that applies gives a node a score from -1 to 1, and the best mean wins.

use drover_model::{
    Amounts, Job, Node, NodeId, NodeScore, SchedulerAlgorithm, Spread, SpreadTarget, TaskGroup,
};

use crate::filter::Condition;
use crate::offer::Offer;
use crate::peers::{Peers, PropertyCounts};
use crate::preempt::Eviction;

pub const PACKING: &str = "binpack";
/// The names under which `alloc status -verbose` shows the scores.
const SCORE_NAMES: [&str; 7] = [
    PACKING,
    "job-anti-affinity",
    "node-reschedule-penalty",
    "node-affinity",
    "allocation-spread",
    "devices",
    "preemption",
];

/// How many of the nodes that lost are named, to be compared again for the next allocation.
const RUNNERS_UP: usize = 8;

/// A node that could take an allocation, and on what terms.
pub struct Candidate<'a> {
    pub node: &'a Node,
    pub offer: Offer,
    /// What the node would hold.
    pub used: Amounts,
    /// Set while the search is among full nodes.
    pub eviction: Option<Eviction>,
}

pub struct Ranking<'a> {
    /// The position of the best candidate.
    pub winner: usize,
    pub score: NodeScore,
    pub runners_up: Vec<&'a Node>,
}

pub struct Ranker<'a> {
    algorithm: SchedulerAlgorithm,
    count: f64,
    affinities: Vec<(Condition<'a>, f64)>,
}

impl<'a> Ranker<'a> {
    pub fn new(job: &'a Job, group: &'a TaskGroup, algorithm: SchedulerAlgorithm) -> Self {
        let of_tasks = group.tasks.iter().flat_map(|task| &task.affinities);
        let affinities = (job.affinities.iter().chain(&group.affinities).chain(of_tasks))
            .map(|a| (Condition::new(&a.l_target, &a.operand, &a.r_target), a.weight.into()))
            .collect();
        Self { algorithm, count: group.count.max(1).into(), affinities }
    }

    pub fn has_affinities(&self) -> bool {
        !self.affinities.is_empty()
    }

    /// No score makes up for evicting work of a higher priority than has to go.
    pub fn rank(
        &self,
        nodes: &[Candidate<'a>],
        peers: &Peers,
        failed_on: &[NodeId],
    ) -> Option<Ranking<'a>> {
        let score = self.scorer(nodes, peers, failed_on);
        let harm = |candidate: &Candidate| candidate.eviction.as_ref().map_or(0, |it| it.priority);
        let least = nodes.iter().map(harm).min()?;
        let mildest = nodes.iter().enumerate().filter(|(_, candidate)| harm(candidate) == least);
        let scored = mildest.map(|(position, candidate)| {
            let scores = score(candidate);
            (position, scores.mean(), scores)
        });
        let mut means = Vec::with_capacity(nodes.len());
        let scored = scored.inspect(|(position, mean, _)| means.push((*position, *mean)));
        let (winner, norm_score, scores) = scored.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let named = SCORE_NAMES.into_iter().zip(scores.0);
        let scores = named.filter_map(|(name, score)| Some((name.to_owned(), score?))).collect();

        means.retain(|(position, _)| *position != winner);
        if means.len() > RUNNERS_UP {
            means.select_nth_unstable_by(RUNNERS_UP, |a, b| b.1.total_cmp(&a.1));
        }
        Some(Ranking {
            winner,
            score: NodeScore { node_id: nodes[winner].node.id, norm_score, scores },
            runners_up: means.iter().take(RUNNERS_UP).map(|(at, _)| nodes[*at].node).collect(),
        })
    }

    /// Scores a candidate as one of `nodes`.
    pub fn scorer(
        &self,
        nodes: &[Candidate],
        peers: &Peers,
        failed_on: &[NodeId],
    ) -> impl Fn(&Candidate) -> Scores {
        let spreads = Spreads::new(peers, nodes, self.count);
        move |&Candidate { node, ref offer, used, ref eviction }| {
            Scores([
                Some(self.packing(node, used)),
                self.anti_affinity(peers.on(node)),
                failed_on.contains(&node.id).then_some(-1.0),
                self.affinity(node),
                spreads.score(node),
                offer.device_score,
                eviction.as_ref().map(|eviction| 1.0 / f64::from(eviction.wanted.max(1))),
            ])
        }
    }

    /// From 0 to 1. The curve favours nodes whose CPU and memory fill up together.
    fn packing(&self, node: &Node, used: Amounts) -> f64 {
        let capacity = node.capacity();
        let rest = capacity.minus(used);
        // A plan that is under way is likely to get there first.
        if rest.cpu_mhz.min(rest.memory_mb).min(rest.disk_mb) < 0 {
            return 0.0;
        }
        let slack = |used: i64, of: i64| 10_f64.powf(1.0 - used as f64 / of.max(1) as f64);
        let slack =
            slack(used.cpu_mhz, capacity.cpu_mhz) + slack(used.memory_mb, capacity.memory_mb);
        let emptiness = ((slack - 2.0) / 18.0).clamp(0.0, 1.0);
        match self.algorithm {
            SchedulerAlgorithm::Binpack => 1.0 - emptiness,
            SchedulerAlgorithm::Spread => emptiness,
        }
    }

    fn anti_affinity(&self, peers: u32) -> Option<f64> {
        (peers > 0).then(|| (-f64::from(peers + 1) / self.count).max(-1.0))
    }

    /// Zero where none is met. Saying nothing there would let a node win by meeting none.
    fn affinity(&self, node: &Node) -> Option<f64> {
        let total: f64 = self.affinities.iter().map(|(_, weight)| weight.abs()).sum();
        let met = self.affinities.iter().filter(|(condition, _)| condition.holds(node));
        let met: f64 = met.map(|(_, weight)| weight).sum();
        (total > 0.0).then(|| met / total)
    }
}

/// One for each of `SCORE_NAMES` that applies.
#[derive(Clone, Copy)]
pub struct Scores([Option<f64>; SCORE_NAMES.len()]);

impl Scores {
    /// A sum below zero is left whole, or one more penalty could raise the mean.
    pub fn mean(&self) -> f64 {
        let sum: f64 = self.0.iter().flatten().sum();
        sum.min(sum / self.0.iter().flatten().count() as f64)
    }

    /// The name of each score that is higher here, and by how much.
    pub fn gains_over(self, other: Self) -> impl Iterator<Item = (&'static str, f64)> {
        let pairs = self.0.into_iter().zip(other.0);
        let gains = pairs.map(|(own, other)| own.unwrap_or(0.0) - other.unwrap_or(0.0));
        SCORE_NAMES.into_iter().zip(gains).filter(|(_, gain)| *gain > 0.0)
    }
}

/// A group's `spread` blocks, each with the fewest allocations that any node on offer shares its
/// value with.
struct Spreads<'p> {
    blocks: Vec<(&'p Spread, &'p PropertyCounts<'p>, u32)>,
    count: f64,
}

impl<'p> Spreads<'p> {
    fn new(peers: &'p Peers, nodes: &[Candidate], count: f64) -> Self {
        let blocks = peers.spreads().iter().map(|(spread, counts)| {
            let values = nodes.iter().filter_map(|candidate| counts.property.of(candidate.node));
            (*spread, counts, values.map(|value| counts.count(&value)).min().unwrap_or(0))
        });
        Self { blocks: blocks.collect(), count }
    }

    fn score(&self, node: &Node) -> Option<f64> {
        let (mut sum, mut weights) = (0.0, 0.0);
        for &(spread, counts, fewest) in &self.blocks {
            let score = match counts.property.of(node) {
                Some(value) if !spread.spread_target.is_empty() => {
                    let share = self.count * percent(&spread.spread_target, &value) / 100.0;
                    let lacking = share - f64::from(counts.count(&value));
                    if lacking > 0.0 { lacking / share } else { -1.0 }
                }
                Some(value) if counts.count(&value) == fewest => 1.0,
                _ => -1.0,
            };
            let weight = f64::from(spread.weight.max(1));
            sum += score * weight;
            weights += weight;
        }
        (weights > 0.0).then(|| sum / weights)
    }
}

/// The share of allocations meant for a value. One without a target may have what the rest leave.
fn percent(targets: &[SpreadTarget], value: &str) -> f64 {
    let named = |name: &str| targets.iter().find(|target| target.value == name);
    let rest = || 100.0 - targets.iter().map(|target| f64::from(target.percent)).sum::<f64>();
    named(value).or_else(|| named("*")).map_or_else(rest, |target| target.percent.into())
}
