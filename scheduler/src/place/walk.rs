//! The order in which a search meets nodes.
//!
//! It goes round the nodes once, from a random ID. Those that had room go into a queue, to be
//! sampled again; the rest are not looked at twice.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use drover_model::{Node, NodeId};
use drover_storage::{Cohort, State};

use crate::filter::Filter;

/// With more cohorts than this, sifting them would cost more than it saves.
const MAX_COHORTS: usize = 256;
/// How many nodes are walked past for one allocation before a smaller sample will do.
const MAX_STEPS: usize = 1_000;
/// The fewest of those steps that each cursor gets.
const MIN_CURSOR_STEPS: usize = 16;

type Nodes<'a> = Box<dyn Iterator<Item = &'a Node> + 'a>;

/// It always has at least one cursor.
pub struct Walk<'a>(Vec<Cursor<'a>>);

struct Cursor<'a> {
    unseen: Nodes<'a>,
    had_room: VecDeque<&'a Node>,
}

impl<'a> Walk<'a> {
    /// Leaves out the cohorts that cannot suit. With `by_cohort` each of the others is in every
    /// sample, however small it is; otherwise each node is as likely as any other.
    pub fn new(state: &'a State, filter: &Filter, start: NodeId, by_cohort: bool) -> Self {
        let cursors = if state.cohort_count() > MAX_COHORTS {
            vec![Box::new(all_from(state, start)) as Nodes]
        } else {
            let cohorts = Vec::from_iter(state.cohorts().filter(|it| filter.admits_some_of(it)));
            let round = |cohort: &'a Cohort| -> Nodes<'a> {
                Box::new(cohort.nodes(start..).chain(cohort.nodes(..start)))
            };
            let rounds = Vec::from_iter(cohorts.into_iter().map(round));
            if rounds.len() == 1 || (by_cohort && !rounds.is_empty()) {
                rounds
            } else {
                vec![merged(rounds, start)]
            }
        };
        Self(
            cursors
                .into_iter()
                .map(|unseen| Cursor { unseen, had_room: VecDeque::new() })
                .collect(),
        )
    }

    /// What `try_node` makes of about `size` nodes. It is empty only if the walk is at its end.
    pub fn sample<T>(
        &mut self,
        size: usize,
        mut try_node: impl FnMut(&'a Node) -> Option<T>,
    ) -> Vec<T> {
        let share = size.div_ceil(self.0.len());
        let max_steps = (MAX_STEPS.max(size) / self.0.len()).max(MIN_CURSOR_STEPS);
        let mut found = Vec::new();
        for cursor in &mut self.0 {
            cursor.sample(share, max_steps, &mut try_node, &mut found);
        }
        for cursor in &mut self.0 {
            if found.is_empty() {
                cursor.sample(1, usize::MAX, &mut try_node, &mut found);
            }
        }
        found
    }

    /// Puts back a node that the walk has given up on.
    pub fn revisit(&mut self, node: &'a Node) {
        self.0[0].had_room.push_back(node);
    }
}

impl<'a> Cursor<'a> {
    fn sample<T>(
        &mut self,
        size: usize,
        max_steps: usize,
        try_node: &mut impl FnMut(&'a Node) -> Option<T>,
        found: &mut Vec<T>,
    ) {
        let mut unseen = self.unseen.by_ref().take(max_steps).fuse();
        let mut with_room = Vec::new();
        while with_room.len() < size {
            let Some(node) = unseen.next().or_else(|| self.had_room.pop_front()) else { break };
            if let Some(result) = try_node(node) {
                found.push(result);
                with_room.push(node);
            }
        }
        self.had_room.extend(with_room);
    }
}

pub fn all_from(state: &State, start: NodeId) -> impl Iterator<Item = &Node> {
    state.nodes(start..).chain(state.nodes(..start)).map(|node| &**node)
}

/// One round in the order of IDs, out of several that begin at `start`.
fn merged<'a>(rounds: Vec<Nodes<'a>>, start: NodeId) -> Nodes<'a> {
    let place = move |node: &Node, round: usize| Reverse((node.id < start, node.id, round));
    let mut rounds = Vec::from_iter(rounds.into_iter().map(Iterator::peekable));
    let firsts =
        rounds.iter_mut().zip(0..).filter_map(|(nodes, at)| Some(place(nodes.peek()?, at)));
    let mut heads = BinaryHeap::from_iter(firsts);
    Box::new(std::iter::from_fn(move || {
        let Reverse((.., at)) = heads.pop()?;
        let node = rounds[at].next();
        heads.extend(rounds[at].peek().map(|next| place(next, at)));
        node
    }))
}
