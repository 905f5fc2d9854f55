//! Service registrations.

use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, CheckedServices, Index, Namespace, ServiceHealth, ServiceId, ServiceName,
    ServiceRegistration, Span,
};
use imbl::{OrdMap, OrdSet};

use super::listing::Listing;
use super::{EventTopic, EventType, Row, RowChange, State, Topic, Topics};
use crate::event::Events;
use crate::{EventPayload, EventSubject};

/// How long an instance that is leaving may stand in for one that is still starting.
const SUCCESSOR_WAIT: Span = Span::mins(1);

/// A subscriber sees an instance come and go as a lookup does.
pub(super) const EVENTS: Events<Arc<ServiceRegistration>> = Events {
    written: |it, _| match it.withheld {
        false => Some((EventTopic::Service, EventType::ServiceRegistration)),
        true if it.create_index == it.modify_index => None,
        true => Some((EventTopic::Service, EventType::ServiceDeregistration)),
    },
    removed: |it, _| {
        (!it.withheld).then_some((EventTopic::Service, EventType::ServiceDeregistration))
    },
    subject: |it| {
        let subject = EventSubject::new(&it.id, EventPayload::Row(Row::Service(it.clone())));
        Some(subject.within(&it.namespace).also(&it.job_id).also(&it.service_name))
    },
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    by_name: OrdMap<(Namespace, ServiceName), ServiceIndex>,
    by_alloc: OrdSet<(AllocId, ServiceId)>,
    /// Those whose health is pending or unknown, by their last change.
    unproven: OrdSet<(Index, AllocId, ServiceId)>,
}

#[derive(Clone, Default)]
pub(super) struct ServiceIndex {
    instances: OrdMap<ServiceId, Arc<ServiceRegistration>>,
    listing: Listing,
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

    /// The instances to hand out, in any kind of lookup. It is empty only if the service is.
    pub fn listed_instances(
        &self,
        namespace: &Namespace,
        name: &ServiceName,
    ) -> impl Iterator<Item = &Arc<ServiceRegistration>> + use<'_> {
        self.service_instances(namespace, name).filter(|service| !service.withheld)
    }

    /// All of them, whatever their health.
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

    pub fn checked_services(&self, alloc: &Allocation) -> CheckedServices<'_> {
        let of = self.job_of(alloc).and_then(|job| Some((job, job.group(&alloc.task_group)?)));
        of.map(|(job, group)| CheckedServices::of(job, group)).unwrap_or_default()
    }

    /// Those with an instance that has changed after `index`, and is not known to pass or fail.
    pub fn allocs_with_unproven_services(&self, index: Index) -> impl Iterator<Item = AllocId> {
        let first = (index + 1, AllocId::MIN, ServiceId::default());
        self.services.indexes.unproven.range(first..).map(|(_, alloc, _)| *alloc)
    }

    /// The last change of one of the allocation's instances.
    pub fn services_changed(&self, alloc: &Allocation) -> Index {
        self.alloc_services(alloc).map(|service| service.modify_index).max().unwrap_or(0)
    }

    /// How long after that change a stop that is held should reach the node. There is nothing to
    /// wait for if callers have nowhere else to go.
    pub fn hold_time(&self, alloc: &Allocation) -> Span {
        let time = |it: &Arc<ServiceRegistration>| match self
            .service_index(&it.namespace, &it.service_name)
        {
            _ if it.withheld => self.stop_delay(alloc),
            Some(service) if service.listing.expects_more() => SUCCESSOR_WAIT,
            _ => Span::ZERO,
        };
        self.alloc_services(alloc).map(time).max().unwrap_or_default()
    }

    pub(crate) fn stop_delay(&self, alloc: &Allocation) -> Span {
        let job = self.job_of(alloc);
        job.and_then(|job| job.stop_delay(job.group(&alloc.task_group)?).ok()).unwrap_or_default()
    }

    /// The instances whose `withheld` no longer follows from the service's health.
    pub(crate) fn wrongly_listed(
        &self,
        namespace: &Namespace,
        name: &ServiceName,
    ) -> Vec<Arc<ServiceRegistration>> {
        let Some(service) = self.service_index(namespace, name) else { return Vec::new() };
        let outdated = service.listing.outdated(service.instances.len());
        outdated.filter_map(|id| service.instances.get(id).cloned()).collect()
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
        let Indexes { by_name, by_alloc, unproven } = &mut self.services.indexes;
        change.update_set(by_alloc, |service| Some((service.alloc_id, service.id.clone())));
        change.update_set(unproven, |it| {
            matches!(it.health?, ServiceHealth::Pending | ServiceHealth::Unknown)
                .then(|| (it.modify_index, it.alloc_id, it.id.clone()))
        });
        for (service, is_new) in [(change.old, false), (change.new, true)] {
            let Some(service) = service else { continue };
            let name = (service.namespace.clone(), service.service_name.clone());
            let index = by_name.entry(name.clone()).or_default();
            index.changed = self.position.index();
            if is_new {
                index.instances.insert(service.id.clone(), service.clone());
                index.listing.add(service);
            } else {
                index.instances.remove(&service.id);
                index.listing.remove(service);
                if index.instances.is_empty() {
                    by_name.remove(&name);
                }
            }
            topics.insert(Topic::Service(name.0, name.1));
        }
    }
}
