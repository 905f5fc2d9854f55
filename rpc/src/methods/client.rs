//! The calls that a server makes to a node.

use std::collections::BTreeMap;

use drover_model::{AllocId, Extra, Time, Timestamp};

use super::{messages, methods};
use crate::Empty;

methods! {
    Status "FileSystem.List": ListFiles => Files;
    Status "FileSystem.Stat": StatFile => OneFile;
    Status "Allocations.Restart": Restart => Empty;
    Status "Allocations.Signal": Signal => Empty;
    Status "Allocations.Stats": GetAllocStats => OneAllocStats;
    Status "Allocations.Checks": GetChecks => Checks;
    Status "ClientStats.Stats": GetHostStats => OneHostStats;
    Status "NodeMeta.Read": ReadMeta => NodeMeta;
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

    Restart { #[serde(rename = "AllocID")] alloc_id: AllocId, task_name: String, all_tasks: bool }

    Signal { #[serde(rename = "AllocID")] alloc_id: AllocId, task: String, signal: String }

    GetChecks { #[serde(rename = "AllocID")] alloc_id: AllocId }

    Checks { results: BTreeMap<String, Extra> }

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

    NodeMeta {
        meta: BTreeMap<String, String>,
        dynamic: BTreeMap<String, String>,
        #[serde(rename = "Static")] configured: BTreeMap<String, String>,
    }
}

impl StreamFile {
    pub const NAME: &str = "FileSystem.Stream";
}

impl StreamLogs {
    pub const NAME: &str = "FileSystem.Logs";
}
