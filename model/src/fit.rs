//! Whether an allocation fits on a node. The scheduler and the plan applier both ask here.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{AllocatedResources, Hook, Node};

/// The resources that add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub cpu_mhz: i64,
    pub memory_mb: i64,
    pub disk_mb: i64,
}

impl Amounts {
    fn zip(self, other: Self, f: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            cpu_mhz: f(self.cpu_mhz, other.cpu_mhz),
            memory_mb: f(self.memory_mb, other.memory_mb),
            disk_mb: f(self.disk_mb, other.disk_mb),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.zip(other, i64::saturating_sub)
    }
}

impl AllocatedResources {
    /// The most that the allocation needs at one time. Tasks that end before the main ones start,
    /// or start after they end, use the same room.
    pub fn peak(&self) -> Amounts {
        let [mut sidecars, mut before, mut main, mut after] = [Amounts::default(); 4];
        for (name, task) in &self.tasks {
            let phase = match self.task_lifecycles.get(name).map(|l| (l.hook, l.sidecar)) {
                Some((Hook::Prestart, true)) => &mut sidecars,
                Some((Hook::Prestart, false)) => &mut before,
                Some((Hook::Poststop, _)) => &mut after,
                Some((Hook::Poststart, _)) | None => &mut main,
            };
            let ask =
                Amounts { cpu_mhz: task.cpu.cpu_shares, memory_mb: task.memory.mb, disk_mb: 0 };
            *phase = phase.plus(ask);
        }
        let tasks = sidecars.plus(before.zip(main, i64::max).zip(after, i64::max));
        Amounts { disk_mb: self.shared.disk_mb, ..tasks }
    }
}

impl Node {
    /// What the node has for allocations, after what it reserves.
    pub fn capacity(&self) -> Amounts {
        let (total, kept) = (&self.node_resources, &self.reserved_resources);
        let amounts = |cpu_mhz, memory_mb, disk_mb| Amounts { cpu_mhz, memory_mb, disk_mb };
        amounts(total.cpu.cpu_shares, total.memory.mb, total.disk.mb).minus(amounts(
            kept.cpu.cpu_shares,
            kept.memory.mb,
            kept.disk.mb,
        ))
    }

    pub fn dynamic_ports(&self) -> RangeInclusive<u16> {
        let or = |port, default| if port == 0 { default } else { port };
        or(self.node_resources.min_dynamic_port, 20_000)
            ..=or(self.node_resources.max_dynamic_port, 32_000)
    }

    /// Whether the node keeps this port of this address from allocations.
    pub fn reserves_port(&self, ip: &str, port: u16) -> bool {
        let addresses = self.node_resources.node_networks.iter().flat_map(|n| &n.addresses);
        lists_port(&self.reserved_resources.networks.reserved_host_ports, port)
            || addresses.filter(|a| a.address == ip).any(|a| lists_port(&a.reserved_ports, port))
    }
}

fn lists_port(ranges: &str, port: u16) -> bool {
    ranges.split(',').any(|range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        matches!((low.trim().parse(), high.trim().parse()), (Ok(low), Ok(high)) if (low..=high).contains(&port))
    })
}

/// What the allocations on one node hold between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub amounts: Amounts,
    pub allocs: u32,
    /// The addresses on which each port is held. One can repeat, since a replacement is placed
    /// while the allocation that it follows is still stopping.
    ports: BTreeMap<u16, Vec<String>>,
}

/// Why an allocation does not fit. It prints as the dimension that Nomad reports.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortfall {
    #[error("cpu")]
    Cpu { mhz: i64 },
    #[error("memory")]
    Memory { mb: i64 },
    #[error("disk")]
    Disk { mb: i64 },
    #[error("max allocation exceeded")]
    Allocs,
    #[error("network: reserved port collision {label}={port}")]
    Port { label: String, port: u16 },
}

