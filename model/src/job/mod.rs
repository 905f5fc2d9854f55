//! Jobs, as stored and as sent to clients.
//!
//! Each block is declared once, with the macros of [`crate::schema`]. The order of its fields is that
//! of the stored bytes.

mod checked_services;
pub mod connect;
mod cron;
mod disconnect;
mod dispatch;
mod files;
mod group;
mod identity;
mod network;
mod options;
mod order;
mod periodic;
mod placement;
mod policy;
mod service;
mod source;
mod task;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::checked_services::*;
pub(crate) use self::cron::*;
pub use self::disconnect::*;
pub use self::dispatch::*;
pub use self::files::*;
pub use self::group::*;
pub use self::identity::*;
pub use self::network::*;
pub use self::options::*;
pub use self::order::*;
pub use self::periodic::*;
pub use self::placement::*;
pub use self::policy::*;
pub use self::service::*;
pub use self::source::*;
pub use self::task::*;
use crate::keyword::keywords;
use crate::schema::Preset::{Number, Word, Words};
use crate::schema::{FieldType, blocks, closed_blocks};
use crate::{
    ALL_NODE_POOLS, DEFAULT_NODE_POOL, Index, JobId, JobKey, Namespace, Node, Region, Timestamp,
    UnknownKeyword, wildcard_match,
};

pub(crate) const PRIORITIES: RangeInclusive<i32> = 1..=100;
/// The most allocations that one job may ask for.
pub const MAX_JOB_COUNT: u64 = 50_000;
/// The most that a sysbatch group may ask for on each node.
pub const MAX_SYSBATCH_COUNT: u32 = 100;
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

blocks! {
    pub struct Job {
        id: JobId as "ID", hcl("id"), null, always, no_diff;
        namespace: Namespace as "Namespace", hcl("namespace"), null, always;
        region: Region as "Region", hcl("region"), null, always;
        name: String as "Name", hcl("name"), null, always, bounded;
        kind: JobType as "Type", hcl("type"), null, always;
        priority: i32 as "Priority", hcl("priority"), null, always, or(Number(50));
        all_at_once: bool as "AllAtOnce", hcl("all_at_once"), null, always;
        /// Names, in which `*` stands for any text.
        datacenters: Vec<String> as "Datacenters", hcl("datacenters"), always, or(Words(&["*"]));
        node_pool: String as "NodePool", hcl("node_pool"), null, always, bounded,
            or(Word(DEFAULT_NODE_POOL));
        constraints: Vec<Constraint> as "Constraints", hcl("constraint"), always, item("Constraint");
        affinities: Vec<Affinity> as "Affinities", hcl("affinity"), always, item("Affinity");
        spreads: Vec<Spread> as "Spreads", hcl("spread"), always, item("Spread");
        task_groups: Vec<Arc<TaskGroup>> as "TaskGroups", hcl("group"), always, no_diff;
        meta: BTreeMap<String, String> as "Meta", hcl("meta"), always;
        periodic: Option<Periodic> as "Periodic", hcl("periodic"), always;
        /// A dispatched job keeps it.
        parameterized_job: Option<Parameterized> as "ParameterizedJob", hcl("parameterized"), always;
        /// The periodic or parameterized job that launched or dispatched this one.
        parent_id: JobId as "ParentID", api, null, always, dropped;
        dispatched: bool as "Dispatched", api, always, dropped;
        dispatch_idempotency_token: String as "DispatchIdempotencyToken", api, null, always, dropped;
        payload: JobPayload as "Payload", api, null, no_diff;
        stop: bool as "Stop", api, null, always;
        /// Filled in when the job is read, like `modify_index`.
        status: JobStatus as "Status", api, always, stamped;
        version: u64 as "Version", api, always, stamped;
        /// Its deployment succeeded, or an operator says so. An automatic revert goes to such a one.
        stable: bool as "Stable", api, null, always, dropped, no_diff;
        version_tag: Option<VersionTag> as "VersionTag", api, always, dropped, no_diff;
        submit_time: Timestamp as "SubmitTime", api, always, stamped;
        create_index: Index as "CreateIndex", api, always, stamped;
        modify_index: Index as "ModifyIndex", api, always, stamped;
        /// The index that wrote this version. Unlike `version`, it is not reused after a purge.
        job_modify_index: Index as "JobModifyIndex", api, always, stamped;
        consul_namespace: String as "ConsulNamespace", api, null;
        multiregion: Option<Box<Multiregion>> as "Multiregion", hcl("multiregion");
        /// Never stored. Replies have it, since the stock CLI cannot do without.
        status_description: Option<String> as "StatusDescription", api, dropped;
        ui: Option<Box<JobUi>> as "UI", hcl("ui");
        update: Option<JobUpdate> as "Update", hcl("update"), kind(UpdateStrategy::KIND), no_diff;
        vault_namespace: String as "VaultNamespace", api, null;
        /// The submitter's own token. Admitting the job removes it.
        vault_token: Option<String> as "VaultToken", dropped;
    } input {
        ReschedulePolicy as "Reschedule", hcl("reschedule");
        MigrateStrategy as "Migrate", hcl("migrate");
        String as "Label", label, shorthand;
        Vec<Task> as "Tasks", hcl("task"), shorthand;
        TaskVault as "Vault", hcl("vault"), shorthand;
        Vec<TaskSecret> as "Secrets", hcl("secret"), shorthand;
        String as "NomadTokenID", api, null, dropped;
        String as "ConsulToken", dropped;
    }

    pub struct JobUi {
        description: String as "Description", hcl("description");
        links: Vec<JobUiLink> as "Links", hcl("link"), item("Link");
    }

    pub struct JobUiLink {
        label: String as "Label", hcl("label");
        url: String as "Url", hcl("url"), api_name("URL");
    }

    pub struct Multiregion {
        regions: Vec<MultiregionRegion> as "Regions", hcl("region");
        strategy: Option<MultiregionStrategy> as "Strategy", hcl("strategy");
    }

    pub struct MultiregionStrategy {
        max_parallel: Option<i64> as "MaxParallel", hcl("max_parallel");
        on_failure: Option<String> as "OnFailure", hcl("on_failure");
    }

    pub struct MultiregionRegion {
        count: Option<i64> as "Count", hcl("count");
        datacenters: Vec<String> as "Datacenters", hcl("datacenters");
        meta: BTreeMap<String, String> as "Meta", hcl("meta");
        name: String as "Name", label;
        node_pool: String as "NodePool", hcl("node_pool");
    }
}

closed_blocks! {
    /// A name for a job version, which also keeps it from being collected.
    pub struct VersionTag {
        name: String as "Name";
        description: String as "Description";
        tagged_time: Timestamp as "TaggedTime";
    }
}

impl Job {
    /// Whether giving a group this count starts work. Any new version runs a batch job again.
    pub fn scaling_starts_work(&self, previous: u32, count: u32) -> bool {
        count > previous || (count > 0 && self.kind.runs_to_completion())
    }

    /// The name of `vault_token` in a request.
    pub const VAULT_TOKEN: &str = "VaultToken";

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
