//! The timings of failure detection and clean-up.

use std::time::Duration;

/// A silent server shows as failed after `probe_interval + suspect_for + confirm_for`, counted
/// from the first probe that it misses. A shorter stall goes unnoticed.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How often one member is probed. Keep it above the round trip between regions, or healthy
    /// members are for ever refuting suspicion.
    pub probe_interval: Duration,
    /// How long a member that missed a probe has to speak up.
    pub suspect_for: Duration,
    /// How long a member that was declared down has to answer over TCP. Without this, stale news
    /// from the far side of a healed partition would show healthy members as failed.
    pub confirm_for: Duration,
    /// How often each failed member is sent a packet. A partition merges about this soon after it heals.
    pub retry_interval: Duration,
    /// How often all state is compared with a random member's, which repairs lost news.
    pub sync_interval: Duration,
    /// How long leaving waits for members that do not answer.
    pub leave_timeout: Duration,
    /// How long a member that left stays listed.
    pub reap_left_after: Duration,
    /// How long a failed member stays listed and is retried. A longer partition needs a join.
    pub reap_failed_after: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            probe_interval: Duration::from_millis(500),
            suspect_for: Duration::from_millis(2500),
            confirm_for: Duration::from_secs(1),
            retry_interval: Duration::from_secs(2),
            sync_interval: Duration::from_secs(10),
            leave_timeout: Duration::from_secs(2),
            reap_left_after: Duration::from_secs(24 * 3600),
            reap_failed_after: Duration::from_secs(72 * 3600),
        }
    }
}
