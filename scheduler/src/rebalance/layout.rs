//! Where a plan puts the allocations of one group.
//!
//! It moves one at a time until none would gain, which is why a second plan finds nothing to do.
//! Only where they end up counts, so no node both gives and takes an allocation of the group.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{AllocatedResources, Allocation, Job, Node, NodeId, ResourceClaim, TaskGroup};
use drover_storage::Ledger;

use super::OutOfTime;
use super::compare::{Comparison, Improvement};
use crate::peers::{Peers, residents};
use crate::rank::Candidate;

/// Scores can pull against each other, so an allocation may be reconsidered only this often.
const MAX_HOPS: u32 = 16;

pub struct Layout<'a> {
    pub job: &'a Job,
    pub group: &'a TaskGroup,
    /// The allocations that may move. There is at least one.
    pub members: Vec<Member<'a>>,
}

#[derive(Clone)]
pub struct Member<'a> {
    pub alloc: &'a Allocation,
    /// Where it runs now.
    pub origin: &'a Node,
    /// Where the plan has it, what it holds there, and why.
    pub node: &'a Node,
    pub held: Arc<AllocatedResources>,
    pub reason: &'static str,
    hops: u32,
}

impl<'a> Member<'a> {
    pub fn new(alloc: &'a Allocation, node: &'a Node) -> Self {
        let held = alloc.allocated_resources.clone();
        Self { alloc, origin: node, node, held, reason: "", hops: 0 }
    }

    /// The member on the target, whose room it takes in the ledger.
    pub fn arrive(
        &self,
        comparison: &Comparison,
        target: Candidate<'a>,
        reason: &'static str,
        ledger: &mut Ledger,
    ) -> Self {
        let held = Arc::new(comparison.search.ask.accept(target.offer));
        ledger.hold(ResourceClaim::Node(target.node.id, &held));
        Self { node: target.node, held, reason, hops: self.hops + 1, ..*self }
    }

    pub fn moves(&self) -> bool {
        self.node.id != self.origin.id
    }
}

impl<'a> Layout<'a> {
    pub fn moves(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.moves())
    }

    /// Sees the job's allocations where they run, but for those that `moved` puts elsewhere.
    pub fn comparison<'m>(
        &self,
        ledger: &Ledger<'a>,
        moved: impl Iterator<Item = &'m Member<'a>>,
    ) -> Comparison<'a>
    where
        'a: 'm,
    {
        let mut peers = Peers::new(self.job, self.group, residents(ledger.state(), self.job));
        for Member { alloc, origin, node, .. } in moved {
            peers.relocate(alloc.task_group == self.group.name, origin, node);
        }
        Comparison::new(ledger, (self.job, self.group), peers, self.members[0].alloc)
    }

    /// Moves allocations until none would gain, or `most` have moved. Says whether any did.
    pub fn improve(
        &mut self,
        mut comparison: Comparison<'a>,
        nodes: &[&'a Node],
        ledger: &mut Ledger,
        most: usize,
        check_time: &dyn Fn() -> Result<(), OutOfTime>,
    ) -> Result<bool, OutOfTime> {
        let (mut has_changed, mut targets) = (false, None);
        loop {
            let mut is_settled = true;
            for home in self.homes() {
                check_time()?;
                let targets_now = targets.get_or_insert_with(|| {
                    Vec::from_iter(nodes.iter().filter_map(|it| comparison.target(it, ledger).ok()))
                });
                let Some(position) = self.next_to_leave(home) else { continue };
                let member = &mut self.members[position];
                let Some(Improvement { target, reason }) =
                    comparison.improvement((member.node, &member.held), targets_now, ledger)
                else {
                    continue;
                };
                let target = targets_now.swap_remove(target);
                ledger.release(ResourceClaim::Node(member.node.id, &member.held));
                comparison.search.peers.relocate(true, member.node, target.node);
                *member = member.arrive(&comparison, target, reason, ledger);
                self.cancel_out(position);
                (has_changed, is_settled, targets) = (true, false, None);
                if self.moves().count() >= most {
                    return Ok(true);
                }
            }
            if is_settled {
                return Ok(has_changed);
            }
        }
    }

    /// The nodes that have members, the most crowded first.
    fn homes(&self) -> Vec<NodeId> {
        let mut counts = BTreeMap::<_, u32>::new();
        self.members.iter().for_each(|member| *counts.entry(member.node.id).or_default() += 1);
        let mut homes = Vec::from_iter(counts.keys().copied());
        homes.sort_by_key(|home| Reverse(counts[home]));
        homes
    }

    /// One that moves anyway costs nothing more. Otherwise the highest slot goes, as in a scaling.
    fn next_to_leave(&self, home: NodeId) -> Option<usize> {
        let may_leave = |member: &Member| member.node.id == home && member.hops < MAX_HOPS;
        let here = self.members.iter().enumerate().filter(|(_, member)| may_leave(member));
        here.max_by_key(|(_, it)| (it.moves(), it.alloc.slot())).map(|(position, _)| position)
    }

    /// If another member has left the node that this one has just come to, that one stays after
    /// all, and this one goes in its place.
    fn cancel_out(&mut self, arrived: usize) {
        let node = self.members[arrived].node.id;
        let left = self.members.iter().position(|it| it.moves() && it.origin.id == node);
        if let Some(left) = left
            && let Ok([one, other]) = self.members.get_disjoint_mut([arrived, left])
        {
            std::mem::swap(&mut one.alloc, &mut other.alloc);
            std::mem::swap(&mut one.origin, &mut other.origin);
        }
    }
}
