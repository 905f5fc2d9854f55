//! Whether a node could run a group if it were empty.

mod condition;
pub mod csi;
mod features;
mod host_volume;
mod version;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;

use drover_model::{Constraint, Job, Node, Port, Slot, TaskGroup, Usage, WorkerFeature};
use drover_storage::{Cohort, State};

pub use self::condition::{Condition, Target};
pub use self::csi::CsiMismatch;

use self::host_volume::HostVolumes;
pub use self::host_volume::VolumeFault;
use crate::devices::DeviceMatcher;
use crate::ports;

pub const DISTINCT_HOSTS: &str = "distinct_hosts";
pub const DISTINCT_PROPERTY: &str = "distinct_property";

/// Why a node is passed over. It prints as the "constraint" that Nomad reports.
pub enum Mismatch<'a> {
    Constraint(&'a Constraint),
    Driver(&'a str),
    Unsupported(String),
    HostVolume(Cow<'a, str>, VolumeFault<'a>),
    Csi(CsiMismatch<'a>),
    Devices(&'a str),
    Network(&'a str),
    HostNetwork(&'a Port),
    DistinctHosts,
    DistinctProperty { property: &'a str, value: String, used: u32 },
    MissingProperty(&'a str),
}

/// Each allocation keeps the reasons why other nodes were refused, so a job's texts are cut to this.
const QUOTED: usize = 256;

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constraint(c) => {
                write!(f, "{:.QUOTED$} {:.QUOTED$} {:.QUOTED$}", c.l_target, c.operand, c.r_target)
            }
            Self::Driver(_) => f.write_str("missing drivers"),
            Self::Unsupported(feature) => write!(f, "built-in worker does not support {feature}"),
            Self::Csi(mismatch) => mismatch.fmt(f),
            Self::Devices(_) => f.write_str("missing devices"),
            Self::HostVolume(..) => f.write_str("missing compatible host volumes"),
            Self::Network(_) => f.write_str("missing network"),
            Self::HostNetwork(port) => {
                let network = ports::host_network(port);
                write!(f, "missing host network {network:?} for port {:?}", port.label)
            }
            Self::DistinctHosts => f.write_str(DISTINCT_HOSTS),
            Self::DistinctProperty { property, value, used } => {
                write!(
                    f,
                    "{DISTINCT_PROPERTY}: {property:.QUOTED$}={value:.QUOTED$} used by {used} allocs"
                )
            }
            Self::MissingProperty(property) => {
                write!(f, "missing property \"{property:.QUOTED$}\"")
            }
        }
    }
}

/// Whether the node takes new work, and is in the job's pool and datacenters.
pub fn is_open(job: &Job, node: &Node) -> bool {
    node.accepts_work() && job.reaches(node)
}

/// The constraints of the job, the group and the group's tasks.
pub fn constraints<'a>(job: &'a Job, group: &'a TaskGroup) -> impl Iterator<Item = &'a Constraint> {
    let of_tasks = group.tasks.iter().flat_map(|task| &task.constraints);
    job.constraints.iter().chain(&group.constraints).chain(of_tasks)
}

pub struct Filter<'a> {
    state: &'a State,
    job: &'a Job,
    group: &'a TaskGroup,
    /// Without the distinct ones, which depend on other allocations and are left to `Peers`.
    constraints: Vec<(&'a Constraint, Condition<'a>)>,
    /// How many of those, from the start, are the job's own.
    job_constraints: usize,
    /// Worked out only if there is a built-in worker to hold them against.
    features: OnceCell<Vec<(WorkerFeature, String)>>,
    devices: DeviceMatcher<'a>,
    pub host_volumes: HostVolumes<'a>,
}

impl<'a> Filter<'a> {
    pub fn new(state: &'a State, job: &'a Job, group: &'a TaskGroup) -> Self {
        let is_local =
            |c: &&Constraint| ![DISTINCT_HOSTS, DISTINCT_PROPERTY].contains(&&*c.operand);
        let job_constraints = job.constraints.iter().filter(is_local).count();
        let constraints = constraints(job, group)
            .filter(is_local)
            .map(|c| (c, Condition::new(&c.l_target, &c.operand, &c.r_target)))
            .collect();
        Self {
            state,
            job,
            group,
            constraints,
            job_constraints,
            features: OnceCell::new(),
            devices: DeviceMatcher::new(group),
            host_volumes: HostVolumes::new(state, job, group),
        }
    }

    pub fn admit(&self, node: &Node, slot: Slot) -> Result<(), Mismatch<'a>> {
        self.mismatches(node, slot).next().map_or(Ok(()), Err)
    }

    /// Every way in which the node does not suit, starting with the one that Nomad would name.
    pub fn mismatches(&self, node: &Node, slot: Slot) -> impl Iterator<Item = Mismatch<'a>> {
        let group = self.group;
        let (of_job, of_group) = self.constraints.split_at(self.job_constraints);
        let [of_job, of_group] = [of_job, of_group].map(|constraints| {
            let broken = constraints.iter().filter(|(_, condition)| !condition.holds(node));
            broken.map(|(constraint, _)| Mismatch::Constraint(constraint))
        });
        let drivers = (group.tasks.iter().filter(|task| !has_driver(node, &task.driver)))
            .map(|task| Mismatch::Driver(&task.driver));
        let used = || self.features.get_or_init(|| features::used_by(group));
        let features = (WorkerFeature::advertised_by(node).into_iter())
            .flat_map(move |has| used().iter().filter(move |(feature, _)| !has(*feature)))
            .map(|(_, description)| Mismatch::Unsupported(description.clone()));
        let volumes = self.host_volumes.mismatches(node, slot);
        let csi = group.csi_requests().filter_map(move |asked| {
            csi::check(self.state, self.job, asked, node, slot).err().map(Mismatch::Csi)
        });
        let devices = std::iter::once_with(|| self.devices.assign(node, &Usage::default()).err())
            .filter_map(|lack| Some(Mismatch::Devices(lack?.name)));
        let modes = (group.networks.iter().filter(|network| !has_mode(node, &network.mode)))
            .map(|network| Mismatch::Network(&network.mode));
        let host_networks = (group.networks.iter())
            .flat_map(|network| network.reserved_ports.iter().chain(&network.dynamic_ports))
            .filter(|port| ports::addresses(node, port).next().is_none())
            .map(Mismatch::HostNetwork);
        (of_job.chain(drivers).chain(of_group).chain(features))
            .chain(volumes.chain(csi).chain(devices).chain(modes).chain(host_networks))
    }

    /// Whether any node of the cohort may suit.
    pub fn admits_some_of(&self, cohort: &Cohort) -> bool {
        let node = cohort.example();
        self.job.reaches(node) && !self.broken_constraints(node).any(|(_, test)| test.is_shared())
    }

    pub fn broken_constraints(
        &self,
        node: &Node,
    ) -> impl Iterator<Item = &(&'a Constraint, Condition<'a>)> {
        self.constraints.iter().filter(|(_, condition)| !condition.holds(node))
    }

    /// Whether a node that suits one slot may not suit another.
    pub fn depends_on_slot(&self) -> bool {
        self.group.volumes.values().any(|volume| volume.per_alloc) || self.host_volumes.has_sticky()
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
