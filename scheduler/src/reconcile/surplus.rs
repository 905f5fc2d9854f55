//! Which allocations stop when a service or batch group has too many.

use std::cmp::Reverse;

use drover_model::{Allocation, ClientStatus};

use super::Reconciler;

impl<'a> Reconciler<'a, '_> {
    /// Keeps the best holder of each slot, in the order of the slots.
    ///
    /// A slot has two after a promotion, and after a start-first move that was given up.
    pub(super) fn stop_duplicates(&mut self, holders: &mut Vec<&'a Allocation>) {
        let kind = self.job.kind;
        holders.sort_by_cached_key(|alloc| {
            let use_of = (alloc.is_terminal(), !alloc.is_available(kind));
            (alloc.slot(), use_of, Reverse(alloc.job_modify_index), alloc.create_index)
        });
        for slot in std::mem::take(holders).chunk_by(|a, b| a.slot() == b.slot()) {
            holders.push(slot[0]);
            slot[1..].iter().for_each(|duplicate| self.dismiss(duplicate));
        }
    }

    /// Leaves `count` holders, in the order of the slots. Returns the others, the best first.
    pub(super) fn split_off_surplus(
        &self,
        holders: &mut Vec<&'a Allocation>,
    ) -> Vec<&'a Allocation> {
        let count = self.group.count as usize;
        // A slot's number says which data it has, or which share of the work a batch job's next
        // run does, so those below the count must be the ones to stay.
        let has_data = self.group.has_data_by_slot();
        let is_cut_off = |alloc: &mut &Allocation| {
            let own = || self.state.job_of(alloc).and_then(|job| job.group(&alloc.task_group));
            (has_data || (self.job.kind.runs_to_completion() && alloc.is_terminal()))
                && (self.group.count..own().map_or(0, |it| it.count)).contains(&alloc.slot().0)
        };
        let cut_off = Vec::from_iter(holders.extract_if(.., is_cut_off));
        if holders.len() <= count {
            return cut_off;
        }
        holders.sort_by_cached_key(|alloc| {
            let is_bad = (alloc.is_terminal(), alloc.healthy() == Some(false));
            let is_unready =
                (!alloc.is_available(self.job.kind), alloc.client_status != ClientStatus::Running);
            (is_bad, is_unready, !self.is_current(alloc), alloc.slot())
        });
        let surplus = holders.split_off(count);
        holders.sort_by_cached_key(|alloc| alloc.slot());
        [surplus, cut_off].concat()
    }
}
