//! Servers, the network between them and the time, all from one seed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use drover_model::{ClusterId, Id, ServerId};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::*;

const CALL_TIMEOUT: Duration = Duration::from_secs(2);

pub fn secs(n: u64) -> Duration {
    Duration::from_secs(n)
}

pub fn address(n: usize) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], 5000 + n as u16))
}

pub fn cluster(n: u128) -> ClusterId {
    ClusterId::from_bits(n)
}

/// Server `n` is `s<n>.global`, at `address(n)`, and has a lower ID than server `n + 1`.
pub fn profile(n: usize) -> Profile {
    Profile {
        id: ServerId::from_bits(n as u128 + 1),
        name: format!("s{n}"),
        region: "global".into(),
        datacenter: "dc1".to_owned(),
        gossip_address: address(n),
        rpc_address: address(n + 100),
        build: "1.0.0".to_owned(),
        revision: "abc".to_owned(),
        bootstrap_expect: None,
        cluster: None,
        role: Role::Server,
    }
}

pub struct Server {
    pub profile: Profile,
    pub saved: SavedState,
    pub keyring: Keyring,
    pub gossip: Option<Gossip>,
    pub events: Vec<MemberEvent>,
    pub joins: Vec<Result<Profile, Error>>,
    pub refusals: Vec<Error>,
    pub key_report: Option<KeyReport>,
    pub waiting: Option<WaitReason>,
    pub has_left: bool,
    run: u64,
    first_joins: BTreeSet<RequestId>,
    stalled_until: Instant,
}

#[derive(Clone, Copy)]
struct Caller {
    server: usize,
    run: u64,
    request_id: RequestId,
}

enum Delivery {
    Packet(Vec<u8>),
    Request(Caller, Vec<u8>),
    Reply(Caller, Result<Vec<u8>, String>),
}

pub struct Network {
    pub now: Instant,
    pub servers: Vec<Server>,
    pub settings: Settings,
    /// The share of datagrams that are lost.
    pub loss: f64,
    /// The servers on the far side of a partition.
    pub cut_off: Vec<usize>,
    /// The servers whose TCP calls and replies, in either direction, are lost.
    pub mute: Vec<usize>,
    pub foundings: Vec<NewCluster>,
    pub rng: SmallRng,
    seed: u64,
    in_flight: BTreeMap<(Instant, u64), (usize, SocketAddr, Delivery)>,
    sent: u64,
}

impl Network {
    /// Servers that are not started yet.
    pub fn new(size: usize, seed: u64) -> Self {
        let now = Instant::now();
        let server = |n| Server {
            profile: profile(n),
            saved: SavedState::default(),
            keyring: Keyring::default(),
            gossip: None,
            events: Vec::new(),
            joins: Vec::new(),
            refusals: Vec::new(),
            key_report: None,
            waiting: None,
            has_left: false,
            run: 0,
            first_joins: BTreeSet::new(),
            stalled_until: now,
        };
        Self {
            now,
            servers: (0..size).map(server).collect(),
            settings: Settings::default(),
            loss: 0.0,
            cut_off: Vec::new(),
            mute: Vec::new(),
            foundings: Vec::new(),
            rng: SmallRng::seed_from_u64(seed),
            seed,
            in_flight: BTreeMap::new(),
            sent: 0,
        }
    }

    /// Zero stands for no `bootstrap_expect`.
    pub fn expecting(expects: &[u32], seed: u64) -> Self {
        let mut network = Self::new(expects.len(), seed);
        for (server, &expect) in network.servers.iter_mut().zip(expects) {
            server.profile.bootstrap_expect = NonZeroU32::new(expect);
        }
        network
    }

    /// Starts every server with the first as its join address, and waits until all have met.
    pub fn assembled(mut self) -> Self {
        for n in 0..self.servers.len() {
            self.start(n, &[0]);
        }
        self.expect("all to meet", secs(5), Self::all_see_all);
        let pause = Duration::from_millis(self.rng.random_range(1000..3000));
        self.run(pause);
        self.servers.iter_mut().for_each(|server| server.events.clear());
        self
    }

