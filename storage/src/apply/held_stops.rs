//! Stops that are held back from their nodes, so that an instance leaves its service's list, and
//! callers see that, before its task is signalled.

use std::collections::BTreeSet;
use std::iter::successors;

use drover_model::{
    AllocId, Allocation, ClientStatus, DeploymentId, Index, NodeId, ServiceHealth,
    ServiceRegistration, Span,
};

use super::Txn;
use crate::EntryVersion;

impl Txn<'_> {
    /// If a running allocation that is being stopped has instances that pass, marks those as
    /// leaving, drops its others, and returns true.
    pub(super) fn begin_leaving(&mut self, id: AllocId) -> bool {
        let passes = |service: &ServiceRegistration| {
            matches!(service.health, Some(ServiceHealth::Passing | ServiceHealth::Unknown))
        };
        let Some(alloc) = self.state.alloc(id).cloned() else { return false };
        let is_held = self.version >= EntryVersion::V2
            && self.state.alloc_services(&alloc).any(|service| passes(service))
            && !alloc.is_terminal()
            && alloc.client_status == ClientStatus::Running
            && !alloc.desired_transition.no_shutdown_delay
            && self.state.stop_delay(&alloc) > Span::ZERO;
        if is_held {
            for service in Vec::from_iter(self.state.alloc_services(&alloc).cloned()) {
                if passes(&service) {
                    self.set_instance_health(&service, ServiceHealth::Leaving);
                } else {
                    self.remove_service(&service);
                }
            }
        }
        is_held
    }

    /// Leaves out those whose instances have changed since the leader looked, at `seen`.
    pub(super) fn release_stops(&mut self, ids: &[AllocId], seen: Index) {
        for id in ids {
            let is_as_seen = |alloc: &Allocation| self.state.services_changed(alloc) <= seen;
            if self.state.alloc(*id).is_some_and(|alloc| is_as_seen(alloc)) {
                self.release_stop(*id);
            }
        }
    }

    pub(super) fn release_stops_on(&mut self, node: NodeId) {
        let held = self.state.node_allocs(node).filter(|alloc| alloc.stop_held);
        Vec::from_iter(held.map(|alloc| alloc.id)).into_iter().for_each(|id| self.release_stop(id));
    }

    /// A plan may give a port to an allocation that does not wait for its present holder. It waits
    /// only for its predecessors.
    pub(super) fn release_stops_in_the_way(&mut self, placed: &Allocation) {
        if self.state.held_stops().next().is_none() {
            return;
        }
        let ports = |alloc: &Allocation| {
            let exclusive = alloc.allocated_resources.ports().filter(|it| !it.ignore_collision);
            BTreeSet::from_iter(exclusive.map(|it| it.value))
        };
        let (state, wanted) = (&*self.state, ports(placed));
        let previous = |alloc: &Allocation| state.alloc(alloc.previous_allocation);
        let is_awaited = |id| successors(previous(placed), |it| previous(it)).any(|it| it.id == id);
        let in_the_way = (state.node_allocs(placed.node_id))
            .filter(|it| it.stop_held && !ports(it).is_disjoint(&wanted) && !is_awaited(it.id));
        Vec::from_iter(in_the_way.map(|it| it.id)).into_iter().for_each(|id| self.release_stop(id));
    }

    /// Tells the node of the stop, if that is held.
    pub(super) fn release_stop(&mut self, id: AllocId) {
        let Some(alloc) = self.state.alloc(id).filter(|alloc| alloc.stop_held).cloned() else {
            return;
        };
        self.restart_deadline_of(alloc.next_allocation);
        let alloc_modify_index = self.index;
        self.put_alloc(Allocation {
            stop_held: false,
            alloc_modify_index,
            ..Allocation::clone(&alloc)
        });
    }

    /// A replacement cannot start while its predecessor's stop is held, so that time must not fail
    /// its deployment. Returns whether this one has such a replacement.
    pub(super) fn excuse_held_stops(&mut self, deployment: DeploymentId) -> bool {
        let next = self.state.held_stops().filter_map(|it| self.state.alloc(it.next_allocation));
        let waiting = next.filter(|alloc| alloc.deployment_id == deployment);
        let waiting = Vec::from_iter(waiting.map(|alloc| alloc.id));
        waiting.iter().for_each(|id| self.restart_deadline_of(*id));
        !waiting.is_empty()
    }

    fn restart_deadline_of(&mut self, id: AllocId) {
        if let Some(alloc) = self.state.alloc(id).cloned()
            && let Some(mut deployment) = self.active_deployment(alloc.deployment_id)
            && let Some(group) = deployment.task_groups.get_mut(&alloc.task_group)
        {
            group.restart_deadline(self.now);
            self.recounted.insert(deployment.id, deployment);
        }
    }
}
