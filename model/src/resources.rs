//! What a node offers, and what an allocation is given.

use serde::{Deserialize, Serialize};

use crate::{AllocatedDevices, DeviceGroup, Lifecycle, Network, Port, SharedMap};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeResources {
    pub cpu: NodeCpu,
    pub memory: Memory,
    pub disk: Disk,
    pub networks: Vec<Network>,
    pub node_networks: Vec<NodeNetwork>,
    pub min_dynamic_port: u16,
    pub max_dynamic_port: u16,
    pub processors: Processors,
    pub devices: Vec<DeviceGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeCpu {
    /// MHz.
    pub cpu_shares: i64,
    pub total_cpu_cores: u16,
    pub reservable_cpu_cores: Vec<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Processors {
    pub topology: Option<Topology>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Topology {
    pub cores: Vec<Core>,
    pub override_total_compute: u64,
    pub override_withold_compute: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Core {
    #[serde(rename = "ID")]
    pub id: u16,
    #[serde(rename = "NodeID")]
    pub numa_node: u8,
    #[serde(rename = "SocketID")]
    pub socket: u8,
    pub grade: bool,
    pub disable: bool,
    pub base_speed: u64,
    pub max_speed: u64,
    pub guess_speed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    #[serde(rename = "MemoryMB")]
    pub mb: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disk {
    #[serde(rename = "DiskMB")]
    pub mb: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeNetwork {
    pub mode: String,
    pub device: String,
    pub mac_address: String,
    pub speed: i64,
    pub addresses: Vec<NodeAddress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct NodeAddress {
    pub address: String,
    /// The host network that this address belongs to.
    pub alias: String,
    pub family: String,
    pub gateway: String,
    /// Ports and ranges, as in `22,8000-8100`.
    pub reserved_ports: String,
}

/// What a node keeps for itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReservedResources {
    pub cpu: ReservedCpu,
    pub memory: Memory,
    pub disk: Disk,
    pub networks: ReservedNetworks,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReservedCpu {
    pub cpu_shares: i64,
    pub reserved_cpu_cores: Vec<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReservedNetworks {
    /// Ports and ranges, as in `22,8000-8100`.
    pub reserved_host_ports: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AllocatedResources {
    pub tasks: SharedMap<TaskResources>,
    /// Has an entry for each task with a `lifecycle` block.
    pub task_lifecycles: SharedMap<Lifecycle>,
    pub shared: SharedResources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskResources {
    pub cpu: TaskCpu,
    pub memory: TaskMemory,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<AllocatedDevices>,
    /// Holds the ports that the task itself asks for. They are not among the shared ones, where a
    /// stock client would take them for the group's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub networks: Vec<Network>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskCpu {
    pub cpu_shares: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reserved_cores: Vec<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskMemory {
    #[serde(rename = "MemoryMB")]
    pub mb: i64,
    #[serde(rename = "MemoryMaxMB")]
    pub max_mb: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct SharedResources {
    #[serde(rename = "DiskMB")]
    pub disk_mb: i64,
    pub networks: Vec<Network>,
    pub ports: Vec<AllocatedPort>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AllocatedPort {
    pub label: String,
    pub value: u16,
    pub to: i32,
    #[serde(rename = "HostIP")]
    pub host_ip: String,
    pub ignore_collision: bool,
}

impl AllocatedPort {
    pub fn new(asked: &Port, ip: &str, value: u16) -> Self {
        Self {
            label: asked.label.clone(),
            value,
            to: if asked.to == -1 { value.into() } else { asked.to },
            host_ip: ip.to_owned(),
            ignore_collision: asked.ignore_collision,
        }
    }
}
