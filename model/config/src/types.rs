//! The settings that Drover honours. Fields are named as the keys, and defaults are Nomad's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use drover_model::{PreemptionConfig, Region, SchedulerAlgorithm, TlsSettings};

use super::join::redacted;
use super::{AclConfig, AuditConfig, Enforcement};

#[derive(Clone, Debug, PartialEq)]
pub struct AgentConfig {
    pub region: Region,
    pub datacenter: String,
    /// `None` stands for the host name.
    pub name: Option<String>,
    pub data_dir: Option<PathBuf>,
    /// An IP address or a host name.
    pub bind_addr: String,
    /// Where to listen, in place of `bind_addr`. `http` may list several, with spaces between.
    pub addresses: Addresses,
    /// Where others reach this agent. Each may have a port.
    pub advertise: Addresses,
    pub ports: Ports,
    pub log_level: LogLevel,
    pub log_json: bool,
    pub leave_on_interrupt: bool,
    pub leave_on_terminate: bool,
    pub tls: TlsSettings,
    pub limits: super::LimitsConfig,
    pub ui: UiConfig,
    pub dns: super::DnsConfig,
    pub server: ServerConfig,
    pub autopilot: Autopilot,
    pub keyring: super::KeyringConfig,
    pub vault: super::VaultConfig,
    pub consul: super::ConsulConfig,
    pub client: ClientConfig,
    pub acl: AclConfig,
    pub audit: AuditConfig,
    pub telemetry: super::TelemetryConfig,
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            region: "global".into(),
            datacenter: "dc1".to_owned(),
            name: None,
            data_dir: None,
            bind_addr: "0.0.0.0".to_owned(),
            addresses: Addresses::default(),
            advertise: Addresses::default(),
            ports: Ports::default(),
            log_level: LogLevel::default(),
            log_json: false,
            leave_on_interrupt: false,
            leave_on_terminate: false,
            tls: TlsSettings::default(),
            limits: Default::default(),
            ui: UiConfig::default(),
            dns: Default::default(),
            server: ServerConfig::default(),
            autopilot: Autopilot::default(),
            keyring: Default::default(),
            vault: Default::default(),
            consul: Default::default(),
            client: ClientConfig::default(),
            acl: AclConfig::default(),
            audit: AuditConfig::default(),
            telemetry: Default::default(),
        }
    }
}

