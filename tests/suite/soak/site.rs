//! Five servers and two stock clients, each on a host of its own, and the work that must survive.

use std::thread::sleep;
use std::time::Duration;

use drover_tests::{Agent, Cluster, Config, Host, Isolation, Job, Network, is_running, text};
use nix::sys::signal::Signal;

use super::faults::Fault;

pub const SERVERS: usize = 5;
pub const CLIENTS: usize = 2;

/// So that a server that was away for long needs a snapshot. All timings are the defaults.
const SHORT_LOG: &str = "server {\n raft_snapshot_threshold = 200\n raft_trailing_logs = 50\n}";
const CLIENT_FREEZE: Duration = Duration::from_secs(3);

pub struct Site<'a> {
    pub cluster: Cluster,
    pub clients: Vec<Agent>,
    network: Network<'a>,
    hosts: [Host; SERVERS],
    tasks: Vec<Task>,
}

struct Task {
    alloc: String,
    client: usize,
    pid: u32,
}

impl<'a> Site<'a> {
    pub fn start(isolation: &'a Isolation) -> Self {
        let mut network = Network::new(isolation);
        let hosts = [(); SERVERS].map(|()| network.add_host());
        let server = |(n, host)| Config::server(&format!("s{n}")).on(host);
        let configs = Vec::from_iter((0..).zip(hosts).map(server));
        let gossip = Vec::from_iter(configs.iter().map(|config| config.address().gossip));
        let start = |config: Config| config.expect(SERVERS).join(&gossip).hcl(SHORT_LOG).start();
        let cluster = Cluster { servers: configs.into_iter().map(start).collect() };
        let api = cluster[cluster.leader()].api();
        api.await_voters(SERVERS);

        let client = |n| Config::stock_client(&format!("c{n}"), &cluster.running());
        let clients =
            Vec::from_iter((0..CLIENTS).map(|n| client(n).on(network.add_host()).start()));
        let nodes = Vec::from_iter(clients.iter().map(|c| api.await_node(c.name(), "ready")));
        api.run(&on_each_client(Job::service("web").script("exec sleep infinity")));
        let tasks = api.await_allocs("web", "running", CLIENTS).into_iter().map(|alloc| {
            let client = nodes.iter().position(|node| alloc["NodeID"] == **node).unwrap();
            let alloc = text(&alloc["ID"]);
            Task { pid: clients[client].task_pid(&alloc), alloc, client }
        });
        Self { tasks: tasks.collect(), cluster, clients, network, hosts }
    }

    /// `order` gives the server in each of the fault's places.
    pub fn inflict(&mut self, fault: &Fault, order: [usize; SERVERS], client: usize) {
        for (from, to) in (0..SERVERS).flat_map(|from| (0..SERVERS).map(move |to| (from, to))) {
            if from != to && (fault.is_cut)(from, to) {
                self.network.cut(self.hosts[order[from]], self.hosts[order[to]]);
            }
        }
        order[fault.frozen.clone()].iter().for_each(|&n| self.cluster[n].freeze());
        let killed = &order[fault.killed.clone()];
        killed.iter().for_each(|&n| self.cluster[n].signal(Signal::SIGKILL));
        killed.iter().for_each(|&n| _ = self.cluster[n].await_exit());

        let client = &mut self.clients[client];
        match fault.client {
            None => {}
            Some(Signal::SIGKILL) => {
                client.kill();
                client.spawn();
            }
            Some(signal) => {
                client.signal(signal);
                sleep(CLIENT_FREEZE);
                client.thaw();
            }
        }
    }

    pub fn heal(&mut self) {
        self.network.heal();
        for server in &mut self.cluster.servers {
            if server.is_started() { server.thaw() } else { server.spawn() }
        }
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.cluster.servers.iter().chain(&self.clients)
    }

    /// No agent has ended by itself, and each task is still its first process.
    pub fn assert_all_run(&self) {
        for agent in self.agents() {
            assert!(is_running(agent.pid()), "{} has ended", agent.name());
        }
        for Task { alloc, client, pid } in &self.tasks {
            assert_eq!(self.clients[*client].task_pids(alloc), [*pid], "the task of {alloc}");
        }
    }

    /// The clients take new work, and the servers have never given up on them or on their tasks.
    pub fn assert_work_goes_on(&self) {
        let api = self.cluster[self.cluster.leader()].api();
        api.run(&on_each_client(Job::batch("after").script("true")));
        api.await_allocs("after", "complete", CLIENTS);
        self.assert_all_run();
        assert_eq!(api.column("/v1/job/web/allocations", "ClientStatus"), ["running"; CLIENTS]);
        for node in api.column("/v1/nodes", "ID") {
            let events = api.node_events(&node);
            assert!(!events.iter().any(|event| event.contains("missed")), "{node}: {events:?}");
        }
    }
}

fn on_each_client(job: Job) -> Job {
    job.count(CLIENTS).set("Constraints", serde_json::json!([{"Operand": "distinct_hosts"}]))
}
