//! The lists of services and of their instances, whatever their health.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{JobKey, ServiceHealth, ServiceRegistration};
use drover_rpc::methods::browse::*;
use drover_storage::Topic;

use super::{Keywords, NaturalOrder, Rows, paginate};
use crate::resources::prelude::*;

const MAX_JOBS: usize = 5;
const UNCHECKED: &str = "unchecked";

type Instance<'a> = &'a Arc<ServiceRegistration>;

fn health_of(instance: &ServiceRegistration) -> &'static str {
    instance.health.map_or(UNCHECKED, ServiceHealth::as_str)
}

/// A service is degraded while some instances fail and others serve.
fn condition(healths: impl Iterator<Item = Option<ServiceHealth>> + Clone) -> &'static str {
    use ServiceHealth::*;
    let has = |wanted| healths.clone().any(|health| health == wanted);
    let serving = [Some(Passing), None, Some(Unknown)];
    if has(Some(Failing)) {
        return if serving.into_iter().any(has) { "degraded" } else { Failing.as_str() };
    }
    let best = serving.into_iter().chain([Some(Pending)]).find(|health| has(*health));
    best.unwrap_or(Some(Leaving)).map_or(UNCHECKED, ServiceHealth::as_str)
}

fn is_found(search: &Keywords, it: &ServiceRegistration) -> bool {
    let (names, tags) = ([&*it.service_name, &it.job_id, &it.address], it.tags.iter());
    let all = names.into_iter().chain(tags.map(String::as_str));
    search.is_empty() || search.matches(it.alloc_id, &Vec::from_iter(all))
}

fn summarize(instances: &[Instance], state: &str) -> ServiceRow {
    let mut health = BTreeMap::<_, usize>::new();
    instances.iter().for_each(|it| *health.entry(health_of(it)).or_default() += 1);
    let jobs = BTreeSet::from_iter(instances.iter().map(|it| &it.job_id));
    ServiceRow {
        name: instances[0].service_name.clone(),
        namespace: instances[0].namespace.clone(),
        state: state.to_owned(),
        health: health.into_iter().map(|(health, count)| (health.to_owned(), count)).collect(),
        instances: instances.len(),
        handed_out: instances.iter().filter(|it| !it.withheld).count(),
        jobs: jobs.into_iter().take(MAX_JOBS).cloned().collect(),
    }
}

impl Endpoint for Services {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        call.scan(Topic::Services, move |scan| {
            let search = Keywords::new(&asked.sieve)?;
            let all: Vec<Instance> = scan.walk(scan.state.services()).collect();
            let by_name =
                all.chunk_by(|a, b| a.service_name == b.service_name && a.namespace == b.namespace);
            let found: Vec<_> = (scan.walk(by_name))
                .filter(|service| scan.covers(&service[0].namespace))
                .filter(|service| service.iter().any(|it| is_found(&search, it)))
                .map(|service| (service, condition(service.iter().map(|it| it.health))))
                .collect();
            paginate(
                scan,
                &asked.sieve,
                found.iter(),
                |(_, state)| *state,
                |(service, _)| (NaturalOrder(&service[0].service_name), &service[0].namespace),
                |(service, state)| Some(summarize(service, state)),
            )
        })
        .await
    }
}

impl Endpoint for Instances {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (namespace, asked) = (call.options.namespace.clone(), self.clone());
        let topic = match self.job_id.is_empty() {
            true => Topic::Service(namespace.clone(), self.service_name.clone()),
            false => Topic::Services,
        };
        call.scan(topic, move |scan| {
            let (state, search) = (&scan.state, Keywords::new(&asked.sieve)?);
            let job = JobKey::new(namespace.clone(), asked.job_id.clone());
            let all: Rows<ServiceRegistration> = match asked.job_id.is_empty() {
                true => Box::new(state.service_instances(&namespace, &asked.service_name)),
                false => Box::new(state.job_allocs(&job).flat_map(|it| state.alloc_services(it))),
            };
            paginate(
                scan,
                &asked.sieve,
                scan.walk(all).filter(|it| scan.covers(&it.namespace) && is_found(&search, it)),
                |it| health_of(it),
                |it| (it.health != Some(ServiceHealth::Failing), &it.service_name, &it.id),
                |it| {
                    let node_name = state.alloc(it.alloc_id)?.node_name.to_string();
                    Some(InstanceRow {
                        instance: it.clone(),
                        state: health_of(it).into(),
                        node_name,
                    })
                },
            )
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::ServiceHealth::*;
    use super::*;

    #[test]
    fn a_service_is_named_for_its_failures_and_else_for_its_best_instance() {
        for (healths, wanted) in [
            (&[Some(Passing), Some(Pending)][..], "passing"),
            (&[Some(Passing), Some(Failing)], "degraded"),
            (&[None, Some(Failing)], "degraded"),
            (&[Some(Pending), Some(Failing)], "failing"),
            (&[Some(Leaving), Some(Pending)], "pending"),
            (&[Some(Leaving)], "leaving"),
            (&[None], "unchecked"),
        ] {
            assert_eq!(condition(healths.iter().copied()), wanted, "{healths:?}");
        }
    }
}
