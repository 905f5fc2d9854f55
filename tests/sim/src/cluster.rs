//! The machines of one run, as its seed chooses them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use drover_config::AgentConfig;
use drover_model::Span;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use tokio::task::JoinHandle;

use crate::caller::Caller;
use crate::checks::Witness;
use crate::mix::Mix;
use crate::node::Node;
use crate::operators;
use crate::server::{Aside, Server};
use crate::world::{Network, TICK, Thread, now, set_clock};

pub struct Cluster {
    pub network: Network,
    pub witness: Rc<Witness>,
    pub servers: Vec<Server>,
    pub nodes: Vec<Rc<Node>>,
    /// The addresses of the nodes and the operators.
    pub clients: Vec<IpAddr>,
    operators: Vec<JoinHandle<()>>,
    /// Runs all the clients.
    outside: Thread,
    config: AgentConfig,
    servers_made: u8,
    home: PathBuf,
}

impl Cluster {
    /// Its operators work until `calm`.
    pub fn new(dice: &mut StdRng, mix: Mix, calm: Duration, home: &Path) -> Self {
        let size = *[3_u8, 3, 3, 4, 5].choose(dice).expect("a size");
        let config = config(dice);
        let mut cluster = Self {
            network: Network::default(),
            witness: Rc::new(Witness::new(config.server.heartbeat_grace)),
            servers: Vec::new(),
            nodes: Vec::new(),
            clients: Vec::new(),
            operators: Vec::new(),
            outside: Thread::new(),
            config,
            servers_made: 0,
            home: home.to_owned(),
        };
        // Either all found the cluster together, or one does and the others join it.
        let together = dice.random_ratio(1, 3);
        for number in 0..size {
            cluster.add_server(dice, if together { size.into() } else { (number == 0).into() });
        }
        (0..dice.random_range(4..=6)).for_each(|_| cluster.add_node(calm));
        cluster.add_operators(mix, calm);
        cluster
    }

    pub fn add_server(&mut self, dice: &mut StdRng, bootstrap_expect: usize) {
        self.servers_made += 1;
        let (ip, mut config) = (address(self.servers_made), self.config.clone());
        config.name = Some(format!("server-{}", self.servers_made));
        config.server.bootstrap_expect = bootstrap_expect;
        let lanes = [Aside::Log, Aside::Fsm, Aside::Leader, Aside::Schedulers];
        let aside = lanes.choose(dice).copied().filter(|_| dice.random());
        self.servers.push(Server::new(ip, config, aside, &self.network, &self.home));
        // As a name that stands for all the servers would.
        let all = Vec::from_iter(self.servers.iter().map(|server| server.ip.to_string()));
        for server in &mut self.servers {
            server.config.server.server_join.retry_join.clone_from(&all);
        }
    }

    fn add_node(&mut self, calm: Duration) {
        let node = Rc::new(Node::new(self.new_caller(), &self.witness, calm));
        tracing::info!(ip = %node.caller.ip, id = %node.id(), "a node");
        self.outside.spawn(node.clone().run());
        self.nodes.push(node);
    }

    fn add_operators(&mut self, mix: Mix, calm: Duration) {
        let (witness, nodes) = (self.witness.clone(), self.nodes.clone());
        let operators = operators::all(mix, calm, &witness, &nodes, || self.new_caller());
        self.operators.extend(operators.into_iter().map(|work| self.outside.spawn(work)));
    }

    fn new_caller(&mut self) -> Caller {
        let ip = address(100 + self.clients.len() as u8);
        self.clients.push(ip);
        Caller::new(ip, &self.network)
    }

    pub fn operators_are_done(&self) -> bool {
        self.operators.iter().all(JoinHandle::is_finished)
    }

    /// Whether the servers that there are, and no others, are the voters. Only then may one go for
    /// good, since losing a quorum that way is the operator's mistake.
    pub fn is_complete(&self) -> bool {
        let state = self.witness.newest();
        let membership = state.position().membership.membership();
        let is_voter = |server: &Server| {
            !server.has_left()
                && server.consensus().is_some_and(|it| it.repair_under_way().is_none())
                && server.id().is_some_and(|id| membership.voter_ids().any(|it| it == id))
        };
        membership.get_joint_config().len() == 1
            && membership.voter_ids().count() == self.servers.len()
            && self.servers.iter().all(is_voter)
    }

    pub fn tick(&mut self) {
        self.network.deliver();
        for server in &mut self.servers {
            server.take_turn();
            while let Some(state) = server.next_state() {
                self.witness.observe(server.ip, state);
            }
            if let Some(consensus) = server.consensus() {
                self.witness.observe(server.ip, consensus.store().state());
            }
        }
        self.servers.retain(|server| !server.is_gone());
        set_clock(now(), Span::ZERO);
        self.outside.take_turn();
        set_clock(now() + TICK, Span::ZERO);
    }
}

/// In a range that is kept for examples. Nothing is ever sent there.
fn address(number: u8) -> IpAddr {
    [192, 0, 2, number].into()
}

/// Short times and a short log, so that a short run sees expiry, promotion and snapshots.
fn config(dice: &mut StdRng) -> AgentConfig {
    let mut config = AgentConfig::default();
    let server = &mut config.server;
    server.min_heartbeat_ttl = Duration::from_secs(2);
    server.heartbeat_grace = Duration::from_secs(2);
    server.failover_heartbeat_ttl = Some(Duration::from_secs(10));
    server.server_join.retry_interval = Duration::from_secs(2);
    if dice.random() {
        server.raft_snapshot_threshold = dice.random_range(8..64);
        server.raft_trailing_logs = dice.random_range(0..16);
    }
    config.autopilot.server_stabilization_time = Duration::from_secs(dice.random_range(1..=5));
    config
}
