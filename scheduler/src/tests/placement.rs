use std::collections::BTreeSet;

use super::*;
use crate::{InFlight, MAX_PLACEMENTS};

#[test]
fn an_allocation_has_its_ports_where_the_client_looks_for_them() {
    let mut cluster = Cluster::of("");
    cluster.node("a", json!({"NodeResources": {"MinDynamicPort": 80, "MaxDynamicPort": 81}}));
    let network = json!({
        "ReservedPorts": [{"Label": "admin", "Value": 80, "To": 8}],
        "DynamicPorts": [{"Label": "http", "To": -1}],
    });
    cluster.run("web", json!({"Group": {"Networks": [network]}}));
    let shared = &cluster.alloc("web.g[0]").allocated_resources.shared;
    let ports = json!([
        {"Label": "admin", "Value": 80, "To": 8, "HostIP": "10.0.0.1"},
        {"Label": "http", "Value": 81, "To": 81, "HostIP": "10.0.0.1"},
    ]);
    assert_eq!(shared.ports, from_json::<Vec<AllocatedPort>>(ports).unwrap());
    let [network] = &shared.networks[..] else { panic!("{:?}", shared.networks) };
    assert_eq!((&*network.ip, network.dynamic_ports[0].value), ("10.0.0.1", 81));
}

#[test]
fn a_tasks_own_ports_come_from_the_same_pool_as_its_groups() {
    let mut cluster = Cluster::of("");
    cluster.node("a", json!({"NodeResources": {"MinDynamicPort": 80, "MaxDynamicPort": 82}}));
    let own = json!({
        "ReservedPorts": [{"Label": "admin", "Value": 80}],
        "DynamicPorts": [{"Label": "http", "HostNetwork": "ignored"}],
    });
    let ignored = json!({"DynamicPorts": [{"Label": "second"}]});
    let spec = json!({
        "Group": {"Count": 2, "Networks": [{"DynamicPorts": [{"Label": "shared"}]}]},
        "Task": {"Resources": {"Networks": [own, ignored]}},
    });
    cluster.run("web", spec);
    let placed = Vec::from_iter(cluster.state.allocs(..));
    let [alloc] = &placed[..] else { panic!("the ports are for one: {placed:?}") };
    let given = &alloc.allocated_resources;
    let numbers = BTreeSet::from_iter(given.ports().map(|port| port.value));
    assert_eq!(numbers, [80, 81, 82].into());
    let [network] = &given.tasks["t"].networks[..] else { panic!("{given:?}") };
    assert_eq!((&*network.ip, network.reserved_ports[0].value), ("10.0.0.1", 80));
    assert_eq!(Vec::from_iter(given.shared.ports.iter().map(|port| &*port.label)), ["shared"]);
}

#[test]
fn the_operator_sets_how_many_nodes_are_compared_for_an_affinity() {
    for (limit, compared) in [(0, 6), (2, 2)] {
        let mut cluster = Cluster::of("a b c d e f");
        cluster.configure(json!({"NodeLimitForFeasibilityChecks": limit}));
        let liked =
            json!({"LTarget": "${node.class}", "Operand": "=", "RTarget": "x", "Weight": 9});
        cluster.run("web", json!({"Group": {"Affinities": [liked]}}));
        assert_eq!(cluster.alloc("web.g[0]").metrics.nodes_evaluated, compared);
    }
}

#[test]
fn memory_max_counts_only_with_oversubscription() {
    for (enabled, expected) in [(false, 0), (true, 5000)] {
        let mut cluster = Cluster::of("a");
        cluster.configure(json!({"MemoryOversubscriptionEnabled": enabled}));
        cluster.run("web", json!({"Task": {"Resources": {"MemoryMaxMB": 5000}}}));
        let given = cluster.alloc("web.g[0]").allocated_resources.tasks["t"].memory;
        assert_eq!(given, TaskMemory { mb: 100, max_mb: expected });
    }
}

