//! Puts the moves in an order in which each replacement fits beside its original.
//!
//! The moves of one stage can be made in any order, once the earlier stages are done.

use std::collections::HashSet;

use drover_model::{AllocId, Move, Node, ResourceClaim};
use drover_storage::Ledger;

use super::OutOfTime;
use super::compare::Comparison;
use super::layout::{Layout, Member};
use super::nodes::NodeSample;
use crate::rank::Candidate;

/// The reason of a move that only makes room for others.
const DETOUR: &str = "detour";

/// One allocation's way to where its layout has it.
struct Journey<'l, 'a> {
    layout: &'l Layout<'a>,
    goal: &'l Member<'a>,
    /// Where the stages so far leave it.
    now: Member<'a>,
}

impl Journey<'_, '_> {
    fn is_due(&self) -> bool {
        self.now.node.id != self.goal.node.id
    }
}

/// A replacement that starts in the present stage: its job, its journey, and where it then is.
type Arrival<'a> = (usize, usize, Member<'a>);

pub struct Stages<'l, 'a> {
    ledger: Ledger<'a>,
    /// Both are by job.
    journeys: Vec<Vec<Journey<'l, 'a>>>,
    pub moves: Vec<Vec<Move>>,
}

impl<'l, 'a> Stages<'l, 'a> {
    pub fn new(ledger: Ledger<'a>, jobs: &'l [Vec<Layout<'a>>]) -> Self {
        let of_group = |layout: &'l Layout<'a>| {
            let journey = move |goal: &'l Member<'a>| Journey {
                layout,
                goal,
                now: Member::new(goal.alloc, goal.origin),
            };
            layout.moves().map(journey)
        };
        let journeys = jobs.iter().map(|job| job.iter().flat_map(of_group).collect()).collect();
        Self { ledger, journeys, moves: vec![Vec::new(); jobs.len()] }
    }

    /// Says whether every allocation arrives. When those that remain are in each other's way, as
    /// two full nodes are that exchange work, one goes by way of a node among the `detours`.
    pub fn fill(
        &mut self,
        detours: Option<&NodeSample<'a>>,
        check_time: &dyn Fn() -> Result<(), OutOfTime>,
    ) -> Result<bool, OutOfTime> {
        for stage in 0.. {
            let mut arrivals = Vec::new();
            for job in 0..self.journeys.len() {
                check_time()?;
                arrivals.extend(self.direct_moves(job));
            }
            if let Some(sample) = detours.filter(|_| arrivals.is_empty()) {
                arrivals.extend(self.detour(sample, check_time)?);
            }
            if arrivals.is_empty() {
                break;
            }
            arrivals.into_iter().for_each(|arrival| self.record(stage, arrival));
        }
        Ok(!self.journeys.iter().flatten().any(Journey::is_due))
    }

    fn comparison(&self, job: usize, layout: &Layout<'a>) -> Comparison<'a> {
        layout.comparison(&self.ledger, self.journeys[job].iter().map(|journey| &journey.now))
    }

    fn direct_moves(&mut self, job: usize) -> Vec<Arrival<'a>> {
        let journeys = &self.journeys[job];
        let due = Vec::from_iter((0..journeys.len()).filter(|at| journeys[*at].is_due()));
        let is_one_group =
            |a: &usize, b: &usize| journeys[*a].layout.group.name == journeys[*b].layout.group.name;
        let mut arrivals = Vec::<Arrival>::new();
        for of_group in due.chunk_by(is_one_group) {
            let mut comparison = self.comparison(job, journeys[of_group[0]].layout);
            for (.., other) in &arrivals {
                comparison.search.peers.add_of_other_group(other.node);
            }
            for &at in of_group {
                let goal = journeys[at].goal;
                if let Ok(target) = comparison.target(goal.node, &self.ledger) {
                    comparison.search.peers.add(goal.node);
                    let arrived = goal.arrive(&comparison, target, goal.reason, &mut self.ledger);
                    arrivals.push((job, at, arrived));
                }
            }
        }
        arrivals
    }

    fn detour(
        &mut self,
        sample: &NodeSample<'a>,
        check_time: &dyn Fn() -> Result<(), OutOfTime>,
    ) -> Result<Option<Arrival<'a>>, OutOfTime> {
        let numbered = self.journeys.iter().enumerate().flat_map(|(job, journeys)| {
            journeys.iter().enumerate().map(move |(at, journey)| (job, at, journey))
        });
        let mut due = Vec::from_iter(numbered.filter(|(.., journey)| journey.is_due()));
        let wanted = HashSet::<_>::from_iter(due.iter().map(|(.., journey)| journey.goal.node.id));
        due.retain(|(.., journey)| !journey.now.moves());
        due.sort_by_key(|(.., journey)| !wanted.contains(&journey.now.node.id));
        for (job, at, Journey { layout, now, .. }) in due {
            check_time()?;
            let mut comparison = self.comparison(job, layout);
            let nodes =
                sample.of(layout.job, layout.group).into_iter().filter(|it| it.id != now.node.id);
            let fits = |node: &'a Node| comparison.target(node, &self.ledger).ok();
            let mut targets: Vec<Candidate> = nodes.filter_map(fits).collect();
            let search = &comparison.search;
            if let Some(best) = search.ranker.rank(&targets, &search.peers, &[]) {
                let target = targets.swap_remove(best.winner);
                return Ok(Some((
                    job,
                    at,
                    now.arrive(&comparison, target, DETOUR, &mut self.ledger),
                )));
            }
        }
        Ok(None)
    }

    fn record(&mut self, stage: u32, (job, at, arrived): Arrival<'a>) {
        let left = std::mem::replace(&mut self.journeys[job][at].now, arrived.clone());
        self.ledger.release(ResourceClaim::Node(left.node.id, &left.held));
        self.moves[job].push(Move {
            alloc_id: if left.moves() { AllocId::default() } else { left.alloc.id },
            name: left.alloc.name.clone(),
            task_group: left.alloc.task_group.clone(),
            from_node_id: left.node.id,
            from_node_name: left.node.name.clone(),
            to_node_id: arrived.node.id,
            to_node_name: arrived.node.name.clone(),
            reason: arrived.reason.to_owned(),
            stage,
            ..Move::default()
        });
    }
}