impl Usage {
    pub fn add(&mut self, resources: &AllocatedResources) {
        self.amounts = self.amounts.plus(resources.peak());
        self.allocs += 1;
        for port in &resources.shared.ports {
            self.ports.entry(port.value).or_default().push(port.host_ip.clone());
        }
    }

    pub fn remove(&mut self, resources: &AllocatedResources) {
        self.amounts = self.amounts.minus(resources.peak());
        self.allocs = self.allocs.saturating_sub(1);
        for port in &resources.shared.ports {
            let Some(holders) = self.ports.get_mut(&port.value) else { continue };
            if let Some(at) = holders.iter().position(|ip| *ip == port.host_ip) {
                holders.remove(at);
            }
            if holders.is_empty() {
                self.ports.remove(&port.value);
            }
        }
    }

    pub fn port_is_free(&self, node: &Node, ip: &str, port: u16) -> bool {
        let held = self.ports.get(&port).is_some_and(|ips| ips.iter().any(|held| held == ip));
        !held && !node.reserves_port(ip, port)
    }

    /// Whether `node`, used this much, has room for `ask`.
    pub fn fit(&self, node: &Node, ask: &AllocatedResources) -> Result<(), Shortfall> {
        let lack = self.amounts.plus(ask.peak()).minus(node.capacity());
        if lack.cpu_mhz > 0 {
            return Err(Shortfall::Cpu { mhz: lack.cpu_mhz });
        }
        if lack.memory_mb > 0 {
            return Err(Shortfall::Memory { mb: lack.memory_mb });
        }
        if lack.disk_mb > 0 {
            return Err(Shortfall::Disk { mb: lack.disk_mb });
        }
        if node.node_max_allocs > 0 && self.allocs >= node.node_max_allocs {
            return Err(Shortfall::Allocs);
        }
        let mut exclusive = ask.shared.ports.iter().filter(|port| !port.ignore_collision);
        match exclusive.find(|port| !self.port_is_free(node, &port.host_ip, port.value)) {
            Some(port) => Err(Shortfall::Port { label: port.label.clone(), port: port.value }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    fn node() -> Node {
        from_json(json!({
            "NodeResources": {"Cpu": {"CpuShares": 1000}, "Memory": {"MemoryMB": 1000}},
            "ReservedResources": {
                "Memory": {"MemoryMB": 200},
                "Networks": {"ReservedHostPorts": "22, 8000-8100"},
            },
        }))
        .unwrap()
    }

    fn ask(memory: i64, port: u16) -> AllocatedResources {
        from_json(json!({
            "Tasks": {"t": {"Memory": {"MemoryMB": memory}}},
            "Shared": {"Ports": [{"Label": "p", "Value": port, "HostIP": "10.0.0.1"}]},
        }))
        .unwrap()
    }

    #[test]
    fn used_and_reserved_resources_are_not_offered() {
        let mut usage = Usage::default();
        usage.add(&ask(500, 80));
        let taken = |port| Err(Shortfall::Port { label: "p".into(), port });
        assert_eq!(usage.fit(&node(), &ask(300, 81)), Ok(()));
        assert_eq!(usage.fit(&node(), &ask(301, 81)), Err(Shortfall::Memory { mb: 1 }));
        assert_eq!(usage.fit(&node(), &ask(1, 80)), taken(80));
        assert_eq!(usage.fit(&node(), &ask(1, 8050)), taken(8050));
        usage.remove(&ask(500, 80));
        assert_eq!(usage, Usage::default());
    }

    #[test]
    fn tasks_that_never_overlap_share_their_room() {
        let memory = |mb: i64| json!({"Memory": {"MemoryMB": mb}});
        let resources: AllocatedResources = from_json(json!({
            "Tasks": {"init": memory(400), "proxy": memory(50), "main": memory(300)},
            "TaskLifecycles": {
                "init": {"Hook": "prestart"},
                "proxy": {"Hook": "prestart", "Sidecar": true},
            },
        }))
        .unwrap();
        assert_eq!(resources.peak().memory_mb, 450);
    }
}
