//! What goes wrong, and when.

use std::net::IpAddr;
use std::time::Duration;

use drover_model::Span;
use drover_server::Departure;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::cluster::Cluster;
use crate::mix::Mix;
use crate::server::Crash;
use crate::world::{Harm, Impairment, now};

const MIN_SERVERS: usize = 3;
const MAX_SERVERS: usize = 6;
const MIN_NODES: usize = 3;
/// In seconds. Short ones are as likely as long ones.
const LENGTHS: std::ops::Range<f64> = 0.3..15.0;
const MAX_CLOCK_ERROR: Span = Span::mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Partition,
    OneWayPartition,
    Loss,
    Delay,
    Kill,
    PowerCut,
    /// Of every server at once.
    Blackout,
    Restart,
    Pause,
    /// Of one lane.
    Stall,
    ClockJump,
    Join,
    Leave,
    DiskLost,
    /// Copies a server's data, or restarts the server on the copy that it has.
    PutBack,
    NodeCutOff,
    NodeRestart,
    NodeLost,
    TaskFailure,
}

use Fault::*;

/// What is listed twice comes twice as often.
const FAULTS: &[Fault] = &[
    Partition,
    Partition,
    OneWayPartition,
    Loss,
    Delay,
    Kill,
    PowerCut,
    Blackout,
    Restart,
    Pause,
    Stall,
    Stall,
    ClockJump,
    Join,
    Leave,
    DiskLost,
    PutBack,
    PutBack,
    NodeCutOff,
    NodeCutOff,
    NodeRestart,
    NodeLost,
    TaskFailure,
];

pub struct Faults {
    dice: StdRng,
    /// A run has only some kinds, since many hide each other: a leader that has just lost a server
    /// expires no node.
    kinds: Vec<Fault>,
    longest_lull: Duration,
    next: Duration,
    /// By then all of them are over.
    calm: Duration,
    pub count: usize,
}

impl Faults {
    pub fn new(mut dice: StdRng, mix: Mix, calm: Duration) -> Self {
        let share = dice.random_range(0.1..0.7);
        let mut kinds = Vec::from_iter(FAULTS.choose(&mut dice).copied());
        kinds.extend(FAULTS.iter().filter(|_| dice.random_bool(share)));
        if mix == Mix::Operators {
            kinds.retain(|kind| matches!(kind, NodeCutOff | NodeRestart | NodeLost));
            kinds.push(TaskFailure);
        }
        let longest_lull = Duration::from_secs(dice.random_range(1..=6));
        // Some begin while the cluster is being founded.
        let next = Duration::from_secs_f64(dice.random_range(0.0..5.0));
        Self { dice, kinds, longest_lull, next, calm, count: 0 }
    }

    pub fn strike(&mut self, cluster: &mut Cluster) {
        if now() >= self.calm {
            cluster.servers.iter_mut().for_each(|server| server.clock_error = Span::ZERO);
        } else if now() >= self.next {
            self.next = now() + self.longest_lull.mul_f64(self.dice.random());
            let fault = *self.kinds.choose(&mut self.dice).expect("a kind of fault");
            let length = self.dice.random_range(LENGTHS.start.ln()..LENGTHS.end.ln()).exp();
            let length = Duration::from_secs_f64(length);
            self.inflict(fault, length, cluster);
        }
    }

    fn inflict(&mut self, fault: Fault, length: Duration, cluster: &mut Cluster) {
        let (dice, calm) = (&mut self.dice, self.calm);
        let until = (now() + length).min(calm);
        // Long enough to be marked down, more often than not.
        let node_until = (until + Duration::from_secs(5)).min(calm);
        let leader = cluster.servers.iter().position(|server| {
            server.consensus().is_some_and(|it| it.leader().is_some() && it.leader() == server.id())
        });
        let anyone = dice.random_range(0..cluster.servers.len());
        let copied = cluster.servers.iter().position(|it| fault == PutBack && it.has_copy());
        let victim = copied.or(leader.filter(|_| dice.random())).unwrap_or(anyone);
        let node = cluster.nodes.choose(dice).expect("a node").clone();
        let servers = Vec::from_iter(cluster.servers.iter().map(|server| server.ip));
        let (is_complete, count) = (cluster.is_complete(), servers.len());
        let nodes_left = cluster.nodes.iter().filter(|node| !node.is_lost()).count();

        let network = cluster.network.clone();
        let impair = |from: &[IpAddr], to: &[IpAddr], harm, until| {
            let impairment = Impairment { from: from.to_vec(), to: to.to_vec(), harm, until };
            tracing::info!("{impairment:?}");
            network.impair(impairment);
        };
        let [near, far] = sides(dice, servers[victim], &servers, &cluster.clients);
        let both_ways = |harm| {
            impair(&near, &far, harm, until);
            impair(&far, &near, harm, until);
        };
        let server = &mut cluster.servers[victim];
        match fault {
            Partition => both_ways(Harm::Loss(1.0)),
            OneWayPartition if dice.random() => impair(&near, &far, Harm::Loss(1.0), until),
            OneWayPartition => impair(&far, &near, Harm::Loss(1.0), until),
            Loss => both_ways(Harm::Loss(dice.random_range(0.05..0.6))),
            Delay => both_ways(Harm::Delay(Duration::from_millis(dice.random_range(50..1500)))),
            Kill => server.crash(Crash::Process, until),
            PowerCut => server.crash(Crash::Power, until),
            Blackout => cluster.servers.iter_mut().for_each(|server| {
                server.crash(Crash::Power, (now() + length.mul_f64(dice.random())).min(calm));
            }),
            Restart => server.stop(Departure::Stay, until),
            Pause => server.pause(until),
            Stall => server.stall(until),
            ClockJump => {
                cluster.witness.clock_jumped();
                server.clock_error = Span(dice.random_range(-MAX_CLOCK_ERROR.0..MAX_CLOCK_ERROR.0));
            }
            Join if is_complete && count < MAX_SERVERS => cluster.add_server(dice, 0),
            Leave if is_complete && count > MIN_SERVERS => server.stop(Departure::Leave, until),
            DiskLost if is_complete => server.lose_disk(until),
            PutBack if is_complete && copied.is_some() => server.put_back(until),
            PutBack if is_complete => return server.take_copy(),
            NodeCutOff => {
                impair(&[node.caller.ip], &servers, Harm::Loss(1.0), node_until);
                impair(&servers, &[node.caller.ip], Harm::Loss(1.0), node_until);
            }
            NodeRestart => node.stop_agent(node_until),
            NodeLost if nodes_left > MIN_NODES => node.stop_agent(Duration::MAX),
            TaskFailure => node.fail_a_task(),
            Join | Leave | DiskLost | PutBack | NodeLost => return,
        }
        self.count += 1;
        tracing::warn!(server = %servers[victim], node = %node.caller.ip, ?until, "{fault:?}");
    }
}

/// Two sides, with the victim on the first. A machine that is on neither reaches both.
fn sides(
    dice: &mut StdRng,
    victim: IpAddr,
    servers: &[IpAddr],
    clients: &[IpAddr],
) -> [Vec<IpAddr>; 2] {
    let [mut near, mut far] = [vec![victim], Vec::new()];
    for ip in servers.iter().filter(|ip| **ip != victim) {
        match dice.random_range(0..8) {
            0 => {}
            1 => near.push(*ip),
            _ => far.push(*ip),
        }
    }
    for ip in clients {
        match dice.random_range(0..4) {
            0 => near.push(*ip),
            1 => far.push(*ip),
            _ => {}
        }
    }
    [near, far]
}
