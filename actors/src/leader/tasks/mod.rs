//! The leader's background tasks. Each does one round of work from the latest state and says when it
//! wants the next, so a new leader just starts them.

pub(super) mod autopilot;
pub(super) mod collector;
pub(super) mod deployments;
pub(super) mod drainer;
pub(super) mod held_stops;
pub(super) mod history;
pub(super) mod locks;
pub(super) mod periodic;
pub(super) mod rebalancer;
pub(super) mod replicas;
pub(super) mod root_keys;
mod runner;
pub(super) mod trust;
pub(super) mod vault_tokens;

use std::time::Duration;

use drover_model::Timestamp;
use drover_rpc::Error;
use drover_storage::Topic;

pub use self::runner::TaskStatus;
use super::Term;

/// After a panic the runner goes on with a clone of the value that it was first given.
pub trait LeaderTask: Clone + Send + 'static {
    /// As operators see it.
    const NAME: &'static str;
    /// The least time between two rounds, however fast the state changes.
    const PACE: Duration = Duration::ZERO;

    /// How long to wait before the first round.
    fn delay(&self) -> Duration {
        Duration::ZERO
    }

    /// After an error it is called again, with longer pauses while the errors last.
    fn run(&mut self, term: &Term) -> impl Future<Output = Result<Wake, Error>> + Send;
}

/// When the next round is due: at a change since this one began, or after a time.
#[derive(Debug)]
pub struct Wake {
    change: Change,
    timeout: Duration,
}

#[derive(Debug)]
enum Change {
    None,
    Any,
    Of(Topic),
}

impl Wake {
    pub const NOW: Self = Self::after(Duration::ZERO);
    pub const ON_ANY_CHANGE: Self = Self { change: Change::Any, timeout: Duration::MAX };

    pub const fn after(timeout: Duration) -> Self {
        Self { change: Change::None, timeout }
    }

    pub fn on(topic: Topic) -> Self {
        Self { change: Change::Of(topic), timeout: Duration::MAX }
    }

    pub fn or_after(self, timeout: Duration) -> Self {
        Self { timeout: self.timeout.min(timeout), ..self }
    }

    pub fn or_at(self, time: Option<Timestamp>) -> Self {
        self.or_after(time.map_or(Duration::MAX, |at| (at - Timestamp::now()).to_std()))
    }
}
