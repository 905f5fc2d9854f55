//! Random jobs under a quota that keeps changing. A failure prints its seed.
//!
//! What is used and what would fit are worked out here afresh, without the ledger.

use std::collections::HashSet;

use drover_storage::State;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::blocked::Broker;
use super::quota::{limit, used};
use super::*;
use crate::{Blocked, PlanCheck};

const SEEDS: u64 = 40;
const STEPS: usize = 40;
const JOBS: usize = 6;
const CORE_MHZ: i64 = 250;

/// CPU, cores, memory and GPUs.
type Four = [i64; 4];

#[test]
fn no_quota_is_exceeded_and_every_job_within_its_quota_runs() {
    let mut waiting = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut cluster, random) = (Cluster::seeded(seed), &mut StdRng::seed_from_u64(seed));
        let mut broker = Broker::default();
        // The nodes have room for all, so only the quota holds anything back.
        (0..4).for_each(|n| cluster.node(&format!("n{n}"), roomy_node()));
        let mut most = set_any_limit(&mut cluster, random);

        for _ in 0..STEPS {
            let id = format!("j{}", random.random_range(0..JOBS));
            match random.random_range(0..10) {
                0 => most = set_any_limit(&mut cluster, random),
                1 if cluster.state.job(&key(&id)).is_some() => cluster.stop(&id, random.random()),
                2 => {
                    let allocs = Vec::from_iter(cluster.live(&id).first().map(|alloc| alloc.id));
                    let trigger = Trigger::AllocStop;
                    cluster.apply(Command::MigrateAllocs {
                        allocs,
                        trigger,
                        no_shutdown_delay: false,
                    });
                }
                3 | 4 => cluster.obey(),
                _ => _ = cluster.submit(&id, any_job(random)),
            }
            let before = live_sum(&cluster.state);
            match random.random_range(0..4) {
                0 => broker.schedule(&mut cluster),
                1 => schedule_side_by_side(&mut cluster, &mut broker, random.random()),
                _ => {}
            }
            let after = live_sum(&cluster.state);
            assert!((0..4).all(|at| after[at] <= most[at].max(before[at])), "{after:?} > {most:?}");
        }

        // Only what the broker is told to wake runs from here on.
        let mut rested_at = 0;
        while std::mem::replace(&mut rested_at, cluster.state.index()) != rested_at {
            broker.schedule(&mut cluster);
            cluster.obey();
        }
        let sum = live_sum(&cluster.state);
        for state in [&cluster.state, &reloaded(&cluster.state)] {
            let QuotaResources { cpu_mhz, cores, memory_mb, devices, .. } = used(state);
            assert_eq!([cpu_mhz, cores, memory_mb, devices[0].count.into()], sum);
        }
        for id in (0..JOBS).map(|n| format!("j{n}")) {
            let Some(job) = cluster.state.job(&key(&id)).filter(|job| !job.stop) else { continue };
            if cluster.current(&id) < job.task_groups[0].count as usize {
                let asked = asked_by(job);
                let is_over = |at: usize| asked[at] > 0 && sum[at] + asked[at] > most[at];
                assert!((0..4).any(is_over), "{id} waits with {sum:?} of {most:?} used");
                waiting += 1;
            }
        }
    }
    assert!(waiting > SEEDS / 2, "only {waiting} jobs were held back");
}

fn roomy_node() -> Value {
    let cores = Vec::from_iter(0..64);
    let ids = Vec::from_iter(cores.iter().map(i32::to_string)).join(" ");
    json!({"NodeResources": {
        "Cpu": {"CpuShares": 64 * CORE_MHZ, "TotalCpuCores": 64, "ReservableCpuCores": cores},
        "Memory": {"MemoryMB": 64_000}, "Disk": {"DiskMB": 64_000},
        "Devices": [gpus("x", &ids, json!({}))],
    }})
}

fn set_any_limit(cluster: &mut Cluster, random: &mut StdRng) -> Four {
    let most = [300..3000, 1..5, 300..4000, 0..5].map(|range| random.random_range(range));
    let [cpu, cores, memory, count] = most;
    let devices = json!([{"Name": "acme/gpu", "Count": count}]);
    limit(cluster, json!({"CPU": cpu, "Cores": cores, "MemoryMB": memory, "Devices": devices}));
    most
}

fn any_job(random: &mut StdRng) -> Value {
    let extras = [json!({}), json!({}), json!({"Cores": 1}), json!({"Devices": [{"Name": "gpu"}]})];
    let extra = extras[random.random_range(0..extras.len())].clone();
    let asked = merged(extra, json!({"MemoryMB": 100 * random.random_range(1..5)}));
    let update = json!({"MaxParallel": random.random_range(0..3)});
    merged(resources(asked), json!({"Count": random.random_range(1..5), "Update": update}))
}

fn asked_by(job: &Job) -> Four {
    let asked = &job.task_groups[0].tasks[0].resources;
    let cores = i64::from(asked.cores);
    [asked.cpu_mhz + cores * CORE_MHZ, cores, asked.memory_mb, asked.devices.len() as i64]
}

fn live_sum(state: &State) -> Four {
    let live = state.allocs(..).filter(|alloc| !alloc.is_terminal());
    let each = live.map(|alloc| asked_by(state.job_of(alloc).unwrap()));
    each.fold([0; 4], |sum, one| std::array::from_fn(|at| sum[at] + one[at]))
}

/// Plans for every waiting job from one state. Without the applier's check, the state machine's has
/// to do.
fn schedule_side_by_side(cluster: &mut Cluster, broker: &mut Broker, is_checked: bool) {
    let mut jobs = HashSet::new();
    let evals = cluster.state.open_evals_after(0).filter(|eval| jobs.insert(eval.job_key()));
    let mut check = PlanCheck::new(&cluster.state);
    let plans = evals.map(|eval| cluster.plan(eval.id));
    let plans = plans.map(|plan| if is_checked { check.admit(plan).0 } else { plan }).collect();
    cluster.apply(Command::ApplyPlans(plans));
    broker.0.extend(jobs.into_iter().map(|job| (job, Blocked::since(0))));
}

/// From its rows, in the opposite order.
fn reloaded(state: &State) -> State {
    let mut loaded = State::at(state.position().clone());
    Vec::from_iter(state.rows()).into_iter().rev().for_each(|row| loaded.load(row));
    loaded
}
