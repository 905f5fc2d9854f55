//! Whether an allocation fits on a node.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{AllocatedPort, AllocatedResources, DeviceModel, Hook, Node, TaskMemory};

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
        self.peak_with(|memory| memory.mb)
    }

    /// The same, by another measure of a task's memory.
    pub(crate) fn peak_with(&self, measure: impl Fn(TaskMemory) -> i64) -> Amounts {
        let [mut sidecars, mut before, mut main, mut after] = [Amounts::default(); 4];
        for (name, task) in &self.tasks {
            let phase = match self.task_lifecycles.get(name).map(|l| (l.hook, l.sidecar)) {
                Some((Hook::Prestart, true)) => &mut sidecars,
                Some((Hook::Prestart, false)) => &mut before,
                Some((Hook::Poststop, _)) => &mut after,
                Some((Hook::Poststart, _)) | None => &mut main,
            };
            let ask = Amounts {
                cpu_mhz: task.cpu.cpu_shares,
                memory_mb: measure(task.memory),
                disk_mb: 0,
            };
            *phase = phase.plus(ask);
        }
        let tasks = sidecars.plus(before.zip(main, i64::max).zip(after, i64::max));
        Amounts { disk_mb: self.shared.disk_mb, ..tasks }
    }

    /// The group's ports, and then its tasks'.
    pub fn ports(&self) -> impl Iterator<Item = Cow<'_, AllocatedPort>> {
        let networks = self.tasks.values().flat_map(|task| &task.networks);
        let of_tasks = networks.flat_map(|network| {
            network.ports().map(|port| AllocatedPort::new(port, &network.ip, port.value))
        });
        self.shared.ports.iter().map(Cow::Borrowed).chain(of_tasks.map(Cow::Owned))
    }

    pub fn cores(&self) -> impl Iterator<Item = u16> {
        self.tasks.values().flat_map(|task| task.cpu.reserved_cores.iter().copied())
    }

    pub fn devices(&self) -> impl Iterator<Item = (&DeviceModel, &str)> {
        let given = self.tasks.values().flat_map(|task| &task.devices);
        given.flat_map(|given| given.ids.iter().map(|id| (&given.model, id.as_str())))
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

    /// The cores that tasks may have to themselves, each with its speed in MHz.
    pub fn reservable_cores(&self) -> Vec<(u16, i64)> {
        let cpu = &self.node_resources.cpu;
        let mut cores: Vec<_> = match &self.node_resources.processors.topology {
            Some(topology) => (topology.cores.iter().filter(|core| !core.disable))
                .map(|core| {
                    let speeds = [core.base_speed, core.max_speed, core.guess_speed];
                    let mhz = speeds.into_iter().find(|mhz| *mhz > 0).unwrap_or(0);
                    (core.id, mhz.try_into().unwrap_or(i64::MAX))
                })
                .collect(),
            // Clients before 1.7 describe no single core.
            None => (cpu.reservable_cpu_cores.iter())
                .map(|id| (*id, cpu.cpu_shares / i64::from(cpu.total_cpu_cores.max(1))))
                .collect(),
        };
        cores.retain(|(id, _)| !self.reserved_resources.cpu.reserved_cpu_cores.contains(id));
        cores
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
    crate::port_ranges(ranges).flatten().any(|range| range.contains(&port))
}

/// What the allocations on one node hold between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub amounts: Amounts,
    pub allocs: u32,
    /// The addresses on which each port is held.
    ports: Held<u16, String>,
    cores: Held<u16, ()>,
    /// By ID, which two models may share.
    devices: Held<String, DeviceModel>,
}

/// Things that have one holder at a time. One can repeat all the same, since a replacement is
/// placed while the allocation that it follows is still stopping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Held<K, V>(BTreeMap<K, Vec<V>>);

impl<K: Ord, V: PartialEq> Held<K, V> {
    fn add(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().push(value);
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q, value: &V)
    where
        K: Borrow<Q>,
    {
        let Some(values) = self.0.get_mut(key) else { return };
        if let Some(at) = values.iter().position(|held| held == value) {
            values.remove(at);
        }
        if values.is_empty() {
            self.0.remove(key);
        }
    }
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
    #[error("network: dynamic port selection failed")]
    DynamicPorts,
    #[error("cores")]
    Cores { count: usize },
    #[error("devices: no devices match request")]
    Devices { name: String, count: usize },
}

impl Usage {
    pub fn add(&mut self, resources: &AllocatedResources) {
        self.amounts = self.amounts.plus(resources.peak());
        self.allocs += 1;
        for port in resources.ports() {
            self.ports.add(port.value, port.host_ip.clone());
        }
        resources.cores().for_each(|core| self.cores.add(core, ()));
        resources.devices().for_each(|(model, id)| self.devices.add(id.to_owned(), model.clone()));
    }

    pub fn remove(&mut self, resources: &AllocatedResources) {
        self.amounts = self.amounts.minus(resources.peak());
        self.allocs = self.allocs.saturating_sub(1);
        for port in resources.ports() {
            self.ports.remove(&port.value, &port.host_ip);
        }
        resources.cores().for_each(|core| self.cores.remove(&core, &()));
        resources.devices().for_each(|(model, id)| self.devices.remove(id, model));
    }

    pub fn port_is_free(&self, node: &Node, ip: &str, port: u16) -> bool {
        let held = self.ports.0.get(&port).is_some_and(|ips| ips.iter().any(|held| held == ip));
        !held && !node.reserves_port(ip, port)
    }

    pub fn core_is_free(&self, core: u16) -> bool {
        !self.cores.0.contains_key(&core)
    }

    pub fn device_is_free(&self, model: &DeviceModel, id: &str) -> bool {
        self.devices.0.get(id).is_none_or(|models| !models.contains(model))
    }

    /// Whether `node`, used this much, has room for `ask`.
    pub fn fit(&self, node: &Node, ask: &AllocatedResources) -> Result<(), Shortfall> {
        self.shortfalls(node, ask).next().map_or(Ok(()), Err)
    }

    /// Everything that the node lacks for `ask`, starting with the one that Nomad would report.
    pub fn shortfalls(
        &self,
        node: &Node,
        ask: &AllocatedResources,
    ) -> impl Iterator<Item = Shortfall> {
        let ports = (ask.ports().filter(|port| !port.ignore_collision))
            .filter(|port| !self.port_is_free(node, &port.host_ip, port.value))
            .map(|port| Shortfall::Port { label: port.label.clone(), port: port.value });
        let devices = (ask.devices().filter(|(model, id)| !self.device_is_free(model, id)))
            .map(|(model, _)| Shortfall::Devices { name: model.kind.clone(), count: 1 });
        let cores = ask.cores().filter(|core| !self.core_is_free(*core)).count();
        let lack = self.amounts.plus(ask.peak()).minus(node.capacity());
        let is_crowded = node.node_max_allocs > 0 && self.allocs >= node.node_max_allocs;
        let amounts = [
            (cores > 0).then_some(Shortfall::Cores { count: cores }),
            (lack.cpu_mhz > 0).then_some(Shortfall::Cpu { mhz: lack.cpu_mhz }),
            (lack.memory_mb > 0).then_some(Shortfall::Memory { mb: lack.memory_mb }),
            (lack.disk_mb > 0).then_some(Shortfall::Disk { mb: lack.disk_mb }),
            is_crowded.then_some(Shortfall::Allocs),
        ];
        ports.chain(devices).chain(amounts.into_iter().flatten())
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
