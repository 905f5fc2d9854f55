//! The resources that an allocation of a group would get on a node.

use std::fmt;

use drover_model::{
    AllocatedResources, Amounts, Network, Node, SchedulerConfig, SharedResources, Shortfall, Task,
    TaskCpu, TaskGroup, TaskMemory, TaskResources, Usage,
};

use crate::ports;
use crate::random::Random;

/// What a node has run out of. It prints as the dimension that Nomad reports.
pub enum Exhaustion {
    Shortfall(Shortfall),
    DynamicPorts,
}

impl fmt::Display for Exhaustion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shortfall(shortfall) => shortfall.fmt(f),
            Self::DynamicPorts => f.write_str("network: dynamic port selection failed"),
        }
    }
}

/// What each allocation of a group needs.
pub struct Ask<'a> {
    /// Its networks and ports are those of the node that was tried last.
    resources: AllocatedResources,
    networks: &'a [Network],
}

impl<'a> Ask<'a> {
    pub fn new(group: &'a TaskGroup, config: &SchedulerConfig) -> Self {
        let of_task = |task: &Task| {
            let asked = &task.resources;
            let max_mb =
                if config.memory_oversubscription_enabled { asked.memory_max_mb } else { 0 };
            TaskResources {
                cpu: TaskCpu { cpu_shares: asked.cpu_mhz },
                memory: TaskMemory { mb: asked.memory_mb, max_mb },
            }
        };
        let resources = AllocatedResources {
            tasks: group.tasks.iter().map(|task| (task.name.clone(), of_task(task))).collect(),
            task_lifecycles: (group.tasks.iter())
                .filter_map(|task| Some((task.name.clone(), task.lifecycle?)))
                .collect(),
            shared: SharedResources { disk_mb: group.ephemeral_disk.size_mb, ..Default::default() },
        };
        Self { resources, networks: &group.networks }
    }

    pub fn amounts(&self) -> Amounts {
        self.resources.peak()
    }

    /// The part of the resources that is particular to `node`, if the whole fits there.
    pub fn offer(
        &mut self,
        node: &Node,
        usage: &Usage,
        random: &mut Random,
    ) -> Result<SharedResources, Exhaustion> {
        let shared = &mut self.resources.shared;
        (shared.networks, shared.ports) =
            ports::assign(self.networks, node, usage, random).ok_or(Exhaustion::DynamicPorts)?;
        usage.fit(node, &self.resources).map_err(Exhaustion::Shortfall)?;
        Ok(self.resources.shared.clone())
    }

    pub fn accept(&self, offer: SharedResources) -> AllocatedResources {
        AllocatedResources { shared: offer, ..self.resources.clone() }
    }
}
