//! The resources that an allocation of a group would get on a node.

use drover_model::{
    AllocatedResources, Amounts, Node, SchedulerConfig, SharedMap, SharedResources, Shortfall,
    Task, TaskCpu, TaskGroup, TaskMemory, TaskResources, Usage,
};

use crate::devices::DeviceMatcher;
use crate::ports;
use crate::random::Random;

/// What each allocation of a group needs.
pub struct Ask<'a> {
    group: &'a TaskGroup,
    /// Its ports, cores and devices are those of the node that was tried last.
    resources: AllocatedResources,
    devices: DeviceMatcher<'a>,
    cores: usize,
    device_score: Option<f64>,
}

/// The part of an allocation's resources that is particular to one node.
#[derive(Clone)]
pub struct Offer {
    shared: SharedResources,
    /// Only for a group whose tasks have cores, devices or ports.
    tasks: Option<SharedMap<TaskResources>>,
    pub amounts: Amounts,
    /// How well the devices meet their affinities.
    pub device_score: Option<f64>,
}

impl<'a> Ask<'a> {
    pub fn new(group: &'a TaskGroup, config: &SchedulerConfig) -> Self {
        let of_task = |task: &Task| {
            let asked = &task.resources;
            let max_mb =
                if config.memory_oversubscription_enabled { asked.memory_max_mb } else { 0 };
            // A client takes the secrets directory off `memory` only. It is added to both limits.
            let [mb, max_mb] = [asked.memory_mb, max_mb]
                .map(|mb| if mb > 0 { mb.saturating_add(asked.secrets_mb.max(0)) } else { mb });
            TaskResources {
                cpu: TaskCpu { cpu_shares: asked.cpu_mhz, reserved_cores: Vec::new() },
                memory: TaskMemory { mb, max_mb },
                ..TaskResources::default()
            }
        };
        let resources = AllocatedResources {
            tasks: group.tasks.iter().map(|task| (task.name.clone(), of_task(task))).collect(),
            task_lifecycles: (group.tasks.iter())
                .filter_map(|task| Some((task.name.clone(), task.lifecycle?)))
                .collect(),
            shared: SharedResources { disk_mb: group.ephemeral_disk.size_mb, ..Default::default() },
        };
        let cores = group.tasks.iter().map(|task| usize::from(task.resources.cores)).sum();
        Self { group, resources, devices: DeviceMatcher::new(group), cores, device_score: None }
    }

    /// Until a node is tried, they have no ports, cores or devices.
    pub fn resources(&self) -> &AllocatedResources {
        &self.resources
    }

    pub fn offer(
        &mut self,
        node: &Node,
        usage: &Usage,
        random: &mut Random,
    ) -> Result<Offer, Shortfall> {
        if let Some(shortfall) = self.shortfalls(node, usage, random).next() {
            return Err(shortfall);
        }
        let has_ports = self.resources.tasks.values().any(|task| !task.networks.is_empty());
        let varies = self.cores > 0 || !self.devices.is_empty() || has_ports;
        Ok(Offer {
            shared: self.resources.shared.clone(),
            tasks: varies.then(|| self.resources.tasks.clone()),
            amounts: self.resources.peak(),
            device_score: self.device_score,
        })
    }

    pub fn accept(&self, offer: Offer) -> AllocatedResources {
        AllocatedResources {
            shared: offer.shared,
            tasks: offer.tasks.unwrap_or_else(|| self.resources.tasks.clone()),
            task_lifecycles: self.resources.task_lifecycles.clone(),
        }
    }

    /// Everything that the node lacks for one allocation.
    pub fn shortfalls<'s>(
        &'s mut self,
        node: &'s Node,
        usage: &'s Usage,
        random: &mut Random,
    ) -> impl Iterator<Item = Shortfall> + use<'s> {
        let picked = [
            self.pick_ports(node, usage, random),
            self.pick_devices(node, usage),
            self.pick_cores(node, usage),
        ];
        picked.into_iter().filter_map(Result::err).chain(usage.shortfalls(node, &self.resources))
    }

    fn pick_ports(
        &mut self,
        node: &Node,
        usage: &Usage,
        random: &mut Random,
    ) -> Result<(), Shortfall> {
        let shared = &mut self.resources.shared;
        shared.ports.clear();
        let assigned = ports::assign(self.group, node, usage, random, &mut shared.ports)
            .ok_or(Shortfall::DynamicPorts)?;
        shared.networks = assigned.of_group;
        for (task, network) in assigned.of_tasks {
            if let Some(given) = self.resources.tasks.get_mut(task) {
                given.networks = vec![network];
            }
        }
        Ok(())
    }

    fn pick_devices(&mut self, node: &Node, usage: &Usage) -> Result<(), Shortfall> {
        if self.devices.is_empty() {
            return Ok(());
        }
        self.resources.tasks.values_mut().for_each(|task| task.devices.clear());
        let assigned = (self.devices.assign(node, usage))
            .map_err(|lack| Shortfall::Devices { name: lack.name.to_owned(), count: lack.count })?;
        self.device_score = assigned.score;
        for (task, devices) in assigned.devices {
            if let Some(given) = self.resources.tasks.get_mut(task) {
                given.devices.push(devices);
            }
        }
        Ok(())
    }

    /// A task with cores is charged their speed.
    fn pick_cores(&mut self, node: &Node, usage: &Usage) -> Result<(), Shortfall> {
        if self.cores == 0 {
            return Ok(());
        }
        let mut free = node.reservable_cores();
        free.retain(|(core, _)| usage.core_is_free(*core));
        let lacking = self.cores.saturating_sub(free.len());
        let mut free = free.into_iter();
        for task in self.group.tasks.iter().filter(|task| task.resources.cores > 0) {
            let (reserved_cores, speeds): (_, Vec<_>) =
                free.by_ref().take(task.resources.cores.into()).unzip();
            let cpu_shares = speeds.into_iter().fold(0, i64::saturating_add);
            if let Some(given) = self.resources.tasks.get_mut(&task.name) {
                given.cpu = TaskCpu { cpu_shares, reserved_cores };
            }
        }
        if lacking == 0 { Ok(()) } else { Err(Shortfall::Cores { count: lacking }) }
    }
}
