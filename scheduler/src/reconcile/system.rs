//! System and sysbatch groups, which have all their slots on each node. A system group has one.

use std::collections::{HashMap, HashSet};

use drover_model::{Allocation, Job, MAX_SYSBATCH_COUNT, NodeStatus, Slot};
use drover_storage::EntryVersion;

use super::rollout::RolloutPhase;
use super::update::Updates;
use super::{Cause, GroupAllocs, GroupRequest, PlacementRequest, Reconciler};
use crate::filter::{Filter, is_open};

impl<'a> Reconciler<'a, '_> {
    pub(super) fn on_every_node(mut self, mut members: GroupAllocs<'a>) {
        if self.group.count == 0 {
            members.holders.iter().for_each(|alloc| self.dismiss(alloc));
            return self.changes.demands.push(self.demand(Vec::new()));
        }
        self.resolve_reconnects(&mut members.holders);
        let mut updates = Updates::new(self.state, self.job, self.group);
        let incumbent = self.incumbent(&members);
        let place = |alloc: &Allocation| (alloc.node_id, alloc.slot());
        let mut filled: HashSet<_> = members.awaited.iter().map(|alloc| place(alloc)).collect();
        let (mut up_to_date, mut outdated) = (Vec::new(), Vec::new());

        // Should a node have two in a slot, the live one stays.
        members.holders.sort_by_key(|alloc| (alloc.is_terminal(), alloc.create_index));
        for alloc in members.holders {
            let Some(node) = self.state.node(alloc.node_id) else { continue };
            let ruled_out = !alloc.is_terminal() && updates.rules_out(alloc, node);
            if alloc.slot().0 >= self.group.count {
                self.dismiss(alloc);
            } else if self.has_crashed(alloc) && self.runs_again(alloc) {
                let is_vacant = !filled.contains(&place(alloc)) && is_open(self.job, node);
                let is_outdated = !self.is_current(alloc) && self.phase() == RolloutPhase::Rolling;
                if is_vacant && !is_outdated && self.backs_off(alloc) {
                    filled.insert(place(alloc));
                    // It counts against the deployment and its leeway meanwhile.
                    up_to_date.extend(self.is_current(alloc).then_some(alloc));
                } else {
                    members.left.push(alloc);
                }
            } else if !filled.insert(place(alloc))
                || (ruled_out && node.status == NodeStatus::Ready)
            {
                self.dismiss(alloc);
            } else if self.is_current(alloc) {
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
            members.left.into_iter().chain(members.leaving).map(|a| (place(a), a)).collect();
        let slots = (0..self.slots_to_fill()).map(Slot);
        let vacant = (slots.flat_map(|slot| self.state.nodes(..).map(move |node| (&**node, slot))))
            .filter(|(node, slot)| !filled.contains(&(node.id, *slot)))
            .map(|(node, slot)| {
                (node, slot, Cause::Vacancy(previous.get(&(node.id, slot)).copied()))
            });
        outdated.sort_by_key(|(alloc, _)| Cause::Update(alloc).interrupts());
        let outdated =
            outdated.into_iter().map(|(alloc, node)| (node, alloc.slot(), Cause::Update(alloc)));

        let [vacant, outdated] = [Vec::from_iter(vacant), Vec::from_iter(outdated)].map(|wants| {
            let open = wants.into_iter().filter(|(node, ..)| is_open(self.job, node));
            open.map(|(node, slot, cause)| PlacementRequest { slot, node: Some(node), cause })
                .collect()
        });
        self.roll(&up_to_date, vacant, outdated, incumbent);
    }

    /// A leader of the older format would stop all but one on a node, and let any count be stored.
    fn slots_to_fill(&self) -> u32 {
        match self.state.version() {
            EntryVersion::V1 => 1,
            _ => self.group.count.min(MAX_SYSBATCH_COUNT),
        }
    }

    /// A node runs one allocation, so a canary replaces the one that was there.
    fn roll(
        &mut self,
        up_to_date: &[&'a Allocation],
        mut vacant: Vec<PlacementRequest<'a>>,
        mut outdated: Vec<PlacementRequest<'a>>,
        incumbent: Option<&'a Job>,
    ) {
        let is_retrial = |want: &mut PlacementRequest| {
            want.cause.previous().is_some_and(|a| self.is_pending_canary(a))
        };
        let mut retrials: Vec<_> = vacant.extract_if(.., is_retrial).collect();
        let on_trial =
            up_to_date.iter().filter(|a| self.is_pending_canary(a)).count() + retrials.len();
        let total = (up_to_date.len() + vacant.len() + retrials.len() + outdated.len()) as u32;
        let percent = self.group.update.map_or(0, |update| update.canary);
        let running = (up_to_date.len() + outdated.len()) as u32;
        let canaries = running.saturating_mul(percent).div_ceil(100).min(outdated.len() as u32);
        self.join_deployment(total, canaries);

        // Nodes come and go while the deployment runs.
        let deployment = self.changes.deployment.as_mut();
        if let Some(group) = deployment.and_then(|d| d.task_groups.get_mut(&self.group.name)) {
            group.desired_total = total;
            if group.awaits_promotion() {
                let possible = (on_trial + outdated.len()).max(1) as u32;
                group.desired_canaries = group.desired_canaries.min(possible);
            }
        }

        let leeway = self.leeway(up_to_date);
        match self.phase() {
            RolloutPhase::Rolling => {
                vacant.append(&mut outdated);
                self.changes.demands.push(GroupRequest { leeway, ..self.demand(vacant) });
            }
            RolloutPhase::Canaries(desired) => {
                // Canaries go first where they interrupt nothing, and the leeway limits the rest.
                let lacking = (desired as usize).saturating_sub(on_trial);
                let leeway = leeway.min((lacking + retrials.len()) as u32);
                let filter = Filter::new(self.state, self.job, self.group);
                let suits = |want: &mut PlacementRequest| {
                    want.node.is_some_and(|n| filter.admit(n, Slot(0)).is_ok())
                };
                let busy: Vec<_> =
                    outdated.extract_if(.., |want| want.cause.interrupts()).collect();
                let mut wants = retrials;
                wants.extend(vacant.extract_if(.., suits).chain(outdated).take(lacking));
                wants.extend(busy);
                self.fill_gaps(incumbent, self.demand(vacant));
                self.changes.demands.push(GroupRequest {
                    canaries: true,
                    leeway,
                    ..self.demand(wants)
                });
            }
            RolloutPhase::Paused | RolloutPhase::Failed | RolloutPhase::Superseded => {
                vacant.append(&mut retrials);
                self.fill_gaps(incumbent, self.demand(vacant));
            }
        }
    }

    /// These jobs have no reschedule policy. A system job tries again whenever it is evaluated,
    /// after a back-off; a sysbatch job only when it changes or is told to.
    fn runs_again(&self, failed: &Allocation) -> bool {
        !self.job.kind.runs_to_completion()
            || !self.is_current(failed)
            || failed.desired_transition.force_reschedule
    }
}
