use std::fs;
use std::time::Duration;

use super::*;

fn merged(sources: &[&str]) -> Result<Loaded, Error> {
    let mut loaded = Loaded { config: AgentConfig::default(), warnings: Vec::new() };
    sources.iter().try_for_each(|source| loaded.merge(source, "f"))?;
    Ok(loaded)
}

#[test]
fn a_stock_agents_file_loads_with_one_warning_for_each_unused_setting() {
    let Loaded { config, warnings } = merged(&[include_str!("../testdata/offline.hcl")]).unwrap();
    assert_eq!(config.advertise.serf.as_deref(), Some("127.0.0.1"));
    assert_eq!(config.client.cpu_total_compute, Some(4000));
    assert!(config.client.raw_exec_enabled);
    assert_eq!(
        warnings,
        [
            "f:5: disable_update_check has no effect in Drover",
            "f:26: client.options.fingerprint.denylist has no effect in Drover",
            "f:27: client.options.driver.allowlist has no effect in Drover",
            "f:40: plugin.docker.config.endpoint has no effect in Drover",
        ]
    );
}

#[test]
fn zero_turns_a_limit_off_and_too_few_rpc_connections_are_refused() {
    let source = r#"limits { rpc_handshake_timeout = "0" rpc_max_conns_per_client = 0 }"#;
    let LimitsConfig { rpc_handshake_timeout, rpc_max_conns_per_client, .. } =
        merged(&[source]).unwrap().config.limits;
    assert_eq!((rpc_handshake_timeout, rpc_max_conns_per_client), (Duration::MAX, usize::MAX));
    let error = merged(&["limits { rpc_max_conns_per_client = 25 }"]).unwrap_err().to_string();
    assert!(error.contains("limits.rpc_max_conns_per_client must be over 25"), "{error}");
}

#[test]
fn vault_and_keyring_blocks_are_read_and_checked() {
    let source = r#"
        data_dir = "/d"
        server { enabled = true oidc_issuer = "drover.example" }
        keyring "aead" { key_file = "/etc/key" }
        vault {
          enabled = true
          token = "hvs.secret"
          default_identity { aud = ["vault.io"] ttl = "1h" extra_claims { a = "${job.id}" } }
        }
        consul { task_identity {} }"#;
    let config = merged(&[source]).unwrap().config;
    let identity = config.vault.default_identity.as_ref().unwrap();
    assert_eq!(
        (identity.ttl, &*identity.extra_claims["a"]),
        (Duration::from_hours(1), "${job.id}")
    );
    assert_eq!(config.keyring.key_file, Some("/etc/key".into()));
    assert!(!format!("{config:?}").contains("hvs.secret"));
    let problems = config.validate().unwrap_err().to_string();
    for part in ["oidc_issuer must be a URL", "needs an audience", "needs vault.address"] {
        assert!(problems.contains(part), "{problems}");
    }
    for refused in [r#"keyring "awskms" {}"#, r#"vault { name = "second" }"#] {
        assert!(merged(&[refused]).is_err(), "{refused}");
    }
}

#[test]
fn later_files_merge_onto_earlier_ones() {
    let first = r#"
        name = "one"
        log_json = true
        server { heartbeat_grace = "1m" server_join { retry_join = ["a"] start_join = ["s"] } }
        client {
          servers = ["a"]
          meta { rack = 1 "os.kind" = "linux" }
          options { "driver.raw_exec.enable" = "1" }
        }"#;
    let second = r#"{
        "name": "", "log_json": "false", "log_level": "WARN", "ports": {"rpc": "5647"},
        "server": [{"retry_max": 3, "server_join": [{"retry_join": ["b"], "start_join": []}]}],
        "client": {"servers": ["b"], "meta": [{"rack": "2"}], "memory_total_mb": 0},
        "plugin": [{"raw_exec": [{"config": [{"enabled": false}]}]}]
    }"#;
    let third = r#"server { retry_join = ["c"] } acl { enabled = false }"#;

    let mut expected = AgentConfig { name: Some("one".into()), ..Default::default() };
    expected.log_level = LogLevel::Warn;
    expected.ports.rpc = 5647;
    expected.server.heartbeat_grace = Duration::from_mins(1);
    expected.server.server_join.retry_join = vec!["b".into(), "c".into()];
    expected.server.server_join.start_join = vec!["s".into()];
    expected.server.server_join.retry_max = 3;
    expected.client.servers = vec!["a".into(), "b".into()];
    expected.client.meta = [("rack".into(), "2".into()), ("os.kind".into(), "linux".into())].into();
    assert_eq!(merged(&[first, second, third]).unwrap().config, expected);
}