    /// Starts or restarts a server, and tries each of `join` once.
    pub fn start(&mut self, n: usize, join: &[usize]) {
        self.start_without_joining(n);
        let last_request_id =
            self.act(n, |g, _| join.iter().map(|&to| g.join(address(to))).collect());
        self.servers[n].first_joins = last_request_id;
        if join.is_empty() {
            self.act(n, Gossip::first_join_pass_ended);
        }
    }

    pub fn start_without_joining(&mut self, n: usize) {
        let server = &mut self.servers[n];
        let saved = rmp_serde::to_vec_named(&server.saved).unwrap();
        let gossip = Gossip::new(
            server.profile.clone(),
            rmp_serde::from_slice(&saved).unwrap(),
            server.keyring.clone(),
            self.settings.clone(),
            self.rng.random(),
            self.now,
        );
        server.gossip = Some(gossip.unwrap());
        server.run += 1;
        server.events.clear();
        server.first_joins.clear();
        self.act(n, |_, _| ());
    }

    pub fn kill(&mut self, n: usize) {
        self.servers[n].gossip = None;
    }

    pub fn stall(&mut self, n: usize, time: Duration) {
        self.servers[n].stalled_until = self.now + time;
    }

    pub fn set_cluster(&mut self, n: usize, cluster: ClusterId) {
        self.servers[n].profile.cluster = Some(cluster);
        self.act(n, |gossip, now| gossip.set_cluster(cluster, now));
    }

    /// Does something to a running server, then carries out what it asks for.
    pub fn act<T>(&mut self, n: usize, action: impl FnOnce(&mut Gossip, Instant) -> T) -> T {
        let gossip = self.servers[n].gossip.as_mut().unwrap();
        let result = action(gossip, self.now);
        for output in gossip.drain() {
            self.carry_out(n, output);
        }
        result
    }

    fn carry_out(&mut self, n: usize, output: Output) {
        let server = &mut self.servers[n];
        match output {
            Output::Send { to, packet } => {
                assert!(packet.len() <= MAX_PACKET);
                if !self.rng.random_bool(self.loss) {
                    self.post(n, to, Delivery::Packet(packet), Duration::ZERO);
                }
            }
            Output::Call { request_id, to, request } => {
                let caller = Caller { server: n, run: server.run, request_id };
                let own = server.profile.gossip_address;
                self.post(n, to, Delivery::Request(caller, request), Duration::ZERO);
                self.post(n, own, Delivery::Reply(caller, Err("timed out".into())), CALL_TIMEOUT);
            }
            Output::Save(saved) => server.saved = saved,
            Output::Event(event) => server.events.push(event),
            Output::Joined { request_id, result } => {
                server.joins.push(result);
                if server.first_joins.remove(&request_id) && server.first_joins.is_empty() {
                    self.act(n, Gossip::first_join_pass_ended);
                }
            }
            Output::Keys { report, .. } => server.key_report = Some(report),
            Output::Waiting(reason) => {
                assert_ne!(server.waiting.as_ref().filter(|_| server.run == 1), Some(&reason));
                server.waiting = Some(reason);
            }
            Output::Bootstrap(new_cluster) => {
                self.set_cluster(n, new_cluster.cluster);
                self.foundings.push(new_cluster);
            }
            Output::Left => server.has_left = true,
        }
    }

    fn post(&mut self, from: usize, to: SocketAddr, delivery: Delivery, delay: Duration) {
        let at = self.now + delay + Duration::from_millis(self.rng.random_range(1..30));
        self.sent += 1;
        self.in_flight.insert((at, self.sent), (from, to, delivery));
    }

