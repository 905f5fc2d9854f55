//! The service registry. A registration lives exactly as long as its allocation.

use std::sync::Arc;

use drover_model::{Allocation, Namespace, ServiceId, ServiceRegistration};

use super::Txn;
use crate::{Key, Refusal, Row};

impl Txn<'_> {
    pub(super) fn register_services(
        &mut self,
        services: Vec<ServiceRegistration>,
    ) -> Result<(), Refusal> {
        let owned = services.into_iter().map(|service| self.bind_to_alloc(service));
        for mut service in owned.collect::<Result<Vec<_>, _>>()? {
            let old = self.state.service(&service.namespace, &service.id);
            (service.create_index, service.modify_index) =
                old.map_or((self.index, self.index), |old| (old.create_index, old.modify_index));
            // A restarted client registers everything again, which should wake no template.
            if old.is_none_or(|old| **old != service) {
                service.modify_index = self.index;
                self.put(Row::Service(Arc::new(service)));
            }
        }
        Ok(())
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
        self.state.service(&namespace, &id).ok_or(Refusal::ServiceNotFound)?;
        self.remove(Key::Service((namespace, id)));
        Ok(())
    }

    pub(super) fn drop_services(&mut self, alloc: &Allocation) {
        let ids: Vec<_> =
            self.state.alloc_services(alloc).map(|service| service.id.clone()).collect();
        for id in ids {
            self.remove(Key::Service((alloc.namespace.clone(), id)));
        }
    }
}