#[test]
fn a_directory_is_read_in_name_order() {
    let dir = tempfile::tempdir().unwrap();
    let paths = [dir.path().to_owned()];
    assert!(load(&paths).unwrap().warnings[0].ends_with("holds no .hcl or .json file"));
    for (name, source) in [
        ("b.json", r#"{"datacenter": "b"}"#),
        ("a.hcl", r#"datacenter = "a" region = "eu""#),
        ("c.hcl.bak", "junk"),
        (".#d.hcl", "junk"),
    ] {
        fs::write(dir.path().join(name), source).unwrap();
    }
    let config = load_onto(AgentConfig::dev(), &paths).unwrap().config;
    assert_eq!((&*config.region, &*config.datacenter, config.server.enabled), ("eu", "b", true));
    let missing = load(&[dir.path().join("absent.hcl")]).unwrap_err().to_string();
    assert!(missing.starts_with("cannot read ") && missing.contains("absent.hcl"), "{missing}");
}

#[test]
fn a_bad_setting_is_refused_by_line_and_name() {
    for (source, expected) in [
        (
            "server {\n bootstrap_expcet = 3 }",
            r#"f:2: unknown setting "server.bootstrap_expcet"; did you mean "bootstrap_expect"?"#,
        ),
        ("telemetri {}", r#"f:1: unknown setting "telemetri"; did you mean "telemetry"?"#),
        ("acl { enable = true }", r#"f:1: unknown setting "acl.enable"; did you mean "enabled"?"#),
        ("server = true", "f:1: server must be a block in braces, not true"),
        (r#"log_json = "yes""#, r#"f:1: log_json must be true or false, not "yes""#),
        ("ports { rpc = 70000 }", "f:1: ports.rpc must be a port number up to 65535, not 70000"),
        (r#"client { servers = "a" }"#, "f:1: client.servers must be a list such as"),
        ("server { heartbeat_grace = 10 }", "f:1: server.heartbeat_grace must be a duration"),
        (r#"server { job_max_source_size = "big" }"#, "f:1: server.job_max_source_size must be a"),
        (r#"server { job_gc_interval = "-1s" }"#, "f:1: server.job_gc_interval must be a duration"),
        (r#"acl { replication_token = "x" }"#, "f:1: acl.replication_token must be the secret"),
        (r#"audit { sink "a" { pth = "" } }"#, r#"f:1: unknown setting "audit.sink.pth""#),
        (
            r#"plugin "raw_exec" { config { denied_host_uids = "0" } }"#,
            "f:1: plugin.raw_exec.config.denied_host_uids is not enforced",
        ),
        (r#"{"tls": [{"tls_min_version": "tls10"}]}"#, "f:1: tls.tls_min_version must be tls12"),
        (r#"client { servers = ["{{ GetPrivateIP }}"] }"#, "f:1: client.servers cannot hold a"),
        (r#"server { retry_join = ["provider=x"] }"#, "f:1: server.retry_join supports only"),
        (r#"server { start_join = ["exec=x"] }"#, "f:1: server.start_join takes only addresses"),
    ] {
        let error = merged(&[source]).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn contradictions_are_found_after_merging() {
    let base = r#"data_dir = "/d" server { enabled = true } client { enabled = true }"#;
    assert_eq!(merged(&[base]).unwrap().config.validate(), Ok(()));
    assert!(AgentConfig::dev().validate().unwrap_err().message.starts_with("data_dir is missing"));
    for (source, expected) in [
        ("server { enabled = false } client { enabled = false }", "the agent has nothing to do"),
        (r#"data_dir = "d""#, "data_dir must be an absolute path"),
        ("ports { http = 4647 }", "ports.http, ports.rpc and ports.serf must differ"),
        (r#"server { encrypt = "c2hvcnQ=" }"#, "server.encrypt must be 16, 24 or 32 bytes"),
        (r#"server { max_heartbeats_per_second = "NaN" }"#, "server.max_heartbeats_per_second"),
        (r#"server { min_heartbeat_ttl = "0s" }"#, "server.min_heartbeat_ttl must be longer"),
        ("server { heartbeat_brake { silent_percent = 0 } }", "server.heartbeat_brake.silent"),
        ("acl { enforce_node = true }", "acl.enforce_node needs acl.enabled"),
        ("client { min_dynamic_port = 40000 }", "client.min_dynamic_port must be from 1"),
        (r#"client { reserved { reserved_ports = "9-1" } }"#, "client.reserved.reserved_ports"),
    ] {
        let error = merged(&[base, source]).unwrap().config.validate().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn the_gossip_key_is_hidden_from_debug_output() {
    let config = merged(&[r#"server { encrypt = "hunter2" }"#]).unwrap().config;
    assert_eq!(config.server.encrypt.as_deref(), Some("hunter2"));
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn the_keys_of_consul_and_of_clouds_are_never_shown() {
    let join = r#"server_join { retry_join = ["exec=find hunter2"] }"#;
    let source = format!(
        r#"server {{ {join} }} client {{ {join} }} consul {{ token = "hunter2" auth = "hunter2" }}"#
    );
    let shown = format!("{:?}", merged(&[&source]).unwrap().config);
    assert!(shown.contains("exec=find") && !shown.contains("hunter2"), "{shown}");
    let error = merged(&[r#"server { retry_join = "exec=find hunter2" }"#]).unwrap_err();
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn an_agent_with_no_way_to_find_its_peers_is_told_so() {
    let (server, worker) = ("server { enabled = true }", "client { enabled = true }");
    for (role, more, is_stranded) in [
        (server, "server { bootstrap_expect = 3 }", true),
        (server, "server { bootstrap_expect = 1 }", false),
        (server, r#"server { retry_join = ["a"] }"#, false),
        (server, "consul {}", false),
        (server, "consul { server_auto_join = false }", true),
        (worker, "", true),
        (worker, r#"client { servers = ["a"] }"#, false),
        (worker, r#"{"consul": {}}"#, false),
        (worker, "consul { client_auto_join = false }", true),
    ] {
        let warning = merged(&[role, more]).unwrap().config.isolation_warning();
        assert_eq!(warning.is_some(), is_stranded, "{role} {more}");
    }
}

#[test]
fn a_schedule_of_snapshots_that_would_keep_none_is_refused() {
    for (settings, problem) in [
        ("retain = 3", "needs an interval"),
        (r#"interval = "0s""#, "needs an interval"),
        (r#"interval = "1h" retain = 0"#, "retain must be 1 or more"),
        (r#"interval = "1h" path = "here""#, "server.snapshots.path"),
    ] {
        let source =
            format!("data_dir = \"/d\" server {{ enabled = true snapshots {{ {settings} }} }}");
        let error = merged(&[&source]).unwrap().config.validate().unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn the_dns_domain_is_a_name() {
    let domain = |text: &str| merged(&[&format!("dns {{ domain = {text:?} }}")]);
    assert_eq!(domain("Prod.Internal.").unwrap().config.dns.domain, "prod.internal");
    for bad in [".", "a..b", "a b", "*", &"a".repeat(64), &"a.".repeat(51)] {
        assert!(domain(bad).unwrap_err().to_string().contains("dns.domain must be"), "{bad}");
    }
}
