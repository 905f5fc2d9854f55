//! Checks with `expose`, which Consul makes through the sidecar without joining the mesh.

use std::collections::BTreeSet;

use sha1::{Digest, Sha1};

use crate::connect::ExposedPath;
use crate::{Network, Service, ServiceCheck};

pub fn is_exposed(check: &ServiceCheck) -> bool {
    let is_kind = |kind: &str| check.kind.eq_ignore_ascii_case(kind);
    check.expose && (is_kind("http") || is_kind("grpc")) && check.path.starts_with('/')
}

/// The port to which the sidecar passes a check. It has to be known before the group is placed.
pub fn local_port(service: &Service, network: &Network) -> Option<u16> {
    let fixed = network.reserved_ports.iter().find(|port| port.label == service.port_label);
    fixed.map(|port| port.value).or_else(|| service.port_label.parse().ok())
}

/// Gives the sidecar a path for each exposed check. Returns the labels of the ports that it made up.
pub fn add_paths(service: &mut Service, network: &Network) -> Vec<String> {
    let mut labels = Vec::new();
    let port = service.checks.iter().any(is_exposed).then(|| local_port(service, network));
    let sidecar = service.connect.as_mut().and_then(|connect| connect.sidecar_service.as_mut());
    let (Some(sidecar), Some(port)) = (sidecar, port.flatten()) else { return labels };

    let paths = &mut sidecar.proxy.get_or_insert_default().expose.get_or_insert_default().paths;
    let key = |it: &ExposedPath| {
        (it.path.clone(), it.protocol.clone(), it.listener_port.clone(), it.local_path_port)
    };
    let mut known: BTreeSet<_> = paths.iter().map(key).collect();
    for (index, check) in service.checks.iter_mut().enumerate().filter(|(_, it)| is_exposed(it)) {
        if check.port_label.is_empty() {
            check.port_label = port_label(&service.name, index, check);
            labels.push(check.port_label.clone());
        }
        let path = ExposedPath {
            path: check.path.clone(),
            protocol: check.protocol.clone(),
            listener_port: check.port_label.clone(),
            local_path_port: port.into(),
            ..ExposedPath::default()
        };
        if known.insert(key(&path)) {
            paths.push(path);
        }
    }
    labels
}

/// The digits are Nomad's. With others, submitting an imported job again would change a port, and
/// so replace its allocations.
fn port_label(service: &str, index: usize, check: &ServiceCheck) -> String {
    let flag = |is_set: bool| if is_set { "true" } else { "" };
    let count = |name: &str, n: i64| if n == 0 { String::new() } else { format!("{name}:{n}") };
    let mut headers: Vec<_> =
        check.header.iter().map(|(name, values)| format!("{name}{}", values.concat())).collect();
    headers.sort();
    let parts: [&str; _] = [
        &format!("{service}_{index}"),
        &check.name,
        &check.kind,
        &check.command,
        &check.args.concat(),
        &check.path,
        &check.protocol,
        &check.interval.to_string(),
        &check.timeout.to_string(),
        &check.method,
        &check.body,
        &check.on_update,
        &check.notes,
        flag(check.tls_skip_verify),
        &check.tls_server_name,
        &headers.concat(),
        &check.address_mode,
        &check.grpc_service,
        flag(check.grpc_use_tls),
        &count("success", check.success_before_passing),
        &count("failures", check.failures_before_critical),
        &count("failures-before-warning", check.failures_before_warning),
    ];
    let digest = format!("{:x}", Sha1::digest(parts.concat()));
    format!("svc_{service}_ck_{}", &digest[..6])
}
