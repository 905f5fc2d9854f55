//! Gives the ports of a group and of its tasks their addresses and numbers.

use drover_model::{
    AllocatedPort, DEFAULT_HOST_NETWORK, Network, Node, NodeAddress, Port, TaskGroup, TaskNetwork,
    Usage,
};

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

/// Networks with their numbers filled in.
pub struct Assigned<'a> {
    pub of_group: Vec<Network>,
    /// With the name of each one's task.
    pub of_tasks: Vec<(&'a str, Network)>,
}

/// `given` gets the group's ports as one list. `None` if the dynamic ones have run out. Whether the
/// static ones are free is for [`Usage::fit`] to say.
pub fn assign<'a>(
    group: &'a TaskGroup,
    node: &Node,
    usage: &Usage,
    random: &mut Random,
    given: &mut Vec<AllocatedPort>,
) -> Option<Assigned<'a>> {
    let is_taken =
        |port: &Port, ip: &str| !port.ignore_collision && !usage.port_is_free(node, ip, port.value);
    // All static ports come first, so that no dynamic one takes their numbers.
    for port in group.networks.iter().flat_map(|network| &network.reserved_ports) {
        let ip = addresses(node, port).min_by_key(|ip| is_taken(port, ip))?;
        given.push(AllocatedPort::new(port, ip, port.value));
    }
    let (mut of_tasks, mut own_numbers) = (Vec::new(), Vec::new());
    for task in &group.tasks {
        let Some(asked) = task.own_network() else { continue };
        own_numbers.extend(asked.reserved_ports.iter().map(|port| port.value));
        of_tasks.push((&*task.name, on_default_network(asked, node, is_taken)?));
    }

    let (low, high) = node.dynamic_ports().into_inner();
    let mut pick = |port: &Port, ip: &str, given: &[AllocatedPort], own_numbers: &[u16]| {
        let is_own =
            |value| own_numbers.contains(&value) || given.iter().any(|it| it.value == value);
        let is_free = |value: &u16| usage.port_is_free(node, ip, *value) && !is_own(*value);
        let value = random.ports(low, high).find(is_free)?;
        Some(AllocatedPort { ignore_collision: false, ..AllocatedPort::new(port, ip, value) })
    };
    let mut of_group = group.networks.clone();
    for network in &mut of_group {
        network.ip = all_addresses(node).next().map(|a| a.address.clone()).unwrap_or_default();
        for port in &mut network.dynamic_ports {
            let picked =
                addresses(node, port).find_map(|ip| pick(port, ip, given, &own_numbers))?;
            (port.value, port.to) = (picked.value, picked.to);
            given.push(picked);
        }
    }
    for (_, network) in &mut of_tasks {
        for port in &mut network.dynamic_ports {
            let AllocatedPort { value, to, .. } = pick(port, &network.ip, given, &own_numbers)?;
            (port.value, port.to, port.ignore_collision) = (value, to, false);
            own_numbers.push(value);
        }
    }
    Some(Assigned { of_group, of_tasks })
}

/// A task's ports share one address of the default host network, whichever they name.
fn on_default_network(
    asked: &TaskNetwork,
    node: &Node,
    is_taken: impl Fn(&Port, &str) -> bool,
) -> Option<Network> {
    let unnamed = Port::default();
    let has_clash = |ip: &&str| asked.reserved_ports.iter().any(|port| is_taken(port, ip));
    let ip = addresses(node, &unnamed).min_by_key(has_clash)?;
    let mut offered = node.node_resources.node_networks.iter();
    let device = offered.find(|network| network.addresses.iter().any(|it| it.address == ip));
    Some(Network { ip: ip.to_owned(), device: device.map(|it| it.device.clone()), ..asked.into() })
}
