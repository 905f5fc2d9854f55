//! Rules for the networks and ports of a group and of its tasks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Report, repeats, require};
use crate::{DEFAULT_HOST_NETWORK, Network, TaskGroup};

const MAX_HOSTNAME_BYTES: usize = 253;
/// Of all but the ports, which a node bounds. Each allocation has a copy.
const MAX_SETTINGS_BYTES: usize = 16 << 10;

pub fn check(group: &TaskGroup, report: &mut Report) {
    let networks = &group.networks;
    for (label, ..) in repeats(labels(networks)) {
        report.problem(format_args!("Port label {label} already in use by taskgroup network"));
    }
    require!(report, labels(networks).all(|label| !label.is_empty()), "Missing port label");

    // Two tasks may use the same label.
    let taken = BTreeSet::from_iter(labels(networks));
    let of_tasks =
        || group.tasks.iter().filter_map(|task| Some((&*task.name, task.own_network()?)));
    for label in of_tasks().flat_map(|(_, network)| network.ports()).map(|port| &*port.label) {
        require!(report, !label.is_empty(), "Missing port label");
        let is_free = !taken.contains(label);
        require!(report, is_free, "Port label {label} already in use by taskgroup network");
    }

    let shared = (networks.iter().flat_map(|network| &network.reserved_ports))
        .map(|port| ("taskgroup network", &*port.host_network, port));
    let own = of_tasks().flat_map(|(task, network)| {
        network.reserved_ports.iter().map(move |port| (task, DEFAULT_HOST_NETWORK, port))
    });
    let mut holders = BTreeMap::new();
    for (owner, host_network, port) in shared.chain(own) {
        let (label, number) = (&port.label, port.value);
        require!(report, number > 0, "Static port {label:?} needs a number from 1 to 65535");
        if let Some((owner, label)) = holders.insert((host_network, number), (owner, label)) {
            report
                .problem(format_args!("Static port {number} already reserved by {owner}:{label}"));
        }
    }

    let own = of_tasks().map(|(_, network)| settings_bytes(&network.into()));
    require!(
        report,
        networks.iter().map(settings_bytes).chain(own).sum::<usize>() <= MAX_SETTINGS_BYTES,
        "Settings other than ports must have at most {MAX_SETTINGS_BYTES} bytes"
    );
    networks.iter().for_each(|network| check_network(network, report));
}

/// The size of its settings as JSON, beyond the fields that every network has.
fn settings_bytes(network: &Network) -> usize {
    let (ip, reserved_ports, dynamic_ports) = Default::default();
    let settings = Network { ip, reserved_ports, dynamic_ports, ..network.clone() };
    let bytes = |network| serde_json::to_vec(&network).expect("plain data").len();
    bytes(settings) - bytes(Network::default())
}

pub fn labels(networks: &[Network]) -> impl Iterator<Item = &str> {
    networks.iter().flat_map(Network::ports).map(|port| port.label.as_str())
}

fn check_network(network: &Network, report: &mut Report) {
    let mode = network.mode.as_str();
    for port in &network.reserved_ports {
        require!(
            report,
            !port.ignore_collision || matches!(mode, "" | "host"),
            "Port {:?} collision may not be ignored on non-host network mode {mode:?}",
            port.label
        );
    }

    // The client fills in variables, so only a name without any can be judged here.
    let hostname = network.hostname.as_deref().unwrap_or_default();
    if !hostname.is_empty() && !hostname.contains("${") {
        let mut parts = hostname.strip_suffix('.').unwrap_or(hostname).split('.');
        let valid = hostname.len() <= MAX_HOSTNAME_BYTES
            && parts.all(|part| is_dns_label(&part.replace('_', "x")));
        require!(report, valid, "Hostname is not a valid DNS name");
    }

    // Plugins get their arguments joined by semicolons.
    for (key, value) in network.cni.iter().flat_map(|cni| &cni.args) {
        require!(report, !key.contains(';'), "invalid ';' character in CNI arg key {key:?}");
        require!(report, !value.contains(';'), "invalid ';' character in CNI arg value {value:?}");
    }
    if network.mbits.is_some() {
        report.warn("mbits has been deprecated and is ignored");
    }
}

/// Whether `text` is a label by RFC 1123.
pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}
