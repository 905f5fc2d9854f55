//! Service and batch groups, which have `count` numbered slots.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_model::{Allocation, Slot};

use super::rollout::RolloutPhase;
use super::update::Updates;
use super::{Cause, GroupAllocs, GroupRequest, PlacementRequest, Reconciler, has_failed};
use crate::MAX_PLACEMENTS;
use crate::peers::Peers;

impl<'a> Reconciler<'a, '_> {
    pub(super) fn counted(mut self, mut members: GroupAllocs<'a>) {
        // A replacement that has crashed is not retried while its original is about to report.
        let awaited: HashSet<_> =
            members.awaited.iter().map(|a| (a.slot(), a.is_canary())).collect();
        members
            .holders
            .retain(|a| !a.is_terminal() || !awaited.contains(&(a.slot(), a.is_canary())));
        let canaries = self.set_canaries_apart(&mut members);
        self.give_up_superseded(&mut members);
        self.resolve_reconnects(&mut members.holders);
        self.stop_duplicates(&mut members.holders);
        let surplus = self.split_off_surplus(&mut members.holders);
        let (up_to_date, mut outdated) = self.update_in_place(&members.holders, &surplus);

        let replaces_work = outdated.iter().any(|alloc| !alloc.is_terminal());
        let update = self.group.update.filter(|_| replaces_work);
        self.join_deployment(self.group.count, update.map_or(0, |update| update.canary));

        let count = self.count_in_force();
        let (spared, surplus) =
            surplus.split_at(surplus.len().min((count - self.group.count) as _));
        surplus.iter().for_each(|alloc| self.dismiss(alloc));
        members.holders.extend(spared);
        outdated.extend(spared);

        let phase = self.phase();
        let incumbent =
            (phase != RolloutPhase::Rolling).then(|| self.incumbent(&members)).flatten();
        let mut demand = self.vacancies(members, count, Slot::all());
        demand.wants.extend(self.retries(&up_to_date));
        if phase == RolloutPhase::Rolling {
            // Those that are of least use go first, and take up the leeway.
            let kind = self.job.kind;
            outdated.sort_by_key(|a| (Cause::Update(a).interrupts(), a.is_available(kind)));
            demand.wants.extend(outdated.into_iter().map(|a| in_slot_of(a, Cause::Update(a))));
            return self
                .changes
                .demands
                .push(GroupRequest { leeway: self.leeway(&up_to_date), ..demand });
        }

        demand.wants.extend(self.retries(&outdated));
        self.fill_gaps(incumbent, demand);
        if let RolloutPhase::Canaries(desired) = phase {
            // Each takes the slot of one that it will replace, as long as there are such.
            let current: BTreeSet<_> = up_to_date.iter().map(|alloc| alloc.slot()).collect();
            let slots = outdated.iter().map(|alloc| alloc.slot()).chain(Slot::all());
            let retries = self.retries(&canaries.holders);
            let mut demand =
                self.vacancies(canaries, desired, slots.filter(|s| !current.contains(s)));
            demand.wants.extend(retries);
            self.changes.demands.push(GroupRequest { canaries: true, ..demand });
        }
    }

    /// Canaries run beside the `count` others. Those that can no longer be promoted stop.
    fn set_canaries_apart(&mut self, members: &mut GroupAllocs<'a>) -> GroupAllocs<'a> {
        let mut canaries = members.split_off(|alloc| alloc.is_canary());
        let spent = canaries.split_off(|alloc| !self.is_pending_canary(alloc));
        spent.holders.into_iter().for_each(|alloc| self.dismiss(alloc));
        self.resolve_reconnects(&mut canaries.holders);
        self.stop_duplicates(&mut canaries.holders);
        canaries
    }

    /// A lower count waits for the promotion, since the old version stays if its canaries fail.
    fn count_in_force(&self) -> u32 {
        let deployment = self.changes.deployment.as_ref();
        let rollout = deployment.and_then(|found| found.task_groups.get(&self.group.name));
        if !rollout.is_some_and(|rollout| rollout.awaits_promotion()) {
            return self.group.count;
        }
        // That of the latest version which the canaries are to replace.
        let mut updates = Updates::new(self.state, self.job, self.group);
        let earlier = self.job.create_index..self.job.job_modify_index;
        let latest = (self.state.job_allocs(&self.job.key()))
            .filter(|alloc| alloc.task_group == self.group.name && !alloc.is_canary())
            .filter(|alloc| earlier.contains(&alloc.job_modify_index))
            .max_by_key(|alloc| (updates.restarts(alloc), alloc.job_modify_index));
        let group = latest.and_then(|alloc| self.state.job_of(alloc)?.group(&self.group.name));
        group.map_or(0, |group| group.count).max(self.group.count)
    }

    /// Returns the holders that need no restart, and those that do.
    fn update_in_place(
        &mut self,
        holders: &[&'a Allocation],
        surplus: &[&'a Allocation],
    ) -> (Vec<&'a Allocation>, Vec<&'a Allocation>) {
        if holders.iter().all(|alloc| self.is_current(alloc)) {
            return (holders.to_vec(), Vec::new());
        }
        let stopped = self.changes.stops.iter().map(|stop| stop.alloc);
        let stopped: HashSet<_> = stopped.chain(surplus.iter().map(|alloc| alloc.id)).collect();
        let residents = (self.state.job_allocs(&self.job.key()))
            .filter(|alloc| !alloc.is_terminal() && !stopped.contains(&alloc.id))
            .filter_map(|alloc| Some((&alloc.task_group, &**self.state.node(alloc.node_id)?)));
        let mut peers = Peers::new(self.job, self.group, residents);
        let mut updates = Updates::new(self.state, self.job, self.group);

        holders.iter().partition(|alloc| {
            if self.is_current(alloc) {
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

    /// Replacements for those that have crashed and whose time has come.
    fn retries(&mut self, holders: &[&'a Allocation]) -> Vec<PlacementRequest<'a>> {
        let retry = |&alloc: &&'a Allocation| {
            let cause = if has_failed(alloc) {
                Some(Cause::Failure(alloc, self.reschedule(alloc)?))
            } else {
                (self.has_crashed(alloc) && !self.backs_off(alloc))
                    .then_some(Cause::Vacancy(Some(alloc)))
            };
            Some(in_slot_of(alloc, cause?))
        };
        holders.iter().filter_map(retry).collect()
    }

    /// The slots to fill to reach `count`: those that are being left, then the first free `slots`.
    fn vacancies(
        &self,
        mut members: GroupAllocs<'a>,
        count: u32,
        slots: impl Iterator<Item = Slot>,
    ) -> GroupRequest<'a> {
        let mut taken: BTreeSet<_> = members.holders.iter().map(|alloc| alloc.slot()).collect();
        let awaited = members.awaited.iter().filter(|alloc| taken.insert(alloc.slot())).count();
        let vacant = count.saturating_sub((members.holders.len() + awaited) as u32);
        members.left.sort_by_key(|alloc| alloc.create_index);
        let latest: BTreeMap<_, _> = members.left.into_iter().map(|a| (a.slot(), a)).collect();

        let leaving = members.leaving.into_iter().map(|a| in_slot_of(a, Cause::Vacancy(Some(a))));
        let starting_first =
            members.starting_first.into_iter().map(|a| in_slot_of(a, Cause::StartFirst(a)));
        let mut being_left: Vec<_> = starting_first.chain(leaving).collect();
        being_left.sort_by_key(|want| want.slot);
        let free = slots.map(|slot| PlacementRequest {
            slot,
            node: None,
            cause: Cause::Vacancy(latest.get(&slot).copied()),
        });
        // One more than a plan can hold tells the placer that there is more to do.
        let wants: Vec<_> = (being_left.into_iter().chain(free))
            .filter(|want| taken.insert(want.slot))
            .take((vacant as usize).min(MAX_PLACEMENTS + 1))
            .collect();
        GroupRequest { unlisted: vacant - wants.len() as u32, ..self.demand(wants) }
    }
}

fn in_slot_of<'a>(alloc: &Allocation, cause: Cause<'a>) -> PlacementRequest<'a> {
    PlacementRequest { slot: alloc.slot(), node: None, cause }
}
