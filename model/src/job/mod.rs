//! Jobs, as stored and as sent to clients.
//!
//! Only what Drover interprets has a field. The rest stays in `extra`, and reaches the client as
//! it came.

mod disconnect;
mod dispatch;
mod periodic;
mod placement;
mod policy;
mod source;
mod task;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::disconnect::*;
pub use self::dispatch::*;
pub use self::periodic::*;
pub use self::placement::*;
pub use self::policy::*;
pub use self::source::*;
pub use self::task::*;
use crate::keyword::keywords;
use crate::{
    ALL_NODE_POOLS, DEFAULT_CLUSTER, Extra, GroupName, Index, JobId, JobKey, Namespace, Network,
    Node, Region, Span, Timestamp, UnknownKeyword, wildcard_match,
};

pub(crate) const PRIORITIES: RangeInclusive<i32> = 1..=100;
/// The most allocations that one job may ask for.
pub const MAX_JOB_COUNT: u64 = 50_000;
/// The `meta` key that says how a drain moves a group.
pub const MIGRATE_META: &str = "drover_migrate";

keywords! {
    MigrateOrder "meta.drover_migrate must be \"stop-first\" or \"start-first\"; not" {
        StopFirst = "stop-first",
        StartFirst = "start-first",
    }

    JobType "Invalid job type:" {
        Service = "service",
        Batch = "batch",
        System = "system",
        SysBatch = "sysbatch",
    }

    JobStatus "invalid job status" {
        Pending = "pending",
        Running = "running",
        Dead = "dead",
    }
}

impl JobType {
    /// Whether the job runs once on every node that suits it.
    pub fn on_every_node(self) -> bool {
        matches!(self, Self::System | Self::SysBatch)
    }

