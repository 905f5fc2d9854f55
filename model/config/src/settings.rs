//! Every setting of Nomad 1.11's agent, and what Drover does with it.

use super::containers::subnet;
use super::read::Setting::{Block, Labelled, Set, Switch};
use super::read::{Field, Outcome, Section, Unused};
use super::validate::{join_source, peer_address};
use super::{containers, secrets};
use crate::hcl1::Value;

/// The setting that is named as the last field of the path, and merges into that field.
macro_rules! field {
    ($($parent:ident).* / $key:ident) => {
        (stringify!($key), Set(|config, value| config$(.$parent)*.$key.absorb(value)))
    };
    ($($parent:ident).* / $key:ident, $merge:ident) => {
        (stringify!($key), Set(|config, value| $merge(&mut config$(.$parent)*.$key, value)))
    };
}

pub(super) use field;

pub(super) const AGENT: Section = Section {
    honoured: &[
        field!(/ region),
        field!(/ datacenter),
        field!(/ name),
        field!(/ data_dir),
        field!(/ bind_addr),
        field!(/ log_level),
        field!(/ log_json),
        field!(/ leave_on_interrupt),
        field!(/ leave_on_terminate),
        ("addresses", Block(&ADDRESSES)),
        ("advertise", Block(&ADVERTISE)),
        ("ports", Block(&PORTS)),
        ("server", Block(&SERVER)),
        ("autopilot", Block(&AUTOPILOT)),
        ("keyring", Block(&secrets::KEYRING)),
        ("vault", Block(&secrets::VAULT)),
        ("consul", Switch(|config| config.consul.is_present = true, &super::consul::CONSUL)),
        ("client", Block(&CLIENT)),
        ("plugin", Block(&PLUGINS)),
        ("acl", Block(&ACL)),
        ("audit", Block(&AUDIT)),
        ("tls", Block(&TLS)),
        ("telemetry", Block(&super::telemetry::TELEMETRY)),
        ("limits", Block(&super::limits::LIMITS)),
        ("ui", Block(&UI)),
        ("dns", Block(&super::dns::DNS)),
    ],
    unused: Unused::Keys(
        "disable_anonymous_signature disable_update_check enable_debug enable_syslog
         eventlog http_api_response_headers log_file log_include_location
         log_rotate_bytes log_rotate_duration log_rotate_max_files plugin_dir reporting rpc
         sentinel syslog_facility",
    ),
};

const NONE: Unused = Unused::Keys("");

const ADDRESSES: Section = Section {
    honoured: &[field!(addresses / http), field!(addresses / rpc), field!(addresses / serf)],
    unused: NONE,
};

const ADVERTISE: Section = Section {
    honoured: &[field!(advertise / http), field!(advertise / rpc), field!(advertise / serf)],
    unused: NONE,
};

const PORTS: Section = Section {
    honoured: &[field!(ports / http), field!(ports / rpc), field!(ports / serf)],
    unused: NONE,
};

const UI: Section = Section {
    honoured: &[
        field!(ui / enabled),
        field!(ui / show_cli_hints),
        field!(ui / allowed_hosts, add_host_names),
    ],
    unused: Unused::Keys("consul content_security_policy label vault"),
};

const SERVER: Section = Section {
    honoured: &[
        field!(server / enabled),
        field!(server / bootstrap_expect),
        field!(server / encrypt),
        field!(server / allow_open_ports),
        field!(server / num_schedulers),
        field!(server / min_heartbeat_ttl),
        field!(server / heartbeat_grace),
        field!(server / max_heartbeats_per_second),
        field!(server / failover_heartbeat_ttl),
        field!(server / node_gc_threshold),
        field!(server / job_gc_interval),
        field!(server / job_gc_threshold),
        field!(server / job_max_source_size, bytes),
        field!(server / eval_gc_threshold),
        field!(server / batch_eval_gc_threshold),
        field!(server / raft_snapshot_threshold),
        field!(server / raft_trailing_logs),
        field!(server / event_buffer_size),
        field!(server / event_journal_mb),
        field!(server / history_mb),
        field!(server / history_max_age),
        field!(server / history_stderr_kb),
        field!(keyring / oidc_issuer),
        field!(keyring / root_key_gc_interval),
        field!(keyring / root_key_gc_threshold),
        field!(keyring / root_key_rotation_threshold),
        // The older spellings of what `server_join` holds.
        field!(server.server_join / retry_join, add_sources),
        field!(server.server_join / start_join, add_peers),
        field!(server.server_join / retry_interval),
        field!(server.server_join / retry_max),
        field!(acl / authoritative_region),
        field!(acl / acl_token_gc_threshold),
        ("client_introduction", Block(&CLIENT_INTRODUCTION)),
        ("server_join", Block(&SERVER_JOIN)),
        ("default_scheduler_config", Block(&SCHEDULER)),
        ("heartbeat_brake", Block(&HEARTBEAT_BRAKE)),
        ("snapshots", Block(&SNAPSHOTS)),
    ],
    unused: Unused::Keys(
        "csi_plugin_gc_threshold csi_volume_claim_gc_interval csi_volume_claim_gc_threshold
         data_dir deploy_query_rate_limit deployment_gc_threshold enable_event_broker
         enabled_schedulers job_default_priority job_max_count job_max_priority
         job_tracked_versions license_path non_voting_server
         plan_rejection_tracker protocol_version raft_boltdb raft_multiplier raft_protocol
         raft_snapshot_interval redundancy_zone rejoin_after_leave search start_timeout
         upgrade_version",
    ),
};

