//! A reload: the log level and the certificates change in place, and any other change is reported.

use anyhow::Result;
use drover_config::{AgentConfig, ClientConfig, Loaded, ServerConfig};
use drover_model::TlsSettings;
use tracing::{error, info, warn};

use super::logs::Logs;
use super::parts::Parts;

/// Returns the changed settings that need a restart.
pub fn apply(
    running: &AgentConfig,
    reread: Result<Loaded>,
    logs: &Logs,
    parts: &Parts,
) -> Result<Vec<&'static str>> {
    let applied = reread.and_then(|loaded| {
        // What only a restart changes stays as it runs.
        let tls = TlsSettings {
            http: running.tls.http,
            rpc: running.tls.rpc,
            ..loaded.config.tls.clone()
        };
        let allow_open_ports = loaded.config.server.allow_open_ports.clone();
        let server = ServerConfig { allow_open_ports, ..running.server.clone() };
        parts.reload(&AgentConfig { tls, server, ..running.clone() })?;
        logs.set_level(loaded.config.log_level);
        Ok(loaded)
    });
    let Loaded { config, warnings } =
        applied.inspect_err(|error| error!("the configuration is not reloaded: {error:#}"))?;
    warnings.iter().for_each(|warning| warn!("{warning}"));
    info!(log_level = ?config.log_level, "reloaded the configuration");
    let pending = needing_restart(running, &config);
    if !pending.is_empty() {
        warn!("restart the agent to apply: {}", pending.join(", "));
    }
    Ok(pending)
}

/// The names of the fields that differ. A field that is not listed fails to compile.
macro_rules! changed {
    ($kind:ident $prefix:literal, $old:expr, $new:expr, [$($field:ident)*] $(, but $($other:ident)*)?) => {{
        let $kind { $($field,)* $($($other: _,)*)? } = $old;
        [$((*$field != $new.$field).then_some(concat!($prefix, stringify!($field)))),*]
    }};
}

fn needing_restart(old: &AgentConfig, new: &AgentConfig) -> Vec<&'static str> {
    let agent = changed!(AgentConfig "", old, new, [
        region datacenter name data_dir bind_addr addresses advertise ports limits log_json ui dns
        leave_on_interrupt leave_on_terminate autopilot acl audit keyring vault consul telemetry
    ], but log_level tls server client);
    let tls = changed!(TlsSettings "tls.", &old.tls, new.tls, [http rpc], but
        ca_file cert_file key_file verify_server_hostname verify_https_client rpc_upgrade_mode
        tls_min_version
    );
    let server = changed!(ServerConfig "server.", &old.server, new.server, [
        enabled bootstrap_expect encrypt num_schedulers server_join
        min_heartbeat_ttl heartbeat_grace max_heartbeats_per_second failover_heartbeat_ttl
        node_gc_threshold job_gc_interval job_gc_threshold job_max_source_size eval_gc_threshold
        batch_eval_gc_threshold raft_snapshot_threshold raft_trailing_logs
        default_scheduler_config heartbeat_brake snapshots event_buffer_size event_journal_mb
        history_mb history_max_age history_stderr_kb
    ], but allow_open_ports);
    let client = changed!(ClientConfig "client.", &old.client, new.client, [
        enabled servers server_join state_dir alloc_dir node_class node_pool meta
        network_interface cpu_total_compute memory_total_mb min_dynamic_port max_dynamic_port
        max_kill_timeout reserved raw_exec_enabled disable_remote_exec node_max_allocs
        cgroup_parent migration_port gc_interval gc_max_allocs gc_disk_usage_threshold
        gc_inode_usage_threshold secrets_on_disk artifact containers
    ]);
    agent.into_iter().chain(tls).chain(server).chain(client).flatten().collect()
}

#[cfg(test)]
mod tests {
    use drover_config::LogLevel;

    use super::*;

    #[test]
    fn every_change_but_the_log_level_needs_a_restart() {
        let old = AgentConfig::default();
        let mut new = AgentConfig { log_level: LogLevel::Debug, ..old.clone() };
        assert_eq!(needing_restart(&old, &new), [""; 0]);
        new.ports.http = 80;
        new.server.encrypt = Some("key".into());
        new.client.node_class = "big".into();
        assert_eq!(needing_restart(&old, &new), ["ports", "server.encrypt", "client.node_class"]);
    }
}
