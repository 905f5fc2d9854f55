//! Random histories of one service that is updated, promoted, paused, drained and cut off. A failure
//! prints its seed, which replays it.

use std::collections::HashSet;

use drover_storage::DeploymentAction::{Fail, Pause, Promote, Resume};
use drover_storage::DrainChange;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::collect::Thresholds;

const SEEDS: u64 = 120;
const STEPS: usize = 80;
const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];

#[test]
fn random_rollouts_keep_their_limits_and_come_to_rest() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let kind = if seed % 4 == 0 { "system" } else { "service" };
        let mut cluster = Cluster::seeded(seed);
        NODES.iter().for_each(|name| cluster.node(name, json!({})));
        cluster.start("web", version(kind, &mut random));
        for _ in 0..STEPS {
            event(&mut cluster, kind, &mut random);
            if random.random_bool(0.7) {
                // Nothing evaluates a system job for a failure, but any evaluation mends it.
                if kind == "system" {
                    cluster.evaluate("web", false);
                }
                schedule(&mut cluster);
            }
        }

        // With every node back and no fault left, a last version has to take over.
        for name in NODES {
            cluster.set_status(name, NodeStatus::Ready);
            end_drain(&mut cluster, name);
        }
        let unknown = cluster.live("web").into_iter();
        for alloc in unknown.filter(|alloc| alloc.client_status == ClientStatus::Unknown) {
            cluster.report(alloc.id, ClientStatus::Running);
        }
        let last = json!({"Meta": {"v": "last"}, "Update": {"Canary": 1, "AutoPromote": true}});
        cluster.submit("web", merged(version(kind, &mut random), last));
        for _ in 0..3 {
            cluster.now = cluster.now + Span::mins(5);
            cluster.settle();
        }
        cluster.assert_settled("web");
        let job = cluster.state.job(&key("web")).unwrap();
        let count = if kind == "system" { NODES.len() } else { job.task_groups[0].count as usize };
        assert_eq!(cluster.releases(), vec!["last"; count].join(" "));
        assert_eq!(cluster.state.running_deployments().count(), 0);
        let places = cluster.live("web").into_iter().map(|a| (a.name.clone(), a.node_id));
        let slots = places.map(|(name, node)| (name, (kind == "system").then_some(node)));
        assert_eq!(HashSet::<_>::from_iter(slots).len(), count);
    }
}

fn version(kind: &str, random: &mut StdRng) -> Value {
    let canary = random.random_range(0..3) * if kind == "system" { 30 } else { 1 };
    let disconnects = [
        json!(null),
        json!({"LostAfter": Span::mins(3)}),
        json!({"LostAfter": Span::mins(3), "Reconcile": "keep_replacement"}),
        json!({"Replace": false}),
        json!({"StopOnClientAfter": Span::mins(1)}),
    ];
    let order = if random.random_bool(0.5) { "start-first" } else { "stop-first" };
    json!({
        "Type": kind,
        "Count": if kind == "system" { 1 } else { random.random_range(1..7) },
        "Meta": {"v": random.random_range(0..2).to_string(), "drover_migrate": order},
        "Group": {"Disconnect": disconnects[random.random_range(0..disconnects.len())]},
        "Update": {
            "MaxParallel": random.random_range(1..4),
            "Canary": canary,
            "AutoPromote": canary > 0 && random.random_bool(0.3),
            "AutoRevert": random.random_bool(0.5),
        },
    })
}

fn end_drain(cluster: &mut Cluster, name: &str) {
    let end =
        DrainChange { node: cluster.node_id(name), mark_eligible: true, ..Default::default() };
    cluster.apply(Command::SetDrain(end));
}

fn event(cluster: &mut Cluster, kind: &str, random: &mut StdRng) {
    let node = NODES[random.random_range(0..NODES.len())];
    let live = cluster.live("web");
    let alloc = live.get(random.random_range(0..live.len().max(1))).map(|alloc| alloc.id);
    let deployment = cluster.state.current_deployment(&key("web")).map(|found| found.id);
    match (random.random_range(0..24), alloc, deployment) {
        (0, ..) => cluster.set_status(node, NodeStatus::Down),
        (1 | 2, ..) => cluster.set_status(node, NodeStatus::Ready),
        (3, ..) => cluster.drain(node, json!({"Deadline": Span::mins(5)})),
        (4 | 5, ..) => end_drain(cluster, node),
        (6, Some(alloc), _) => cluster.report(alloc, ClientStatus::Failed),
        (7..=10, Some(alloc), _) => cluster.report(alloc, ClientStatus::Running),
        (11..=13, _, Some(id)) => {
            let actions = [Promote(None), Promote(None), Pause, Resume, Resume, Fail];
            let action = actions[random.random_range(0..actions.len())].clone();
            // An operator may well ask at the wrong time.
            let _ = cluster.try_apply(Command::SteerDeployment(id, action));
        }
        (14 | 15, ..) => cluster.pass(Span::mins(random.random_range(1..6))),
        (16, ..) => cluster.collect(Thresholds { node: Span::hours(99), ..Thresholds::default() }),
        (17 | 18, ..) => drop(cluster.review_drains()),
        (19 | 20, ..) => _ = cluster.submit("web", version(kind, random)),
        _ => cluster.obey(),
    }
}

fn schedule(cluster: &mut Cluster) {
    for _ in 0..PATIENCE {
        let Some(plan) = cluster.next_plan() else { return cluster.assert_settled("web") };
        let job = cluster.state.job(&key("web")).unwrap().clone();
        let mut replaced = plan.placements.iter().filter_map(|p| p.replaces.as_ref());
        let interrupts = replaced.any(|stop| {
            cluster.state.alloc(stop.alloc).unwrap().client_status == ClientStatus::Running
        });
        cluster.commit(plan);

        let Some(deployment) = cluster.state.current_deployment(&job.key()) else { continue };
        let rollout = &deployment.task_groups["g"];
        let mut current = cluster.live("web");
        current.retain(|alloc| alloc.job_modify_index == job.job_modify_index);
        if deployment.is_active() {
            let healthy = current.iter().filter(|alloc| alloc.is_proven()).count();
            assert_eq!(rollout.healthy_allocs as usize, healthy);
        }
        if interrupts {
            let is_held =
                matches!(deployment.status, DeploymentStatus::Paused | DeploymentStatus::Failed);
            assert!(!is_held, "a {} deployment went on", deployment.status);
            assert!(job.kind == JobType::System || !rollout.awaits_promotion());
            current
                .retain(|alloc| !cluster.state.is_cut_off(alloc) && !alloc.is_available(job.kind));
            let limit = job.task_groups[0].update.unwrap().max_parallel;
            assert!(current.len() <= limit as usize, "{} update at once", current.len());
        }
    }
    panic!("the scheduler does not come to rest");
}
