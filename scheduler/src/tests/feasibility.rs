use super::*;

/// Why the only node refuses the job, or "" if it takes all of it.
fn refusal(node: Value, job: Value) -> String {
    let mut cluster = Cluster::of("");
    cluster.node("a", node);
    let eval = cluster.run("web", job);
    let Some(metrics) = eval.failed_groups.get("g") else {
        assert!(!cluster.live("web").is_empty());
        return String::new();
    };
    let mut reasons = metrics.constraint_filtered.keys().chain(metrics.dimension_exhausted.keys());
    reasons.next().map_or("no nodes", |reason| reason).to_owned()
}

#[test]
fn every_operator_compares_as_documented() {
    #[rustfmt::skip]
    let cases = [
        ("${meta.x}", "=", "7", true), ("${meta.x}", "==", "8", false), ("${meta.x}", "is", "7", true),
        ("${meta.no}", "=", "${meta.no}", false), ("${meta.no}", "!=", "7", true),
        ("${meta.x}", "not", "7", false), ("${attr.kernel.name}", "=", "linux", true),
        ("${node.unique.name}", "=", "a", true), ("${node.datacenter}", "=", "dc1", true),
        ("${node.pool}", "=", "default", true), ("${node.class}", "=", "big", true),
        ("${node.unique.id}", "regexp", "^[-0-9a-f]{36}$", true), ("${nonsense}", "is_set", "", false),
        ("10", ">", "9", true), ("1.5", "<", "10", true), ("b", ">=", "ab", true),
        ("${meta.x}", "<=", "7", true), ("${meta.no}", "<", "7", false),
        ("linux", "regexp", "^li", true), ("linux", "regexp", "(", false),
        ("a7", "regexp", "${meta.x}", true), ("a-7.b", "regexp", r"^[\w-.]+\Q.b\E$", true),
        ("a, b,c", "set_contains", "c,b", true), ("a,b", "set_contains_all", "a,d", false),
        ("a,b", "set_contains_any", "d, a", true), ("a,b", "set_contains_any", "d", false),
        ("${meta.x}", "is_set", "", true), ("${meta.x}", "is_not_set", "", false),
        ("${meta.no}", "is_not_set", "", true),
        ("1.10.0", "version", ">= 1.2, < 2", true), ("v1.2", "version", "1.2.0+x", true),
        ("22.04", "version", "~> 22.0", true), ("1.3.0", "version", "~> 1.2.3", false),
        ("1.2.3", "version", "!= 1.2.3", false), ("what", "version", "> 0", false),
        ("1.3.0-beta1", "version", ">= 1.2", false), ("1.3.0-beta1", "semver", ">= 1.2.0", true),
        ("1.3.0-beta2", "version", ">= 1.3.0-beta1", true), ("1.3.0", "version", ">= 1.3.0-beta1", true),
        ("1.3.0-rc.10", "semver", "> 1.3.0-rc.9", true), ("1.3.0-rc.1", "semver", ">= 1.3.0", false),
        ("1.2.3", "semver", "~> 1.2", false), ("1", "version", "", false), ("1", "like", "1", false),
    ];
    for (left, operator, right, holds) in cases {
        let node = json!({"Meta": {"x": "7"}, "NodeClass": "big"});
        let expected = if holds { String::new() } else { format!("{left} {operator} {right}") };
        let reason = refusal(node, constraint(left, operator, right));
        assert_eq!(reason, expected, "{left} {operator} {right}");
    }
}