#[test]
fn the_best_node_wins() {
    let prefer = |node: &str, weight: i8| {
        let affinity = json!({"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node});
        json!({"Affinities": [merged(affinity, json!({"Weight": weight}))]})
    };
    let spread = |count: u32, targets: Value| {
        let spread = json!({"Attribute": "${meta.rack}", "Weight": 50, "SpreadTarget": targets});
        json!({"Count": count, "Spreads": [spread]})
    };
    let share = |value: &str, percent: u8| json!({"Value": value, "Percent": percent});
    // The node `a` is partly used, and is alone in rack 1.
    for (algorithm, job, on_a) in [
        ("binpack", json!({}), 1),
        ("spread", json!({}), 0),
        ("binpack", json!({"Count": 3}), 1),
        ("binpack", prefer("b", 50), 0),
        ("binpack", prefer("a", -50), 0),
        ("spread", json!({"Task": prefer("a", 50)}), 1),
        ("binpack", spread(8, json!([])), 4),
        ("spread", spread(8, json!([])), 4),
        ("binpack", spread(8, json!([share("1", 25), share("2", 75)])), 2),
        ("binpack", spread(8, json!([share("1", 75)])), 6),
        ("binpack", spread(4, json!([share("2", 100)])), 0),
    ] {
        let mut cluster = Cluster::of("");
        cluster.configure(json!({"SchedulerAlgorithm": algorithm}));
        cluster.node("a", json!({"Meta": {"rack": "1"}}));
        cluster.run("other", json!({"Count": 2}));
        cluster.node("b", json!({"Meta": {"rack": "2"}}));
        cluster.node("c", json!({"Meta": {"rack": "2"}}));
        cluster.run("web", job.clone());
        assert_eq!(cluster.nodes("web").matches('a').count(), on_a, "{algorithm} {job}");
    }
}

#[test]
fn a_sticky_disk_stays_on_its_node() {
    for (sticky, expected) in [(true, "a"), (false, "b")] {
        let job = json!({"Group": {"EphemeralDisk": {"Sticky": sticky}}});
        let mut cluster = Cluster::of("a");
        cluster.start("web", job.clone());
        cluster.node("b", json!({"NodeResources": {"Memory": {"MemoryMB": 100}}}));
        cluster.start("web", merged(job, json!({"Meta": {"v": "2"}})));
        assert_eq!(cluster.nodes("web"), expected);
    }
}

fn large_cluster(nodes: u32, changes: impl Fn(u32) -> Value) -> Cluster {
    let mut cluster = Cluster::of("");
    for n in 1..=nodes {
        let id = NodeId::from_bits(u128::MAX / u128::from(nodes) * u128::from(n));
        cluster.node_with_id(id, &format!("n{n}"), changes(n));
    }
    cluster
}

#[test]
fn a_placement_tries_few_nodes_while_there_is_room() {
    let mut cluster = large_cluster(1500, |n| json!({"Meta": {"rack": (n % 10).to_string()}}));
    let mut tried = |id: &str, job: Value| {
        cluster.run(id, merged(json!({"Count": 10}), job));
        assert_eq!(cluster.live(id).len(), 10);
        Vec::from_iter(cluster.live(id).iter().map(|alloc| alloc.metrics.nodes_evaluated))
    };
    assert_eq!(tried("plain", json!({})).iter().max(), Some(&16));
    let spread = json!({"Spreads": [{"Attribute": "${meta.rack}", "Weight": 50}]});
    assert_eq!(tried("spread", spread).iter().max(), Some(&108));
    // The one node that suits is found in one walk, however many allocations go there.
    let rare = merged(constraint("${node.unique.name}", "=", "n7"), json!({"Task": memory(10)}));
    let rare = merged(rare, json!({"Task": {"Resources": {"CPU": 10}}}));
    assert!(tried("rare", rare).iter().sum::<u32>() <= 1500 + 10);
}

#[test]
fn jobs_gather_on_few_nodes_and_each_keeps_its_own_allocations_apart() {
    let spread = json!({"Spreads": [{"Attribute": "${meta.rack}", "Weight": 100}]});
    for job in [json!({}), spread] {
        let mut cluster = large_cluster(400, |n| json!({"Meta": {"rack": (n % 10).to_string()}}));
        let job =
            merged(job, json!({"Count": 50, "Task": {"Resources": {"CPU": 9, "MemoryMB": 10}}}));
        let mut used = BTreeSet::new();
        for id in (0..12).map(|n| format!("job-{n}")) {
            cluster.run(&id, job.clone());
            let own = BTreeSet::from_iter(cluster.live(&id).iter().map(|alloc| alloc.node_id));
            assert_eq!(own.len(), 50, "{job}");
            used.extend(own);
        }
        assert!(used.len() <= 55, "{} nodes for {job}", used.len());
    }
}

#[test]
fn a_plan_joins_those_under_way_where_both_fit_and_is_never_blocked_by_them() {
    for (nodes, mb, together) in [("a b c d e f", 400, true), ("a b", 600, false), ("a", 600, true)]
    {
        let (mut cluster, mut in_flight) = (Cluster::of(nodes), InFlight::default());
        let [first, second] = ["x", "y"].map(|id| cluster.submit(id, json!({"Task": memory(mb)})));
        let first = cluster.plan(first);
        let (taken, added) = (first.placements[0].alloc.node_id, in_flight.add(&first));
        let chosen = cluster.plan_beside(&in_flight, second).placements[0].alloc.node_id;
        assert_eq!(chosen == taken, together, "{nodes}");
        in_flight.remove(added);
        assert_eq!(in_flight.on(taken), Amounts::default());
    }
}

#[test]
fn a_few_special_nodes_among_many_are_found_at_once() {
    let special = json!({"NodePool": "gpu", "Datacenter": "dc2", "Meta": {"ssd": "yes"}});
    let mut cluster =
        large_cluster(1500, |n| if n % 500 == 0 { special.clone() } else { json!({}) });
    let anywhere = |job: Value| merged(json!({"NodePool": "all"}), job);
    let affinity = json!({"LTarget": "${meta.ssd}", "Operand": "=", "RTarget": "yes"});
    let share = json!({"Attribute": "${node.datacenter}", "SpreadTarget": [{"Value": "dc2", "Percent": 100}]});
    for (id, job, most_tried) in [
        ("pool", json!({"NodePool": "gpu"}), 3),
        ("datacenter", anywhere(json!({"Datacenters": ["*2"]})), 3),
        ("constraint", anywhere(constraint("${meta.ssd}", "is_set", "")), 3),
        ("affinity", anywhere(json!({"Affinities": [affinity]})), 108),
        ("spread", anywhere(json!({"Spreads": [share]})), 108),
    ] {
        cluster.run(id, merged(json!({"Count": 3}), job));
        assert_eq!(cluster.live(id).len(), 3, "{id}");
        for alloc in cluster.live(id) {
            assert!(["n500", "n1000", "n1500"].contains(&&*alloc.node_name), "{id}");
            assert!(alloc.metrics.nodes_evaluated <= most_tried, "{id} {:?}", alloc.metrics);
        }
    }
}

#[test]
fn nodes_that_all_differ_are_sampled_like_any_others() {
    let mut cluster = large_cluster(300, |n| json!({"Meta": {"serial": n.to_string()}}));
    cluster.run("web", json!({}));
    assert_eq!(cluster.alloc("web.g[0]").metrics.nodes_evaluated, 8);
    cluster.run("one", constraint("${meta.serial}", "=", "7"));
    assert_eq!(cluster.nodes("one"), "n7");
}

#[test]
fn a_large_job_takes_several_plans() {
    let mut cluster = large_cluster(30, |_| json!({}));
    let tiny = json!({"Resources": {"CPU": 10, "MemoryMB": 10}});
    let job = json!({"Count": 50_000, "Task": tiny, "Group": {"EphemeralDisk": {"SizeMB": 10}}});
    let eval = cluster.submit("web", job);
    let first = cluster.plan(eval);
    assert_eq!((first.placements.len(), first.evals.len()), (MAX_PLACEMENTS, 0));
    cluster.commit(first);
    cluster.commit(cluster.plan(eval));
    assert_eq!((cluster.live("web").len(), cluster.queued("web")), (3_000, 47_000));
    assert_eq!(cluster.state.eval(eval).unwrap().status, EvalStatus::Complete);
}

#[test]
fn the_seed_decides_everything() {
    let mut cluster = Cluster::of("a b c");
    let networks = json!([{"DynamicPorts": [{"Label": "p"}]}]);
    let eval = cluster.submit("web", json!({"Count": 40, "Group": {"Networks": networks}}));
    let eval = cluster.state.eval(eval).unwrap();
    let plan =
        |seed| crate::schedule(&cluster.state, &InFlight::default(), eval, cluster.now, seed).plan;
    assert_eq!(plan(1), plan(1));
    assert_ne!(plan(1).placements[0].alloc.id, plan(2).placements[0].alloc.id);
}

#[test]
fn the_secrets_directory_is_given_on_top_of_the_memory() {
    for (max, given_max) in [(0, 0), (-1, -1), (300, 500)] {
        let mut cluster = Cluster::of("a");
        cluster.configure(json!({"MemoryOversubscriptionEnabled": true}));
        let asked = resources(json!({"MemoryMB": 256, "MemoryMaxMB": max, "SecretsMB": 200}));
        cluster.start("web", merged(asked, json!({"Count": 3})));
        let given = cluster.alloc("web.g[0]").allocated_resources.tasks["t"].memory;
        assert_eq!((given.mb, given.max_mb, cluster.queued("web")), (456, given_max, 1));
    }
}

#[test]
fn an_allocation_that_was_placed_without_its_secrets_memory_stays() {
    let job = resources(json!({"MemoryMB": 256, "SecretsMB": 200}));
    let mut cluster = Cluster::of("a");
    let eval = cluster.submit("web", job.clone());
    let mut plan = cluster.plan(eval);
    let alloc = &mut plan.placements[0].alloc;
    let given = std::sync::Arc::make_mut(&mut alloc.allocated_resources);
    given.tasks.values_mut().for_each(|task| task.memory.mb = 256);
    let id = alloc.id;
    cluster.commit(plan);
    cluster.settle();
    cluster.assert_settled("web");
    cluster.start("web", merged(job, json!({"Priority": 60})));
    assert_eq!((cluster.alloc("web.g[0]").id, cluster.current("web")), (id, 1));
}
