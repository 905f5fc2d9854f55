//! Random histories. A failure prints its seed, which replays it.

use std::collections::HashSet;

use drover_storage::DrainChange;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::collect::Thresholds;

const SEEDS: u64 = 60;
const STEPS: usize = 60;
const JOBS: [(&str, &str); 5] = [
    ("web", "service"),
    ("api", "service"),
    ("sum", "batch"),
    ("agent", "system"),
    ("sweep", "sysbatch"),
];
const NODES: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
/// The nodes' dynamic ports, few enough to run out. The first is also the jobs' static port.
const PORTS: std::ops::RangeInclusive<u16> = 80..=83;

#[test]
fn random_histories_keep_every_promise() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut run = Run { cluster: Cluster::seeded(seed), random: StdRng::seed_from_u64(seed) };
        (0..run.random.random_range(1..20)).for_each(|_| run.add_node());
        for _ in 0..STEPS {
            run.event();
            if run.random.random_bool(0.7) {
                run.schedule();
            }
        }

        let mut cluster = run.cluster;
        cluster.settle();
        cluster.state.nodes(..).for_each(|node| assert_within_capacity(&cluster, node));
        for _ in ["before collection", "after it"] {
            for (id, kind) in JOBS {
                let Some(job) = cluster.state.job(&key(id)).cloned() else { continue };
                // Any evaluation retries what failed, and reaches nodes that a sweep did not see.
                if kind.starts_with("sys") {
                    cluster.evaluate(id, false);
                    cluster.settle();
                }
                cluster.assert_settled(id);
                assert_placed_if_it_fits(&cluster, &job);
            }
            cluster.collect(Thresholds::default());
        }
    }
}

struct Run {
    cluster: Cluster,
    random: StdRng,
}

impl Run {
    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.random.random_range(0..items.len())].clone())
    }

    fn add_node(&mut self) {
        let at = self.random.random_range(0..NODES.len());
        let ports = json!({"MinDynamicPort": PORTS.start(), "MaxDynamicPort": PORTS.end()});
        let rack = (at % 3).to_string();
        self.cluster.node(NODES[at], json!({"NodeResources": ports, "Meta": {"rack": rack}}));
    }

    fn add_job(&mut self) {
        let (id, kind) = self.pick(&JOBS).unwrap();
        let mut job =
            json!({"Type": kind, "Task": memory(self.pick(&[100, 100, 350, 600]).unwrap())});
        if !kind.starts_with("sys") {
            job["Count"] = self.random.random_range(0..9).into();
        }
        if !kind.ends_with("batch") {
            job["Update"] = json!({"MaxParallel": self.random.random_range(0..3)});
        }
        let network = |network: Value| json!({"Group": {"Networks": [network]}});
        let features = [
            json!({}),
            network(json!({"DynamicPorts": [{"Label": "p"}, {"Label": "q"}]})),
            network(json!({"ReservedPorts": [{"Label": "p", "Value": PORTS.start()}]})),
            constraint("", "distinct_hosts", "true"),
            constraint("${meta.rack}", "!=", "0"),
            json!({"Group": {"EphemeralDisk": {"Sticky": true}}}),
        ];
        let feature = self.pick(&features).unwrap();
        self.cluster.submit(id, merged(job, feature));
    }

    fn event(&mut self) {
        let state = self.cluster.state.clone();
        let node = self.pick(&Vec::from_iter(state.nodes(..)));
        let alloc = self.pick(&Vec::from_iter(state.allocs(..).filter(|a| !a.is_terminal())));
        let job = self.pick(&Vec::from_iter(state.job_records(..)));
        let coin = self.random.random_bool(0.5);
        let cluster = &mut self.cluster;
        match (self.random.random_range(0..20), node, alloc, job) {
            (0, Some(node), ..) => cluster.set_status(&node.name, NodeStatus::Down),
            (1, Some(node), ..) => cluster.set_status(&node.name, NodeStatus::Ready),
            (2, Some(node), ..) => cluster.drain(&node.name, json!({"Deadline": Span::mins(2)})),
            (3, Some(node), ..) => {
                let end = DrainChange { node: node.id, mark_eligible: true, ..Default::default() };
                cluster.apply(Command::SetDrain(end));
            }
            (4 | 5, _, Some(alloc), _) => cluster.report(alloc.id, ClientStatus::Failed),
            (6, _, Some(alloc), _) if state.job_of(alloc).unwrap().kind.runs_to_completion() => {
                cluster.report(alloc.id, ClientStatus::Complete);
            }
            (7, .., Some(job)) => cluster.stop(&job.key.id, coin),
            (8, ..) => cluster.now = cluster.now + Span::mins(1),
            (9, ..) => cluster.collect(Thresholds::default()),
            (10, ..) => drop(cluster.review_drains()),
            (11..=14, ..) => cluster.obey(),
            (15, ..) => self.add_node(),
            _ => self.add_job(),
        }
    }

    fn schedule(&mut self) {
        let cluster = &mut self.cluster;
        for _ in 0..PATIENCE {
            let Some(plan) = cluster.next_plan() else { return };
            let interrupts =
                plan.placements.iter().filter_map(|p| p.replaces.as_ref()).any(|stop| {
                    cluster.state.alloc(stop.alloc).unwrap().client_status == ClientStatus::Running
                });
            let key = plan.job.clone();
            cluster.commit(plan);
            cluster.state.nodes(..).for_each(|node| assert_within_capacity(cluster, node));
            if let Some(job) = cluster.state.job(&key) {
                assert_job_within_limits(cluster, job, interrupts);
            }
        }
        panic!("the scheduler does not come to rest");
    }
}

