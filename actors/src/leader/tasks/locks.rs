//! Releases variables' locks that are not renewed. A renewal writes nothing, so a new leader gives
//! every lock its whole time again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Lock, LockId, VariableKey};
use drover_rpc::Error;
use drover_storage::{Command, Topic, VariableChange, VariableWrite};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{LeaderTask, Wake};
use crate::Term;

const MAX_RELEASES_AT_ONCE: usize = 64;

/// When each lock was last renewed, or else first seen.
#[derive(Default)]
pub struct Leases(HashMap<LockId, Instant>);

impl Leases {
    /// False once the lock has lapsed. From then on its release can overtake no renewal.
    pub fn renew(&mut self, lock: &Lock, now: Instant) -> bool {
        let renewed = self.0.entry(lock.id).or_insert(now);
        let is_held = now < *renewed + lock.ttl.to_std();
        if is_held {
            *renewed = now;
        }
        is_held
    }

    /// The locks to release, and how long it is until the next may be.
    fn review<'a>(
        &mut self,
        locks: impl Iterator<Item = (&'a VariableKey, &'a Lock)>,
        now: Instant,
    ) -> (Vec<(VariableKey, LockId)>, Duration) {
        let (known, mut due, mut wait) = (std::mem::take(&mut self.0), Vec::new(), Duration::MAX);
        for (key, lock) in locks {
            let renewed = known.get(&lock.id).copied().unwrap_or(now);
            self.0.insert(lock.id, renewed);
            let left = (renewed + lock.ttl.to_std() + lock.delay.to_std()).duration_since(now);
            wait = wait.min(left);
            due.extend(left.is_zero().then(|| (key.clone(), lock.id)));
        }
        (due, wait)
    }
}

#[derive(Clone, Default)]
pub struct LockExpiry(pub Arc<Mutex<Leases>>);

impl LeaderTask for LockExpiry {
    const NAME: &str = "lock_expiry";
    const PACE: Duration = Duration::from_millis(100);

    async fn run(&mut self, term: &Term) -> Result<Wake, Error> {
        let (due, wait) = self.0.lock().review(term.store().state().locks(), Instant::now());
        let releases = due.into_iter().take(MAX_RELEASES_AT_ONCE).map(|(key, lock)| {
            let (holder, change) = (Some(lock), VariableChange::Unlock);
            let write = VariableWrite { key, check_index: None, holder, change };
            term.commit(Command::WriteVariable(write))
        });
        // One that fails is either released already, or still due at the next review.
        join_all(releases).await;
        Ok(Wake::on(Topic::Variables).or_after(wait))
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Span;

    use super::*;

    #[test]
    fn a_lock_lapses_after_its_ttl_and_is_released_after_its_delay() {
        let lock = Lock { id: LockId::random(), ttl: Span::secs(10), delay: Span::secs(5) };
        let (key, mut leases, start) = (VariableKey::default(), Leases::default(), Instant::now());
        let at = |secs| start + Duration::from_secs(secs);
        let review = |leases: &mut Leases, secs| {
            let (due, wait) = leases.review([(&key, &lock)].into_iter(), at(secs));
            (due.len(), wait.as_secs())
        };
        assert_eq!(review(&mut leases, 0), (0, 15));
        assert!(leases.renew(&lock, at(9)));
        assert_eq!(review(&mut leases, 15), (0, 9));
        assert!(!leases.renew(&lock, at(19)));
        assert_eq!(review(&mut leases, 24), (1, 0));
        leases.review([].into_iter(), at(25));
        assert!(leases.0.is_empty());
    }
}
