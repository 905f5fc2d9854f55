//! Gives a service in Consul's mesh the task and the ports that its proxy needs.
//!
//! Rewriting a job twice changes nothing: a task is found again by its kind, and a port by its
//! label. What cannot be rewritten is left as it is, for the rules to refuse.

mod defaults;
mod expose;
mod names;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::defaults::fill;
pub use self::expose::{is_exposed, local_port};
use self::names::Variables;
use crate::connect::{Gateway, GatewayBindAddress, ProxyKind};
use crate::{DEFAULT_HOST_NETWORK, Job, Network, Port, Service, TaskGroup};

/// A port that is the same inside the group's network as on the host, whichever is picked.
pub const PICKED_PORT: i32 = -1;

/// Returns whether the job uses the mesh, in which case its new parts still lack their defaults.
pub fn rewrite(job: &mut Job) -> bool {
    // As in Nomad, a group without a network is left alone. Only a native service is valid there.
    let is_meshed = |group: &TaskGroup| {
        !group.networks.is_empty() && group.services.iter().any(|it| it.connect.is_some())
    };
    if !job.task_groups.iter().any(|group| is_meshed(group)) {
        return false;
    }
    let variables = Variables::of(job);
    for group in job.task_groups.iter_mut().filter(|group| is_meshed(group)).map(Arc::make_mut) {
        variables.fill_in(group);
        mark_native_tasks(group);
        task::add_proxies(group);
        if let [network] = &mut *group.networks {
            wire(&mut group.services, network);
        }
    }
    true
}

/// Whether the group has a network namespace of its own.
pub fn is_isolated(network: &Network) -> bool {
    network.mode == "bridge" || network.mode.starts_with("cni/")
}

fn mark_native_tasks(group: &mut TaskGroup) {
    let mut kinds = BTreeMap::new();
    for service in group.services.iter_mut().filter(|service| service.is_native()) {
        if let ([only], "") = (&*group.tasks, &*service.task_name) {
            service.task_name.clone_from(&only.name);
        }
        kinds.insert(service.task_name.clone(), format!("connect-native:{}", service.name));
    }
    for task in &mut group.tasks {
        if let Some(kind) = kinds.remove(&task.name) {
            task.kind = kind;
        }
    }
}

fn wire(services: &mut [Service], network: &mut Network) {
    let mut labels = Vec::new();
    for service in &mut *services {
        labels.extend(proxy_port(service));
        let gateway = service.connect.as_mut().and_then(|connect| connect.gateway.as_mut());
        if let Some(gateway) = gateway.filter(|_| is_isolated(network)) {
            bind_to_all_addresses(gateway);
        }
    }
    labels.extend(services.iter_mut().flat_map(|service| expose::add_paths(service, network)));

    let mut known: BTreeSet<_> = network.dynamic_ports.iter().map(|it| it.label.clone()).collect();
    labels.retain(|label| known.insert(label.clone()));
    network.dynamic_ports.extend(labels.into_iter().map(|label| Port {
        label,
        to: PICKED_PORT,
        host_network: DEFAULT_HOST_NETWORK.to_owned(),
        ..Port::default()
    }));
}

/// The label of the dynamic port that the service's proxy needs, if any.
fn proxy_port(service: &mut Service) -> Option<String> {
    let kind = service.proxy_kind()?;
    let label = kind.task_name(&service.name);
    match kind {
        ProxyKind::Sidecar => {
            let chosen = &service.sidecar()?.port;
            Some(if chosen.is_empty() { label } else { chosen.clone() })
        }
        ProxyKind::Terminating if service.port_label.is_empty() => {
            service.port_label.clone_from(&label);
            Some(label)
        }
        ProxyKind::Mesh => Some(label + "-lan"),
        ProxyKind::Ingress | ProxyKind::Terminating => None,
    }
}

/// By default Envoy binds to the host's address, which a network namespace does not have.
fn bind_to_all_addresses(gateway: &mut Gateway) {
    let Some(proxy) = &mut gateway.proxy else { return };
    if proxy.no_default_bind || proxy.bind_tagged_addresses || !proxy.bind_addresses.is_empty() {
        return;
    }
    let picked = i64::from(PICKED_PORT);
    let ports = match (&gateway.ingress, &gateway.terminating) {
        (Some(ingress), _) => (ingress.listeners.iter())
            .flat_map(|listener| listener.services.iter().map(|it| (&*it.name, listener.port)))
            .collect(),
        (None, Some(_)) => vec![("default", picked)],
        (None, None) => vec![("wan", picked), ("lan", picked)],
    };
    proxy.no_default_bind = true;
    proxy.bind_addresses.extend(ports.into_iter().map(|(name, port)| {
        let address = "0.0.0.0".to_owned();
        (name.to_owned(), GatewayBindAddress { address, port, ..GatewayBindAddress::default() })
    }));
}