const SNAPSHOTS: Section = Section {
    honoured: &[
        field!(server.snapshots / interval),
        field!(server.snapshots / retain),
        field!(server.snapshots / path),
    ],
    unused: NONE,
};

const CLIENT_INTRODUCTION: Section = Section {
    honoured: &[
        field!(acl / enforcement),
        field!(keyring / default_identity_ttl),
        field!(keyring / max_identity_ttl),
    ],
    unused: NONE,
};

const SERVER_JOIN: Section = Section {
    honoured: &[
        field!(server.server_join / retry_join, replace_sources),
        field!(server.server_join / start_join, replace_peers),
        field!(server.server_join / retry_interval),
        field!(server.server_join / retry_max),
    ],
    unused: NONE,
};

const SCHEDULER: Section = Section {
    honoured: &[
        field!(server.default_scheduler_config / scheduler_algorithm),
        field!(server.default_scheduler_config / memory_oversubscription_enabled),
        field!(server.default_scheduler_config / reject_job_registration),
        field!(server.default_scheduler_config / pause_eval_broker),
        field!(server.default_scheduler_config / node_limit_for_feasibility_checks),
        ("preemption_config", Block(&PREEMPTION)),
    ],
    unused: NONE,
};

const PREEMPTION: Section = Section {
    honoured: &[
        field!(server.default_scheduler_config.preemption_config / service_scheduler_enabled),
        field!(server.default_scheduler_config.preemption_config / batch_scheduler_enabled),
        field!(server.default_scheduler_config.preemption_config / system_scheduler_enabled),
        field!(server.default_scheduler_config.preemption_config / sysbatch_scheduler_enabled),
    ],
    unused: NONE,
};

const HEARTBEAT_BRAKE: Section = Section {
    honoured: &[
        field!(server.heartbeat_brake / enabled),
        field!(server.heartbeat_brake / min_nodes),
        field!(server.heartbeat_brake / silent_percent),
        field!(server.heartbeat_brake / max_hold),
    ],
    unused: NONE,
};

const AUTOPILOT: Section = Section {
    honoured: &[
        field!(autopilot / cleanup_dead_servers),
        field!(autopilot / last_contact_threshold),
        field!(autopilot / max_trailing_logs),
        field!(autopilot / min_quorum),
        field!(autopilot / server_stabilization_time),
    ],
    unused: Unused::Keys(
        "disable_upgrade_migration enable_custom_upgrades enable_redundancy_zones",
    ),
};

const CLIENT: Section = Section {
    honoured: &[
        field!(client / enabled),
        field!(client / servers, add_peers),
        field!(client / state_dir),
        field!(client / alloc_dir),
        field!(client / node_class),
        field!(client / node_pool),
        field!(client / meta),
        field!(client / network_interface),
        field!(client / cpu_total_compute, detected_if_zero),
        field!(client / memory_total_mb, detected_if_zero),
        field!(client / min_dynamic_port),
        field!(client / max_dynamic_port),
        field!(client / max_kill_timeout),
        field!(client / disable_remote_exec),
        field!(client / secrets_on_disk),
        field!(client / node_max_allocs),
        field!(client / cgroup_parent),
        field!(client / migration_port),
        field!(client / gc_interval),
        field!(client / gc_max_allocs),
        field!(client / gc_disk_usage_threshold),
        field!(client / gc_inode_usage_threshold),
        ("server_join", Block(&CLIENT_JOIN)),
        ("artifact", Block(&crate::artifact::ARTIFACT)),
        ("containers", Block(&containers::CONTAINERS)),
        field!(client.containers / cni_path),
        field!(client.containers / cni_config_dir),
        field!(client.containers / bridge_network_name),
        field!(client.containers / bridge_network_subnet, subnet),
        field!(client.containers / bridge_network_hairpin_mode),
        field!(client.containers / host_volumes_dir),
        field!(client.containers.exec / chroot_env),
        ("host_volume", Set(containers::host_volumes)),
        ("reserved", Block(&RESERVED)),
        ("options", Block(&OPTIONS)),
    ],
    unused: Unused::Keys(
        "alloc_mounts_dir bind_wildcard_default_host_network bridge_network_subnet_ipv6
         client_max_port client_min_port common_plugin_dir cpu_disable_dmidecode disk_free_mb
         disk_total_mb drain_on_shutdown fingerprint gc_parallel_destroys gc_volumes_on_node_gc
         host_network host_volume_plugin_dir network_speed no_host_uuid nomad_service_discovery
         preferred_address_family reservable_cores template users",
    ),
};