#[test]
fn a_node_that_does_not_suit_is_refused_with_nomads_reason() {
    let any = || json!({});
    let group = |group: Value| json!({"Group": group});
    let network = |network: Value| group(json!({"Networks": [network]}));
    let volume = |volume: Value| {
        group(json!({"Volumes": {"v": merged(json!({"Type": "host", "Source": "data"}), volume)}}))
    };
    let twice = |job: Value| merged(job, json!({"Count": 2}));
    let resources = |resources: Value| json!({"NodeResources": resources});
    let port_80 = || network(json!({"ReservedPorts": [{"Label": "p", "Value": 80}]}));
    let second_address = |family: &str| {
        let at = |ip, family| json!({"Address": ip, "Alias": "default", "Family": family});
        resources(json!({"NodeNetworks": [{"Addresses": [at("x", "ipv4"), at("y", family)]}]}))
    };
    let lacks = |features: &str| json!({"Attributes": {"drover.unsupported": features}});
    let docker = || json!({"Task": {"Driver": "docker"}});
    let read_only = || json!({"HostVolumes": {"data": {"ReadOnly": true}}});
    let template =
        |text: &str| json!({"Task": {"Templates": [{"DestPath": "x", "EmbeddedTmpl": text}]}});

    #[rustfmt::skip]
    let cases = [
        (any(), json!({"Datacenters": ["eu-*"]}), "no nodes"),
        (json!({"Datacenter": "eu-1"}), json!({"Datacenters": ["eu-*"]}), ""),
        (json!({"NodePool": "gpu"}), any(), "no nodes"),
        (json!({"NodePool": "gpu"}), json!({"NodePool": "all"}), ""),
        (json!({"Status": "initializing"}), any(), "no nodes"),
        (json!({"SchedulingEligibility": "ineligible"}), any(), "no nodes"),
        (any(), docker(), "missing drivers"),
        (json!({"Drivers": {"raw_exec": {"Healthy": false}}}), any(), "missing drivers"),
        (json!({"Attributes": {"driver.docker": "1"}}), docker(), ""),
        (any(), merged(docker(), constraint("a", "=", "b")), "a = b"),
        (any(), merged(docker(), group(constraint("a", "=", "b"))), "missing drivers"),
        (any(), json!({"Task": constraint("a", "=", "b")}), "a = b"),
        (any(), twice(constraint("", "distinct_hosts", "true")), "distinct_hosts"),
        (any(), twice(constraint("", "distinct_hosts", "false")), ""),
        (any(), twice(constraint("${node.datacenter}", "distinct_property", "")),
            "distinct_property: ${node.datacenter}=dc1 used by 1 allocs"),
        (any(), twice(constraint("${node.datacenter}", "distinct_property", "2")), ""),
        (any(), constraint("${meta.r}", "distinct_property", ""), "missing property \"${meta.r}\""),
        (any(), volume(any()), "missing compatible host volumes"),
        (read_only(), volume(any()), "missing compatible host volumes"),
        (read_only(), volume(json!({"ReadOnly": true})), ""),
        (json!({"HostVolumes": {"data[0]": {}}}), volume(json!({"PerAlloc": true})), ""),
        (any(), network(json!({"Mode": "none"})), ""),
        (any(), network(json!({"Mode": "bridge"})), "missing network"),
        (resources(json!({"Networks": [{"Mode": "cni/x"}]})), network(json!({"Mode": "cni/x"})), ""),
        (any(), network(json!({"DynamicPorts": [{"Label": "p", "HostNetwork": "pub"}]})),
            "missing host network \"pub\" for port \"p\""),
        (json!({"Meta": {"net": "default"}}),
            network(json!({"DynamicPorts": [{"Label": "p", "HostNetwork": "${meta.net}"}]})), ""),
        (lacks("artifacts,some template functions"), template("{{ key \"k\" }}"),
            "built-in worker does not support the template function \"key\""),
        (lacks("artifacts,some template functions"), template("{{ env \"key\" }}"), ""),
        (any(), template("{{ key \"k\" }}"), ""),
        (lacks("artifacts"), json!({"Task": {"Artifacts": [{"GetterSource": "x"}]}}),
            "built-in worker does not support artifacts"),
        (lacks("network isolation"), network(json!({"Mode": "none"})),
            "built-in worker does not support network isolation"),
        (any(), json!({"Task": {"Resources": {"CPU": 1001}}}), "cpu"),
        (any(), json!({"Task": memory(1000)}), ""),
        (json!({"ReservedResources": {"Memory": {"MemoryMB": 1}}}), json!({"Task": memory(1000)}), "memory"),
        (any(), group(json!({"EphemeralDisk": {"SizeMB": 9001}})), "disk"),
        (json!({"NodeMaxAllocs": 1}), twice(any()), "max allocation exceeded"),
        (any(), twice(port_80()), "network: reserved port collision p=80"),
        (second_address("ipv4"), twice(port_80()), ""),
        (second_address("ipv6"), twice(port_80()), "network: reserved port collision p=80"),
        (resources(json!({"MinDynamicPort": 9, "MaxDynamicPort": 9})),
            twice(network(json!({"DynamicPorts": [{"Label": "p"}]}))),
            "network: dynamic port selection failed"),
        (resources(json!({"MinDynamicPort": 9, "MaxDynamicPort": 1})),
            network(json!({"DynamicPorts": [{"Label": "p"}]})),
            "network: dynamic port selection failed"),
    ];
    for (node, job, expected) in cases {
        assert_eq!(refusal(node.clone(), job.clone()), expected, "{node} {job}");
    }
}

#[test]
fn a_distinct_constraint_on_the_job_covers_all_its_groups() {
    let group = |name| json!({"Name": name, "Tasks": [{"Name": "t", "Driver": "raw_exec"}]});
    let groups = json!({"TaskGroups": [group("x"), group("y"), group("z")]});
    let mut cluster = Cluster::of("a b");
    cluster.run("web", merged(groups, constraint("", "distinct_hosts", "true")));
    assert_eq!((&*cluster.nodes("web"), cluster.queued("web")), ("a b", 1));
}

#[test]
fn a_slot_without_its_volume_does_not_hold_up_the_next() {
    let mut cluster = Cluster::of("");
    cluster.node("a", json!({"HostVolumes": {"data[1]": {}}}));
    let volume = json!({"Type": "host", "Source": "data", "PerAlloc": true});
    cluster.run("db", json!({"Count": 2, "Group": {"Volumes": {"v": volume}}}));
    assert_eq!(cluster.names("db"), "db.g[1]");
}
