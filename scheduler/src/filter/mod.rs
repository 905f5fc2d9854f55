//! Whether a node could run a group if it were empty.

mod condition;
mod version;

use std::fmt;

use drover_model::{Constraint, Job, Node, Port, TaskGroup};

pub use self::condition::{Condition, Target};
use crate::ports;

pub const DISTINCT_HOSTS: &str = "distinct_hosts";
pub const DISTINCT_PROPERTY: &str = "distinct_property";
/// The node attribute in which the built-in worker lists the features that it lacks.
const UNSUPPORTED: &str = "drover.unsupported";

/// Why a node is passed over. It prints as the "constraint" that Nomad reports.
pub enum Mismatch<'a> {
    Constraint(&'a Constraint),
    Drivers,
    Unsupported(&'static str),
    HostVolumes,
    Network,
    HostNetwork(&'a Port),
    DistinctHosts,
    DistinctProperty { property: &'a str, value: String, used: u32 },
    MissingProperty(&'a str),
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constraint(c) => write!(f, "{} {} {}", c.l_target, c.operand, c.r_target),
            Self::Drivers => f.write_str("missing drivers"),
            Self::Unsupported(feature) => write!(f, "built-in worker does not support {feature}"),
            Self::HostVolumes => f.write_str("missing compatible host volumes"),
            Self::Network => f.write_str("missing network"),
            Self::HostNetwork(port) => {
                let network = ports::host_network(port);
                write!(f, "missing host network {network:?} for port {:?}", port.label)
            }
            Self::DistinctHosts => f.write_str(DISTINCT_HOSTS),
            Self::DistinctProperty { property, value, used } => {
                write!(f, "{DISTINCT_PROPERTY}: {property}={value} used by {used} allocs")
            }
            Self::MissingProperty(property) => write!(f, "missing property {property:?}"),
        }
    }
}

/// The constraints of the job, the group and the group's tasks.
pub fn constraints<'a>(job: &'a Job, group: &'a TaskGroup) -> impl Iterator<Item = &'a Constraint> {
    let of_tasks = group.tasks.iter().flat_map(|task| &task.constraints);
    job.constraints.iter().chain(&group.constraints).chain(of_tasks)
}

pub struct Filter<'a> {
    job: &'a Job,
    group: &'a TaskGroup,
    /// Without the distinct ones, which depend on other allocations and are left to `Peers`.
    constraints: Vec<(&'a Constraint, Condition<'a>)>,
    features: Vec<&'static str>,
}

impl<'a> Filter<'a> {
    pub fn new(job: &'a Job, group: &'a TaskGroup) -> Self {
        let constraints = constraints(job, group)
            .filter(|c| ![DISTINCT_HOSTS, DISTINCT_PROPERTY].contains(&&*c.operand))
            .map(|c| (c, Condition::new(&c.l_target, &c.operand, &c.r_target)))
            .collect();
        Self { job, group, constraints, features: features(group) }
    }

    pub fn admit(&self, node: &Node, slot: u32) -> Result<(), Mismatch<'a>> {
        // Nomad names the job's constraints first, then drivers, then the group's constraints.
        let broken = self.broken_constraints(node).next().map(|(constraint, _)| *constraint);
        if !broken.is_some_and(|constraint| self.job.constraints.contains(constraint))
            && !self.group.tasks.iter().all(|task| has_driver(node, &task.driver))
        {
            return Err(Mismatch::Drivers);
        }
        if let Some(constraint) = broken {
            return Err(Mismatch::Constraint(constraint));
        }
        if let Some(feature) = self.features.iter().find(|feature| lacks_feature(node, feature)) {
            return Err(Mismatch::Unsupported(feature));
        }
        if !self.has_volumes(node, slot) {
            return Err(Mismatch::HostVolumes);
        }
        let networks = &self.group.networks;
        if !networks.iter().all(|network| has_mode(node, &network.mode)) {
            return Err(Mismatch::Network);
        }
        let mut asked =
            networks.iter().flat_map(|n| n.reserved_ports.iter().chain(&n.dynamic_ports));
        match asked.find(|port| ports::addresses(node, port).next().is_none()) {
            Some(port) => Err(Mismatch::HostNetwork(port)),
            None => Ok(()),
        }
    }

    pub fn broken_constraints(
        &self,
        node: &Node,
    ) -> impl Iterator<Item = &(&'a Constraint, Condition<'a>)> {
        self.constraints.iter().filter(|(_, condition)| !condition.holds(node))
    }

    /// Whether a node that suits one slot may not suit another.
    pub fn depends_on_slot(&self) -> bool {
        self.group.volumes.values().any(|volume| volume.per_alloc)
    }

    fn has_volumes(&self, node: &Node, slot: u32) -> bool {
        self.group.volumes.values().all(|asked| {
            let offered = if asked.per_alloc {
                node.host_volumes.get(&format!("{}[{slot}]", asked.source))
            } else {
                node.host_volumes.get(&asked.source)
            };
            offered.is_some_and(|offered| asked.read_only || !offered.read_only)
        })
    }
}

fn has_driver(node: &Node, name: &str) -> bool {
    match node.drivers.get(name) {
        Some(driver) => driver.detected && driver.healthy,
        None => (node.attributes.get(&format!("driver.{name}")))
            .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")),
    }
}

fn has_mode(node: &Node, mode: &str) -> bool {
    let offered = &node.node_resources;
    matches!(mode, "" | "host" | "none")
        || offered.networks.iter().any(|network| network.mode == mode)
        || offered.node_networks.iter().any(|network| network.mode == mode)
}

/// The features of a client that the group uses, among those that a node may lack.
fn features(group: &TaskGroup) -> Vec<&'static str> {
    let has_blocks = |name: &str| {
        let mut lists = group.tasks.iter().filter_map(|task| task.extra.get(name)?.as_array());
        lists.any(|blocks| !blocks.is_empty())
    };
    let has_services =
        !group.services.is_empty() || group.tasks.iter().any(|task| !task.services.is_empty());
    let used = [
        ("templates", has_blocks("Templates")),
        ("artifacts", has_blocks("Artifacts")),
        ("services", has_services),
    ];
    used.into_iter().filter_map(|(feature, used)| used.then_some(feature)).collect()
}

fn lacks_feature(node: &Node, feature: &str) -> bool {
    let listed = node.attributes.get(UNSUPPORTED);
    listed.is_some_and(|list| list.split(',').any(|item| item.trim() == feature))
}
