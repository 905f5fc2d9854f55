//! `/v1/metrics`, and the alert rules that read it.

use drover_tests::{
    Cluster, Config, Job, SHORT_TTL, SimNode, assert_contains, eventually, items, until,
};
use serde_json::Value;

const ALERTS: &str = include_str!("../../deploy/prometheus/alerts.yml");
const DOCS: &str = include_str!("../../docs/metrics.md");

fn metric_names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // Only a server with TLS has these, so `certificates.rs` looks for them.
    let words =
        words.filter(|word| !["drover_tls_life_left", "drover_tls_seconds_left"].contains(word));
    words.filter(|word| ["nomad_", "drover_", "process_"].iter().any(|it| word.starts_with(it)))
}

/// How the names begin that the docs give for a worker, or else for a server.
pub fn documented(of_worker: bool) -> impl Iterator<Item = &'static str> {
    metric_names(DOCS).filter(move |name| name.starts_with("nomad_client_") == of_worker)
}

#[test]
fn the_metrics_follow_the_cluster_and_have_all_that_the_alerts_and_the_docs_name() {
    let quick = r#"telemetry { in_memory_collection_interval = "1s" }"#;
    let mut cluster = Cluster::secured(3, &format!("{SHORT_TTL}\n{quick}"));
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let api = cluster[leader].root();
    let mut node = SimNode::ready("n1", &cluster[leader]);
    api.run(&Job::service(r#"we"b"#).count(2));
    node.await_allocs(2);
    api.run(&Job::service("huge").memory(1 << 30));
    let limit = serde_json::json!({"Region": "global", "RegionLimit": {"CPU": 1}});
    let quota = serde_json::json!({"Name": "q", "Limits": [limit]});
    until("a quota", || api.put("/v1/quota", &quota).status == 200);
    let reads = |series: &str, value: f64| {
        until(&format!("{series} to be {value}"), || api.metrics().find(series) == Some(value));
    };
    reads("nomad_nomad_blocked_evals_total_blocked", 1.0);
    reads("nomad_nomad_autopilot_failure_tolerance", 1.0);

    let metrics = api.metrics();
    for name in metric_names(ALERTS) {
        metrics.get(name);
    }
    for name in documented(false) {
        assert!(metrics.0.contains(&format!("\n{name}")), "the docs name {name}");
    }
    for (series, value) in [
        ("drover_raft_is_leader", 1.0),
        ("nomad_raft_peers", 3.0),
        ("nomad_nomad_heartbeat_active", 1.0),
        (r#"drover_nodes{status="ready""#, 1.0),
        ("drover_allocations", 2.0),
        (r#"drover_resources_allocated{resource="memory_mb""#, 128.0),
        ("nomad_nomad_job_register_count", 2.0),
        (r#"nomad_nomad_job_summary_starting{job="we\"b""#, 2.0),
        (r#"nomad_nomad_job_summary_queued{job="huge""#, 1.0),
    ] {
        assert_eq!(metrics.get(series), value, "{series}");
    }
    for timer in [
        "nomad_raft_commitTime",
        "nomad_nomad_client_update_status",
        "nomad_nomad_plan_apply",
        "nomad_nomad_worker_invoke_scheduler_service",
    ] {
        assert!(metrics.get(&format!("{timer}_sum")) > 0.0, "{timer}");
    }
    for kind in ["fsm", "member_tracker", "node", "heartbeats", "scheduler_worker", "plan_applier"]
    {
        assert!(metrics.get(&format!(r#"drover_mailbox_wait_time_count{{kind="{kind}""#)) > 0.0);
        reads(&format!(r#"drover_mailbox_depth{{kind="{kind}""#), 0.0);
    }

    let anonymous = cluster[leader].api().metrics();
    assert!(!anonymous.0.contains("huge") && anonymous.get("nomad_nomad_job_status_running") > 0.0);
    let on_follower = cluster[follower].root().metrics();
    assert_eq!(on_follower.get("drover_raft_has_leader"), 1.0);
    assert_eq!(on_follower.find("drover_nodes"), None);

    let heartbeats = eventually("a sample of heartbeats", || {
        let samples = items(api.get("/v1/metrics").json()["Samples"].take());
        samples.into_iter().find(|sample| sample["Name"] == "nomad.nomad.client.update_status")
    });
    let [min, mean, max] = ["Min", "Mean", "Max"].map(|field| heartbeats[field].as_f64().unwrap());
    assert!(mean > 0.0 && min <= max && heartbeats["Labels"]["host"].is_string(), "{heartbeats}");
    let stock =
        |flags: &str| cluster[leader].nomad_as("", &format!("operator metrics{flags}")).ok();
    assert_contains!(stock(" -format prometheus"), "nomad_raft_commitTime_bucket{");
    for flags in ["", " -pretty", " -json"] {
        let report: Value = serde_json::from_str(&stock(flags)).unwrap();
        assert_contains!(report["Gauges"].to_string(), "nomad.raft.appliedIndex");
    }
    assert_contains!(stock(" -t {{.Timestamp}}"), " +0000 UTC");

    node.fall_silent();
    reads("nomad_nomad_heartbeat_invalidate", 1.0);
    reads(r#"drover_nodes{status="down""#, 1.0);
    cluster[follower].kill();
    reads("nomad_nomad_autopilot_healthy", 0.0);
    reads("nomad_nomad_autopilot_failure_tolerance", 0.0);
}

#[test]
fn the_telemetry_block_is_honoured() {
    let block = r#"telemetry {
      prometheus_metrics = false
      use_node_name      = true
      filter_default     = false
      prefix_filter      = ["+nomad.raft", "-nomad.raft.last"]
    }"#;
    let server = Config::server("s1").hcl(block).start();
    assert_eq!(server.api().get("/v1/metrics?format=prometheus").status, 415);
    assert_eq!(server.api().get("/v1/metrics?format=xml").status, 400);
    let gauges = items(server.api().get("/v1/metrics").json()["Gauges"].take());
    let names = Vec::from_iter(gauges.iter().map(|gauge| &gauge["Name"]));
    assert_eq!(names, ["nomad.raft.appliedIndex", "nomad.raft.peers"]);
    assert_eq!(gauges[0]["Labels"]["host"], "s1");
}