impl AgentConfig {
    /// A server and a client in one process, on loopback. The caller supplies `data_dir`.
    pub fn dev() -> Self {
        let loopback = if cfg!(target_os = "linux") { "lo" } else { "lo0" };
        Self {
            bind_addr: "127.0.0.1".to_owned(),
            // Its own worker has no introduction token, which deserves no warning.
            acl: AclConfig { enforcement: Enforcement::None, ..Default::default() },
            server: ServerConfig { enabled: true, bootstrap_expect: 1, ..Default::default() },
            client: ClientConfig {
                enabled: true,
                network_interface: Some(loopback.to_owned()),
                raw_exec_enabled: true,
                containers: crate::ContainersConfig { enabled: true, ..Default::default() },
                gc_disk_usage_threshold: 99,
                gc_inode_usage_threshold: 99,
                ..Default::default()
            },
            ..Default::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Addresses {
    pub http: Option<String>,
    pub rpc: Option<String>,
    pub serf: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UiConfig {
    pub enabled: bool,
    /// Whether the stock CLI prints links to the page.
    pub show_cli_hints: bool,
    /// The names under which a page on plain HTTP may change things without a token.
    pub allowed_hosts: Vec<String>,
}

impl Default for UiConfig {
    fn default() -> Self {
        Self { enabled: true, show_cli_hints: true, allowed_hosts: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    pub http: u16,
    pub rpc: u16,
    pub serf: u16,
}

impl Default for Ports {
    fn default() -> Self {
        Self { http: 4646, rpc: 4647, serf: 4648 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    Trace,
    Debug,
    #[default]
    Info,
    Warn,
    Error,
    Off,
}

impl FromStr for LogLevel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "trace" => Ok(Self::Trace),
            "debug" => Ok(Self::Debug),
            "info" => Ok(Self::Info),
            "warn" => Ok(Self::Warn),
            "error" => Ok(Self::Error),
            "off" => Ok(Self::Off),
            _ => Err(format!("must be trace, debug, info, warn, error or off, not {text:?}")),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct ServerConfig {
    pub enabled: bool,
    /// How many servers are needed to bootstrap the cluster. With 0, this server only joins one.
    pub bootstrap_expect: usize,
    /// The gossip key, in base64.
    pub encrypt: Option<String>,
    /// The ports that may listen beyond loopback without protection.
    pub allow_open_ports: BTreeSet<super::Port>,
    /// `None` stands for one per core.
    pub num_schedulers: Option<usize>,
    pub server_join: ServerJoin,
    pub min_heartbeat_ttl: Duration,
    pub heartbeat_grace: Duration,
    pub max_heartbeats_per_second: f64,
    /// How long a new leader waits for each node. `None` leaves the choice to the server.
    pub failover_heartbeat_ttl: Option<Duration>,
    pub node_gc_threshold: Duration,
    pub job_gc_interval: Duration,
    pub job_gc_threshold: Duration,
    /// In bytes. A larger job file is not kept, and with 0 none is.
    pub job_max_source_size: usize,
    pub eval_gc_threshold: Duration,
    pub batch_eval_gc_threshold: Duration,
    pub raft_snapshot_threshold: u64,
    pub raft_trailing_logs: u64,
    /// How many indexes back an event stream starts if it names none.
    pub event_buffer_size: u64,
    /// The disk that the event journal may take. With more, a reader may stay away for longer.
    pub event_journal_mb: u32,
    /// What the history of finished allocations may hold, before compression. Snapshots carry it.
    pub history_mb: u32,
    pub history_max_age: Duration,
    /// How much of a failed task's standard error the history keeps. With 0, none leaves its node.
    pub history_stderr_kb: u32,
    pub default_scheduler_config: SchedulerDefaults,
    pub heartbeat_brake: HeartbeatBrake,
    pub snapshots: super::SnapshotSchedule,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            bootstrap_expect: 0,
            encrypt: None,
            allow_open_ports: BTreeSet::new(),
            num_schedulers: None,
            server_join: ServerJoin::default(),
            min_heartbeat_ttl: Duration::from_secs(10),
            heartbeat_grace: Duration::from_secs(10),
            // Nomad's 50 would stretch the TTL to minutes in a large cluster.
            max_heartbeats_per_second: 1000.0,
            failover_heartbeat_ttl: None,
            node_gc_threshold: Duration::from_hours(24),
            job_gc_interval: Duration::from_mins(5),
            job_gc_threshold: Duration::from_hours(4),
            job_max_source_size: 1_000_000,
            eval_gc_threshold: Duration::from_hours(1),
            batch_eval_gc_threshold: Duration::from_hours(24),
            raft_snapshot_threshold: 8192,
            raft_trailing_logs: 10_240,
            event_buffer_size: 100,
            event_journal_mb: 128,
            history_mb: 256,
            history_max_age: Duration::from_hours(30 * 24),
            history_stderr_kb: 4,
            default_scheduler_config: SchedulerDefaults::default(),
            heartbeat_brake: HeartbeatBrake::default(),
            snapshots: super::SnapshotSchedule::default(),
        }
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("enabled", &self.enabled)
            .field("bootstrap_expect", &self.bootstrap_expect)
            .field("encrypt", &self.encrypt.as_ref().map(|_| "<hidden>"))
            .field("allow_open_ports", &self.allow_open_ports)
            .field("num_schedulers", &self.num_schedulers)
            .field("server_join", &self.server_join)
            .field("min_heartbeat_ttl", &self.min_heartbeat_ttl)
            .field("heartbeat_grace", &self.heartbeat_grace)
            .field("max_heartbeats_per_second", &self.max_heartbeats_per_second)
            .field("failover_heartbeat_ttl", &self.failover_heartbeat_ttl)
            .field("node_gc_threshold", &self.node_gc_threshold)
            .field("job_gc_interval", &self.job_gc_interval)
            .field("job_max_source_size", &self.job_max_source_size)
            .field("job_gc_threshold", &self.job_gc_threshold)
            .field("eval_gc_threshold", &self.eval_gc_threshold)
            .field("batch_eval_gc_threshold", &self.batch_eval_gc_threshold)
            .field("raft_snapshot_threshold", &self.raft_snapshot_threshold)
            .field("raft_trailing_logs", &self.raft_trailing_logs)
            .field("event_buffer_size", &self.event_buffer_size)
            .field("event_journal_mb", &self.event_journal_mb)
            .field("history_mb", &self.history_mb)
            .field("history_max_age", &self.history_max_age)
            .field("history_stderr_kb", &self.history_stderr_kb)
            .field("default_scheduler_config", &self.default_scheduler_config)
            .field("heartbeat_brake", &self.heartbeat_brake)
            .field("snapshots", &self.snapshots)
            .finish()
    }
}

/// Gossip addresses of other servers: an IP address or a host name, with or without a port.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerJoin {
    /// Each reads as a [`super::JoinSource`].
    pub retry_join: Vec<String>,
    pub start_join: Vec<String>,
    pub retry_interval: Duration,
    /// With 0, the server never gives up.
    pub retry_max: u32,
}

impl fmt::Debug for ServerJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerJoin")
            .field("retry_join", &redacted(&self.retry_join))
            .field("start_join", &self.start_join)
            .field("retry_interval", &self.retry_interval)
            .field("retry_max", &self.retry_max)
            .finish()
    }
}

impl Default for ServerJoin {
    fn default() -> Self {
        Self {
            retry_join: Vec::new(),
            start_join: Vec::new(),
            retry_interval: Duration::from_secs(30),
            retry_max: 0,
        }
    }
}

/// The scheduler's settings in a cluster where no operator has changed them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedulerDefaults {
    pub scheduler_algorithm: SchedulerAlgorithm,
    pub memory_oversubscription_enabled: bool,
    pub reject_job_registration: bool,
    pub pause_eval_broker: bool,
    pub node_limit_for_feasibility_checks: u32,
    pub preemption_config: PreemptionConfig,
}

impl Default for SchedulerDefaults {
    fn default() -> Self {
        Self {
            scheduler_algorithm: SchedulerAlgorithm::Binpack,
            memory_oversubscription_enabled: false,
            reject_job_registration: false,
            pause_eval_broker: false,
            node_limit_for_feasibility_checks: 0,
            preemption_config: PreemptionConfig {
                system_scheduler_enabled: true,
                ..PreemptionConfig::default()
            },
        }
    }
}

/// When most nodes fall silent at once, the fault is likelier the network's or the server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeartbeatBrake {
    pub enabled: bool,
    /// The brake is off in a smaller cluster, where losing half the nodes is no surprise.
    pub min_nodes: usize,
    /// The leader holds back when more than this share of the nodes is silent.
    pub silent_percent: u8,
    /// The longest that replacing work is delayed when the nodes really are gone.
    pub max_hold: Duration,
}

impl Default for HeartbeatBrake {
    fn default() -> Self {
        Self { enabled: true, min_nodes: 20, silent_percent: 50, max_hold: Duration::from_mins(5) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Autopilot {
    pub cleanup_dead_servers: bool,
    pub last_contact_threshold: Duration,
    pub max_trailing_logs: u64,
    pub min_quorum: usize,
    pub server_stabilization_time: Duration,
}

impl From<Autopilot> for drover_model::AutopilotConfig {
    fn from(block: Autopilot) -> Self {
        Self {
            cleanup_dead_servers: block.cleanup_dead_servers,
            last_contact_threshold: block.last_contact_threshold.into(),
            server_stabilization_time: block.server_stabilization_time.into(),
            max_trailing_logs: block.max_trailing_logs,
            min_quorum: block.min_quorum,
            ..Self::default()
        }
    }
}

impl Default for Autopilot {
    fn default() -> Self {
        Self {
            cleanup_dead_servers: true,
            last_contact_threshold: Duration::from_millis(200),
            max_trailing_logs: 250,
            min_quorum: 0,
            server_stabilization_time: Duration::from_secs(10),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientConfig {
    pub enabled: bool,
    /// RPC addresses: an IP address or a host name, with or without a port.
    pub servers: Vec<String>,
    pub server_join: ClientJoin,
    /// `None` stands for `client` under `data_dir`.
    pub state_dir: Option<PathBuf>,
    /// `None` stands for `alloc` under `data_dir`.
    pub alloc_dir: Option<PathBuf>,
    pub node_class: String,
    pub node_pool: String,
    pub meta: BTreeMap<String, String>,
    pub network_interface: Option<String>,
    /// In MHz. `None` stands for what the machine has.
    pub cpu_total_compute: Option<u64>,
    /// `None` stands for what the machine has.
    pub memory_total_mb: Option<u64>,
    pub min_dynamic_port: u16,
    pub max_dynamic_port: u16,
    pub max_kill_timeout: Duration,
    pub reserved: Reserved,
    pub raw_exec_enabled: bool,
    pub disable_remote_exec: bool,
    /// Mounts no tmpfs for tasks' secrets.
    pub secrets_on_disk: bool,
    pub artifact: crate::ArtifactConfig,
    pub containers: crate::ContainersConfig,
    /// With 0, there is no limit.
    pub node_max_allocs: u32,
    pub cgroup_parent: String,
    /// Where other nodes fetch sticky disks. With 0, the worker listens on no port.
    pub migration_port: u16,
    pub gc_interval: Duration,
    pub gc_max_allocs: usize,
    pub gc_disk_usage_threshold: u8,
    pub gc_inode_usage_threshold: u8,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            servers: Vec::new(),
            server_join: ClientJoin::default(),
            state_dir: None,
            alloc_dir: None,
            node_class: String::new(),
            node_pool: "default".to_owned(),
            meta: BTreeMap::new(),
            network_interface: None,
            cpu_total_compute: None,
            memory_total_mb: None,
            min_dynamic_port: 20_000,
            max_dynamic_port: 32_000,
            max_kill_timeout: Duration::from_secs(30),
            reserved: Reserved::default(),
            raw_exec_enabled: false,
            disable_remote_exec: false,
            secrets_on_disk: false,
            artifact: crate::ArtifactConfig::default(),
            containers: crate::ContainersConfig::default(),
            node_max_allocs: 0,
            // A stock client removes unknown cgroups from Nomad's own slice, so this one differs.
            cgroup_parent: "drover.slice".to_owned(),
            migration_port: 4649,
            gc_interval: Duration::from_mins(1),
            gc_max_allocs: 50,
            gc_disk_usage_threshold: 80,
            gc_inode_usage_threshold: 70,
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct ClientJoin {
    /// Each reads as a [`super::JoinSource`] of RPC addresses, which are tried along with `servers`.
    pub retry_join: Vec<String>,
}

impl fmt::Debug for ClientJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientJoin").field("retry_join", &redacted(&self.retry_join)).finish()
    }
}

/// What a client keeps back from jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reserved {
    /// In MHz.
    pub cpu: u64,
    /// In MB.
    pub memory: u64,
    /// In MB.
    pub disk: u64,
    /// Ports and ranges, such as `22,8500-8600`.
    pub reserved_ports: String,
}
