//! What allocations count for in a quota.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AllocatedResources, DeviceModel, QuotaName, TaskGroup, TaskMemory};

/// What a quota can limit. It prints as its key in a quota's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuotaResource {
    Cpu,
    Cores,
    Memory,
    /// Each task's `memory_max`, or else its `memory`.
    MemoryMax,
    /// The part of that which is beyond `memory`.
    Oversubscription,
    Device(Arc<str>),
    Variables,
    HostVolumes,
}

impl QuotaResource {
    /// The most that a number in a quota allows, if it sets a limit.
    pub fn bound(&self, number: i64) -> Option<i64> {
        (number != 0 || matches!(self, Self::Device(_))).then_some(number.max(0))
    }

    /// To follow a number.
    pub fn unit(&self) -> &'static str {
        match self {
            Self::Cpu => " MHz",
            Self::Cores | Self::Device(_) => "",
            _ => " MB",
        }
    }
}

impl fmt::Display for QuotaResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "cpu",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::MemoryMax | Self::Oversubscription => "memory_max",
            Self::Device(name) => return write!(f, "device {name}"),
            Self::Variables => "variables",
            Self::HostVolumes => "host_volumes",
        })
    }
}

/// By how much something would exceed a quota. Its text starts as Nomad's does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaExcess {
    pub quota: QuotaName,
    /// Empty if it is the whole region's limit.
    pub node_pool: String,
    pub resource: QuotaResource,
    /// With what is used already.
    pub needed: i64,
    pub limit: i64,
}

impl fmt::Display for QuotaExcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { quota, node_pool, resource, needed, limit } = self;
        let (over, unit) = (needed.saturating_sub(*limit), resource.unit());
        write!(f, "{resource} exhausted ({needed} needed > {limit} limit): ")?;
        write!(f, "{over}{unit} over quota {quota}")?;
        if node_pool.is_empty() { Ok(()) } else { write!(f, " in node pool {node_pool}") }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotaAmounts {
    cpu_mhz: i64,
    cores: i64,
    memory_mb: i64,
    memory_max_mb: i64,
    devices: BTreeMap<DeviceModel, i64>,
}

impl QuotaAmounts {
    pub fn of(resources: &AllocatedResources) -> Self {
        let peak = resources.peak();
        let mut amounts = Self {
            cpu_mhz: peak.cpu_mhz,
            cores: resources.cores().count() as i64,
            memory_mb: peak.memory_mb,
            memory_max_mb: resources.peak_with(hard_limit).memory_mb,
            devices: BTreeMap::new(),
        };
        resources.devices().for_each(|(model, _)| amounts.add_devices(model, 1));
        amounts
    }

    /// What an allocation of `group` takes at least, given its `resources` before a node is chosen.
    /// The node decides how fast its cores are, and the part of a device's name that is left open.
    pub fn at_least(group: &TaskGroup, resources: &AllocatedResources) -> Self {
        let mut amounts = Self::of(resources);
        for asked in group.tasks.iter().map(|task| &task.resources) {
            amounts.cores += i64::from(asked.cores);
            for request in &asked.devices {
                amounts.add_devices(&DeviceModel::named(&request.name), request.count.into());
            }
        }
        amounts
    }

    /// Adds `other` that many times. It wraps, so that taking it away again is exact on any input.
    pub fn add(&mut self, other: &Self, times: i64) {
        for (sum, part) in [
            (&mut self.cpu_mhz, other.cpu_mhz),
            (&mut self.cores, other.cores),
            (&mut self.memory_mb, other.memory_mb),
            (&mut self.memory_max_mb, other.memory_max_mb),
        ] {
            *sum = sum.wrapping_add(part.wrapping_mul(times));
        }
        for (model, count) in &other.devices {
            self.add_devices(model, count * times);
        }
    }

    fn add_devices(&mut self, model: &DeviceModel, count: i64) {
        match self.devices.get(model).unwrap_or(&0) + count {
            0 => self.devices.remove(model),
            sum => self.devices.insert(model.clone(), sum),
        };
    }

    pub fn get(&self, resource: &QuotaResource) -> i64 {
        match resource {
            QuotaResource::Cpu => self.cpu_mhz,
            QuotaResource::Cores => self.cores,
            QuotaResource::Memory => self.memory_mb,
            QuotaResource::MemoryMax => self.memory_max_mb,
            QuotaResource::Oversubscription => self.memory_max_mb.saturating_sub(self.memory_mb),
            QuotaResource::Device(name) => {
                self.devices.iter().filter(|(model, _)| model.has_name(name)).map(|it| it.1).sum()
            }
            QuotaResource::Variables | QuotaResource::HostVolumes => 0,
        }
    }
}

/// A task with no hard limit must not slip under a quota's.
fn hard_limit(memory: TaskMemory) -> i64 {
    if memory.max_mb < 0 { i32::MAX.into() } else { memory.mb.max(memory.max_mb) }
}

/// What some allocations take between them, in the region and in each node pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotaUse {
    region: QuotaAmounts,
    pools: BTreeMap<String, QuotaAmounts>,
    nothing: QuotaAmounts,
}

impl QuotaUse {
    pub fn add(&mut self, pool: &str, amounts: &QuotaAmounts, times: i64) {
        self.region.add(amounts, times);
        let sum = self.pools.entry(pool.to_owned()).or_default();
        sum.add(amounts, times);
        if *sum == self.nothing {
            self.pools.remove(pool);
        }
    }

    /// An empty name stands for the whole region.
    pub fn within(&self, pool: &str) -> &QuotaAmounts {
        if pool.is_empty() { &self.region } else { self.pools.get(pool).unwrap_or(&self.nothing) }
    }
}
