//! Service registrations.

use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, Index, Namespace, ServiceId, ServiceName, ServiceRegistration,
};
use imbl::{OrdMap, OrdSet};

use super::{EventTopic, EventType, Row, RowChange, State, Topic, Topics};
use crate::event::Events;
use crate::{EventPayload, EventSubject};

pub(super) const EVENTS: Events<Arc<ServiceRegistration>> = Events {
    written: |_, _| Some((EventTopic::Service, EventType::ServiceRegistration)),
    removed: |_, _| Some((EventTopic::Service, EventType::ServiceDeregistration)),
    subject: |it| {
        let subject = EventSubject::new(&it.id, EventPayload::Row(Row::Service(it.clone())));
        Some(subject.within(&it.namespace).also(&it.job_id).also(&it.service_name))
    },
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    by_name: OrdMap<(Namespace, ServiceName), ServiceIndex>,
    by_alloc: OrdSet<(AllocId, ServiceId)>,
}

#[derive(Clone, Default)]
pub(super) struct ServiceIndex {
    instances: OrdMap<ServiceId, Arc<ServiceRegistration>>,
    pub changed: Index,
}

impl State {
    pub fn service(
        &self,
        namespace: &Namespace,
        id: &ServiceId,
    ) -> Option<&Arc<ServiceRegistration>> {
        self.services.get(&(namespace.clone(), id.clone()))
    }

    /// Every registration, by namespace and then service name.
    pub fn services(&self) -> impl Iterator<Item = &Arc<ServiceRegistration>> {
        self.services.indexes.by_name.values().flat_map(|service| service.instances.values())
    }

    pub fn service_instances(
        &self,
        namespace: &Namespace,
        name: &ServiceName,
    ) -> impl Iterator<Item = &Arc<ServiceRegistration>> + use<'_> {
        let service = self.service_index(namespace, name);
        service.into_iter().flat_map(|service| service.instances.values())
    }

    /// The first name of a service in the namespace that is not less than `from`.
    pub fn first_service_from(&self, namespace: &Namespace, from: &str) -> Option<&str> {
        let mut later = self.services.indexes.by_name.range((namespace.clone(), from.into())..);
        later.next().filter(|((own, _), _)| own == namespace).map(|((_, name), _)| &**name)
    }

    pub fn alloc_services<'a>(
        &'a self,
        alloc: &'a Allocation,
    ) -> impl Iterator<Item = &'a Arc<ServiceRegistration>> {
        (self.services.indexes.by_alloc.range((alloc.id, ServiceId::default())..))
            .take_while(|(owner, _)| *owner == alloc.id)
            .filter_map(|(_, id)| self.service(&alloc.namespace, id))
    }

    pub(super) fn service_index(
        &self,
        namespace: &Namespace,
        name: &ServiceName,
    ) -> Option<&ServiceIndex> {
        self.services.indexes.by_name.get(&(namespace.clone(), name.clone()))
    }

    pub(super) fn service_changed(
        &mut self,
        change: RowChange<Arc<ServiceRegistration>>,
        topics: &mut Topics,
    ) {
        let Indexes { by_name, by_alloc } = &mut self.services.indexes;
        change.update_set(by_alloc, |service| Some((service.alloc_id, service.id.clone())));
        for (service, is_new) in [(change.old, false), (change.new, true)] {
            let Some(service) = service else { continue };
            let name = (service.namespace.clone(), service.service_name.clone());
            let index = by_name.entry(name.clone()).or_default();
            index.changed = self.position.index();
            if is_new {
                index.instances.insert(service.id.clone(), service.clone());
            } else if index.instances.remove(&service.id).is_some() && index.instances.is_empty() {
                by_name.remove(&name);
            }
            topics.insert(Topic::Service(name.0, name.1));
        }
    }
}
