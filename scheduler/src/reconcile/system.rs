//! System and sysbatch groups, which have one slot on each node.

use std::collections::{HashMap, HashSet};

use drover_model::{Allocation, Node, NodeStatus};

use super::update::Updates;
use super::{Cause, Demand, Members, Reconciler, Want, has_failed};

impl<'a> Reconciler<'a, '_> {
    pub(super) fn on_every_node(mut self, mut members: Members<'a>) -> Demand<'a> {
        if self.group.count == 0 {
            members.holders.iter().for_each(|alloc| self.dismiss(alloc));
            return Demand { group: self.group, wants: Vec::new(), unlisted: 0, leeway: 0 };
        }
        let mut updates = Updates::new(self.state, self.job, self.group);
        let mut filled = HashSet::new();
        let (mut up_to_date, mut outdated) = (Vec::new(), Vec::new());

        // Should a node have two, the live one stays.
        members.holders.sort_by_key(|alloc| (alloc.is_terminal(), alloc.create_index));
        for alloc in members.holders {
            let Some(node) = self.state.node(alloc.node_id) else { continue };
            let is_current = alloc.job_modify_index == self.job.job_modify_index;
            let ruled_out = !alloc.is_terminal() && updates.rules_out(alloc, node);
            if has_failed(alloc) && self.runs_again(alloc) {
                members.left.push(alloc);
            } else if !filled.insert(node.id) || (ruled_out && node.status == NodeStatus::Ready) {
                self.dismiss(alloc);
            } else if is_current {
                up_to_date.push(alloc);
            } else if updates.restarts(alloc) {
                outdated.push((alloc, &**node));
            } else if !ruled_out {
                self.changes.in_place.push(alloc.id);
                up_to_date.push(alloc);
            }
        }

        members.left.sort_by_key(|alloc| alloc.create_index);
        let previous: HashMap<_, _> =
            members.left.into_iter().chain(members.leaving).map(|a| (a.node_id, a)).collect();
        let vacant = (self.state.nodes(..).filter(|node| !filled.contains(&node.id)))
            .map(|node| (&**node, Cause::Vacancy(previous.get(&node.id).copied())));
        outdated.sort_by_key(|(alloc, _)| Cause::Update(alloc).interrupts());
        let outdated = outdated.into_iter().map(|(alloc, node)| (node, Cause::Update(alloc)));

        let is_open = |node: &Node| node.accepts_work() && self.job.reaches(node);
        let wants = (vacant.chain(outdated).filter(|(node, _)| is_open(node)))
            .map(|(node, cause)| Want { slot: 0, node: Some(node), cause })
            .collect();
        Demand { group: self.group, wants, unlisted: 0, leeway: self.leeway(&up_to_date) }
    }

    /// These jobs have no reschedule policy. A system job tries again whenever it is evaluated; a
    /// sysbatch job only when it changes or is told to.
    fn runs_again(&self, failed: &Allocation) -> bool {
        !self.job.kind.runs_to_completion()
            || failed.job_modify_index != self.job.job_modify_index
            || failed.desired_transition.force_reschedule
    }
}
