//! The calls that a server makes to a node.

use std::collections::BTreeMap;

use drover_model::{AllocId, JobId, NodeId, Time, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{messages, methods};
use crate::Empty;

methods! {
    Status "FileSystem.List": ListFiles => Files;
    Status "FileSystem.Stat": StatFile => OneFile;
    Status "Allocations.Restart": Restart => Empty;
    Status "Allocations.Signal": Signal => Empty;
    Status "Allocations.Stats": GetAllocStats => OneAllocStats;
    Status "Allocations.Checks": GetChecks => Checks;
    Status "Allocations.GarbageCollect": Collect => Empty;
    Status "Allocations.GarbageCollectAll": CollectAll => Empty;
    Status "ClientStats.Stats": GetHostStats => OneHostStats;
    Status "NodeMeta.Read": ReadMeta => NodeMeta;
    Status "NodeMeta.Apply": ApplyMeta => NodeMeta;
}

messages! {
    ListFiles { #[serde(rename = "AllocID")] alloc_id: AllocId, path: String }

    Files { files: Vec<FileInfo> }

    StatFile { #[serde(rename = "AllocID")] alloc_id: AllocId, path: String }

    OneFile { info: FileInfo }

    FileInfo {
        name: String,
        is_dir: bool,
        size: u64,
        /// As in `drwxr-xr-x`.
        file_mode: String,
        mod_time: Time,
        content_type: String,
    }

    /// The arguments of a streaming call.
    StreamFile {
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        path: String,
        /// `start` or `end`: what `offset` counts from.
        origin: String,
        offset: i64,
        /// Zero means no limit.
        limit: i64,
        follow: bool,
        plain_text: bool,
    }

    /// The arguments of a streaming call.
    StreamLogs {
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        task: String,
        log_type: String,
        origin: String,
        offset: i64,
        follow: bool,
        plain_text: bool,
    }

    /// The arguments of a streaming call, which [`ExecInput`]s follow.
    Exec {
        #[serde(rename = "AllocID")] alloc_id: AllocId,
        #[serde(rename = "JobID")] job_id: JobId,
        task: String,
        #[serde(rename = "Cmd")] command: Vec<String>,
        /// One of the task's `action` blocks, in place of the command.
        action: String,
        tty: bool,
    }

    /// The arguments of a streaming call, which servers answer too.
    Monitor {
        #[serde(rename = "NodeID")] node_id: NodeId,
        /// A server's ID or name, or `leader`.
        #[serde(rename = "ServerID")] server: String,
        log_level: String,
        #[serde(rename = "LogJSON")] log_json: bool,
        log_include_location: bool,
        plain_text: bool,
    }

    ExecInput { stdin: Stdin, tty_size: Option<TtySize> }

    Stdin { data: ByteBuf, close: bool }

    TtySize { height: u16, width: u16 }

    Collect { #[serde(rename = "AllocID")] alloc_id: AllocId }

    CollectAll {}

    Restart { #[serde(rename = "AllocID")] alloc_id: AllocId, task_name: String, all_tasks: bool }

    Signal { #[serde(rename = "AllocID")] alloc_id: AllocId, task: String, signal: String }

    GetChecks { #[serde(rename = "AllocID")] alloc_id: AllocId }

    Checks { results: BTreeMap<String, CheckResult> }

    CheckResult {
        #[serde(rename = "ID")] id: String,
        /// `healthiness`, or `readiness` for a check that deployments ignore.
        mode: String,
        status: CheckStatus,
        status_code: u16,
        output: String,
        /// Unix seconds.
        timestamp: i64,
        /// The allocation's name.
        group: String,
        task: String,
        service: String,
        check: String,
    }

    GetAllocStats { #[serde(rename = "AllocID")] alloc_id: AllocId, task: String }

    OneAllocStats { stats: AllocStats }

    AllocStats { resource_usage: Usage, tasks: BTreeMap<String, TaskStats>, timestamp: Timestamp }

    TaskStats { resource_usage: Usage, timestamp: Timestamp }

    Usage { memory_stats: MemoryUsage, cpu_stats: CpuUsage }

    MemoryUsage { #[serde(rename = "RSS")] rss: u64, measured: Vec<String> }

    CpuUsage {
        system_mode: f64,
        user_mode: f64,
        /// 100 is one core.
        percent: f64,
        /// MHz.
        total_ticks: f64,
        measured: Vec<String>,
    }

    GetHostStats {}

    OneHostStats { host_stats: HostStats }

    HostStats {
        memory: HostMemory,
        #[serde(rename = "CPU")] cpu: Vec<HostCpu>,
        #[serde(rename = "CPUTicksConsumed")] cpu_ticks_consumed: f64,
        disk_stats: Vec<HostDisk>,
        alloc_dir_stats: HostDisk,
        /// Seconds.
        uptime: u64,
        timestamp: Timestamp,
    }

    HostMemory { total: u64, available: u64, used: u64, free: u64 }

    HostCpu {
        #[serde(rename = "CPU")] name: String,
        user: f64,
        system: f64,
        idle: f64,
        total_percent: f64,
        total_ticks: f64,
    }

    HostDisk {
        device: String,
        mountpoint: String,
        size: u64,
        used: u64,
        available: u64,
        used_percent: f64,
        inodes_used_percent: f64,
    }

    ReadMeta {}

    /// `None` removes a key.
    ApplyMeta { meta: BTreeMap<String, Option<String>> }

    NodeMeta {
        meta: BTreeMap<String, String>,
        dynamic: BTreeMap<String, Option<String>>,
        #[serde(rename = "Static")] configured: BTreeMap<String, String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    #[default]
    Pending,
    Success,
    Failure,
}

impl CheckStatus {
    /// Whether these checks all pass. `None` if none fails and one has yet to run, or there are none.
    pub fn all_pass(statuses: impl Iterator<Item = Self>) -> Option<bool> {
        let worst = statuses.max_by_key(|it| (*it == Self::Failure, *it == Self::Pending))?;
        (worst != Self::Pending).then_some(worst == Self::Success)
    }
}

impl Exec {
    pub const NAME: &str = "Allocations.Exec";
}

impl Monitor {
    pub const NAME: &str = "Agent.Monitor";
}

impl StreamFile {
    pub const NAME: &str = "FileSystem.Stream";
}

impl StreamLogs {
    pub const NAME: &str = "FileSystem.Logs";
}
