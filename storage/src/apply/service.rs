//! The service registry. A registration lives until its allocation ends, or its node is told to
//! stop that.

use std::sync::Arc;

use drover_model::ServiceHealth::{Failing, Leaving, Passing, Pending, Unknown};
use drover_model::{AllocId, Allocation, Namespace, ServiceHealth, ServiceId, ServiceRegistration};

use super::Txn;
use crate::{EntryVersion, HealthChange, Key, Refusal, Row, State};

impl Txn<'_> {
    pub(super) fn register_services(
        &mut self,
        services: Vec<ServiceRegistration>,
    ) -> Result<(), Refusal> {
        let owned = services.into_iter().map(|service| self.bind_to_alloc(service));
        let mut services = owned.collect::<Result<Vec<_>, _>>()?;
        for services in services.chunk_by_mut(|a, b| a.alloc_id == b.alloc_id) {
            self.store_services(services);
        }
        Ok(())
    }

    /// Takes services of one allocation, each with the health that its node reports, if any.
    fn store_services(&mut self, services: &mut [ServiceRegistration]) {
        let Some(alloc) = services.first().and_then(|it| self.state.alloc(it.alloc_id)) else {
            return;
        };
        let checked = self.state.checked_services(alloc);
        for service in services.iter_mut() {
            let block = checked.get(service).filter(|_| self.version >= EntryVersion::V2);
            let old = self.state.service(&service.namespace, &service.id);
            service.health = block.map(|_| match (service.health, old) {
                (Some(reported @ (Pending | Passing | Failing)), _) => reported,
                (_, Some(old)) => old.health.unwrap_or(Unknown),
                (_, None) => Pending,
            });
            let differs =
                block.is_some_and(|it| !it.canary_tags.is_empty() && it.canary_tags != it.tags);
            // After a promotion it has those tags until its client registers the others.
            let is_unchanged =
                old.is_some_and(|old| old.has_canary_tags && old.tags == service.tags);
            service.has_canary_tags = differs && (alloc.is_canary() || is_unchanged);
        }
        services.iter().for_each(|service| self.put_service(service.clone()));
    }

    /// A client does not register a service again for a change of its checks or its `meta`.
    pub(super) fn review_services(&mut self, id: AllocId) {
        let Some(alloc) = self.state.alloc(id).filter(|alloc| !alloc.is_terminal()) else { return };
        let services = self.state.alloc_services(alloc).map(|it| ServiceRegistration::clone(it));
        self.store_services(&mut Vec::from_iter(services));
    }

    pub(super) fn change_service_health(&mut self, change: HealthChange) {
        let service = self.state.service(&change.namespace, &change.id);
        if let Some(service) = service.filter(|it| it.modify_index == change.seen).cloned() {
            self.set_instance_health(&service, change.health);
        }
    }

    pub(super) fn set_instance_health(
        &mut self,
        service: &ServiceRegistration,
        health: ServiceHealth,
    ) {
        self.put_service(ServiceRegistration { health: Some(health), ..service.clone() });
    }

    /// The nodes report only changes, so they are asked about what the snapshot alone knows.
    pub(super) fn review_restored_services(&mut self, replaced: &State) {
        for service in
            Vec::from_iter(self.state.services().filter(|it| it.health.is_some()).cloned())
        {
            let was_known = replaced.service(&service.namespace, &service.id).is_some();
            self.note_service(&service);
            if self.state.alloc(service.alloc_id).is_none_or(|alloc| alloc.is_terminal()) {
                self.remove_service(&service);
            } else if !was_known || service.health == Some(Leaving) {
                self.set_instance_health(&service, Unknown);
            }
        }
    }

    fn put_service(&mut self, mut service: ServiceRegistration) {
        let old = self.state.service(&service.namespace, &service.id).cloned();
        (service.create_index, service.modify_index) = old
            .as_ref()
            .map_or((self.index, self.index), |old| (old.create_index, old.modify_index));
        // It is put right as the command ends.
        service.withheld = matches!(service.health, Some(Pending | Failing | Leaving))
            && old.as_ref().is_some_and(|old| old.withheld);
        // A restarted client registers everything again, which should wake no template.
        if old.as_deref() != Some(&service) {
            old.iter().for_each(|old| self.note_service(old));
            self.note_service(&service);
            service.modify_index = self.index;
            self.put(Row::Service(Arc::new(service)));
        }
    }

    pub(super) fn remove_service(&mut self, service: &ServiceRegistration) {
        self.note_service(service);
        self.remove(Key::Service((service.namespace.clone(), service.id.clone())));
    }

    fn note_service(&mut self, service: &ServiceRegistration) {
        self.changed_services.insert((service.namespace.clone(), service.service_name.clone()));
    }

    pub(super) fn update_listings(&mut self) {
        for (namespace, name) in std::mem::take(&mut self.changed_services) {
            for service in self.state.wrongly_listed(&namespace, &name) {
                self.put(Row::Service(Arc::new(ServiceRegistration {
                    withheld: !service.withheld,
                    modify_index: self.index,
                    ..ServiceRegistration::clone(&service)
                })));
            }
        }
    }

    fn bind_to_alloc(&self, service: ServiceRegistration) -> Result<ServiceRegistration, Refusal> {
        let id = service.alloc_id;
        let alloc = self.state.alloc(id).ok_or(Refusal::AllocNotFound(id))?;
        if alloc.is_terminal() {
            return Err(Refusal::AllocFinished(id));
        }
        self.state.node(alloc.node_id).ok_or(Refusal::NodeNotFound)?;
        // An allocation may take over an ID that contains its own, or another node could block it.
        let holder = self.state.service(&alloc.namespace, &service.id).map(|old| old.node_id);
        if holder.is_some_and(|node| node != alloc.node_id) && !service.id.contains(&id.to_string())
        {
            return Err(Refusal::ServiceOfAnotherNode);
        }
        Ok(ServiceRegistration {
            namespace: alloc.namespace.clone(),
            job_id: alloc.job_id.clone(),
            node_id: alloc.node_id,
            ..service
        })
    }

    pub(super) fn deregister_service(
        &mut self,
        namespace: Namespace,
        id: ServiceId,
    ) -> Result<(), Refusal> {
        let service = self.state.service(&namespace, &id).ok_or(Refusal::ServiceNotFound)?.clone();
        self.remove_service(&service);
        Ok(())
    }

    pub(super) fn drop_services(&mut self, alloc: &Allocation) {
        for service in Vec::from_iter(self.state.alloc_services(alloc).cloned()) {
            self.remove_service(&service);
        }
    }
}
