//! Checks on a whole configuration, after files and flags are merged.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{ALL_NODE_POOLS, NodePool};

use super::{AgentConfig, ClientConfig, JoinSource, Port, ServerConfig};
use crate::Error;

impl AgentConfig {
    /// Finds contradictions and values out of range. The error has one line for each.
    pub fn validate(&self) -> Result<(), Error> {
        let mut problems = Problems::default();
        problems.agent(self);
        if self.server.enabled {
            problems.server(&self.server);
            problems.0.extend(self.secrets_problems().map(str::to_owned));
            problems.access(self);
            let interval = self.telemetry.in_memory_collection_interval;
            problems.require(
                interval >= Duration::from_millis(100),
                "telemetry.in_memory_collection_interval must be at least 100ms",
            );
            problems.require(
                self.server.event_journal_mb > 0,
                "server.event_journal_mb must be at least 1",
            );
            problems.require(self.server.history_mb > 0, "server.history_mb must be at least 1");
            problems.require(
                !self.server.history_max_age.is_zero(),
                "server.history_max_age must be more than 0",
            );
            problems.require(
                self.server.history_stderr_kb <= 32,
                "server.history_stderr_kb must be at most 32",
            );
            let [http, rpc, serf] = Port::ALL.map(|port| self.listener(port));
            // Port 0 asks the system for a free one.
            let apart = [(&http, &rpc), (&http, &serf), (&rpc, &serf)]
                .iter()
                .all(|(one, other)| one != other || one.1 == 0);
            problems.require(apart, "ports.http, ports.rpc and ports.serf must differ");
        }
        if self.client.enabled {
            problems.client(&self.client);
        }
        if problems.0.is_empty() { Ok(()) } else { Err(Error::new(problems.0.join("\n"))) }
    }
}

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.0.push(message.to_owned());
        }
    }

    fn check(&mut self, name: &str, outcome: Result<(), String>) {
        self.0.extend(outcome.err().map(|why| format!("{name} {why}")));
    }

    fn absolute(&mut self, name: &str, path: Option<&Path>) {
        if let Some(path) = path.filter(|path| path.is_relative()) {
            self.0.push(format!("{name} must be an absolute path, not {path:?}"));
        }
    }

    fn positive(&mut self, name: &str, duration: Duration) {
        self.require(
            !duration.is_zero(),
            &format!("{name} must be longer than 0s; remove it to get the default"),
        );
    }

    fn peers(&mut self, name: &str, peers: &[String]) {
        peers.iter().for_each(|peer| self.check(name, peer_address(peer)));
    }

    fn sources(&mut self, name: &str, sources: &[String]) {
        sources.iter().for_each(|source| self.check(name, join_source(source)));
    }

    fn agent(&mut self, config: &AgentConfig) {
        self.require(
            config.server.enabled || config.client.enabled,
            "the agent has nothing to do; set server.enabled or client.enabled, or pass -dev",
        );
        self.require(
            config.data_dir.is_some(),
            r#"data_dir is missing; set it to an absolute path such as "/var/lib/drover""#,
        );
        self.absolute("data_dir", config.data_dir.as_deref());
        self.require(!config.region.is_empty(), r#"region needs a name such as "global""#);
        self.require(
            !config.datacenter.is_empty() && !config.datacenter.contains(['*', '\0']),
            r#"datacenter needs a name such as "dc1", without *"#,
        );
        self.positive("consul.timeout", config.consul.timeout);
    }

    fn access(&mut self, AgentConfig { acl, audit, .. }: &AgentConfig) {
        self.require(acl.enabled || !acl.enforce_node, "acl.enforce_node needs acl.enabled");
        self.require(
            acl.token_min_expiration_ttl <= acl.token_max_expiration_ttl,
            "acl.token_min_expiration_ttl must not exceed acl.token_max_expiration_ttl",
        );
        self.absolute("audit.sink.path", audit.path.as_deref());
    }

    fn server(&mut self, server: &ServerConfig) {
        let is_key =
            |key| BASE64_STANDARD.decode(key).is_ok_and(|key| matches!(key.len(), 16 | 24 | 32));
        self.require(
            server.encrypt.as_ref().is_none_or(is_key),
            "server.encrypt must be 16, 24 or 32 bytes in base64; \
             make one with `openssl rand -base64 32`",
        );
        let rate = server.max_heartbeats_per_second;
        self.require(
            rate.is_finite() && rate >= 0.001,
            "server.max_heartbeats_per_second must be 0.001 or more; remove it to get the default",
        );
        self.require(
            server.raft_snapshot_threshold > 0,
            "server.raft_snapshot_threshold must be 1 or more; remove it to get the default",
        );
        self.require(
            (1..100).contains(&server.heartbeat_brake.silent_percent),
            "server.heartbeat_brake.silent_percent must be from 1 to 99",
        );
        self.positive("server.heartbeat_brake.max_hold", server.heartbeat_brake.max_hold);
        self.positive("server.min_heartbeat_ttl", server.min_heartbeat_ttl);
        self.positive("server.job_gc_interval", server.job_gc_interval);
        self.positive("server.server_join.retry_interval", server.server_join.retry_interval);
        if let Some(ttl) = server.failover_heartbeat_ttl {
            self.positive("server.failover_heartbeat_ttl", ttl);
        }
        let snapshots = &server.snapshots;
        self.require(
            match snapshots.interval {
                Some(interval) => interval >= Duration::from_secs(1),
                None => *snapshots == super::SnapshotSchedule::default(),
            },
            "server.snapshots needs an interval of 1s or more, such as \"1h\"",
        );
        self.require(snapshots.retain > 0, "server.snapshots.retain must be 1 or more");
        self.absolute("server.snapshots.path", snapshots.path.as_deref());
        self.sources("server.server_join.retry_join", &server.server_join.retry_join);
        self.peers("server.server_join.start_join", &server.server_join.start_join);
    }

    fn client(&mut self, client: &ClientConfig) {
        self.absolute("client.state_dir", client.state_dir.as_deref());
        self.absolute("client.alloc_dir", client.alloc_dir.as_deref());
        self.peers("client.servers", &client.servers);
        self.sources("client.server_join.retry_join", &client.server_join.retry_join);
        self.require(
            (1..=client.max_dynamic_port).contains(&client.min_dynamic_port),
            "client.min_dynamic_port must be from 1 to client.max_dynamic_port",
        );
        self.positive("client.gc_interval", client.gc_interval);
        let cgroup = &client.cgroup_parent;
        self.require(
            !cgroup.contains('/') && !cgroup.starts_with('.'),
            "client.cgroup_parent must be the name of one cgroup, such as \"drover.slice\"",
        );
        let pool = &client.node_pool;
        self.require(
            NodePool::check_name(pool).is_ok() && pool != ALL_NODE_POOLS,
            r#"client.node_pool must be up to 128 letters, digits, - and _, and not "all""#,
        );
        let reserved = &client.reserved;
        self.require(
            client.cpu_total_compute.is_none_or(|total| reserved.cpu <= total),
            "client.reserved.cpu must not exceed client.cpu_total_compute",
        );
        self.require(
            client.memory_total_mb.is_none_or(|total| reserved.memory <= total),
            "client.reserved.memory must not exceed client.memory_total_mb",
        );
        self.require(
            reserved.reserved_ports.is_empty()
                || drover_model::port_ranges(&reserved.reserved_ports).all(|range| range.is_some()),
            r#"client.reserved.reserved_ports must be ports and ranges, such as "22,8500-8600""#,
        );
    }
}

pub(super) fn join_source(text: &str) -> Result<(), String> {
    text.parse::<JoinSource>().map(drop)
}

pub(super) fn peer_address(text: &str) -> Result<(), String> {
    match text.parse::<JoinSource>()? {
        JoinSource::Address(_) => Ok(()),
        _ => Err("takes only addresses; put exec= and provider= in retry_join".to_owned()),
    }
}
