//! Policies from their text to what they allow.

use std::sync::Arc;

use drover_model::*;

use super::parse;

fn holder_of(policies: &[&str]) -> Caller {
    let parsed = |text: &&str| ParsedPolicy { rules: parse(text).unwrap(), ..Default::default() };
    let rights = Rights::Policies(policies.iter().map(parsed).map(Arc::new).collect());
    Caller { rights, ..Caller::default() }
}

#[test]
fn the_closest_namespace_pattern_decides_and_deny_wins_within_it() {
    use Capability::*;
    let caller = holder_of(&[
        r#"namespace "*" { policy = "read" }
           namespace "prod-*" { capabilities = ["read-fs"] }
           namespace "prod-web" { policy = "write" }
           namespace "vault" { policy = "write" }"#,
        r#"{"namespace": {"vault": {"policy": "deny"}, "prod-*": {"capabilities": ["purge-job"]}}}"#,
    ]);
    for (namespace, capability, allowed) in [
        ("dev", ReadJob, true),
        ("dev", ReadLogs, false),
        ("dev", RegisterJob, false),
        ("prod-db", ReadJob, false),
        ("prod-db", ReadLogs, true),
        ("prod-db", DeregisterJob, true),
        ("prod-web", RegisterJob, true),
        ("prod-web", AllocExec, true),
        ("prod-web", AllocNodeExec, false),
        ("vault", ReadJob, false),
    ] {
        let may = caller.may(Some(&namespace.into()), capability);
        assert_eq!(may, allowed, "{capability} in {namespace}");
    }
    assert!(caller.may_see(&"prod-db".into()) && !caller.may_see(&"vault".into()));
    assert!(caller.may(None, AllocExec) && !caller.may(None, AllocNodeExec));
    let cancelled =
        [r#"namespace "a" { policy = "write" }"#, r#"namespace "a" { policy = "deny" }"#];
    assert!(!holder_of(&cancelled).may(None, ReadJob));
}

#[test]
fn levels_combine_to_the_highest_unless_one_denies() {
    let caller = holder_of(&[
        r#"node { policy = "read" } agent { policy = "write" } operator { policy = "read" }"#,
        r#"node { policy = "write" } agent { policy = "deny" } plugin { policy = "list" }"#,
        r#"operator { capabilities = ["snapshot-save"] } node_pool "gpu*" { policy = "read" }"#,
    ]);
    assert!(caller.may_on_nodes(Access::Write) && !caller.may_on_agents(Access::Read));
    assert!(caller.may_operate(Access::Read) && !caller.may_operate(Access::Write));
    assert!(caller.may_perform(Operation::SnapshotSave));
    assert!(!caller.may_perform(Operation::KeyringRotate));
    assert!(caller.may_in_pool(Some("gpu-1"), PoolCapability::Read));
    assert!(!caller.may_in_pool(Some("default"), PoolCapability::Read));
    assert!(!caller.may_register_nodes());
    assert!(holder_of(&[r#"node_rpc { policy = "write" }"#]).may_register_nodes());
}

#[test]
fn variables_go_by_path_and_a_task_reads_its_own() {
    use VariableCapability::*;
    let mut caller = holder_of(&[r#"
        namespace "*" { variables { path "*" { capabilities = ["list"] } } }
        namespace "default" {
          policy = "write"
          variables {
            path "app/*" { capabilities = ["read", "write"] }
            path "app/root" { capabilities = ["deny"] }
            path "nomad/*" { capabilities = ["deny"] }
            path "nomad/jobs/web/front" { capabilities = ["deny"] }
          }
        }"#]);
    caller.principal = Principal::Workload(Arc::new(Workload {
        job: JobKey::new("default", "web"),
        group: "front".into(),
        task: "nginx".to_owned(),
        ..Workload::default()
    }));
    for (namespace, path, capability, allowed) in [
        ("default", "app/db", Write, true),
        ("default", "app/db", List, true),
        ("default", "app/db", Destroy, false),
        ("default", "app/root", List, false),
        ("default", "other", Read, false),
        ("team", "app/db", List, true),
        ("team", "app/db", Read, false),
        ("default", "nomad/jobs", Read, true),
        ("default", "nomad/jobs/web", Read, true),
        ("default", "nomad/jobs/web", Write, false),
        ("default", "nomad/jobs/web/front", Read, false),
        ("default", "nomad/jobs/web/front/nginx", Read, true),
        ("default", "nomad/jobs/web/front/nginx/more", Read, false),
        ("default", "nomad/jobs/web/back", Read, false),
        ("default", "nomad/jobs/webby", Read, false),
        ("team", "nomad/jobs/web", Read, false),
    ] {
        let may = caller.may_on_variable(&namespace.into(), path, capability);
        assert_eq!(may, allowed, "{capability} of {path} in {namespace}");
    }
}

#[test]
fn denying_a_namespace_covers_its_variables() {
    let caller = holder_of(&[
        r#"namespace "*" { variables { path "*" { capabilities = ["read"] } } }"#,
        r#"namespace "prod" { policy = "deny" }"#,
    ]);
    let read = drover_model::VariableCapability::Read;
    assert_eq!(
        ["dev", "prod"].map(|name| caller.may_on_variable(&name.into(), "db", read)),
        [true, false]
    );
}

#[test]
fn only_a_denial_keeps_work_out_of_a_pool_and_any_denial_covers_all() {
    for (rules, open) in [
        ("", "default gpu all"),
        (r#"node_pool "gpu" { policy = "read" }"#, "default gpu all"),
        (r#"node_pool "default" { policy = "deny" }"#, "gpu"),
        (r#"node_pool "*" { policy = "deny" } node_pool "g*" { policy = "read" }"#, "gpu"),
        (
            r#"node_pool "x" { policy = "deny" } node_pool "all" { policy = "write" }"#,
            "default gpu",
        ),
    ] {
        let caller = holder_of(&[rules]);
        let pools = ["default", "gpu", "all"].into_iter().filter(|it| caller.may_run_in_pool(it));
        assert_eq!(Vec::from_iter(pools).join(" "), open, "{rules}");
    }
}

#[test]
fn a_job_needs_the_right_to_mount_each_host_volume() {
    let caller = holder_of(&[
        r#"host_volume "*" { policy = "read" } host_volume "scratch" { policy = "write" }"#,
    ]);
    let may_mount = |source: &str, read_only: bool| {
        let volume = serde_json::json!({"Type": "host", "Source": source, "ReadOnly": read_only});
        let job = serde_json::json!({"TaskGroups": [{"Volumes": {"v": volume}}]});
        caller.may_run(&from_json(job).unwrap())
    };
    assert!(may_mount("certs", true) && may_mount("scratch", false));
    assert!(!may_mount("certs", false));
}

#[test]
fn a_job_needs_rights_to_mount_a_csi_volume_and_to_run_a_plugin() {
    let mounts = serde_json::json!({"Volumes": {"v": {"Type": "csi", "Source": "v"}}});
    let runs = serde_json::json!({"Tasks": [{"CSIPluginConfig": {"ID": "p", "Type": "node"}}]});
    let write = r#"namespace "a" { policy = "write" }"#;
    for (more, expected) in [
        ("", [false, false]),
        (r#"plugin { policy = "list" }"#, [false, false]),
        (r#"plugin { policy = "read" }"#, [true, false]),
        (r#"namespace "a" { capabilities = ["csi-register-plugin"] }"#, [false, true]),
    ] {
        let may_run = [&mounts, &runs].map(|group| {
            let job = serde_json::json!({"Namespace": "a", "TaskGroups": [group]});
            holder_of(&[write, more]).may_run(&from_json(job).unwrap())
        });
        assert_eq!(may_run, expected, "{more}");
    }
}

#[test]
fn a_mistake_is_refused_by_line_and_name() {
    for (source, expected) in [
        ("\nnodes {}", r#"rules:2: unknown key "nodes"; did you mean "node"?"#),
        ("node {}", r#"rules:1: "node" needs a policy"#),
        (r#"node { policy = "list" }"#, r#"rules:1: "node" cannot have the policy "list""#),
        (r#"agent { policy = "all" }"#, r#"rules:1: unknown policy "all""#),
        (r#"node { policy = "read" } node {}"#, r#"rules:1: "node" may appear only once"#),
        (r#"namespace { policy = "read" }"#, r#"rules:1: "namespace" needs a name"#),
        (r#"namespace "a_b" {}"#, r#"rules:1: "a_b" is no name or pattern for a namespace"#),
        (r#"namespace "a" { polcy = "deny" }"#, r#"rules:1: unknown key "polcy"; did you mean"#),
        (r#"namespace "a" { capabilities = ["x"] }"#, "rules:1: unknown namespace capability"),
        (r#"namespace "a" { variables { path "/x" {} } }"#, r#"rules:1: "/x" is no variable path"#),
    ] {
        let error = parse(source).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
