//! The health of a service's instance, and how it follows the instance's checks.

use crate::keyword::keywords;
use crate::{Span, Task, TaskState, Timestamp};

/// The attribute of a node that reports its instances' health. Any other node has to be asked.
pub const REPORTS_HEALTH: &str = "drover.reports_service_health";

/// How long the checks of a failing instance must pass. It doubles with each further failure.
const RECOVERY_TIME: Span = Span::secs(5);
const MAX_DOUBLINGS: u32 = 5;
/// Earlier failures no longer count once the checks have passed for this long.
const FORGOTTEN_AFTER: Span = Span::mins(10);
/// How long a task that its template has restarted may take to pass its checks again.
const RESTART_GRACE: Span = Span::mins(2);

keywords! {
    ServiceHealth "invalid service health" {
        /// It was handed out before its checks counted, and stays so until they are known.
        Unknown = "unknown",
        /// Its checks have yet to pass for the first time.
        Pending = "pending",
        Passing = "passing",
        Failing = "failing",
        /// Its allocation is to stop, and runs on until its callers have gone elsewhere.
        Leaving = "leaving",
    }
}

/// Turns the results of an instance's checks into its health. A failure counts at once and a
/// recovery only after a while, so an instance that flaps stays out.
#[derive(Clone, Debug)]
pub struct HealthDamper {
    health: ServiceHealth,
    passing_since: Option<Timestamp>,
    failures: u32,
}

impl HealthDamper {
    pub fn new(health: ServiceHealth) -> Self {
        Self { health, passing_since: None, failures: 0 }
    }

    pub fn health(&self) -> ServiceHealth {
        self.health
    }

    /// The same as [`Self::observe`], but an instance that passes is forgiven an excused failure.
    pub fn observe_or_excuse(&mut self, passes: bool, is_excused: bool, now: Timestamp) {
        if passes || !is_excused || self.health != ServiceHealth::Passing {
            self.observe(passes, now);
        }
    }

    pub fn observe(&mut self, passes: bool, now: Timestamp) {
        // The clock may have been set back.
        let since = self.passing_since.map_or(now, |since| since.min(now));
        self.passing_since = passes.then_some(since);
        let recovery_time =
            Span(RECOVERY_TIME.0 << self.failures.saturating_sub(1).min(MAX_DOUBLINGS));
        self.health = match (self.health, passes) {
            (ServiceHealth::Failing, true) if now - since < recovery_time => ServiceHealth::Failing,
            (_, true) => ServiceHealth::Passing,
            (ServiceHealth::Pending, false) => ServiceHealth::Pending,
            (ServiceHealth::Passing, false) => {
                let earlier = if now - since < FORGOTTEN_AFTER { self.failures } else { 0 };
                self.failures = earlier.saturating_add(1);
                ServiceHealth::Failing
            }
            (_, false) => ServiceHealth::Failing,
        };
    }
}

impl Task {
    /// Whether one of its templates may change with a service's list. Only a node can read a `source`.
    pub fn may_look_up_services(&self) -> bool {
        self.templates
            .iter()
            .any(|it| it.data.contains("nomadService") || !it.source_path.is_empty())
    }
}

impl TaskState {
    /// Whether a template has just restarted it, and it has not ended again since. `now` is by its
    /// node's clock.
    ///
    /// For a task that looks up services, that excuses a failed check. Otherwise one change of a
    /// list would cause the next, and groups that read each other would restart without end.
    pub fn is_restarted_by_template(&self, now: Timestamp) -> bool {
        let signal = self.events.iter().rposition(|event| event.kind == "Restart Signaled");
        let Some([signal, later @ ..]) = signal.map(|at| &self.events[at..]) else { return false };
        signal.display_message.starts_with("Template")
            && now - signal.time < RESTART_GRACE
            && later.iter().filter(|event| event.kind == "Terminated").count() <= 1
    }
}

#[cfg(test)]
mod tests {
    use super::ServiceHealth::*;
    use super::*;

    /// Takes one result for each second, and gives each change with its second.
    fn changes(first: ServiceHealth, passes: impl Fn(i64) -> bool) -> Vec<(i64, ServiceHealth)> {
        let (mut damper, mut changes) = (HealthDamper::new(first), Vec::new());
        for second in 0..1000 {
            let before = damper.health();
            damper.observe(passes(second), Timestamp::from_unix_secs(second));
            changes.extend((damper.health() != before).then(|| (second, damper.health())));
        }
        changes
    }

    #[test]
    fn a_start_is_one_change_and_a_bad_start_none() {
        assert_eq!(changes(Pending, |second| second >= 2), [(2, Passing)]);
        assert_eq!(changes(Pending, |_| false), []);
        assert_eq!(changes(Unknown, |_| false), [(0, Failing)]);
    }

    #[test]
    fn an_instance_that_flaps_stays_out() {
        assert_eq!(changes(Passing, |second| second % 4 != 1), [(1, Failing)]);
    }

    #[test]
    fn each_failure_doubles_the_recovery_until_it_is_forgotten() {
        let seen = changes(Passing, |second| ![10, 30, 50, 900].contains(&second));
        let recoveries = seen.chunks(2).map(|pair| pair[1].0 - pair[0].0 - 1);
        assert_eq!(Vec::from_iter(recoveries), [5, 10, 20, 5]);
    }
}
