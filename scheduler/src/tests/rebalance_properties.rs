//! Random clusters that have grown since their jobs were placed. A failure prints its seed.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const SEEDS: u64 = 150;

#[test]
fn every_planned_move_is_made_within_the_budget_and_leaves_nothing_to_do() {
    let mut moved = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let mut cluster = grown(seed, &mut random);
        let before = serving(&cluster);
        assert_eq!(cluster.rebalance_plan(), cluster.rebalance_plan());
        let plan = cluster.start_rebalance();
        plan.jobs.iter().for_each(assert_no_move_is_needless);

        for _ in 0..PATIENCE {
            cluster.review_moves();
            cluster.schedule();
            assert_eq!(serving(&cluster), before);
            assert_within_max_parallel(&cluster);
            obey_some(&mut cluster, &mut random);
            if cluster.state.running_rebalances().next().is_none() {
                break;
            }
        }
        for moving in cluster.state.rebalances(..).flat_map(|rebalance| &rebalance.moves) {
            assert_eq!(moving.status, MoveStatus::Done, "{moving:?}");
            moved += 1;
        }
        assert_eq!(cluster.rebalance_plan().jobs, []);
    }
    assert!(moved > SEEDS, "only {moved} moves were tried");
}

fn grown(seed: u64, random: &mut StdRng) -> Cluster {
    let mut cluster = Cluster::seeded(seed);
    cluster.configure(json!({"SchedulerAlgorithm": (["binpack", "spread"].choose(random))}));
    let (old, all) = (random.random_range(1..4), random.random_range(4..9));
    (0..old).for_each(|number| add_node(&mut cluster, number, random));
    for number in 0..random.random_range(1..6) {
        let mut job = json!({"TaskGroups": [any_group("g", random)]});
        if random.random_ratio(1, 4) {
            job = json!({"TaskGroups": [any_group("g", random), any_group("h", random)]});
        }
        if random.random_ratio(1, 6) {
            job = merged(job, constraint("", "distinct_hosts", "true"));
        }
        cluster.start(&format!("job{number}"), job);
    }
    (old..all).for_each(|number| add_node(&mut cluster, number, random));
    cluster.settle();
    // A job that waits for room would rightly take what a move frees, and so change the cluster.
    for record in cluster.state.clone().job_records(..) {
        if cluster.queued(&record.key.id) > 0 {
            cluster.stop(&record.key.id, true);
        }
    }
    cluster.settle();
    cluster
}

fn add_node(cluster: &mut Cluster, number: u32, random: &mut StdRng) {
    let size = [1000, 2000, 4000].choose(random);
    let resources = json!({"Cpu": {"CpuShares": size}, "Memory": {"MemoryMB": size}, "Disk": {"DiskMB": 90_000}});
    let meta = json!({"rack": random.random_range(0..3).to_string()});
    cluster.node(&format!("n{number}"), json!({"NodeResources": resources, "Meta": meta}));
}

fn any_group(name: &str, random: &mut StdRng) -> Value {
    let sizes = [20, 100, 100, 250, 450];
    let resources = json!({"CPU": sizes.choose(random), "MemoryMB": sizes.choose(random)});
    let mut group = json!({
        "Name": name, "Count": random.random_range(1..7),
        "Migrate": {"MaxParallel": random.random_range(1..4)},
        "Tasks": [{"Name": "t", "Driver": "raw_exec", "Resources": resources}],
    });
    let (rack, weight) = (random.random_range(0..3).to_string(), [-50, 30, 100].choose(random));
    let targets = json!([{"Value": "0", "Percent": 50}, {"Value": "1", "Percent": 30}]);
    let features = [
        json!({}),
        json!({}),
        json!({"Spreads": [{"Attribute": "${meta.rack}", "Weight": 50}]}),
        json!({"Spreads": [{"Attribute": "${node.unique.id}", "Weight": 50}]}),
        json!({"Spreads": [{"Attribute": "${meta.rack}", "Weight": 50, "SpreadTarget": targets}]}),
        json!({"Affinities": [{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": rack, "Weight": weight}]}),
        json!({"Networks": [{"ReservedPorts": [{"Label": "p", "Value": 80}]}]}),
        json!({"Networks": [{"DynamicPorts": [{"Label": "p"}]}]}),
        constraint("${meta.rack}", "distinct_property", "2"),
    ];
    for feature in features.sample(random, 2) {
        group = merged(group, feature.clone());
    }
    group
}

/// Clients are late at random, so that the moves end in any order.
fn obey_some(cluster: &mut Cluster, random: &mut StdRng) {
    let state = cluster.state.clone();
    for alloc in state.allocs(..).filter(|alloc| alloc.holds_resources() && random.random()) {
        if alloc.is_terminal() {
            cluster.report(alloc.id, ClientStatus::Complete);
        } else if alloc.client_status == ClientStatus::Pending {
            cluster.report(alloc.id, ClientStatus::Running);
        }
    }
}

fn serving(cluster: &Cluster) -> BTreeSet<AllocName> {
    let available = cluster.state.allocs(..).filter(|it| it.is_available(JobType::Service));
    available.map(|alloc| alloc.name.clone()).collect()
}

fn assert_within_max_parallel(cluster: &Cluster) {
    for alloc in cluster.state.allocs(..).filter(|it| it.client_status == ClientStatus::Pending) {
        let group = cluster.state.job_of(alloc).unwrap().group(&alloc.task_group).unwrap();
        let starting = cluster.live(&alloc.job_id).into_iter().filter(|other| {
            other.task_group == group.name && other.client_status == ClientStatus::Pending
        });
        assert!(starting.count() as u32 <= group.migrate.unwrap().max_parallel);
    }
}

/// A node that both gave and took an allocation of one group could have kept its own.
fn assert_no_move_is_needless(rebalance: &Rebalance) {
    let firsts = rebalance.moves.iter().filter(|it| !it.alloc_id.is_unset());
    let sources = BTreeSet::from_iter(firsts.map(|it| (&it.task_group, it.from_node_id)));
    let mut lasts = rebalance.moves.iter().filter(|it| it.reason != "detour");
    assert!(lasts.all(|it| !sources.contains(&(&it.task_group, it.to_node_id))));
}
