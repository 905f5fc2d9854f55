//! The service registry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{Namespace, ServiceName, ServiceRegistration};
use drover_rpc::methods::service::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Command, Refusal, Topic};
use md5::{Digest, Md5};

use super::alloc::{MISSING_ID, unknown_alloc};
use super::{named, require};
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply};

impl Endpoint for Upsert {
    /// A stock client that gives up on this call fails the allocation.
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.services.is_empty(), "must register at least one service")?;
        self.services.iter().try_for_each(ServiceRegistration::validate).map_err(Error::invalid)?;
        let (leader, store) = (call.leader()?, call.core.consensus.store());
        if self.services.iter().any(|service| store.state().alloc(service.alloc_id).is_none()) {
            // An allocation that is missing after this was collected, and is not merely too new.
            call.catch_up_with_leader().await?;
        }
        // A restarted client registers its services before it hears of a stop. An error would
        // fail the allocation, and skip its poststop tasks.
        let is_live = |service: &ServiceRegistration| {
            store.state().alloc(service.alloc_id).is_some_and(|alloc| !alloc.is_terminal())
        };
        let mut services = self.services.clone();
        loop {
            services.retain(is_live);
            if services.is_empty() {
                return Ok(Answer::at(store.state().index(), Empty {}));
            }
            match leader.commit_for_node(Command::RegisterServices(services.clone())).await {
                // One of them has ended meanwhile.
                Err(_) if !services.iter().all(is_live) => {}
                result => return Ok(Answer::at(result?.index, Empty {})),
            }
        }
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.id.is_empty(), "missing service registration ID")?;
        let namespace = call.options.namespace.clone();
        let command = Command::DeregisterService { namespace, id: self.id.clone() };
        Ok(Answer::at(call.leader()?.commit_for_node(command).await?.index, Empty {}))
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.scan(Topic::Services, |scan| {
            let mut tags: BTreeMap<&Namespace, BTreeMap<&ServiceName, BTreeSet<_>>> =
                BTreeMap::new();
            for service in scan.state.services() {
                scan.step()?;
                let is_asked_for =
                    scan.covers(&service.namespace) && scan.has_prefix(&service.service_name);
                if !is_asked_for || !scan.keeps(&[service])? {
                    continue;
                }
                let named = tags.entry(&service.namespace).or_default();
                named
                    .entry(&service.service_name)
                    .or_default()
                    .extend(service.tags.iter().cloned());
            }
            let stub =
                |(name, tags): (&ServiceName, _)| ServiceStub { service_name: name.clone(), tags };
            let services = tags.into_iter().map(|(namespace, named)| NamespaceServices {
                namespace: namespace.clone(),
                services: named.into_iter().map(stub).collect(),
            });
            Ok(Listing { services: services.collect() })
        })
        .await
    }
}

impl Endpoint for GetService {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (namespace, name) = (call.options.namespace.clone(), self.service_name.clone());
        require(!name.is_empty(), "missing service name")?;
        let choice = (!self.choose.is_empty()).then(|| Choice::parse(&self.choose)).transpose()?;
        let topic = Topic::Service(namespace.clone(), name.clone());
        let page = move |scan: &Scan| {
            let instances = scan.state.service_instances(&namespace, &name);
            scan.sorted_page(
                instances,
                |service| service.id.to_string(),
                |service| Ok(scan.keeps(&[service])?.then(|| service.clone())),
            )
        };
        let chosen = |mut services| {
            choice.iter().for_each(|choice| choice.make(&mut services));
            Instances { services }
        };
        call.list(topic, page, chosen).await
    }

    fn length(reply: &Instances) -> usize {
        reply.services.len()
    }
}

impl Endpoint for OfJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = call.job_key(&self.job_id)?;
        call.read(Topic::Services, |state| {
            state.job(&key).ok_or_else(|| Error::not_found(Refusal::JobNotFound))?;
            let services = state.job_allocs(&key).flat_map(|alloc| state.alloc_services(alloc));
            Ok(Instances { services: services.cloned().collect() })
        })
        .await
    }
}

impl Endpoint for OfAlloc {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.alloc_id.get(), MISSING_ID)?;
        call.read(Topic::Services, |state| {
            let alloc = state.alloc(id).ok_or_else(|| unknown_alloc(id))?;
            Ok(Instances { services: state.alloc_services(alloc).cloned().collect() })
        })
        .await
    }
}

/// Rendezvous hashing: when an instance comes or goes, only the keys that choose it see a change.
struct Choice<'a> {
    count: usize,
    key: &'a str,
}

impl<'a> Choice<'a> {
    fn parse(text: &'a str) -> Result<Self, Error> {
        let parsed = text.split_once('|').and_then(|(count, key)| {
            (!key.is_empty()).then_some(Self { count: count.parse().ok()?, key })
        });
        named(parsed, "Parameter for choose must be in form '<number>|<key>'")
    }

    fn make(&self, services: &mut Vec<Arc<ServiceRegistration>>) {
        // Nomad's order, so that an import changes no template's file and restarts no task.
        services.sort_by_cached_key(|service| {
            let ServiceRegistration { id, namespace, address, service_name, .. } = &**service;
            let (alloc, tags, key) = (service.alloc_id, service.tags.concat(), self.key);
            let text = format!("{alloc}{id}{namespace}{address}{service_name}{tags}{key}");
            Md5::digest([&i64::from(service.port).to_be_bytes(), text.as_bytes()].concat())
        });
        services.truncate(self.count);
    }
}
