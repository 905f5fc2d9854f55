//! A quota as operators write it. Its use is reported in the same shape.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;

use super::{QuotaAmounts, QuotaResource, QuotaUse};
use crate::{ALL_NODE_POOLS, Index, NodePool, QuotaName, Region, check_name_and_description};

/// Of regions in a quota, and of devices and node pools in a limit.
const MAX_ENTRIES: usize = 64;
const MAX_NAME_BYTES: usize = 512;
/// The bytes in what a quota calls a megabyte.
const MIB: i128 = 1 << 20;

/// A quota as a region stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub spec: QuotaSpec,
    /// The region that stores it. Commands are applied without the server's configuration.
    pub region: Region,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct QuotaSpec {
    pub name: QuotaName,
    pub description: String,
    pub limits: Vec<QuotaLimit>,
    pub create_index: Index,
    pub modify_index: Index,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct QuotaLimit {
    pub region: Region,
    pub region_limit: QuotaResources,
    /// The older place for `storage.variables_mb`, where the stock CLI still looks.
    pub variables_limit: i64,
    /// Base64. It pairs the limit with its use.
    #[serde(deserialize_with = "text_or_nothing")]
    pub hash: String,
}

/// Nomad's snapshots have raw bytes there. The hash is worked out afresh as a quota is admitted.
fn text_or_nothing<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(String::from_utf8(ByteBuf::deserialize(from)?.into_vec()).unwrap_or_default())
}

/// As a limit, zero allows any amount and a negative number none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct QuotaResources {
    /// Set in the entries of `node_pools`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node_pool: String,
    #[serde(rename = "CPU")]
    pub cpu_mhz: i64,
    pub cores: i64,
    #[serde(rename = "MemoryMB")]
    pub memory_mb: i64,
    #[serde(rename = "MemoryMaxMB")]
    pub memory_max_mb: i64,
    pub devices: Vec<QuotaDevice>,
    pub storage: QuotaStorage,
    /// Further limits, each on what runs in one pool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_pools: Vec<QuotaResources>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct QuotaDevice {
    /// As in a job's `device` block.
    pub name: Arc<str>,
    /// Here zero allows none.
    pub count: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaStorage {
    #[serde(rename = "VariablesMB")]
    pub variables_mb: i64,
    #[serde(rename = "HostVolumesMB")]
    pub host_volumes_mb: i64,
}

/// What a quota's namespaces use in one region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct QuotaUsage {
    pub name: QuotaName,
    /// By the hash of the region's limit. Empty if it has none.
    pub used: BTreeMap<String, QuotaLimit>,
    pub create_index: Index,
    pub modify_index: Index,
}

/// One resource's use beside its limit.
pub struct QuotaLine<'a> {
    /// Empty for the whole region.
    pub node_pool: &'a str,
    pub resource: QuotaResource,
    pub used: i64,
    pub limit: Option<i64>,
}

impl Quota {
    /// The limit that is in force here.
    pub fn limit(&self) -> Option<&QuotaLimit> {
        self.spec.limits.iter().find(|limit| limit.region == self.region)
    }
}

impl QuotaSpec {
    /// Checks a quota that a caller sent, and fills in what follows from it.
    pub fn admit(&mut self) -> Result<(), String> {
        check_name_and_description("quota", &self.name, &self.description)?;
        check_entries("region", self.limits.iter().map(|limit| &*limit.region))?;
        for QuotaLimit { region, region_limit, variables_limit, hash } in &mut self.limits {
            region_limit
                .check()
                .map_err(|why| format!("limit for region {:?}: {why}", &**region))?;
            let storage = &mut region_limit.storage;
            if storage.variables_mb == 0 {
                storage.variables_mb = *variables_limit;
            }
            *variables_limit = storage.variables_mb;
            let text = serde_json::json!([region, region_limit]).to_string();
            let digest = blake2b_simd::Params::new().hash_length(32).hash(text.as_bytes());
            *hash = BASE64_STANDARD.encode(digest.as_bytes());
        }
        Ok(())
    }
}

fn check_entries<'a>(kind: &str, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in names {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(format!("each {kind} needs a name of 1 to {MAX_NAME_BYTES} bytes"));
        } else if !seen.insert(name) {
            return Err(format!("{kind} {name:?} is limited twice"));
        } else if seen.len() > MAX_ENTRIES {
            return Err(format!("at most {MAX_ENTRIES} {kind}s can be limited"));
        }
    }
    Ok(())
}

