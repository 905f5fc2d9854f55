//! Counts a task's restarts against its policy.

use drover_model::{RestartMode, RestartPolicy, Span, Timestamp};
use serde::{Deserialize, Serialize};

/// The most that is added to a delay, so that tasks which fail together do not return together.
const MAX_JITTER: f64 = 0.25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestartTracker {
    interval_start: Timestamp,
    attempts: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum RestartDecision {
    Restart { after: Span, reason: &'static str },
    Fail(String),
}

impl RestartTracker {
    pub fn new(now: Timestamp) -> Self {
        Self { interval_start: now, attempts: 0 }
    }

    /// Counts an exit, and decides whether to restart. `random` is from 0 to 1, and sets the
    /// jitter.
    pub fn decide(
        &mut self,
        policy: &RestartPolicy,
        now: Timestamp,
        random: f64,
    ) -> RestartDecision {
        if now > self.interval_start + policy.interval {
            *self = Self::new(now);
        }
        self.attempts = self.attempts.saturating_add(1);
        let RestartPolicy { attempts, interval, delay, mode, .. } = *policy;
        match mode {
            _ if self.attempts <= attempts => {
                let jitter = (delay.0 as f64 * MAX_JITTER * random) as i64;
                let after = Span(delay.0.saturating_add(jitter));
                RestartDecision::Restart { after, reason: "Restart within policy" }
            }
            RestartMode::Delay => RestartDecision::Restart {
                after: self.interval_start + interval - now,
                reason: "Exceeded allowed attempts, applying a delay",
            },
            RestartMode::Fail if attempts == 0 => {
                RestartDecision::Fail("Policy allows no restarts".into())
            }
            RestartMode::Fail => RestartDecision::Fail(format!(
                "Exceeded allowed attempts {attempts} in interval {interval} and mode is \"fail\""
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_count_within_an_interval() {
        use RestartMode::{Delay, Fail};
        for (attempts, mode, exits, expected) in [
            (2, Fail, &[1, 2, 3][..], "5s 5s fail"),
            (2, Fail, &[1, 2, 61, 62, 63], "5s 5s 5s 5s fail"),
            (0, Fail, &[1], "fail"),
            (1, Delay, &[1, 20, 61], "5s 40s 5s"),
            (0, Delay, &[15], "45s"),
        ] {
            let (interval, delay) = (Span::mins(1), Span::secs(4));
            let policy = RestartPolicy { attempts, interval, delay, mode, ..Default::default() };
            let mut tracker = RestartTracker::new(Timestamp(0));
            let decisions: Vec<_> = (exits.iter())
                .map(|&at| match tracker.decide(&policy, Timestamp::from_unix_secs(at), 1.0) {
                    RestartDecision::Restart { after, .. } => after.to_string(),
                    RestartDecision::Fail(_) => "fail".to_owned(),
                })
                .collect();
            assert_eq!(decisions.join(" "), expected);
        }
    }
}
