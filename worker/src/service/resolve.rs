//! Fills in a job's `service` blocks for one allocation.

use drover_model::{
    CheckRestart, ServiceCheck, ServiceProvider, ServiceRegistration, Span, Task, authority,
};
use drover_rpc::methods::client::{CheckResult, CheckStatus};

use super::consul::{self, Definition};
use super::probe::{Method, SecureRequest};
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::driver::Settings;
use crate::env::{Environment, Variables};
use crate::http;
use crate::network::PortMapping;
use crate::process::Bundle;
use crate::state::TaskSelector;

pub struct Service {
    /// `None` for one of the group's.
    pub task: Option<String>,
    pub registration: ServiceRegistration,
    /// If it has one, that is registered in place of `registration`.
    pub in_consul: Option<Definition>,
    pub checks: Vec<Check>,
}

/// Who runs a check.
#[derive(Clone, PartialEq)]
pub enum Probe {
    Own(Method),
    Consul(consul::Judging),
}

#[derive(Clone, PartialEq)]
pub struct Check {
    /// The result to report until the check has run. It also holds the check's names.
    pub pending: CheckResult,
    pub address: String,
    pub probe: Probe,
    pub interval: Span,
    pub timeout: Span,
    pub decides_health: bool,
    pub restart: CheckRestart,
    pub restarts: TaskSelector,
}

/// The group or the task that declares a service.
struct Owner<'a> {
    assignment: &'a Assignment,
    task: Option<&'a Task>,
    env: Environment,
    /// The addresses in the group's own network and in the task's, once they are up.
    in_group: Option<String>,
    in_task: Option<String>,
}

pub fn services(ctx: &NodeContext, assignment: &Assignment) -> Result<Vec<Service>, String> {
    let of_group = assignment.group().map(|group| (None, &group.services));
    let of_tasks = assignment.tasks().iter().map(|task| (Some(task), &task.services));
    let mut resolved = Vec::new();
    for (task, services) in of_group.into_iter().chain(of_tasks).filter(|it| !it.1.is_empty()) {
        let env = ctx.environment(assignment, task, Variables::new());
        let in_group =
            assignment.own_network().and_then(|_| ctx.store.network(assignment.id).status());
        let run_dir = task
            .filter(|it| it.is_contained())
            .map(|it| ctx.store.run_dir(assignment.id, &it.name));
        let in_task = run_dir.and_then(|dir| Bundle::of(&dir).network().status());
        let [in_group, in_task] = [in_group, in_task].map(|status| status.map(|it| it.address));
        let owner = Owner { assignment, task, env, in_group, in_task };
        for service in services.iter().filter(|service| !owner.awaits_address(service)) {
            let named = |reason| format!("service {:?}: {reason}", service.name);
            resolved.push(owner.service(ctx, service).map_err(named)?);
        }
    }
    Ok(resolved)
}

