//! Keeps refusals from filling the log, since a misconfigured fleet tries without end.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(30);
const MAX_LINES_IN_PERIOD: usize = 100;

/// Whether to log a refusal. Each is logged once in a period, so a frequent one hides no other.
pub fn is_due(refusal: impl Hash) -> bool {
    static THROTTLE: Mutex<Throttle> = Mutex::new(Throttle::NEW);
    THROTTLE.lock().admits(refusal, Instant::now())
}

struct Throttle {
    since: Option<Instant>,
    logged: BTreeSet<u64>,
}

impl Throttle {
    const NEW: Self = Self { since: None, logged: BTreeSet::new() };

    fn admits(&mut self, refusal: impl Hash, now: Instant) -> bool {
        if self.since.is_none_or(|since| now - since >= PERIOD) {
            *self = Self { since: Some(now), ..Self::NEW };
        }
        let mut hasher = DefaultHasher::new();
        refusal.hash(&mut hasher);
        self.logged.len() < MAX_LINES_IN_PERIOD && self.logged.insert(hasher.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_is_logged_once_in_a_period_and_only_so_many() {
        let (mut throttle, start) = (Throttle::NEW, Instant::now());
        assert_eq!([0, 0, 1].map(|refusal| throttle.admits(refusal, start)), [true, false, true]);
        let logged = (0..1000).filter(|refusal| throttle.admits(refusal, start)).count();
        assert_eq!(logged, MAX_LINES_IN_PERIOD - 2);
        assert!(throttle.admits(0, start + PERIOD));
    }
}
