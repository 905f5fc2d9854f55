use super::*;

fn system(changes: Value) -> Value {
    merged(json!({"Type": "system"}), changes)
}

#[test]
fn a_system_job_runs_on_every_node_that_suits_it() {
    let mut cluster = Cluster::of("a b c");
    let eval = cluster.run("agent", system(constraint("${node.unique.name}", "!=", "b")));
    assert_eq!((&*cluster.nodes("agent"), eval.failed_groups.len()), ("a c", 0));
    assert_eq!(cluster.open_evals("agent"), []);
    cluster.node("d", json!({}));
    cluster.schedule();
    assert_eq!(cluster.nodes("agent"), "a c d");
    cluster.assert_settled("agent");
}

#[test]
fn a_sysbatch_group_runs_its_count_on_each_node() {
    let sysbatch = |count: u32| json!({"Type": "sysbatch", "Count": count, "Task": memory(300)});
    let mut cluster = Cluster::of("a");
    cluster.start("big", json!({"Task": memory(500)}));
    cluster.node("b", json!({}));
    cluster.start("sweep", sysbatch(2));
    assert_eq!((&*cluster.nodes("sweep"), cluster.queued("sweep")), ("a b b", 1));
    cluster.stop("big", false);
    cluster.settle();
    assert_eq!((&*cluster.nodes("sweep"), cluster.queued("sweep")), ("a a b b", 0));
    cluster.assert_settled("sweep");

    cluster.start("sweep", sysbatch(1));
    assert_eq!(cluster.names("sweep"), "sweep.g[0] sweep.g[0]");
    assert_eq!(cluster.nodes("sweep"), "a b");
}

#[test]
fn a_system_job_that_suits_no_node_says_so_and_does_not_wait() {
    let mut cluster = Cluster::of("a b");
    let eval = cluster.run("agent", system(constraint("a", "=", "b")));
    assert_eq!(eval.failed_groups["g"].constraint_filtered["a = b"], 2);
    assert_eq!((cluster.open_evals("agent").len(), cluster.queued("agent")), (0, 0));
}

#[test]
fn a_system_job_waits_for_a_full_node() {
    let mut cluster = Cluster::of("a");
    cluster.start("big", json!({"Task": memory(1000)}));
    cluster.node("b", json!({}));
    let eval = cluster.run("agent", system(json!({})));
    assert_eq!(eval.failed_groups["g"].dimension_exhausted["memory"], 1);
    assert_eq!((&*cluster.nodes("agent"), cluster.queued("agent")), ("b", 1));
    cluster.stop("big", false);
    cluster.settle();
    assert_eq!((&*cluster.nodes("agent"), cluster.queued("agent")), ("a b", 0));
}

#[test]
fn a_system_job_leaves_a_node_only_for_a_certain_reason() {
    for (target, after, expected) in [
        ("${meta.x}", json!({}), ""),
        ("${attr.x}", json!({"Attributes": {"x": "2"}}), ""),
        ("${attr.x}", json!({"Attributes": {"x": "1"}, "Datacenter": "dc2"}), ""),
        ("${attr.x}", json!({}), "a"),
    ] {
        let mut cluster = Cluster::of("");
        cluster.node("a", json!({"Meta": {"x": "1"}, "Attributes": {"x": "1"}}));
        let job = merged(constraint(target, "=", "1"), json!({"Datacenters": ["dc1"]}));
        cluster.start("agent", system(job));
        cluster.node("a", after.clone());
        cluster.settle();
        assert_eq!(cluster.nodes("agent"), expected, "{target} {after}");
    }
}

#[test]
fn a_system_update_rolls_past_a_node_without_room() {
    let version = |mb| system(json!({"Task": memory(mb), "Update": {"MaxParallel": 2}}));
    let mut cluster = Cluster::of("a b c");
    cluster.node("small", json!({"NodeResources": {"Memory": {"MemoryMB": 100}}}));
    cluster.start("agent", version(100));
    cluster.run("agent", version(900));
    assert_eq!(cluster.current("agent"), 2);
    cluster.settle();
    assert_eq!((cluster.current("agent"), cluster.queued("agent")), (3, 1));
    assert_eq!(cluster.nodes("agent"), "a b c small");
}

#[test]
fn a_failed_or_stopped_allocation_returns_to_its_node() {
    for (kind, force, expected) in
        [("system", false, "a"), ("sysbatch", false, ""), ("sysbatch", true, "a")]
    {
        let mut cluster = Cluster::of("a");
        cluster.start("agent", json!({"Type": kind}));
        let stopped = cluster.alloc("agent.g[0]").id;
        let (allocs, trigger) = (vec![stopped], Trigger::AllocStop);
        cluster.apply(Command::MigrateAllocs { allocs, trigger, no_shutdown_delay: false });
        cluster.settle();
        assert_eq!(cluster.alloc("agent.g[0]").previous_allocation, stopped);

        cluster.end("agent.g[0]", ClientStatus::Failed);
        cluster.evaluate("agent", force);
        cluster.wait(Span::secs(5));
        assert_eq!(cluster.nodes("agent"), expected, "{kind} {force}");
    }
}
