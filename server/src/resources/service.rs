//! The service registry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{Caller, Namespace, NodeId, ServiceId, ServiceName, ServiceRegistration};
use drover_rpc::methods::service::*;
use drover_storage::{Command, EntryVersion, Refusal, State, Topic};
use md5::{Digest, Md5};

use super::alloc::{MISSING_ID, unknown_alloc};
use super::job::job_key;
use super::prelude::*;
use super::spelling;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    service;
    Upsert: Client, each(services.alloc_id);
    Delete: AnyOf(&[Namespace(DeleteService), Client]), one(id);
    List: AnyOf(&[Namespace(ReadJob), Workload, AllNamespaces]), none;
    GetService: AnyOf(&[Namespace(ReadJob), Workload]), none;
    OfJob: Namespace(ReadJob), one(job_id);
    OfAlloc: Namespace(ReadJob), one(alloc_id);
}

subject! {
    ServiceId, "Service", |_, _| Scope::Request,
    fn owner(&self, state: &State, requested: &Namespace) -> Option<NodeId> {
        Some(state.service(requested, self)?.node_id)
    }
}

impl Endpoint for Upsert {
    /// A stock client that gives up on this call fails the allocation.
    const IS_IDEMPOTENT: bool = true;

    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.services.is_empty(), "must register at least one service")?;
        self.services.iter().try_for_each(ServiceRegistration::validate).map_err(Error::invalid)?;
        let (leader, state) = (call.leader()?, || call.state_before_commit());
        if self.services.iter().any(|service| state().alloc(service.alloc_id).is_none()) {
            // An allocation that is missing after this was collected, and is not merely too new.
            call.catch_up_with_leader().await?;
        }
        // A restarted client registers its services before it hears of a stop. An error would
        // fail the allocation, and skip its poststop tasks.
        let is_live = |service: &ServiceRegistration| {
            state().alloc(service.alloc_id).is_some_and(|alloc| !alloc.is_terminal())
        };
        let mut services = self.services.clone();
        if state().version() < EntryVersion::V2 {
            services.iter_mut().for_each(|service| service.health = None);
        }
        loop {
            services.retain(is_live);
            if services.is_empty() {
                return Ok(Answer::at(call.core.index(), Empty {}));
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
                scan.check_time()?;
                let is_asked_for =
                    scan.covers(&service.namespace) && scan.has_prefix(&service.service_name);
                if !is_asked_for || service.withheld || !scan.passes_filter(&[service])? {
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
        let (namespace, name) =
            if self.any_case { spelling::service(call, &name)? } else { (namespace, name) };
        let choice = (!self.choose.is_empty()).then(|| Choice::parse(&self.choose)).transpose()?;
        let topic = Topic::Service(namespace.clone(), name.clone());
        let all = self.all;
        let page = move |scan: &Scan| {
            let instances: Box<dyn Iterator<Item = _>> = match all {
                true => Box::new(scan.state.service_instances(&namespace, &name)),
                false => Box::new(scan.state.listed_instances(&namespace, &name)),
            };
            scan.sorted_page(
                instances,
                |service| service.id.to_string(),
                |service| Ok(scan.passes_filter(&[service])?.then(|| service.clone())),
            )
        };
        let chosen = |mut services| {
            choice.iter().for_each(|choice| choice.make(&mut services));
            Instances { services }
        };
        call.list(topic, page, chosen).await
    }

    /// The caller's rights may be for the namespace as it is truly spelt.
    fn on_denied(&self, call: &Call<'_>, caller: &Caller, state: &State) -> Result<(), Error> {
        permit(self.any_case)?;
        spelling::namespace(&call.options.namespace, caller, state).map(drop)
    }

    fn row_count(reply: &Instances) -> usize {
        reply.services.len()
    }
}

impl Endpoint for OfJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = job_key(call, &self.job_id)?;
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
        let id = required(self.alloc_id.get(), MISSING_ID)?;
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
        required(parsed, "Parameter for choose must be in form '<number>|<key>'")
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

fn routes(routes: &mut Routes) {
    routes.get("/v1/services", async |r| r.reply_with(List {}, |list| list.services).await);
    routes.get("/v1/service/*", async |r| {
        let (choose, all) = (r.text("choose").to_owned(), r.is_set("all")?);
        let lookup = GetService { service_name: r.name(), choose, all, any_case: false };
        r.reply_with(lookup, |list| list.services).await
    });
    routes.delete("/v1/service/*", async |r| {
        let named = r.path_arg.split_once('/');
        let (_, id) = required(named, "missing service id")?;
        r.reply_empty(Delete { id: id.into() }).await
    });
    routes.get("/v1/job/*/services", async |r| {
        r.reply_with(OfJob { job_id: r.name() }, |list| list.services).await
    });
    routes.get("/v1/allocation/*/services", async |r| {
        r.reply_with(OfAlloc { alloc_id: r.id()? }, |list| list.services).await
    });
}
