//! Whether an allocation keeps failing, though it may be running at this moment.

use crate::{Allocation, Span, TaskState, TaskStatus, Timestamp};

/// An allocation that has failed twice within this time keeps failing.
const CRASH_WINDOW: Span = Span::mins(10);

impl Allocation {
    /// How often its tasks were restarted in place, for any reason.
    pub fn restarts(&self) -> u64 {
        self.task_states.values().fold(0, |sum, task| task.restarts.saturating_add(sum))
    }

    /// Until when it counts as failing: for as long as a task waits to be restarted, and while two
    /// failures are recent. Those of the allocations that it replaces count too.
    pub fn unsteady_until(&self) -> Option<Timestamp> {
        if self.is_terminal() {
            return None;
        }
        let restarted = || self.task_states.values().filter(|task| task.restarts > 0);
        if restarted().any(TaskState::awaits_restart) {
            return Some(Timestamp(i64::MAX));
        }
        let moves = self.reschedule_tracker.iter().flat_map(|tracker| &tracker.events);
        let crashes = restarted().flat_map(TaskState::crashes);
        let mut times: Vec<_> = crashes.chain(moves.map(|it| it.reschedule_time)).collect();
        times.sort_unstable();
        Some(*times.iter().nth_back(1)? + CRASH_WINDOW)
    }
}

impl TaskState {
    /// When it was to be restarted though nobody had asked for that, as far as its events go back.
    fn crashes(&self) -> impl Iterator<Item = Timestamp> {
        // What led to the first restart may have dropped off the list.
        let mut is_asked_for = self.events.first().is_some_and(|it| it.kind != "Received");
        self.events.iter().filter_map(move |event| {
            match event.kind.as_str() {
                "Restart Signaled" => is_asked_for = !is_unhealthy(&event.display_message),
                "Started" => is_asked_for = false,
                "Restarting" => return (!std::mem::take(&mut is_asked_for)).then_some(event.time),
                _ => {}
            }
            None
        })
    }

    fn awaits_restart(&self) -> bool {
        let since_start = |at| at >= self.started_at.0;
        self.state == TaskStatus::Pending && self.crashes().last().is_some_and(since_start)
    }
}

/// Whether a restart's reason is that of `check_restart`.
fn is_unhealthy(reason: &str) -> bool {
    reason.starts_with("healthcheck:")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{TaskEvent, Time};

    /// The events are a minute apart, from minute 1 on.
    fn unsteady_until(state: TaskStatus, story: &str) -> Option<Timestamp> {
        let events = Vec::from_iter(story.split(", ").zip(1..).map(|(text, minute)| {
            let (kind, message) = text.split_once('=').unwrap_or((text, ""));
            let (kind, display_message) = (kind.to_owned(), message.to_owned());
            TaskEvent { kind, display_message, time: at(minute), ..TaskEvent::default() }
        }));
        let started = events.iter().rfind(|it| it.kind == "Started");
        let started_at = started.map(|it| Time(it.time)).unwrap_or_default();
        let task = TaskState { state, restarts: 1, started_at, events, ..TaskState::default() };
        let task_states = [("main".to_owned(), task)].into();
        Allocation { task_states, ..Allocation::default() }.unsteady_until()
    }

    fn at(minute: i64) -> Timestamp {
        Timestamp::NEVER + Span::mins(minute)
    }

    #[test]
    fn only_restarts_that_nobody_asked_for_make_an_allocation_unsteady() {
        use TaskStatus::{Pending, Running};
        let crash = "Started, Terminated, Restarting";
        let asked = "Started, Restart Signaled, Terminated, Restarting";
        let sick = "Started, Restart Signaled=healthcheck: check a unhealthy, Restarting";
        let for_ever = Some(Timestamp(i64::MAX));
        for (state, story, expected) in [
            (Pending, crash.to_owned(), for_ever),
            (Pending, "Received, Driver Failure, Restarting".to_owned(), for_ever),
            (Running, format!("{crash}, Started"), None),
            (Running, format!("{crash}, {crash}, Started"), Some(at(13))),
            (Running, format!("{sick}, {sick}, Started"), Some(at(13))),
            (Running, format!("{asked}, {asked}, Started"), None),
            (Pending, format!("{crash}, {asked}"), None),
            (Running, format!("Terminated, Restarting, {crash}, Started"), None),
        ] {
            assert_eq!(unsteady_until(state, &story), expected, "{story}");
        }
    }
}
