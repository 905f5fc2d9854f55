//! Rules for the gateways of Consul's mesh.

use super::{Report, require};
use crate::connect::{Gateway, GatewayProxy, IngressListener, LinkedService};
use crate::intake::connect::PICKED_PORT;

pub fn check(gateway: &Gateway, report: &mut Report) {
    let kinds = [gateway.ingress.is_some(), gateway.terminating.is_some(), gateway.mesh.is_some()];
    require!(
        report,
        kinds.iter().filter(|has| **has).count() == 1,
        "One Consul Gateway Configuration must be set"
    );
    if let Some(proxy) = &gateway.proxy {
        check_proxy(proxy, report);
    }
    if let Some(ingress) = &gateway.ingress {
        require!(
            report,
            !ingress.listeners.is_empty(),
            "Consul Ingress Gateway requires at least one listener"
        );
        report.numbered("Listener", &ingress.listeners, check_listener);
    }
    if let Some(terminating) = &gateway.terminating {
        require!(
            report,
            !terminating.services.is_empty(),
            "Consul Terminating Gateway requires at least one service"
        );
        report.numbered("Linked service", &terminating.services, check_linked);
    }
}

fn check_proxy(proxy: &GatewayProxy, report: &mut Report) {
    require!(
        report,
        matches!(&*proxy.dns_discovery_type, "" | "STRICT_DNS" | "LOGICAL_DNS"),
        "Consul Gateway Proxy Envoy DNS Discovery type must be STRICT_DNS or LOGICAL_DNS"
    );
    for bind in proxy.bind_addresses.values() {
        require!(report, !bind.address.is_empty(), "Consul Gateway Bind Address must be set");
        require!(
            report,
            is_port(bind.port) || bind.port == i64::from(PICKED_PORT),
            "Consul Gateway Bind Address must set valid Port"
        );
    }
}

fn is_port(number: i64) -> bool {
    u16::try_from(number).is_ok_and(|port| port > 0)
}

fn check_listener(listener: &IngressListener, report: &mut Report) {
    let protocol = &*listener.protocol;
    require!(report, is_port(listener.port), "Consul Ingress Listener requires valid Port");
    require!(
        report,
        matches!(protocol, "tcp" | "http" | "http2" | "grpc"),
        "Consul Ingress Listener requires protocol of tcp, http, http2, grpc, got {protocol:?}"
    );
    require!(
        report,
        !listener.services.is_empty(),
        "Consul Ingress Listener requires one or more services"
    );
    for service in &listener.services {
        require!(report, !service.name.is_empty(), "Consul Ingress Service requires a name");
        let fault = match (protocol, service.name == "*", !service.hosts.is_empty()) {
            ("tcp", true, _) => r#"doesn't support wildcard name for "tcp" protocol"#,
            ("tcp", _, true) => {
                r#"doesn't support associating hosts to a service for the "tcp" protocol"#
            }
            (_, true, true) => r#"with a wildcard "*" service name can not also specify hosts"#,
            _ => continue,
        };
        report.problem(format_args!("Consul Ingress Service {fault}"));
    }
}

fn check_linked(service: &LinkedService, report: &mut Report) {
    let [ca, cert, key, sni] =
        [&service.ca_file, &service.cert_file, &service.key_file, &service.sni]
            .map(|setting| !setting.is_empty());
    require!(report, !service.name.is_empty(), "Consul Linked Service requires Name");
    require!(report, ca || !(cert || key), "Consul Linked Service TLS requires CAFile");
    require!(report, cert == key, "Consul Linked Service TLS Cert and Key must both be set");
    require!(report, ca || !sni, "Consul Linked Service TLS SNI requires CAFile");
}
