//! Decides which nodes have been silent too long, and when not to believe it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use drover_config::HeartbeatBrake;
use drover_model::NodeId;
use tokio::time::Instant;

pub(super) const TICK: Duration = Duration::from_millis(200);
/// A gap between ticks this long means that this server was not listening.
const STALL: Duration = Duration::from_secs(2);
/// Nodes that expired this recently count as having fallen silent together.
const AT_ONCE: Duration = Duration::from_secs(30);
/// The most that a stall puts off expiry, beyond the grace. It is time enough to reconnect.
const MAX_CATCH_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrakeState {
    Off,
    /// Most nodes are silent, and none is being marked down.
    Engaged,
    /// They stayed silent for the longest hold, and are being marked down.
    Exhausted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Liveness {
    pub tracked: usize,
    /// Past their TTL, and not yet down.
    pub silent: usize,
    pub brake: BrakeState,
}

#[derive(Clone, Copy)]
struct Timer {
    due: Instant,
    expires: Instant,
}

pub(super) struct Deadlines {
    grace: Duration,
    brake: HeartbeatBrake,
    timers: HashMap<NodeId, Timer>,
    /// By when their heartbeat is due.
    punctual: BTreeSet<(Instant, NodeId)>,
    /// By when they expire.
    silent: BTreeSet<(Instant, NodeId)>,
    expired_at: VecDeque<Instant>,
    last_tick: Instant,
    /// No node expires before this.
    quiet_until: Instant,
    /// Until this, each node has [`MAX_CATCH_UP`] more than its grace.
    lenient_until: Instant,
    last_heard: Instant,
    braking_since: Option<Instant>,
}

impl Deadlines {
    pub fn new(grace: Duration, brake: HeartbeatBrake, now: Instant) -> Self {
        Self {
            grace,
            brake,
            timers: HashMap::new(),
            punctual: BTreeSet::new(),
            silent: BTreeSet::new(),
            expired_at: VecDeque::new(),
            last_tick: now,
            quiet_until: now,
            lenient_until: now,
            last_heard: now,
            braking_since: None,
        }
    }

    pub fn renew(&mut self, node: NodeId, due: Instant) {
        self.last_heard = self.last_tick;
        self.set(node, Timer { due, expires: due + self.grace });
    }

    /// Another server has just stopped answering. Its clients' heartbeats hang on it until they give
    /// it up, which takes a stock client 40 s.
    pub fn server_lost(&mut self, now: Instant) {
        self.lenient_until = now + MAX_CATCH_UP;
    }

    /// Times a node that was heartbeating to the previous leader.
    pub fn inherit(&mut self, node: NodeId, now: Instant, wait: Duration) {
        self.set(node, Timer { due: now + wait.saturating_sub(self.grace), expires: now + wait });
    }

    fn set(&mut self, node: NodeId, timer: Timer) {
        self.forget(node);
        self.punctual.insert((timer.due, node));
        self.timers.insert(node, timer);
    }

    pub fn forget(&mut self, node: NodeId) {
        if let Some(timer) = self.timers.remove(&node) {
            self.punctual.remove(&(timer.due, node));
            self.silent.remove(&(timer.expires, node));
        }
    }

    pub fn liveness(&self) -> Liveness {
        let brake = match self.braking_since {
            None => BrakeState::Off,
            Some(since) if self.last_tick - since < self.brake.max_hold => BrakeState::Engaged,
            Some(_) => BrakeState::Exhausted,
        };
        Liveness { tracked: self.timers.len(), silent: self.silent.len(), brake }
    }

    /// The nodes that have expired. It is to be called every [`TICK`].
    pub fn tick(&mut self, now: Instant, has_quorum: bool) -> Vec<NodeId> {
        let gap = now - std::mem::replace(&mut self.last_tick, now);
        if gap >= STALL || !has_quorum {
            self.stay_quiet(now + gap.min(MAX_CATCH_UP) + self.grace);
        }
        while let Some(node) = pop_reached(&mut self.punctual, now) {
            self.silent.insert((self.timers[&node].expires, node));
        }
        self.update_brake(now);
        if now < self.quiet_until || self.liveness().brake == BrakeState::Engaged {
            return Vec::new();
        }
        // A delay and not a pause, so that a server that keeps faltering cannot put off expiry for ever.
        let delay = if now < self.lenient_until { MAX_CATCH_UP } else { Duration::ZERO };
        let Some(limit) = now.checked_sub(delay) else { return Vec::new() };
        let expired: Vec<_> = std::iter::from_fn(|| pop_reached(&mut self.silent, limit)).collect();
        for node in &expired {
            self.timers.remove(node);
            self.expired_at.push_back(now);
        }
        expired
    }

    fn update_brake(&mut self, now: Instant) {
        while self.expired_at.front().is_some_and(|at| now - *at > AT_ONCE) {
            self.expired_at.pop_front();
        }
        let gone = self.expired_at.len();
        let (silent, all) = (self.silent.len() + gone, self.timers.len() + gone);
        // With long TTLs, the first nodes expire well before most are even due.
        let nobody_heard = (self.silent.first())
            .is_some_and(|(expires, _)| (self.last_heard + self.grace..=now).contains(expires));
        let mass_silence = self.brake.enabled
            && !self.silent.is_empty()
            && all >= self.brake.min_nodes
            && (nobody_heard || silent * 100 > all * usize::from(self.brake.silent_percent));
        if mass_silence {
            self.braking_since.get_or_insert(now);
        } else if let Some(since) = self.braking_since.take() {
            // The fault is over, and the rest are likely on their way back.
            self.stay_quiet((now + MAX_CATCH_UP).min(since + self.brake.max_hold));
        }
    }

    fn stay_quiet(&mut self, until: Instant) {
        self.quiet_until = self.quiet_until.max(until);
    }
}

fn pop_reached(queue: &mut BTreeSet<(Instant, NodeId)>, now: Instant) -> Option<NodeId> {
    queue.first().filter(|(at, _)| *at <= now)?;
    queue.pop_first().map(|(_, node)| node)
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(n: u64) -> Duration {
        Duration::from_secs(n)
    }

    /// Nodes with a TTL of 10 s and a grace of 10 s, on a clock that moves a second at a time.
    struct Fleet {
        deadlines: Deadlines,
        nodes: Vec<NodeId>,
        now: Instant,
        has_quorum: bool,
    }

    impl Fleet {
        fn of(count: usize, brake: HeartbeatBrake) -> Self {
            let now = Instant::now();
            let nodes: Vec<_> = (0..count).map(|_| NodeId::random()).collect();
            let mut deadlines = Deadlines::new(secs(10), brake, now);
            nodes.iter().for_each(|node| deadlines.renew(*node, now + secs(10)));
            Self { deadlines, nodes, now, has_quorum: true }
        }

        /// Lets time pass while the first `speaking` nodes heartbeat, and counts those that expire.
        fn run(&mut self, seconds: u64, speaking: usize) -> usize {
            let mut expired = 0;
            for _ in 0..seconds {
                self.now += secs(1);
                for node in &self.nodes[..speaking] {
                    self.deadlines.renew(*node, self.now + secs(10));
                }
                expired += self.deadlines.tick(self.now, self.has_quorum).len();
            }
            expired
        }
    }

    #[test]
    fn a_node_expires_once_after_its_ttl_and_the_grace() {
        let mut fleet = Fleet::of(100, HeartbeatBrake::default());
        assert_eq!([fleet.run(19, 98), fleet.run(1, 98), fleet.run(100, 98)], [0, 2, 0]);
    }

    #[test]
    fn a_stalled_leader_gives_nodes_time_to_be_heard() {
        let mut fleet = Fleet::of(3, HeartbeatBrake::default());
        fleet.now += secs(29);
        assert_eq!([fleet.run(5, 0), fleet.run(35, 2), fleet.run(1, 2)], [0, 0, 1]);
    }

    #[test]
    fn a_leader_without_a_quorum_expires_nobody() {
        let mut fleet = Fleet::of(3, HeartbeatBrake::default());
        fleet.has_quorum = false;
        assert_eq!(fleet.run(100, 0), 0);
        fleet.has_quorum = true;
        assert_eq!([fleet.run(10, 0), fleet.run(1, 0)], [0, 3]);
    }

    #[test]
    fn a_lost_server_gives_its_clients_time_to_find_another() {
        let mut fleet = Fleet::of(3, HeartbeatBrake::default());
        fleet.deadlines.server_lost(fleet.now);
        assert_eq!([fleet.run(45, 1), fleet.run(14, 2), fleet.run(1, 2)], [0, 0, 1]);
    }

    #[test]
    fn a_server_that_keeps_faltering_only_delays_expiry() {
        let mut fleet = Fleet::of(3, HeartbeatBrake::default());
        let expired = [40, 39, 1].map(|seconds| {
            fleet.deadlines.server_lost(fleet.now);
            fleet.run(seconds, 2)
        });
        assert_eq!(expired, [0, 0, 1]);
    }

    #[test]
    fn total_silence_is_held_before_most_nodes_are_due() {
        let mut fleet = Fleet::of(60, HeartbeatBrake::default());
        for (node, due) in fleet.nodes.iter().zip(1..) {
            fleet.deadlines.renew(*node, fleet.now + secs(2 * due));
        }
        assert_eq!(fleet.run(200, 0), 0);
    }

    #[test]
    fn mass_silence_is_held_for_a_bounded_time() {
        let mut fleet = Fleet::of(20, HeartbeatBrake::default());
        assert_eq!(fleet.run(309, 5), 0);
        assert_eq!(
            fleet.deadlines.liveness(),
            Liveness { tracked: 20, silent: 15, brake: BrakeState::Engaged }
        );
        assert_eq!(fleet.run(2, 5), 15);
        assert_eq!(
            fleet.deadlines.liveness(),
            Liveness { tracked: 5, silent: 0, brake: BrakeState::Off }
        );
    }

    #[test]
    fn the_last_to_return_from_mass_silence_get_time_too() {
        let mut fleet = Fleet::of(20, HeartbeatBrake::default());
        assert_eq!([fleet.run(100, 0), fleet.run(30, 12), fleet.run(60, 19)], [0, 0, 1]);
    }

    #[test]
    fn the_brake_is_off_in_a_small_cluster_or_when_disabled() {
        assert_eq!(Fleet::of(19, HeartbeatBrake::default()).run(20, 0), 19);
        assert_eq!(
            Fleet::of(50, HeartbeatBrake { enabled: false, ..Default::default() }).run(20, 0),
            50
        );
    }
}
