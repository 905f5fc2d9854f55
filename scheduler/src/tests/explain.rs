use super::*;

fn explained(cluster: &Cluster, id: &str) -> Explanation {
    crate::explain(&cluster.state, cluster.state.job(&key(id)).unwrap())
}

fn closest(group: &GroupExplanation) -> Vec<String> {
    group
        .closest
        .iter()
        .map(|node| format!("{}: {}", node.node_name, node.lacks.join("; ")))
        .collect()
}

#[test]
fn every_reason_is_counted_and_the_closest_nodes_come_first() {
    let mut cluster = Cluster::of("");
    let rack = |rack: &str, more: Value| merged(json!({"Meta": {"rack": rack}}), more);
    let with_memory = |mb: u32| json!({"NodeResources": {"Memory": {"MemoryMB": mb}}});
    cluster.node("busy", rack("1", json!({})));
    cluster.start("proxy", merged(static_port(80), json!({"Task": memory(712)})));
    cluster.node("close", rack("1", with_memory(790)));
    cluster.node("closed", rack("1", json!({"SchedulingEligibility": "ineligible"})));
    cluster.node("far", rack("2", merged(with_memory(300), json!({"Datacenter": "dc2"}))));
    let job = merged(constraint("${meta.rack}", "=", "1"), static_port(80));
    cluster
        .run("web", merged(job, json!({"Count": 2, "Datacenters": ["dc1"], "Task": memory(800)})));

    let group = &explained(&cluster, "web").groups[0];
    assert_eq!((group.placed, group.queued, group.nodes, group.fitting), (0, 2, 4, 0));
    assert_eq!(
        Vec::from_iter(group.reasons.iter().map(|it| format!("{} {}", it.nodes, it.reason))),
        [
            "3 is short of memory",
            "1 fails ${meta.rack} = 1",
            "1 has port 80 in use",
            "1 is in another datacenter",
            "1 is ineligible",
        ]
    );
    assert_eq!(
        closest(group),
        [
            "close: needs 10 MB more memory",
            "closed: is ineligible",
            "busy: port 80 is held by job proxy; needs 512 MB more memory",
            "far: is in datacenter dc2, not dc1; fails ${meta.rack} = 1 (it has \"2\"); needs 500 MB more memory",
        ]
    );
}

#[test]
fn each_obstacle_has_its_words() {
    let any = || json!({});
    let group = |group: Value| json!({"Group": group});
    let volume = || group(json!({"Volumes": {"v": {"Type": "host", "Source": "data"}}}));
    let twice = |job: Value| merged(job, json!({"Count": 2}));
    let gpu = || resources(json!({"Devices": [{"Name": "gpu"}]}));
    let public = json!({"DynamicPorts": [{"Label": "p", "HostNetwork": "pub"}]});
    #[rustfmt::skip]
    let cases = [
        (json!({"Status": "down"}), any(), "is down"),
        (json!({"NodePool": "gpu"}), any(), "is in node pool gpu, not default"),
        (any(), constraint("${meta.x}", "is_set", ""), "fails ${meta.x} is_set (it has none)"),
        (any(), json!({"Type": "system", "Task": {"Driver": "docker"}}), "lacks the docker driver"),
        (json!({"Drivers": {"raw_exec": {"Healthy": false}}}), any(), "has an unhealthy raw_exec driver"),
        (any(), volume(), "lacks host volume data"),
        (json!({"HostVolumes": {"data": {"ReadOnly": true}}}), volume(), "has host volume data read-only"),
        (any(), group(json!({"Networks": [{"Mode": "cni/x"}]})), "lacks network mode cni/x"),
        (any(), group(json!({"Networks": [public]})), "lacks host network pub"),
        (any(), gpu(), "lacks enough healthy gpu devices that match"),
        (json!({"NodeResources": {"Devices": [gpus("x", "1", any())]}}), twice(gpu()), "needs 1 more free gpu devices"),
        (any(), resources(json!({"Cores": 2})), "needs 2 more free cores"),
        (any(), merged(resources(json!({"CPU": 1001})), group(json!({"EphemeralDisk": {"SizeMB": 9002}}))),
            "needs 1 MHz more CPU; needs 2 MB more disk"),
        (json!({"ReservedResources": {"Networks": {"ReservedHostPorts": "80"}}}), static_port(80),
            "port 80 is reserved by the node"),
        (any(), twice(constraint("", "distinct_hosts", "")), "runs the job already, and distinct_hosts is set"),
        (any(), twice(constraint("${node.pool}", "distinct_property", "")),
            "is at the distinct_property limit for ${node.pool} (\"default\" has 1)"),
    ];
    for (node, job, expected) in cases {
        let mut cluster = Cluster::of("");
        cluster.node("a", node);
        cluster.run("web", job);
        assert_eq!(closest(&explained(&cluster, "web").groups[0]), [format!("a: {expected}")]);
    }
}

#[test]
fn a_job_in_another_namespace_is_not_named() {
    let mut cluster = Cluster::of("a");
    let secret = NamespaceInfo { name: "secret".into(), ..NamespaceInfo::default() };
    cluster.apply(Command::PutNamespaces(vec![secret]));
    cluster.start("hidden", merged(static_port(80), json!({"Namespace": "secret"})));
    cluster.run("web", static_port(80));
    let expected = ["a: port 80 is held by a job in another namespace"];
    assert_eq!(closest(&explained(&cluster, "web").groups[0]), expected);
}

#[test]
fn an_update_may_count_on_the_room_that_it_frees() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", merged(static_port(80), json!({"Task": memory(900)})));
    assert_eq!(explained(&cluster, "web").groups[0].nodes, 0);
    cluster.run("web", merged(static_port(80), json!({"Task": memory(1100)})));
    assert_eq!(closest(&explained(&cluster, "web").groups[0]), ["a: needs 100 MB more memory"]);
}

#[test]
fn what_is_not_about_nodes_is_noted() {
    let mut cluster = Cluster::of("a");
    cluster.start("web", json!({}));
    cluster.end("web.g[0]", ClientStatus::Failed);
    let expected =
        format!("web.g[0] failed on a, and is rescheduled at {}", cluster.now + Span::secs(30));
    assert_eq!(explained(&cluster, "web").groups[0].notes, [expected]);
    cluster.stop("web", false);
    assert_eq!(explained(&cluster, "web").notes, ["the job is stopped"]);
}
