//! Service and batch groups, which have `count` numbered slots.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_model::Allocation;

use super::update::Updates;
use super::{Cause, Demand, Members, Reconciler, Want, has_failed, slot_of};
use crate::MAX_PLACEMENTS;
use crate::peers::Peers;

impl<'a> Reconciler<'a, '_> {
    pub(super) fn counted(mut self, mut members: Members<'a>) -> Demand<'a> {
        let holders = self.scale_down(std::mem::take(&mut members.holders));
        let vacant = self.group.count - holders.len() as u32;
        // One more than a plan can hold tells the placer that there is more to do.
        let mut wants: Vec<_> =
            vacancies(&holders, members).take((vacant as usize).min(MAX_PLACEMENTS + 1)).collect();
        let unlisted = vacant - wants.len() as u32;

        let (up_to_date, mut outdated) = self.update_in_place(holders);
        let want = |alloc, cause| Want { slot: slot_of(alloc), node: None, cause };
        for &alloc in up_to_date.iter().filter(|alloc| has_failed(alloc)) {
            if let Some(tracker) = self.reschedule(alloc) {
                wants.push(want(alloc, Cause::Failure(alloc, tracker)));
            }
        }
        // Those that are of least use go first, and take up the leeway.
        outdated.sort_by_key(|a| (Cause::Update(a).interrupts(), a.is_available(self.job.kind)));
        wants.extend(outdated.into_iter().map(|alloc| want(alloc, Cause::Update(alloc))));
        Demand { group: self.group, wants, unlisted, leeway: self.leeway(&up_to_date) }
    }

    /// Keeps the `count` lowest slots, in order.
    fn scale_down(&mut self, mut holders: Vec<&'a Allocation>) -> Vec<&'a Allocation> {
        holders.sort_by_cached_key(|alloc| (slot_of(alloc), alloc.is_terminal()));
        let kept = holders.len().min(self.group.count as usize);
        holders.split_off(kept).into_iter().for_each(|alloc| self.dismiss(alloc));
        holders
    }

    /// Returns the holders that need no restart, and those that do.
    fn update_in_place(
        &mut self,
        holders: Vec<&'a Allocation>,
    ) -> (Vec<&'a Allocation>, Vec<&'a Allocation>) {
        let is_current = |alloc: &&Allocation| alloc.job_modify_index == self.job.job_modify_index;
        if holders.iter().all(is_current) {
            return (holders, Vec::new());
        }
        let stopped: HashSet<_> = self.changes.stops.iter().map(|stop| stop.alloc).collect();
        let residents = (self.state.job_allocs(&self.job.key()))
            .filter(|alloc| !alloc.is_terminal() && !stopped.contains(&alloc.id))
            .filter_map(|alloc| Some((&alloc.task_group, &**self.state.node(alloc.node_id)?)));
        let mut peers = Peers::new(self.job, self.group, residents);
        let mut updates = Updates::new(self.state, self.job, self.group);

        holders.into_iter().partition(|alloc| {
            if is_current(alloc) {
                return true;
            }
            if alloc.is_terminal() {
                // Any change to a batch job runs it again.
                return !self.job.kind.runs_to_completion() && !updates.restarts(alloc);
            }
            let Some(node) = self.state.node(alloc.node_id) else { return false };
            peers.remove(node);
            let stays = !updates.restarts(alloc)
                && !updates.rules_out(alloc, node)
                && peers.admit(node).is_ok();
            if stays {
                peers.add(node);
                self.changes.in_place.push(alloc.id);
            }
            stays
        })
    }
}

/// The slots to fill, best first: those that are being left, then the lowest free ones.
fn vacancies<'a>(
    holders: &[&'a Allocation],
    mut members: Members<'a>,
) -> impl Iterator<Item = Want<'a>> + use<'a> {
    let mut taken: BTreeSet<_> = holders.iter().map(|alloc| slot_of(alloc)).collect();
    members.leaving.sort_by_cached_key(|alloc| slot_of(alloc));
    members.leaving.retain(|alloc| taken.insert(slot_of(alloc)));
    members.left.sort_by_key(|alloc| alloc.create_index);
    let latest: BTreeMap<_, _> = members.left.into_iter().map(|a| (slot_of(a), a)).collect();

    let leaving = members.leaving.into_iter().map(|alloc| (slot_of(alloc), Some(alloc)));
    let free = (0..=u32::MAX).filter(move |slot| !taken.contains(slot));
    (leaving.chain(free.map(move |slot| (slot, latest.get(&slot).copied()))))
        .map(|(slot, previous)| Want { slot, node: None, cause: Cause::Vacancy(previous) })
}