impl QuotaLimit {
    /// The same limit with the amounts that are used in place of those that are allowed.
    pub fn filled_with(&self, allocs: &QuotaUse, storage: QuotaStorage) -> Self {
        let fill = |limit: &QuotaResources| limit.filled_with(allocs.within(&limit.node_pool));
        let node_pools = self.region_limit.node_pools.iter().map(fill).collect();
        Self {
            region: self.region.clone(),
            region_limit: QuotaResources { storage, node_pools, ..fill(&self.region_limit) },
            variables_limit: storage.variables_mb,
            hash: self.hash.clone(),
        }
    }

    /// The limit on the whole region, and then each pool's.
    pub fn scopes(&self) -> impl Iterator<Item = &QuotaResources> {
        std::iter::once(&self.region_limit).chain(&self.region_limit.node_pools)
    }

    /// `used` is this limit, filled with its use.
    pub fn lines<'a>(&'a self, used: &'a Self) -> impl Iterator<Item = QuotaLine<'a>> {
        self.scopes().zip(used.scopes()).flat_map(|(limit, used)| {
            limit.numbers().zip(used.numbers()).map(|((resource, number), (_, used))| {
                let (node_pool, limit) = (&*limit.node_pool, resource.bound(number));
                QuotaLine { node_pool, resource, used, limit }
            })
        })
    }
}

impl QuotaResources {
    fn check(&self) -> Result<(), String> {
        if !self.node_pool.is_empty() {
            return Err("a node pool's limit belongs in NodePools".to_owned());
        }
        check_entries("node pool", self.node_pools.iter().map(|pool| &*pool.node_pool))?;
        for Self { node_pool: name, storage, node_pools, .. } in &self.node_pools {
            NodePool::check_name(name)?;
            if name == ALL_NODE_POOLS {
                return Err(format!("no node is in node pool {name:?}; limit the region instead"));
            } else if *storage != QuotaStorage::default() || !node_pools.is_empty() {
                return Err(format!("node pool {name:?} can limit only CPU, memory and devices"));
            }
        }
        (std::iter::once(self).chain(&self.node_pools))
            .try_for_each(|it| check_entries("device", it.devices.iter().map(|it| &*it.name)))
    }

    fn numbers(&self) -> impl Iterator<Item = (QuotaResource, i64)> {
        use QuotaResource::*;
        let amounts = [
            (Cpu, self.cpu_mhz),
            (Cores, self.cores),
            (Memory, self.memory_mb),
            (MemoryMax, self.memory_max_mb),
        ];
        let devices = self.devices.iter().map(|it| (Device(it.name.clone()), i64::from(it.count)));
        let QuotaStorage { variables_mb, host_volumes_mb } = self.storage;
        let storage = [(Variables, variables_mb), (HostVolumes, host_volumes_mb)];
        let is_region = self.node_pool.is_empty();
        amounts.into_iter().chain(devices).chain(storage.into_iter().filter(move |_| is_region))
    }

    /// Each resource that is limited, with the most that is allowed.
    pub fn bounds(&self) -> impl Iterator<Item = (QuotaResource, i64)> {
        self.numbers().filter_map(|(resource, number)| match resource {
            // Every task has a hard limit, so "none" can only mean none beyond its `memory`.
            QuotaResource::MemoryMax if number < 0 => Some((QuotaResource::Oversubscription, 0)),
            _ => resource.bound(number).map(|most| (resource, most)),
        })
    }

    fn filled_with(&self, used: &QuotaAmounts) -> Self {
        let count = |QuotaDevice { name, .. }: &QuotaDevice| {
            let count = used.get(&QuotaResource::Device(name.clone()));
            QuotaDevice { name: name.clone(), count: count.try_into().unwrap_or(u32::MAX) }
        };
        Self {
            node_pool: self.node_pool.clone(),
            cpu_mhz: used.get(&QuotaResource::Cpu),
            cores: used.get(&QuotaResource::Cores),
            memory_mb: used.get(&QuotaResource::Memory),
            memory_max_mb: used.get(&QuotaResource::MemoryMax),
            devices: self.devices.iter().map(count).collect(),
            ..Self::default()
        }
    }
}

impl QuotaStorage {
    /// Rounded up, so that it is over a limit exactly if the bytes are.
    pub fn megabytes(bytes: i128) -> i64 {
        ((bytes + MIB - 1) / MIB).try_into().unwrap_or(i64::MAX)
    }
}
