//! Gives a group's ports their addresses and numbers.

use drover_model::{
    AllocatedPort, DEFAULT_HOST_NETWORK, Network, Node, NodeAddress, Port, TaskGroup, Usage,
    from_json,
};

use crate::filter::Target;
use crate::random::Random;

/// The networks that the group asks for. Ports in a task's `resources`, where old job files have
/// them, join the group's first network.
pub fn networks(group: &TaskGroup) -> Vec<Network> {
    let mut networks = group.networks.clone();
    let of_tasks = group.tasks.iter().filter_map(|task| task.resources.extra.get("Networks"));
    for old in of_tasks.filter_map(|list| from_json::<Vec<Network>>(list.clone()).ok()).flatten() {
        match networks.first_mut() {
            Some(first) => {
                first.reserved_ports.extend(old.reserved_ports);
                first.dynamic_ports.extend(old.dynamic_ports);
            }
            None => networks.push(old),
        }
    }
    networks
}

pub fn host_network(port: &Port) -> &str {
    if port.host_network.is_empty() { DEFAULT_HOST_NETWORK } else { &port.host_network }
}

fn addresses(node: &Node) -> impl Iterator<Item = &NodeAddress> {
    node.node_resources.node_networks.iter().flat_map(|network| &network.addresses)
}

/// The node's first address in the port's host network.
pub fn address<'n>(node: &'n Node, port: &Port) -> Option<&'n str> {
    let alias = Target(host_network(port)).of(node)?;
    addresses(node).find(|address| address.alias == alias).map(|address| &*address.address)
}

/// The networks with their numbers filled in, and the same ports as one list. `None` if the
/// dynamic ports have run out. Whether the static ones are free is for [`Usage::fit`] to say.
pub fn assign(
    asked: &[Network],
    node: &Node,
    usage: &Usage,
    random: &mut Random,
) -> Option<(Vec<Network>, Vec<AllocatedPort>)> {
    let mut given = Vec::new();
    for port in asked.iter().flat_map(|network| &network.reserved_ports) {
        given.push(allocated(port, address(node, port)?, port.value));
    }
    let (low, high) = node.dynamic_ports().into_inner();
    let mut networks = asked.to_vec();
    for network in &mut networks {
        network.ip = addresses(node).next().map(|first| first.address.clone()).unwrap_or_default();
        for port in &mut network.dynamic_ports {
            let ip = address(node, port)?;
            let value = random.ports(low, high).find(|&value| {
                usage.port_is_free(node, ip, value) && given.iter().all(|own| own.value != value)
            })?;
            let allocated = AllocatedPort { ignore_collision: false, ..allocated(port, ip, value) };
            (port.value, port.to) = (allocated.value, allocated.to);
            given.push(allocated);
        }
    }
    Some((networks, given))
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