impl Owner<'_> {
    /// Whether the service needs the address of a network that is not up yet.
    fn awaits_address(&self, service: &drover_model::Service) -> bool {
        let modes = service.checks.iter().map(|check| &check.address_mode);
        modes.chain([&service.address_mode]).any(|mode| match mode.as_str() {
            "alloc" => self.assignment.own_network().is_some() && self.in_group.is_none(),
            "driver" => {
                self.task.is_some_and(Task::is_contained) && self.inner_address(mode).is_none()
            }
            _ => false,
        })
    }

    fn inner_address(&self, mode: &str) -> Option<&String> {
        match mode {
            "alloc" => self.in_group.as_ref(),
            "driver" => self.in_task.as_ref().or(self.in_group.as_ref()),
            _ => None,
        }
    }

    /// The port that the task's `port_map` gives the label.
    fn mapped_port(&self, label: &str) -> Option<u16> {
        let settings = Settings::of(self.task?, &self.env).ok()?;
        settings.pairs("port_map").ok()?.get(label)?.parse().ok()
    }

    fn service(
        &self,
        ctx: &NodeContext,
        service: &drover_model::Service,
    ) -> Result<Service, String> {
        let (Self { assignment, env, .. }, node) = (self, ctx.node());
        let (name, label) = (env.expand(&service.name), env.expand(&service.port_label));
        let (address, port) = self.address(&service.address_mode, &service.address, &label)?;
        let is_canary = assignment.deployment_status.canary && !service.canary_tags.is_empty();
        let tags = if is_canary { &service.canary_tags } else { &service.tags };
        let group = || format!("group-{}", assignment.task_group);
        let owner = self.task.map_or_else(group, |task| task.name.clone());
        let registration = ServiceRegistration {
            id: format!("_nomad-task-{}-{owner}-{name}-{label}", assignment.id).into(),
            service_name: name.into(),
            namespace: assignment.namespace.clone(),
            node_id: node.id,
            datacenter: node.datacenter.clone(),
            job_id: assignment.job.id.clone(),
            alloc_id: assignment.id,
            tags: tags.iter().map(|tag| env.expand(tag)).collect(),
            address,
            port: port.into(),
            ..ServiceRegistration::default()
        };
        let checks = service.checks.iter().map(|it| self.check(&registration, service, &label, it));
        let checks: Vec<_> = checks.collect::<Result<_, _>>()?;
        let in_consul = (service.provider == ServiceProvider::Consul).then(|| {
            let is_canary = assignment.deployment_status.canary;
            Definition::new(env, service, &registration, &checks, is_canary)
        });
        let task = self.task.map(|task| task.name.clone());
        Ok(Service { task, registration, in_consul, checks })
    }

    fn check(
        &self,
        registration: &ServiceRegistration,
        service: &drover_model::Service,
        service_label: &str,
        check: &ServiceCheck,
    ) -> Result<Check, String> {
        let label = self.env.expand(or(&check.port_label, service_label));
        let given = if check.address_mode == "host" { "" } else { &service.address };
        let (host, port) = self.address(&check.address_mode, given, &label)?;
        let address = authority(or(&host, "127.0.0.1"), port);
        let own_task = self.task.map_or("", |task| &task.name);
        let is_consuls = service.provider == ServiceProvider::Consul;
        let probe = if is_consuls {
            let task = or(&check.task_name, or(&service.task_name, own_task));
            Probe::Consul(consul::Judging::new(&self.env, check, task))
        } else if check.kind.eq_ignore_ascii_case("http") {
            Probe::Own(self.request(check, &address)?)
        } else {
            Probe::Own(Method::Connect)
        };
        let decides_health = check.on_update != "ignore";
        let identity = format!("{} {address} {}", registration.id, serde_json::json!(check));
        let id = blake2b_simd::Params::new().hash_length(16).hash(identity.as_bytes());
        Ok(Check {
            pending: CheckResult {
                id: format!("{}{}", if is_consuls { "_nomad-check-" } else { "" }, id.to_hex()),
                mode: if decides_health { "healthiness" } else { "readiness" }.to_owned(),
                status: CheckStatus::Pending,
                output: "nomad: waiting to run".to_owned(),
                group: self.assignment.name.to_string(),
                task: own_task.to_owned(),
                service: registration.service_name.to_string(),
                check: self.env.expand(&check.name),
                ..CheckResult::default()
            },
            address,
            probe,
            interval: check.interval,
            timeout: check.timeout,
            decides_health,
            restart: check.check_restart.clone().unwrap_or_default(),
            restarts: TaskSelector::from_name(or(&check.task_name, own_task).to_owned()),
        })
    }

    fn request(&self, check: &ServiceCheck, address: &str) -> Result<Method, String> {
        let expand = |text: &str| self.env.expand(text);
        let given =
            check.header.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
        let mut headers: Vec<_> =
            given.map(|(name, value)| (expand(name), expand(value))).collect();
        for (name, default) in [("Host", address), ("User-Agent", "Drover")] {
            if !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
                headers.push((name.to_owned(), default.to_owned()));
            }
        }
        let borrowed: Vec<_> = headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        let path = url_path(&expand(&check.path));
        let method = expand(or(&check.method, "GET")).to_uppercase();
        let plain = http::request([&method, &path, "HTTP/1.1"], &borrowed, &check.body)?;
        if !check.protocol.eq_ignore_ascii_case("https") {
            return Ok(Method::Http(plain));
        }
        let (url, body) = (format!("https://{address}{path}"), check.body.clone());
        let skip_verify = check.tls_skip_verify;
        Ok(Method::Https(SecureRequest { method, url, headers, body, skip_verify }))
    }

    /// `label` names one of the allocation's ports, or is a number.
    fn address(&self, mode: &str, given: &str, label: &str) -> Result<(String, u16), String> {
        let inner = self.inner_address(mode);
        if inner.is_none() && !matches!(mode, "" | "auto" | "host") {
            return Err(format!("address_mode {mode:?} needs a network of the allocation's own"));
        }
        let given = inner.cloned().unwrap_or_else(|| self.env.expand(given));
        let resources = &self.assignment.allocated_resources;
        let own = self.task.and_then(|task| resources.tasks.get(&task.name)?.networks.first());
        let own = own.and_then(|it| Some((&it.ip, it.ports().find(|it| it.label == label)?.value)));
        let shared = resources.shared.ports.iter().find(|port| port.label == label);
        match own.or(shared.map(|port| (&port.host_ip, port.value))) {
            Some((_, number)) if inner.is_some() => {
                let inside = shared.map_or(number, |port| PortMapping::from(port).inside);
                Ok((given, self.mapped_port(label).unwrap_or(inside)))
            }
            Some((ip, number)) => Ok((or(&given, ip).to_owned(), number)),
            None => match or(label, "0").parse() {
                Ok(number) => Ok((given, number)),
                Err(_) => Err(format!("invalid port {label:?}: port label not found")),
            },
        }
    }
}

pub fn url_path(written: &str) -> String {
    format!("/{}", written.trim_start_matches('/').replace(' ', "%20"))
}

pub fn or<'a>(given: &'a str, default: &'a str) -> &'a str {
    if given.is_empty() { default } else { given }
}
