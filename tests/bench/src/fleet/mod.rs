//! Many simulated nodes, each on its own connection, for scenarios that are not async.

mod link;
mod machine;
mod messages;
mod node;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_model::AllocId;
use drover_tests::Cluster;
use futures::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};

use self::machine::RACKS;
pub use self::node::{Conduct, Node, Tally};

/// How many nodes are registering at any moment.
const JOINING: usize = 64;
/// How long a scenario waits for anything before it fails.
const PATIENCE: Duration = Duration::from_mins(10);

pub struct Fleet {
    pub nodes: Vec<Arc<Node>>,
    pub tally: Arc<Tally>,
    lives: Vec<JoinHandle<()>>,
    runtime: Runtime,
}

impl Fleet {
    /// Returns once every node is ready, and waiting for allocations.
    pub fn join(cluster: &Cluster, size: usize, conduct: Conduct) -> Self {
        // One thread, so that the load leaves the servers a core.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let servers = Vec::from_iter(cluster.running().iter().map(|server| server.address().rpc));
        let tally = Arc::<Tally>::default();
        let nodes =
            (0..size).map(|number| Node::new(number, servers.clone(), tally.clone()).into());
        let (nodes, runtime) = (nodes.collect(), runtime.expect("a runtime"));
        let mut fleet = Self { nodes, tally, lives: Vec::new(), runtime };

        let joining = stream::iter(fleet.nodes.clone()).map(async |node| (node.join().await, node));
        let lives = joining.buffered(JOINING).map(|(lease, node)| {
            tokio::spawn(async move {
                tokio::join!(node.keep_alive(lease), node.watch(conduct));
            })
        });
        fleet.lives = fleet.finish(lives.collect());
        fleet.wait(|tally| &tally.watching, size);
        fleet
    }

    pub fn finish<T>(&self, work: impl Future<Output = T>) -> T {
        let bounded = async { tokio::time::timeout(PATIENCE, work).await };
        self.runtime.block_on(bounded).expect("the servers to answer in time")
    }

    /// Does the same on every node at once.
    pub fn on_each<F>(&self, work: impl Fn(Arc<Node>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let started = self.nodes.iter().map(|node| self.runtime.spawn(work(node.clone())));
        self.finish(futures::future::try_join_all(Vec::from_iter(started))).expect("no panic");
    }

    /// Waits until a counter has reached `wanted`.
    #[track_caller]
    pub fn wait(&self, counter: impl Fn(&Tally) -> &AtomicUsize, wanted: usize) {
        let what = format!("a count to reach {wanted}");
        self.until(&what, || counter(&self.tally).load(Relaxed) >= wanted);
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
            assert!(!self.lives.iter().any(JoinHandle::is_finished), "a node has failed");
            sleep(Duration::from_millis(20));
        }
    }

    /// Sends heartbeats at an even pace, from one node after another. Gives their number, with those
    /// that fell due meanwhile.
    pub fn heartbeats(&self, count: usize, interval: Duration) -> usize {
        let before = self.tally.heartbeats.load(Relaxed);
        let nodes = Vec::from_iter(self.nodes.iter().cycle().take(count).cloned());
        let sending = self.runtime.spawn(async move {
            let (mut pace, mut sent) = (tokio::time::interval(interval), Vec::new());
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            for node in nodes {
                pace.tick().await;
                sent.push(tokio::spawn(async move { drop(node.heartbeat().await) }));
            }
            futures::future::try_join_all(sent).await
        });
        self.finish(sending).flatten().expect("no panic");
        self.tally.heartbeats.load(Relaxed) - before
    }

    /// Ends the last nodes without a word to the servers, and gives them.
    pub fn lose(&mut self, count: usize) -> Vec<Arc<Node>> {
        let kept = self.nodes.len() - count;
        self.lives.drain(kept..).for_each(|life| life.abort());
        let lost = self.nodes.split_off(kept);
        lost.iter().for_each(|node| self.finish(node.link.hang_up()));
        lost
    }

    /// The first nodes follow a service, until the result is dropped.
    pub fn watch_service(&self, name: &'static str, watchers: usize) -> JoinSet<()> {
        let mut watching = JoinSet::new();
        for node in self.nodes.iter().take(watchers) {
            let node = Arc::clone(node);
            watching.spawn_on(async move { node.watch_service(name).await }, self.runtime.handle());
        }
        watching
    }

    /// A node that has allocations, and those.
    pub fn busy_node(&self) -> (&Node, Vec<AllocId>) {
        let mut all = self.nodes.iter().map(|node| (&**node, node.alloc_ids()));
        all.find(|(_, allocs)| !allocs.is_empty()).expect("a node with work")
    }

    pub fn held(&self) -> usize {
        self.nodes.iter().map(|node| node.allocs.lock().len()).sum()
    }

    pub fn nodes_used(&self) -> usize {
        self.nodes.iter().filter(|node| !node.allocs.lock().is_empty()).count()
    }

    /// The share of allocations that would have to move for each job to be even over the racks.
    pub fn spread_error(&self) -> f64 {
        let mut jobs = HashMap::<Box<str>, [usize; RACKS]>::new();
        for node in &self.nodes {
            for held in node.allocs.lock().values() {
                jobs.entry(held.job.clone()).or_default()[node.machine.rack()] += 1;
            }
        }
        let excess = jobs.values().flat_map(|racks| {
            let even = racks.iter().sum::<usize>().div_ceil(RACKS);
            racks.map(|count| count.saturating_sub(even))
        });
        excess.sum::<usize>() as f64 / self.held() as f64
    }

    /// Checks that no node was given up on, and no allocation stopped.
    pub fn assert_undisturbed(&self) {
        assert_eq!(self.tally.revived.load(Relaxed), 0, "live nodes were marked down");
        assert_eq!(self.tally.stopped.load(Relaxed), 0, "allocations were stopped");
    }
}
