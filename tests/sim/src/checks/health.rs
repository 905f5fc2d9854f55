//! What is handed out of a service, held to its instances' health and to what their checks say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::ServiceHealth::{Failing, Leaving, Passing, Pending, Unknown};
use drover_model::{AllocId, Allocation, ClientStatus, DesiredStatus, ServiceRegistration};
use drover_storage::State;

use super::state::live_allocs;
use super::step::Step;
use super::{Check, require};
use crate::node::probes::PROBES;
use crate::workload::STOP_DELAY;
use crate::world::{TICK, now};

pub fn lists_follow_health(state: &State) {
    let names = BTreeSet::from_iter(state.services().map(|it| (&it.namespace, &it.service_name)));
    for (namespace, name) in names {
        let all = Vec::from_iter(state.service_instances(namespace, name));
        let listed = Vec::from_iter(state.listed_instances(namespace, name).map(|it| &it.id));
        let those = |healths: &[_]| {
            let chosen = all.iter().filter(|it| healths.contains(&it.health.unwrap_or(Unknown)));
            Some(Vec::from_iter(chosen.map(|it| &it.id))).filter(|ids| !ids.is_empty())
        };
        let due = those(&[Passing, Unknown]).or(those(&[Leaving])).or(those(&[Pending, Failing]));
        require!(due == Some(listed), Check::OnlyHealthyAreListed, "{name} has {all:?}");
    }
    for id in state.services().filter(|it| it.health == Some(Passing)).map(|it| it.alloc_id) {
        let has_passed = PROBES.lock().get(&id).is_some_and(|probe| probe.has_passed);
        require!(has_passed, Check::OnlyHealthyAreListed, "{id} passes, and its check never has");
    }
}

/// When each allocation was last handed out.
#[derive(Default)]
pub struct Departures(BTreeMap<AllocId, Duration>);

impl Departures {
    pub fn follow(&mut self, step: &Step) {
        let Step { before, after, .. } = *step;
        self.0.extend(before.services().filter(|it| !it.withheld).map(|it| (it.alloc_id, now())));
        for alloc in step.changed().filter(|it| is_told_to_stop(it) && !is_urgent(after, it)) {
            let mut instances = before.alloc_services(alloc);
            let Some(own) = instances.find(|it| matches!(it.health, Some(Passing | Leaving)))
            else {
                continue;
            };
            let stays = |other: &ServiceRegistration| {
                other.health == Some(Passing)
                    && after.service(&other.namespace, &other.id).is_some_and(|it| **it == *other)
            };
            let has_others =
                before.service_instances(&own.namespace, &own.service_name).any(|it| stays(it));
            let unlisted_for = self.0.get(&alloc.id).map_or(Duration::MAX, |at| now() - *at);
            require!(
                !has_others || unlisted_for >= STOP_DELAY.to_std() - 2 * TICK,
                Check::CallersLeaveFirst,
                "{} is told to stop {unlisted_for:?} after it was handed out",
                alloc.id
            );
        }
    }
}

fn is_told_to_stop(alloc: &Allocation) -> bool {
    (alloc.desired_status, alloc.client_status) == (DesiredStatus::Stop, ClientStatus::Running)
        && !alloc.stop_held
}

/// Whether an operator, a drain's deadline, its evictor or the next holder of its port cannot wait.
fn is_urgent(state: &State, alloc: &Allocation) -> bool {
    let port = |alloc: &Allocation| alloc.allocated_resources.ports().next().map(|it| it.value);
    alloc.desired_transition.no_shutdown_delay
        || state.node(alloc.node_id).is_none_or(|node| node.last_drain.is_some())
        || live_allocs(state).filter(|it| it.node_id == alloc.node_id).any(|it| {
            it.preempted_allocations.contains(&alloc.id)
                || (port(it).is_some() && port(it) == port(alloc))
        })
}