/// The memory and the ports of the node's live allocations, added up without `Usage`.
fn load(cluster: &Cluster, node: &Node) -> (i64, Vec<u16>) {
    let live = cluster.state.node_allocs(node.id).filter(|alloc| !alloc.is_terminal());
    let given = Vec::from_iter(live.map(|alloc| &alloc.allocated_resources));
    let ports = given.iter().flat_map(|given| &given.shared.ports).map(|port| port.value);
    (given.iter().map(|given| given.tasks["t"].memory.mb).sum(), ports.collect())
}

fn assert_within_capacity(cluster: &Cluster, node: &Node) {
    let (memory, ports) = load(cluster, node);
    assert!(memory <= 1000, "{} is overcommitted", node.name);
    assert_eq!(HashSet::<_>::from_iter(&ports).len(), ports.len(), "a port is given twice");
}

fn allows(job: &Job, node: &Node, peers: usize) -> bool {
    job.constraints.iter().all(|constraint| match &*constraint.operand {
        "distinct_hosts" => peers == 0,
        _ => node.meta["rack"] != "0",
    })
}

fn assert_job_within_limits(cluster: &Cluster, job: &Job, interrupted: bool) {
    let (group, live) = (&job.task_groups[0], cluster.live(&job.id));
    let place = |a: &Allocation| (a.name.clone(), job.kind.on_every_node().then_some(a.node_id));
    assert_eq!(HashSet::<_>::from_iter(live.iter().map(|a| place(a))).len(), live.len());
    assert!(job.kind.on_every_node() || live.len() <= group.count as usize);

    let current =
        Vec::from_iter(live.iter().filter(|a| a.job_modify_index == job.job_modify_index));
    for alloc in &current {
        let peers = current.iter().filter(|peer| peer.node_id == alloc.node_id).count() - 1;
        assert!(allows(job, cluster.state.node(alloc.node_id).unwrap(), peers));
    }
    let starting = current.iter().filter(|alloc| !alloc.is_available(job.kind)).count();
    if let Some(update) = group.update.filter(|update| interrupted && update.max_parallel > 0) {
        assert!(starting <= update.max_parallel as usize, "{starting} update at once");
    }
}

fn assert_placed_if_it_fits(cluster: &Cluster, job: &Job) {
    let group = &job.task_groups[0];
    let held = |alloc: &&std::sync::Arc<Allocation>| {
        let ended = alloc.client_status == ClientStatus::Failed || job.kind.runs_to_completion();
        !alloc.is_terminal() || (ended && crate::reconcile::holds_its_slot(&cluster.state, alloc))
    };
    let holders = Vec::from_iter(cluster.state.job_allocs(&job.key()).filter(held));
    if job.stop || (!job.kind.on_every_node() && holders.len() >= group.count as usize) {
        return;
    }
    for node in cluster.state.nodes(..).filter(|node| node.accepts_work()) {
        let here = holders.iter().filter(|alloc| alloc.node_id == node.id);
        let peers = here.clone().filter(|alloc| !alloc.is_terminal()).count();
        let (memory, ports) = load(cluster, node);
        let fits = allows(job, node, peers)
            && !(job.kind.on_every_node() && here.count() > 0)
            && memory + group.tasks[0].resources.memory_mb <= 1000
            && group.networks.iter().all(|network| {
                network.reserved_ports.iter().all(|port| !ports.contains(&port.value))
                    && ports.len() + network.dynamic_ports.len() <= PORTS.len()
            });
        assert!(!fits, "{} would fit on {}", job.id, node.name);
    }
}
