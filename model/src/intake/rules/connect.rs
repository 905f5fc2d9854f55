//! Rules for services in Consul's mesh. They see the job after its proxies are added.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::{Report, gateway, require};
use crate::connect::{Connect, ProxyKind, TransparentProxy};
use crate::intake::connect::{is_exposed, is_isolated, local_port};
use crate::{Network, Service, ServiceProvider, TaskGroup};

pub fn check(group: &TaskGroup, report: &mut Report) {
    let tasks = group.tasks.iter().map(|task| task.name.as_str()).collect();
    for service in &group.services {
        report.within(format_args!("Service {}", service.name), |report| {
            if let Some(connect) = &service.connect {
                check_block(connect, service, report);
                check_placement(service, group, &tasks, report);
            }
            check_probes(service, group.networks.first(), report);
        });
    }
    check_upstreams(&group.services, report);
    check_tasks(group, report);

    let meshed = || group.services.iter().filter(|service| service.connect.is_some());
    if let Some(proxy) = meshed().find_map(Service::transparent_proxy) {
        require!(
            report,
            meshed().count() == 1,
            "Consul Connect transparent proxy requires there is only one connect block"
        );
        check_transparent_proxy(proxy, &group.networks, report);
    }
}

fn check_block(connect: &Connect, service: &Service, report: &mut Report) {
    require!(
        report,
        service.provider == ServiceProvider::Consul,
        "Service with provider nomad cannot include Connect blocks"
    );
    let roles = [connect.native, connect.sidecar_service.is_some(), connect.gateway.is_some()];
    require!(
        report,
        roles.iter().filter(|has| **has).count() == 1,
        "Consul Connect must be exclusively native, make use of a sidecar, or represent a Gateway"
    );
    if let Some(block) = &connect.gateway {
        gateway::check(block, report);
        require!(
            report,
            block.mesh.is_none() || !service.port_label.is_empty(),
            "service.port must be set for mesh gateway service"
        );
    }
    let logs = connect.sidecar_task.as_ref().and_then(|task| task.log_config);
    if logs.is_some_and(|logs| logs.disabled) {
        report.warn("logs.disabled is ignored in sidecar_task");
    }
}