    fn deliver(&mut self, from: usize, to: SocketAddr, delivery: Delivery) {
        let listens = |s: &Server| s.gossip.is_some() && s.profile.gossip_address == to;
        let Some(n) = self.servers.iter().position(listens) else { return };
        let stalled_for = self.servers[n].stalled_until - self.now;
        if !stalled_for.is_zero() {
            return self.post(from, to, delivery, stalled_for);
        }
        let muted = n != from && (self.mute.contains(&n) || self.mute.contains(&from));
        match delivery {
            _ if self.cut_off.contains(&from) != self.cut_off.contains(&n) => {}
            Delivery::Packet(packet) => {
                let refusal = self.act(n, |gossip, now| gossip.receive(&packet, now)).err();
                self.servers[n].refusals.extend(refusal);
            }
            _ if muted => {}
            Delivery::Request(caller, request) => {
                let (reply, refusal) = self.act(n, |gossip, now| gossip.answer(&request, now));
                self.servers[n].refusals.extend(refusal);
                let back = self.servers[caller.server].profile.gossip_address;
                self.post(n, back, Delivery::Reply(caller, Ok(reply)), Duration::ZERO);
            }
            Delivery::Reply(caller, reply) => {
                if (caller.server, caller.run) == (n, self.servers[n].run) {
                    self.act(n, |gossip, now| gossip.complete(caller.request_id, reply, now));
                }
            }
        }
    }

    /// Runs the next delivery or timer, unless it is after `end`.
    fn step(&mut self, end: Instant) -> bool {
        let timers = self.servers.iter().enumerate().filter_map(|(n, server)| {
            Some((server.gossip.as_ref()?.next_deadline()?.max(server.stalled_until), Some(n)))
        });
        let delivery = self.in_flight.keys().next().map(|&(at, _)| (at, None));
        let Some((at, timer)) = timers.chain(delivery).min().filter(|&(at, _)| at <= end) else {
            self.now = end;
            return false;
        };
        self.now = self.now.max(at);
        if let Some(n) = timer {
            self.act(n, Gossip::tick);
        } else if let Some((_, (from, to, delivery))) = self.in_flight.pop_first() {
            self.deliver(from, to, delivery);
        }
        true
    }

    pub fn run(&mut self, time: Duration) {
        let end = self.now + time;
        while self.step(end) {}
    }

    /// Runs until `done`, which must come about within `limit` of simulated time.
    #[track_caller]
    pub fn expect(&mut self, what: &str, limit: Duration, done: impl Fn(&Self) -> bool) {
        let end = self.now + limit;
        while !done(self) {
            let view = |n| (n, self.list(n), self.servers[n].waiting.clone());
            let views: Vec<_> = self.running().filter(|_| self.now == end).map(view).collect();
            assert!(self.now < end, "seed {}: waited {limit:?} for {what}: {views:?}", self.seed);
            self.step(end);
        }
    }

    pub fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.servers.len()).filter(|&n| self.servers[n].gossip.is_some())
    }

    pub fn members(&self, n: usize) -> impl Iterator<Item = &Member> {
        self.servers[n].gossip.as_ref().unwrap().members()
    }

    /// What server `n` lists, as in `s0 alive, s1 failed`.
    pub fn list(&self, n: usize) -> String {
        let mut lines: Vec<_> =
            self.members(n).map(|m| format!("{} {}", m.profile.name, m.status)).collect();
        lines.sort();
        lines.join(", ")
    }

    #[track_caller]
    pub fn expect_everywhere(&mut self, list: &str, limit: Duration) {
        self.expect(list, limit, |net| net.running().all(|n| net.list(n) == list));
    }

    /// Whether each running server lists every other as alive, with its present profile.
    pub fn all_see_all(&self) -> bool {
        let sees = |n, profile: &Profile| {
            self.members(n).any(|m| m.status == Status::Alive && m.profile == *profile)
        };
        self.running().all(|n| self.running().all(|m| sees(n, &self.servers[m].profile)))
    }

    /// The events at server `n` about server `about`.
    pub fn changes(&self, n: usize, about: usize) -> Vec<Change> {
        let id = self.servers[about].profile.id;
        let events = self.servers[n].events.iter();
        events.filter(|event| event.member.profile.id == id).map(|event| event.change).collect()
    }
}
