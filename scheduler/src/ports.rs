//! Gives a group's ports their addresses and numbers.

use drover_model::{AllocatedPort, DEFAULT_HOST_NETWORK, Network, Node, NodeAddress, Port, Usage};

use crate::filter::Target;
use crate::random::Random;

pub fn host_network(port: &Port) -> &str {
    if port.host_network.is_empty() { DEFAULT_HOST_NETWORK } else { &port.host_network }
}

fn all_addresses(node: &Node) -> impl Iterator<Item = &NodeAddress> {
    node.node_resources.node_networks.iter().flat_map(|network| &network.addresses)
}

/// The node's addresses in the port's host network, of the family that it lists first.
///
/// A task that listens on every address holds its port in both families, and those who look it up
/// may not reach the other one.
pub fn addresses<'n>(node: &'n Node, port: &'n Port) -> impl Iterator<Item = &'n str> {
    let alias = Target(host_network(port)).of(node);
    let mut within =
        all_addresses(node).filter(move |a| alias.as_deref() == Some(&a.alias)).peekable();
    let family = within.peek().map(|first| &first.family);
    within.filter(move |a| Some(&a.family) == family).map(|a| &*a.address)
}

/// The networks with their numbers filled in, which `given` gets as one list. `None` if the dynamic
/// ports have run out. Whether the static ones are free is for [`Usage::fit`] to say.
pub fn assign(
    asked: &[Network],
    node: &Node,
    usage: &Usage,
    random: &mut Random,
    given: &mut Vec<AllocatedPort>,
) -> Option<Vec<Network>> {
    for port in asked.iter().flat_map(|network| &network.reserved_ports) {
        let is_taken =
            |ip: &&str| !port.ignore_collision && !usage.port_is_free(node, ip, port.value);
        given.push(allocated(port, addresses(node, port).min_by_key(is_taken)?, port.value));
    }
    let (low, high) = node.dynamic_ports().into_inner();
    let mut networks = asked.to_vec();
    for network in &mut networks {
        network.ip = all_addresses(node).next().map(|a| a.address.clone()).unwrap_or_default();
        for port in &mut network.dynamic_ports {
            let (ip, value) = addresses(node, port).find_map(|ip| {
                let is_own = |value| given.iter().any(|own| own.value == value);
                let is_free = |value: &u16| usage.port_is_free(node, ip, *value) && !is_own(*value);
                Some((ip, random.ports(low, high).find(is_free)?))
            })?;
            let allocated = AllocatedPort { ignore_collision: false, ..allocated(port, ip, value) };
            (port.value, port.to) = (allocated.value, allocated.to);
            given.push(allocated);
        }
    }
    Some(networks)
}

fn allocated(port: &Port, ip: &str, value: u16) -> AllocatedPort {
    AllocatedPort {
        label: port.label.clone(),
        value,
        to: if port.to == -1 { value.into() } else { port.to },
        host_ip: ip.to_owned(),
        ignore_collision: port.ignore_collision,
    }
}