/// Checks what the service needs of its group.
fn check_placement(
    service: &Service,
    group: &TaskGroup,
    tasks: &BTreeSet<&str>,
    report: &mut Report,
) {
    let (name, task) = (&service.name, &*service.task_name);
    if service.is_native() {
        let lacks = "is Connect Native and requires setting the";
        require!(report, !service.port_label.is_empty(), "Service {name} {lacks} port");
        require!(report, !task.is_empty(), "Service {name} {lacks} task");
        require!(report, task.is_empty() || tasks.contains(task), "task {task} does not exist");
    }
    let Some(kind) = service.proxy_kind() else { return };
    let is_sidecar = kind == ProxyKind::Sidecar;
    for (what, name) in [("service name", name.as_str()), ("group", &*group.name)] {
        require!(
            report,
            !is_sidecar || !name.contains(char::is_uppercase),
            "Consul Connect {what} {name:?} must not contain uppercase characters"
        );
    }
    let [network] = &*group.networks else {
        let count = group.networks.len();
        return report.problem(format_args!(
            "must have exactly one network for Consul Connect: the group has {count} networks"
        ));
    };
    let mode = &network.mode;
    let modes = if is_sidecar { r#""bridge" or"# } else { r#""bridge", "host", or"# };
    require!(
        report,
        is_isolated(network) || (!is_sidecar && mode == "host"),
        "invalid network mode for Consul Connect: {mode:?}; must be {modes} \"cni/*\""
    );
}

fn check_probes(service: &Service, network: Option<&Network>, report: &mut Report) {
    let has_sidecar = service.sidecar().is_some();
    report.numbered("Check", &service.checks, |check, report| {
        let kind = check.kind.to_ascii_lowercase();
        require!(
            report,
            !has_sidecar || kind != "tcp",
            "tcp checks are not valid for Connect enabled services"
        );
        if check.expose {
            require!(report, has_sidecar, "exposed service check requires use of sidecar_proxy");
            require!(
                report,
                matches!(&*kind, "http" | "grpc"),
                "expose may only be set on HTTP or gRPC checks"
            );
        }
    });
    if has_sidecar && service.checks.iter().any(is_exposed) {
        require!(
            report,
            network.is_none_or(|network| local_port(service, network).is_some()),
            "unable to determine local service port for an exposed check; the service's port must \
             be a number or a static port"
        );
    }
}

fn check_upstreams(services: &[Service], report: &mut Report) {
    let mut holders = BTreeMap::new();
    for service in services {
        let proxy = service.sidecar().and_then(|sidecar| sidecar.proxy.as_ref());
        for upstream in proxy.iter().flat_map(|proxy| &proxy.upstreams) {
            let address = match &*upstream.local_bind_socket_path {
                "" => format!("{}:{}", upstream.local_bind_address, upstream.local_bind_port),
                path => path.to_owned(),
            };
            if let Some(first) = holders.insert(address.clone(), &service.name) {
                report.problem(format_args!(
                    "Consul Connect services {first:?} and {:?} are using same address for \
                     upstreams ({address})",
                    service.name
                ));
            }
        }
    }
}

fn check_tasks(group: &TaskGroup, report: &mut Report) {
    let with_sidecar = group.services.iter().filter(|service| service.sidecar().is_some());
    let with_sidecar: BTreeSet<_> = with_sidecar.map(|service| service.name.as_str()).collect();
    for task in &group.tasks {
        report.within(format_args!("Task {}", task.name), |report| {
            if let Some((prefix, service)) = task.kind.split_once(':')
                && prefix == ProxyKind::Sidecar.prefix()
            {
                require!(report, !task.leader, "Connect proxy task must not have leader set");
                require!(
                    report,
                    with_sidecar.contains(service),
                    "Connect proxy service name ({service:?}) not found in Connect services from \
                     task group"
                );
            }
            for Service { name, connect, checks, .. } in &task.services {
                require!(
                    report,
                    connect.is_none(),
                    "service {name:?} cannot have \"connect\" block, only services defined in a \
                     \"group\" block can"
                );
                require!(
                    report,
                    !checks.iter().any(|check| check.expose),
                    "service {name:?} has an exposed check, but is not a task-group service"
                );
            }
        });
    }
}

fn check_transparent_proxy(proxy: &TransparentProxy, networks: &[Network], report: &mut Report) {
    require!(
        report,
        proxy.no_dns || networks.iter().all(|network| network.dns.is_none()),
        "Consul Connect transparent proxy cannot be used with network.dns unless no_dns=true"
    );
    let fixed = networks.iter().flat_map(|network| &network.reserved_ports);
    let fixed: BTreeSet<_> = fixed.map(|port| &port.label).collect();
    for port in &proxy.exclude_inbound_ports {
        require!(
            report,
            port.parse::<u16>().is_ok() || fixed.contains(port),
            "Consul Connect transparent proxy port {port:?} must be numeric or one of \
             network.port labels, of a static port"
        );
    }
    for cidr in &proxy.exclude_outbound_cidrs {
        require!(
            report,
            is_cidr(cidr),
            "could not parse transparent proxy excluded outbound CIDR as network prefix: {cidr:?}"
        );
    }
    for uid in proxy.exclude_uids.iter().chain(Some(&proxy.uid).filter(|uid| !uid.is_empty())) {
        require!(
            report,
            uid.parse::<u16>().is_ok(),
            "transparent proxy block has an invalid user ID {uid:?}"
        );
    }
}

fn is_cidr(text: &str) -> bool {
    let (address, bits) = text.split_once('/').unwrap_or_default();
    matches!(
        (address.parse(), bits.parse::<u8>()),
        (Ok(IpAddr::V4(_)), Ok(..=32)) | (Ok(IpAddr::V6(_)), Ok(..=128))
    )
}
