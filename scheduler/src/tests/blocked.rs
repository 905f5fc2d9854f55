use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::contention::{any_job, any_node};
use super::*;
use crate::{Blocked, InFlight, Scheduled, jobs_to_wake, schedule};

/// Like the broker, it runs a blocked evaluation only when that is woken. Jobs go by name.
#[derive(Default)]
pub struct Broker(pub BTreeMap<JobKey, Blocked>);

impl Broker {
    fn woken(&self, cluster: &Cluster) -> Vec<JobKey> {
        jobs_to_wake(&cluster.state, self.0.iter())
    }

    pub fn woken_ids(&self, cluster: &Cluster) -> String {
        Vec::from_iter(self.woken(cluster).iter().map(|job| job.id.to_string())).join(" ")
    }

    pub fn schedule(&mut self, cluster: &mut Cluster) {
        for _ in 0..PATIENCE {
            let is_due = |eval: &Evaluation| eval.wait_until.0 <= cluster.now;
            let pending = (cluster.state.open_evals_after(0))
                .find(|eval| eval.status == EvalStatus::Pending && is_due(eval));
            let job = pending.map(|eval| eval.job_key());
            let Some(job) = job.or_else(|| self.woken(cluster).into_iter().next()) else { return };
            self.0.remove(&job);
            let due = cluster.open_evals(&job.id).into_iter().filter(|eval| is_due(eval));
            let Some(eval) = due.max_by_key(|eval| eval.status == EvalStatus::Pending) else {
                continue;
            };
            let seed = cluster.state.index();
            let Scheduled { plan, blocked } =
                schedule(&cluster.state, &InFlight::default(), &eval, cluster.now, seed);
            cluster.commit(plan);
            if cluster.open_evals(&job.id).iter().any(|eval| eval.status == EvalStatus::Blocked) {
                self.0.insert(job, blocked);
            }
        }
        panic!("the broker does not come to rest");
    }
}

pub fn batch(mb: u32) -> Value {
    json!({"Type": "batch", "Task": memory(mb)})
}

pub fn finish(cluster: &mut Cluster, name: &str) {
    cluster.report(cluster.alloc(name).id, ClientStatus::Complete);
}

#[test]
fn freed_room_wakes_only_as_many_jobs_as_can_use_it() {
    let (mut cluster, mut broker) = (Cluster::of("a"), Broker::default());
    cluster.start("long", merged(batch(500), static_port(80)));
    cluster.start("short", batch(500));
    cluster.submit("a-large", batch(600));
    cluster.submit("b-port", merged(batch(100), static_port(80)));
    cluster.submit("c-elsewhere", merged(batch(100), constraint("a", "=", "b")));
    for id in ["d", "e", "f"] {
        cluster.submit(id, batch(250));
    }
    broker.schedule(&mut cluster);
    assert_eq!(broker.woken_ids(&cluster), "");

    finish(&mut cluster, "short.g[0]");
    assert_eq!(broker.woken_ids(&cluster), "d e");
    // Room that a job ahead does not take after all goes to the next.
    broker.0.remove(&key("d"));
    assert_eq!(broker.woken_ids(&cluster), "e f");
}

#[test]
fn a_job_whose_needs_are_unknown_wakes_for_anything_that_is_freed() {
    let mut cluster = Cluster::of("a");
    cluster.start("short", batch(100));
    let index = cluster.run("large", batch(2000)).snapshot_index;
    let broker = Broker([(key("large"), Blocked::since(index))].into());
    assert_eq!(broker.woken_ids(&cluster), "");
    finish(&mut cluster, "short.g[0]");
    assert_eq!(broker.woken_ids(&cluster), "large");
}

#[test]
fn a_job_wakes_when_it_may_preempt() {
    let holder = |priority: i32| json!({"Priority": priority, "Task": memory(600)});
    let config = |on: bool| json!({"PreemptionConfig": {"ServiceSchedulerEnabled": on}});
    for (enabled, priority) in [(false, 10), (true, 50)] {
        let (mut cluster, mut broker) = (Cluster::of("a"), Broker::default());
        cluster.configure(config(enabled));
        cluster.start("holder", holder(priority));
        cluster.submit("web", holder(50));
        broker.schedule(&mut cluster);
        if enabled {
            cluster.submit("holder", holder(10));
        } else {
            cluster.configure(config(true));
        }
        assert_eq!(broker.woken_ids(&cluster), "web");
    }
}

#[test]
fn a_stalled_update_wakes_for_room_that_suffices_with_its_own() {
    let (mut cluster, mut broker) = (Cluster::of("a"), Broker::default());
    cluster.start("short", batch(300));
    cluster.start("web", json!({"Task": memory(600)}));
    cluster.submit("web", json!({"Task": memory(900)}));
    broker.schedule(&mut cluster);
    finish(&mut cluster, "short.g[0]");
    assert_eq!(broker.woken_ids(&cluster), "web");
}

#[test]
fn no_job_sleeps_through_a_placement_that_it_could_make() {
    let mut sleepers = 0;
    for seed in 0..40 {
        println!("seed {seed}");
        let (mut cluster, random) = (Cluster::seeded(seed), &mut StdRng::seed_from_u64(seed));
        let mut broker = Broker::default();
        cluster.configure(json!({"PreemptionConfig": {"ServiceSchedulerEnabled": seed % 2 == 0}}));
        for _ in 0..60 {
            let n = random.random_range(0..8);
            let live = Vec::from_iter(cluster.state.allocs(..).filter(|a| !a.is_terminal()));
            match random.random_range(0..8) {
                0 => cluster.node(&format!("n{}", n % 4), any_node(random)),
                1..4 => {
                    let kind = ["service", "batch", "service", "system"][n % 4];
                    let count = if kind == "system" { json!({"Count": 1}) } else { json!({}) };
                    let job = merged(merged(any_job(random), count), json!({"Type": kind}));
                    let spreads = kind == "system" && job.get("Spreads").is_some();
                    if !spreads && (kind != "system" || job.get("Constraints").is_none()) {
                        cluster.submit(&format!("j{n}"), job);
                    }
                }
                4..6 if !live.is_empty() => {
                    let id = live[random.random_range(0..live.len())].id;
                    cluster.report(id, ClientStatus::Complete);
                }
                _ => cluster.obey(),
            }
            broker.schedule(&mut cluster);
            let open = cluster.state.open_evals_after(0);
            for eval in open.filter(|eval| eval.status == EvalStatus::Blocked) {
                // A job that may preempt is not woken for what is merely about to stop.
                let is_stopping = |id: &AllocId| cluster.state.alloc(*id).unwrap().is_terminal();
                let mut placements = cluster.plan(eval.id).placements;
                placements.truncate(1);
                placements.retain(|it| !it.alloc.preempted_allocations.iter().any(is_stopping));
                assert_eq!(placements, [], "{} was not woken", eval.job_id);
                sleepers += 1;
            }
        }
    }
    assert!(sleepers > 1000, "only {sleepers} blocked evaluations were checked");
}
