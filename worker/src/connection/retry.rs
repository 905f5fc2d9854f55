//! Which errors to retry, and how soon.

use std::time::Duration;

use drover_rpc::{Error, ErrorKind};

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// Well inside a heartbeat's grace, so that a node is back soon after its servers are.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// Whether the call failed because no server could answer, and not because one refused it.
pub fn is_outage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Interrupted)
}

/// Paces a loop's retries, and keeps a long outage from filling the log.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The first few failures are logged only at debug level, since an election or a starting
    /// server causes them.
    const QUIET: u32 = 5;
    const WARN_EVERY: u32 = 30;

    pub async fn pause(&mut self, what: &str, error: &Error) {
        if self.failures % Self::WARN_EVERY == Self::QUIET {
            tracing::warn!(%error, "cannot {what}; still trying");
        } else {
            tracing::debug!(%error, "cannot {what}");
        }
        let pause = (FIRST_RETRY * (1 << self.failures.min(10))).min(LONGEST_RETRY);
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
