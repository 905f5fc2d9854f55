//! Random jobs of every priority compete for random nodes. A failure prints its seed.
//!
//! What fits is worked out here afresh, without the scheduler's own bookkeeping.

use std::collections::HashSet;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::PlanCheck;

const SEEDS: u64 = 60;
const JOBS: usize = 14;
const CORES: usize = 2;
const CORE_MHZ: i64 = 250;

#[test]
fn nothing_is_given_twice_and_only_less_important_work_is_evicted() {
    let mut evictions = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut cluster, random) = (Cluster::seeded(seed), &mut StdRng::seed_from_u64(seed));
        let preempts = seed % 3 > 0;
        cluster.configure(json!({"PreemptionConfig": {"ServiceSchedulerEnabled": preempts}}));
        (0..random.random_range(1..7))
            .for_each(|n| cluster.node(&format!("n{n}"), any_node(random)));

        for n in 0..JOBS {
            cluster.submit(&format!("j{n}"), any_job(random));
            if random.random_bool(0.15) {
                cluster.stop(&format!("j{}", random.random_range(0..=n)), false);
            }
            if random.random_bool(0.5) {
                schedule_side_by_side(&mut cluster);
                assert_nothing_is_overcommitted(&cluster);
            }
            if random.random_bool(0.4) {
                cluster.obey();
            }
        }
        cluster.settle();
        assert_nothing_is_overcommitted(&cluster);

        for victim in cluster.state.allocs(..).filter(|a| a.desired_status == DesiredStatus::Evict)
        {
            let evictor = cluster.state.alloc(victim.preempted_by_allocation).unwrap();
            assert!(preempts && priority(&cluster, victim) + 10 <= priority(&cluster, evictor));
            evictions += 1;
        }
        for id in (0..JOBS).map(|n| format!("j{n}")) {
            cluster.assert_settled(&id);
            assert_placed_if_it_fits(&cluster, &id, preempts);
        }
    }
    assert!(evictions > SEEDS, "only {evictions} evictions were tried");
}

fn pick<T: Clone>(random: &mut StdRng, items: &[T]) -> T {
    items[random.random_range(0..items.len())].clone()
}

pub fn any_node(random: &mut StdRng) -> Value {
    let devices = pick(
        random,
        &[json!([]), json!([gpus("x", "1", json!({}))]), json!([gpus("x", "1 2", json!({}))])],
    );
    json!({
        "Datacenter": pick(random, &["dc1", "dc2"]),
        "Meta": {"rack": pick(random, &["1", "2", "3"])},
        "NodeResources": {"Devices": devices, "Cpu": {"TotalCpuCores": 4, "ReservableCpuCores": [0, 1]}},
    })
}

pub fn any_job(random: &mut StdRng) -> Value {
    let mut job = json!({
        "Priority": pick(random, &[10, 15, 30, 50, 90]),
        "Count": random.random_range(1..5),
        "Datacenters": [pick(random, &["*", "*", "*1"])],
    });
    let memory = pick(random, &[100, 300, 600]);
    let features = [
        json!({}),
        static_port(80),
        resources(json!({"Cores": 1})),
        resources(json!({"Devices": [{"Name": "gpu"}]})),
        constraint("${meta.rack}", "distinct_property", ""),
        json!({"Spreads": [{"Attribute": "${meta.rack}"}]}),
    ];
    job = merged(job, pick(random, &features));
    merged(job, json!({"Task": {"Resources": {"MemoryMB": memory}}}))
}

/// Plans for every waiting job from one state, as workers do, and commits what passes the check.
fn schedule_side_by_side(cluster: &mut Cluster) {
    let mut jobs = HashSet::new();
    let evals = cluster.state.open_evals_after(0).filter(|eval| jobs.insert(eval.job_key()));
    let mut check = PlanCheck::new(&cluster.state);
    let plans = evals.map(|eval| check.admit(cluster.plan(eval.id)).0).collect();
    cluster.apply(Command::ApplyPlans(plans));
}

fn priority(cluster: &Cluster, alloc: &Allocation) -> i32 {
    cluster.state.job_of(alloc).unwrap().priority
}

#[derive(Default)]
struct Load {
    cpu: i64,
    memory: i64,
    ports: Vec<u16>,
    cores: Vec<u16>,
    gpus: Vec<String>,
}

fn load(cluster: &Cluster, node: &Node, counts: impl Fn(&Allocation) -> bool) -> Load {
    let mut load = Load::default();
    for alloc in cluster.state.node_allocs(node.id).filter(|a| !a.is_terminal() && counts(a)) {
        let (task, shared) =
            (&alloc.allocated_resources.tasks["t"], &alloc.allocated_resources.shared);
        load.cpu += task.cpu.cpu_shares;
        load.memory += task.memory.mb;
        load.ports.extend(shared.ports.iter().map(|port| port.value));
        load.cores.extend(&task.cpu.reserved_cores);
        load.gpus.extend(task.devices.iter().flat_map(|given| given.ids.clone()));
    }
    load
}

fn racks(cluster: &Cluster, live: &[Arc<Allocation>]) -> Vec<String> {
    live.iter().map(|a| cluster.state.node(a.node_id).unwrap().meta["rack"].clone()).collect()
}

fn is_distinct<T: Eq + std::hash::Hash>(items: &[T]) -> bool {
    HashSet::<_>::from_iter(items).len() == items.len()
}

fn assert_nothing_is_overcommitted(cluster: &Cluster) {
    for node in cluster.state.nodes(..) {
        let Load { cpu, memory, ports, cores, gpus } = load(cluster, node, |_| true);
        assert!(cpu <= 1000 && memory <= 1000, "{} is overcommitted", node.name);
        assert!(is_distinct(&ports) && is_distinct(&cores) && is_distinct(&gpus), "{}", node.name);
    }
    for job in cluster.state.job_records(..).filter_map(|record| cluster.state.job(&record.key)) {
        let live = cluster.live(&job.id);
        assert!(job.constraints.is_empty() || is_distinct(&racks(cluster, &live)), "{}", job.id);
        let in_dc1 =
            |a: &Arc<Allocation>| cluster.state.node(a.node_id).unwrap().datacenter == "dc1";
        assert!(job.datacenters == ["*"] || live.iter().all(in_dc1), "{}", job.id);
    }
}

fn assert_placed_if_it_fits(cluster: &Cluster, id: &str, preempts: bool) {
    let (job, live) = (cluster.state.job(&key(id)).unwrap(), cluster.live(id));
    let group = &job.task_groups[0];
    if job.stop || live.len() == group.count as usize {
        return;
    }
    assert_eq!(crate::explain(&cluster.state, job).groups[0].fitting, 0, "{id}");
    let asked = &group.tasks[0].resources;
    for node in cluster.state.nodes(..) {
        let kept = load(cluster, node, |a| !preempts || priority(cluster, a) + 10 > job.priority);
        let gpus = node.node_resources.devices.first().map_or(0, |group| group.instances.len());
        let fits = (job.datacenters == ["*"] || node.datacenter == "dc1")
            && (job.constraints.is_empty() || !racks(cluster, &live).contains(&node.meta["rack"]))
            && kept.cpu + asked.cpu_mhz + i64::from(asked.cores) * CORE_MHZ <= 1000
            && kept.memory + asked.memory_mb <= 1000
            && (group.networks.is_empty() || kept.ports.is_empty())
            && kept.cores.len() + usize::from(asked.cores) <= CORES
            && kept.gpus.len() + asked.devices.len() <= gpus;
        assert!(!fits, "{id} would fit on {}", node.name);
    }
}
