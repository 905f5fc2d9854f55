//! How long a node may go between heartbeats.

use std::time::Duration;

use drover_config::ServerConfig;

/// TTLs vary by up to this share, so that nodes which started together drift apart.
const JITTER: f64 = 0.5;
/// The time that clients get to find a new leader, beyond their TTL.
const RECONNECT_TIME: Duration = Duration::from_secs(60);
/// Keeps the arithmetic safe whatever the settings are.
const MAX_TTL: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub(in crate::leader) struct TtlPolicy {
    min_ttl: Duration,
    max_per_second: f64,
    failover: Option<Duration>,
}

impl TtlPolicy {
    pub fn new(settings: &ServerConfig) -> Self {
        Self {
            min_ttl: settings.min_heartbeat_ttl,
            max_per_second: settings.max_heartbeats_per_second,
            failover: settings.failover_heartbeat_ttl,
        }
    }

    /// A TTL for one of `nodes` nodes. `luck` is between 0 and 1.
    pub fn pick(&self, nodes: usize, luck: f64) -> Duration {
        let paced =
            Duration::try_from_secs_f64(nodes as f64 / self.max_per_second).unwrap_or(MAX_TTL);
        paced.max(self.min_ttl).min(MAX_TTL).mul_f64(1.0 + JITTER * luck)
    }

    pub fn longest(&self, nodes: usize) -> Duration {
        self.pick(nodes, 1.0)
    }

    /// How long a new leader waits for a node, given the longest TTL that earlier ones granted.
    pub fn failover(&self, granted: Duration, nodes: usize) -> Duration {
        self.failover.unwrap_or(granted.max(self.longest(nodes)) + RECONNECT_TIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(n: u64) -> Duration {
        Duration::from_secs(n)
    }

    #[test]
    fn by_default_a_dead_node_among_ten_thousand_is_noticed_within_30_seconds() {
        let settings = ServerConfig::default();
        assert_eq!(TtlPolicy::new(&settings).longest(10_000) + settings.heartbeat_grace, secs(25));
    }

    #[test]
    fn the_ttl_keeps_to_the_minimum_and_the_rate() {
        let policy =
            TtlPolicy::new(&ServerConfig { max_heartbeats_per_second: 50.0, ..Default::default() });
        assert_eq!(policy.pick(1, 0.0), secs(10));
        assert_eq!(policy.pick(10_000, 0.0), secs(200));
    }

    #[test]
    fn a_new_leader_waits_out_what_was_granted_unless_told_otherwise() {
        let mut settings = ServerConfig::default();
        assert_eq!(TtlPolicy::new(&settings).failover(secs(15), 3), secs(75));
        assert_eq!(TtlPolicy::new(&settings).failover(secs(300), 3), secs(360));
        settings.failover_heartbeat_ttl = Some(secs(20));
        assert_eq!(TtlPolicy::new(&settings).failover(secs(300), 3), secs(20));
    }
}
