//! The worker's calls to the servers.

mod heartbeat;
mod versions;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use drover_rpc::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::heartbeat::Beat;
use crate::alloc::Allocs;
use crate::connection::outbox;
use crate::context::Site;

/// How long a call that does not block may take before another server is tried.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(50);
/// Well inside a heartbeat's grace, so that a node is back soon after its servers are.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

pub struct Link {
    site: Arc<Site>,
    last_beat: Mutex<Option<Beat>>,
    /// Changes with each registration.
    registered: watch::Sender<bool>,
}

impl Link {
    pub fn new(site: Arc<Site>) -> Self {
        Self { site, last_beat: Mutex::default(), registered: watch::Sender::new(false) }
    }

    /// Never ends.
    pub async fn run(&self, allocs: &Arc<Allocs>) {
        let once_registered = async {
            // The sender is in `self`, so the wait cannot fail.
            let _ = self.registered.subscribe().wait_for(|registered| *registered).await;
            tokio::join!(watcher::run(self, allocs), outbox::run(&self.site));
        };
        tokio::join!(heartbeat::run(self), once_registered);
    }

    pub fn last_beat(&self) -> Option<Beat> {
        *self.last_beat.lock()
    }
}

/// Whether no server has judged the call, as opposed to having refused it.
pub fn is_outage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Interrupted)
}

/// Paces a loop's retries, and keeps a long outage from filling the log.
#[derive(Default)]
pub struct Retries {
    failures: u32,
}

impl Retries {
    /// The first few pass quietly: an election, or a server that is still starting, is no news.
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
