//! Puts into words what keeps an allocation off a node.

use drover_model::{Eligibility, Job, Node, NodeStatus, Shortfall};
use drover_storage::State;

use crate::filter::{Mismatch, Target, VolumeFault};
use crate::ports;

/// How far an obstacle puts a node from fitting. A lack of room counts from 1 to 2.
const CLOSED: f64 = 3.0;
const UNSUITABLE: f64 = 10.0;

pub struct Obstacle {
    /// The same for every node that it applies to.
    pub reason: String,
    /// With this node's particulars.
    pub detail: String,
    pub distance: f64,
}

fn plain(reason: impl ToString, distance: f64) -> Obstacle {
    detailed(reason.to_string(), reason.to_string(), distance)
}

fn detailed(reason: impl Into<String>, detail: String, distance: f64) -> Obstacle {
    Obstacle { reason: reason.into(), detail, distance }
}

pub struct NodeExplainer<'a> {
    pub state: &'a State,
    pub job: &'a Job,
    pub node: &'a Node,
}

impl NodeExplainer<'_> {
    pub fn obstacles(
        &self,
        mismatches: &[Mismatch],
        shortfalls: impl Iterator<Item = Shortfall>,
    ) -> Vec<Obstacle> {
        // What a node does not have at all, it is not also short of.
        let is_news = |shortfall: &Shortfall| {
            !mismatches.iter().any(|mismatch| {
                matches!(
                    (mismatch, shortfall),
                    (Mismatch::Devices(_), Shortfall::Devices { .. })
                        | (Mismatch::HostNetwork(_), Shortfall::DynamicPorts)
                )
            })
        };
        let mut obstacles = self.standing();
        obstacles.extend(mismatches.iter().map(|mismatch| self.mismatch(mismatch)));
        obstacles.extend(shortfalls.filter(is_news).map(|shortfall| self.shortfall(shortfall)));
        obstacles.dedup_by(|one, other| one.detail == other.detail);
        obstacles
    }

    fn standing(&self) -> Vec<Obstacle> {
        let Self { job, node, .. } = self;
        let mut obstacles = Vec::new();
        if node.status != NodeStatus::Ready {
            obstacles.push(plain(format_args!("is {}", node.status), CLOSED));
        }
        if node.drain_strategy.is_some() {
            obstacles.push(plain("is draining", CLOSED));
        } else if node.scheduling_eligibility == Eligibility::Ineligible {
            obstacles.push(plain("is ineligible", CLOSED));
        }
        if !job.reaches_pool(&node.node_pool) {
            let detail = format!("is in node pool {}, not {}", node.node_pool, job.node_pool);
            obstacles.push(detailed("is in another node pool", detail, UNSUITABLE));
        }
        if !job.reaches_datacenter(&node.datacenter) {
            let wanted = job.datacenters.join(" or ");
            let detail = format!("is in datacenter {}, not {wanted}", node.datacenter);
            obstacles.push(detailed("is in another datacenter", detail, UNSUITABLE));
        }
        obstacles
    }

    fn mismatch(&self, mismatch: &Mismatch) -> Obstacle {
        let node = self.node;
        let reason = match mismatch {
            Mismatch::Constraint(constraint) => {
                let reason = format!("fails {mismatch}").trim_end().to_owned();
                let detail = match Target(&constraint.l_target).of(node) {
                    Some(value) => format!("{reason} (it has {value:?})"),
                    None => format!("{reason} (it has none)"),
                };
                return detailed(reason, detail, UNSUITABLE);
            }
            Mismatch::DistinctProperty { property, value, used } => {
                let reason = format!("is at the distinct_property limit for {property}");
                let detail = format!("{reason} ({value:?} has {used})");
                return detailed(reason, detail, UNSUITABLE);
            }
            Mismatch::Driver(name) if node.drivers.get(name).is_some_and(|it| it.detected) => {
                format!("has an unhealthy {name} driver")
            }
            Mismatch::Driver(name) => format!("lacks the {name} driver"),
            Mismatch::HostVolume(name, fault) => return self.host_volume(name, *fault),
            Mismatch::Unsupported(feature) => format!("is a built-in worker, without {feature}"),
            Mismatch::Csi(mismatch) => super::csi::obstacle(self.state, mismatch),
            Mismatch::Devices(name) => format!("lacks enough healthy {name} devices that match"),
            Mismatch::Network(mode) => format!("lacks network mode {mode}"),
            Mismatch::HostNetwork(port) => {
                format!("lacks host network {}", ports::host_network(port))
            }
            Mismatch::DistinctHosts => "runs the job already, and distinct_hosts is set".to_owned(),
            Mismatch::MissingProperty(property) => {
                format!("lacks {property} for distinct_property")
            }
        };
        plain(reason, UNSUITABLE)
    }

    fn host_volume(&self, name: &str, fault: VolumeFault) -> Obstacle {
        let reason = match fault {
            VolumeFault::Missing => format!("lacks host volume {name}"),
            VolumeFault::ReadOnly => format!("has host volume {name} read-only"),
            VolumeFault::NotReady(state) => format!("has host volume {name} {state}"),
            VolumeFault::LacksModes => {
                format!("has host volume {name} without the modes asked for")
            }
            VolumeFault::DataElsewhere(claim) => {
                let volume = self.state.host_volume(claim.volume_id);
                let id = volume.map(|volume| volume.node_id).unwrap_or_default();
                let node = self.state.node(id).map_or_else(|| id.to_string(), |it| it.name.clone());
                format!(
                    "lacks the group's data: claim {} is on host volume {name} of {node}",
                    claim.id
                )
            }
            VolumeFault::ClaimedBy(claim) => {
                let reason = format!("has host volume {name} claimed");
                let detail = format!("{reason} by {}", claim.alloc_name);
                return detailed(reason, detail, UNSUITABLE);
            }
            VolumeFault::WrittenBy(writer) => {
                let reason = format!("has another writer on host volume {name}");
                let holder = self.state.alloc(writer).map_or("", |alloc| &*alloc.name);
                let detail = format!("{reason}: {holder} ({writer:.8})");
                return detailed(reason, detail, 2.0);
            }
        };
        plain(reason, UNSUITABLE)
    }

    fn shortfall(&self, shortfall: Shortfall) -> Obstacle {
        let capacity = self.node.capacity();
        let short = |what: &str, unit: &str, lack: i64, of: i64| {
            let distance = 1.0 + (lack as f64 / of.max(1) as f64).min(1.0);
            detailed(
                format!("is short of {what}"),
                format!("needs {lack} {unit} more {what}"),
                distance,
            )
        };
        let few = |what: &str, count: usize| {
            detailed(
                format!("is short of free {what}"),
                format!("needs {count} more free {what}"),
                2.0,
            )
        };
        match shortfall {
            Shortfall::Cpu { mhz } => short("CPU", "MHz", mhz, capacity.cpu_mhz),
            Shortfall::Memory { mb } => short("memory", "MB", mb, capacity.memory_mb),
            Shortfall::Disk { mb } => short("disk", "MB", mb, capacity.disk_mb),
            Shortfall::Cores { count } => few("cores", count),
            Shortfall::Devices { name, count } => few(&format!("{name} devices"), count),
            Shortfall::Allocs => plain("is at its node_max_allocs", 2.0),
            Shortfall::DynamicPorts => plain("has no dynamic port left", 2.0),
            Shortfall::Port { port, .. } => detailed(
                format!("has port {port} in use"),
                format!("port {port} is {}", self.holder(port)),
                2.0,
            ),
        }
    }

    /// The caller may have no right to know the names of jobs in other namespaces.
    fn holder(&self, port: u16) -> String {
        let holder = self.state.node_allocs(self.node.id).find(|alloc| {
            let mut ports = alloc.allocated_resources.ports();
            alloc.holds_resources() && ports.any(|held| held.value == port)
        });
        match holder {
            Some(alloc) if alloc.namespace == self.job.namespace => {
                format!("held by job {}", alloc.job_id)
            }
            Some(_) => "held by a job in another namespace".to_owned(),
            None => "reserved by the node".to_owned(),
        }
    }
}
