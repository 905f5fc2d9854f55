//! Constraints that keep a group off the nodes that lack something it uses.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{ChangeMode, Constraint, DEFAULT_CLUSTER, Job, Service, ServiceProvider, TaskGroup};

/// The CNI plugins that a client builds a bridge network from.
const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];

pub fn add_constraints(job: &mut Job) {
    for group in job.task_groups.iter_mut().map(Arc::make_mut) {
        let implied = implied_by(group);
        add(&mut group.constraints, implied);
        for task in &mut group.tasks {
            add(&mut task.constraints, consul(&task.services));
        }
    }
}

pub fn add(constraints: &mut Vec<Constraint>, implied: Vec<Constraint>) {
    let key = |of: &Constraint| (of.l_target.clone(), of.operand.clone(), of.r_target.clone());
    let mut present: BTreeSet<_> = constraints.iter().map(key).collect();
    constraints.extend(implied.into_iter().filter(|constraint| present.insert(key(constraint))));
}

fn implied_by(group: &TaskGroup) -> Vec<Constraint> {
    let mut implied = Vec::new();
    let native: Vec<_> =
        group.all_services().filter(|service| service.provider == ServiceProvider::Nomad).collect();

    if group.tasks.iter().any(|task| task.vault.is_some()) {
        implied.push(attribute("vault.version", "semver", ">= 0.6.1"));
    }
    for secret in group.tasks.iter().flat_map(|task| &task.secrets) {
        implied.push(attribute(
            &format!("plugins.secrets.{}.version", secret.provider),
            "is_set",
            "",
        ));
    }
    let signals = signals(group);
    if !signals.is_empty() {
        implied.push(attribute("os.signals", "set_contains", &Vec::from_iter(signals).join(",")));
    }
    if !native.is_empty() {
        implied.push(attribute("nomad.service_discovery", "=", "true"));
    }
    implied.extend(consul(&group.services));
    if group.networks.iter().any(|network| network.mode == "bridge") {
        implied.extend(BRIDGE_PLUGINS.map(|plugin| {
            attribute(&format!("plugins.cni.version.{plugin}"), "semver", ">= 0.4.0")
        }));
    }
    if group.services.iter().any(|service| service.transparent_proxy().is_some()) {
        implied.push(attribute("plugins.cni.version.consul-cni", "semver", ">= 1.4.2"));
        implied.push(attribute("nomad.version", "semver", ">= 1.8.0-dev"));
    }
    for consul in group.consul.iter().chain(group.tasks.iter().flat_map(|task| &task.consul)) {
        if !consul.partition.is_empty() {
            let name = consul_attribute(&consul.cluster, "partition");
            implied.push(attribute(&name, "=", &consul.partition));
        }
    }
    if native.iter().any(|service| !service.checks.is_empty()) {
        implied.push(attribute("nomad.version", "semver", ">= 1.4.0"));
    }
    // An older client would ignore either setting.
    let mut templates = group.tasks.iter().flat_map(|task| &task.templates);
    if group.max_run_duration().is_some() || templates.any(|it| it.runs_script_on_first_render()) {
        implied.push(attribute("nomad.version", "semver", ">= 2.0.2"));
    }
    implied
}

fn signals(group: &TaskGroup) -> BTreeSet<&str> {
    let templates = group.tasks.iter().flat_map(|task| &task.templates);
    let vaults = group.tasks.iter().flat_map(|task| &task.vault);
    (templates.map(|template| (&template.change_mode, &template.change_signal)))
        .chain(vaults.map(|vault| (&vault.change_mode, &vault.change_signal)))
        .filter(|(mode, _)| mode.known() == Some(ChangeMode::Signal))
        .map(|(_, signal)| signal.as_str())
        .chain(group.tasks.iter().map(|task| task.kill_signal.as_str()))
        .filter(|signal| !signal.is_empty())
        .collect()
}

fn consul(services: &[Service]) -> Vec<Constraint> {
    services
        .iter()
        .filter(|service| service.provider == ServiceProvider::Consul)
        .map(|service| consul_attribute(&service.cluster, "version"))
        .map(|name| attribute(&name, "semver", ">= 1.8.0"))
        .collect()
}

pub fn consul_attribute(cluster: &str, name: &str) -> String {
    match cluster {
        DEFAULT_CLUSTER => format!("consul.{name}"),
        _ => format!("consul.{cluster}.{name}"),
    }
}

pub fn attribute(name: &str, operand: &str, value: &str) -> Constraint {
    Constraint {
        l_target: format!("${{attr.{name}}}"),
        operand: operand.to_owned(),
        r_target: value.to_owned(),
    }
}