    /// Whether a task that exits cleanly is done for good.
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::SysBatch)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Job {
    #[serde(rename = "ID")]
    pub id: JobId,
    pub namespace: Namespace,
    pub region: Region,
    pub name: String,
    #[serde(rename = "Type")]
    pub kind: JobType,
    pub priority: i32,
    pub all_at_once: bool,
    /// Names, in which `*` stands for any text.
    pub datacenters: Vec<String>,
    pub node_pool: String,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
    pub task_groups: Vec<Arc<TaskGroup>>,
    pub meta: BTreeMap<String, String>,
    pub periodic: Option<Periodic>,
    /// A dispatched job keeps it.
    pub parameterized_job: Option<Parameterized>,
    /// The periodic or parameterized job that this one came of.
    #[serde(rename = "ParentID")]
    pub parent_id: JobId,
    pub dispatched: bool,
    pub dispatch_idempotency_token: String,
    #[serde(skip_serializing_if = "Payload::is_empty")]
    #[serde(serialize_with = "Payload::compress", deserialize_with = "Payload::decompress")]
    pub payload: Payload,
    pub stop: bool,
    /// Filled in when the job is read, like `modify_index`.
    pub status: JobStatus,
    pub version: u64,
    /// Its deployment succeeded, or an operator says so. An automatic revert goes to such a one.
    pub stable: bool,
    pub version_tag: Option<VersionTag>,
    pub submit_time: Timestamp,
    pub create_index: Index,
    pub modify_index: Index,
    /// The index that wrote this version. Unlike `version`, it is not reused after a purge.
    pub job_modify_index: Index,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Job {
    pub fn key(&self) -> JobKey {
        JobKey { namespace: self.namespace.clone(), id: self.id.clone() }
    }

    pub fn group(&self, name: &str) -> Option<&Arc<TaskGroup>> {
        self.task_groups.iter().find(|group| *group.name == *name)
    }

    /// The job as a node needs it for one group. Sent whole with each allocation, a job of many
    /// groups would cost their square.
    pub fn with_only(self: &Arc<Self>, group: &str) -> Arc<Self> {
        if self.task_groups.len() == 1 {
            return self.clone();
        }
        let task_groups = Vec::from_iter(self.group(group).cloned());
        Arc::new(Self { task_groups, ..Self::clone(self) })
    }

    pub fn is_tagged(&self, name: &str) -> bool {
        self.version_tag.as_ref().is_some_and(|tag| tag.name == name)
    }

    pub fn total_count(&self) -> u64 {
        self.task_groups.iter().map(|group| u64::from(group.count)).sum()
    }

    /// The group's `meta` overrides the job's.
    pub fn migrate_order(&self, group: &TaskGroup) -> Result<MigrateOrder, UnknownKeyword> {
        let word = group.meta.get(MIGRATE_META).or_else(|| self.meta.get(MIGRATE_META));
        word.map_or(Ok(MigrateOrder::default()), |word| word.parse())
    }

    /// Whether it is periodic or parameterized, and so runs only through its children.
    pub fn is_parent(&self) -> bool {
        self.periodic.is_some() || self.is_parameterized()
    }

    fn child(&self, id: JobId) -> Self {
        Self { name: id.to_string(), id, parent_id: self.id.clone(), ..self.clone() }
    }

    /// Whether the node is in the job's pool and in one of its datacenters.
    pub fn reaches(&self, node: &Node) -> bool {
        self.reaches_pool(&node.node_pool) && self.reaches_datacenter(&node.datacenter)
    }

    pub fn reaches_pool(&self, pool: &str) -> bool {
        self.node_pool == ALL_NODE_POOLS || self.node_pool == pool
    }

    pub fn reaches_datacenter(&self, datacenter: &str) -> bool {
        self.datacenters.iter().any(|pattern| wildcard_match(pattern, datacenter))
    }

    /// Whether the two differ only in what the server stamps on a version.
    pub fn same_spec(&self, other: &Self) -> bool {
        let restamped = Self {
            status: other.status,
            version: other.version,
            stable: other.stable,
            version_tag: other.version_tag.clone(),
            submit_time: other.submit_time,
            create_index: other.create_index,
            modify_index: other.modify_index,
            job_modify_index: other.job_modify_index,
            ..self.clone()
        };
        restamped == *other
    }
}

/// A name for a job version, which also keeps it from being forgotten.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VersionTag {
    pub name: String,
    pub description: String,
    pub tagged_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskGroup {
    pub name: GroupName,
    pub count: u32,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
    pub tasks: Vec<Task>,
    pub networks: Vec<Network>,
    pub services: Vec<Service>,
    pub volumes: BTreeMap<String, VolumeRequest>,
    pub ephemeral_disk: EphemeralDisk,
    pub restart_policy: RestartPolicy,
    pub reschedule_policy: Option<ReschedulePolicy>,
    pub update: Option<UpdateStrategy>,
    pub migrate: Option<MigrateStrategy>,
    pub disconnect: Option<Disconnect>,
    pub shutdown_delay: Option<Span>,
    pub meta: BTreeMap<String, String>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl TaskGroup {
    /// Its `consul` block, unless that holds only defaults.
    pub fn consul(&self) -> Option<&Extra> {
        let block = self.extra.get("Consul")?.as_object()?;
        block
            .iter()
            .any(|(field, value)| field != "Cluster" || value != DEFAULT_CLUSTER)
            .then_some(block)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct EphemeralDisk {
    #[serde(rename = "SizeMB")]
    pub size_mb: i64,
    pub sticky: bool,
    pub migrate: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VolumeRequest {
    #[serde(rename = "Type")]
    pub kind: String,
    pub source: String,
    pub read_only: bool,
    pub per_alloc: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

/// How many of a group's allocations are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GroupSummary {
    pub queued: u32,
    pub starting: u32,
    pub running: u32,
    pub complete: u32,
    pub failed: u32,
    pub lost: u32,
    pub unknown: u32,
}

/// How many of the jobs that a job has launched or dispatched are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ChildSummary {
    pub pending: u64,
    pub running: u64,
    pub dead: u64,
}