const CLIENT_JOIN: Section = Section {
    honoured: &[field!(client.server_join / retry_join, replace_sources)],
    unused: Unused::Keys("retry_interval retry_max start_join"),
};

const RESERVED: Section = Section {
    honoured: &[
        field!(client.reserved / cpu),
        field!(client.reserved / memory),
        field!(client.reserved / disk),
        field!(client.reserved / reserved_ports),
    ],
    unused: Unused::Keys("cores"),
};

const OPTIONS: Section = Section {
    honoured: &[(
        "driver.raw_exec.enable",
        Set(|config, value| config.client.raw_exec_enabled.absorb(value)),
    )],
    unused: Unused::AllOthers,
};

const PLUGINS: Section = Section {
    honoured: &[
        ("docker", Block(&containers::DOCKER)),
        ("exec", Block(&containers::EXEC)),
        ("raw_exec", Block(&RAW_EXEC)),
    ],
    unused: Unused::AllOthers,
};

const RAW_EXEC: Section =
    Section { honoured: &[("config", Block(&RAW_EXEC_CONFIG))], unused: Unused::Keys("args") };

const RAW_EXEC_CONFIG: Section = Section {
    honoured: &[
        ("enabled", Set(|config, value| config.client.raw_exec_enabled.absorb(value))),
        ("denied_envvars", Set(unenforced)),
        ("denied_host_gids", Set(unenforced)),
        ("denied_host_uids", Set(unenforced)),
    ],
    unused: Unused::Keys("no_cgroups"),
};

const ACL: Section = Section {
    honoured: &[
        field!(acl / enabled),
        field!(acl / enforce_node),
        field!(acl / replication_token),
        field!(acl / token_min_expiration_ttl),
        field!(acl / token_max_expiration_ttl),
    ],
    // A stock client's caches. Drover has none.
    unused: Unused::Keys("policy_ttl role_ttl token_ttl"),
};

const AUDIT: Section = Section {
    honoured: &[field!(audit / enabled), ("sink", Labelled(&AUDIT_SINK))],
    unused: Unused::Keys("filter"),
};

const AUDIT_SINK: Section = Section {
    honoured: &[
        field!(audit / path),
        field!(audit / rotate_bytes),
        field!(audit / rotate_max_files),
    ],
    unused: Unused::Keys("delivery_guarantee format mode rotate_duration type"),
};

const TLS: Section = Section {
    honoured: &[
        field!(tls / http),
        field!(tls / rpc),
        field!(tls / ca_file),
        field!(tls / cert_file),
        field!(tls / key_file),
        field!(tls / verify_server_hostname),
        field!(tls / verify_https_client),
        field!(tls / rpc_upgrade_mode),
        field!(tls / tls_min_version),
    ],
    unused: Unused::Keys("tls_cipher_suites tls_prefer_server_cipher_suites"),
};

/// Ignoring a restriction that the operator asked for would leave the node open unnoticed.
fn unenforced(_: &mut super::AgentConfig, _: &Value) -> Outcome {
    Err("is not enforced by the built-in worker; remove it, or run a stock client".to_owned())
}

fn add_host_names(names: &mut Vec<String>, value: &Value) -> Outcome {
    for name in value.texts()? {
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(format!("must list host names, with no scheme, port or *, not {name:?}"));
        }
        names.push(name.to_owned());
    }
    Ok(())
}

fn add_peers(peers: &mut Vec<String>, value: &Value) -> Outcome {
    checked(value, peer_address).map(|entries| peers.extend(entries))
}

fn add_sources(sources: &mut Vec<String>, value: &Value) -> Outcome {
    checked(value, join_source).map(|entries| sources.extend(entries))
}

fn replace_peers(peers: &mut Vec<String>, value: &Value) -> Outcome {
    checked(value, peer_address).map(|entries| replace(peers, entries))
}

fn replace_sources(sources: &mut Vec<String>, value: &Value) -> Outcome {
    checked(value, join_source).map(|entries| replace(sources, entries))
}

/// In a `server_join` block a list replaces the earlier one, unless it is empty.
fn replace(list: &mut Vec<String>, entries: Vec<String>) {
    if !entries.is_empty() {
        *list = entries;
    }
}

fn checked(list: &Value, check: fn(&str) -> Outcome) -> Result<Vec<String>, String> {
    // The usual error would quote the value, which may hold a cloud's key.
    let entries = list.texts().map_err(|_| r#"must be a list such as ["a", "b"]"#)?;
    entries.into_iter().map(|entry| check(entry).map(|()| entry.to_owned())).collect()
}

fn detected_if_zero(amount: &mut Option<u64>, value: &Value) -> Outcome {
    amount.absorb(value)?;
    amount.take_if(|amount| *amount == 0);
    Ok(())
}

fn bytes(size: &mut usize, value: &Value) -> Outcome {
    *size = value.bytes()? as usize;
    Ok(())
}
