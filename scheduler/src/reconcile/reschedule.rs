//! Whether and when a failed allocation is replaced.

use drover_model::{
    Allocation, DelayFunction, RescheduleEvent, ReschedulePolicy, RescheduleTracker, Span,
    Timestamp, Trigger,
};

use super::Reconciler;
use super::rollout::RolloutPhase;

/// A tracker keeps as many events as its policy has attempts, within these bounds.
const MIN_EVENTS: u32 = 5;
const MAX_EVENTS: u32 = 1_000;

impl Reconciler<'_, '_> {
    /// Returns the replacement's tracker if it is to be placed at once. If it is to be placed
    /// later, sees that an evaluation comes at that time.
    pub(super) fn reschedule(&mut self, alloc: &Allocation) -> Option<RescheduleTracker> {
        let policy = self.group.reschedule_policy.unwrap_or_default();
        let events = alloc.reschedule_tracker.as_ref().map_or(&[][..], |tracker| &tracker.events);
        let failed_at = failed_at(alloc);
        let delay = next_delay(&policy, events, failed_at);

        if !alloc.desired_transition.force_reschedule {
            let is_unhealthy = self.is_current(alloc) && alloc.healthy() != Some(true);
            if is_unhealthy && self.phase() == RolloutPhase::Failed {
                return None;
            }
            let recent = events.iter().filter(|e| failed_at - e.reschedule_time < policy.interval);
            if !policy.unlimited && recent.count() >= policy.attempts as usize {
                return None;
            }
            if self.delays_replacement(alloc, failed_at + delay) {
                return None;
            }
        }

        let kept = policy.attempts.clamp(MIN_EVENTS, MAX_EVENTS) as usize;
        let mut events = events[events.len().saturating_sub(kept - 1)..].to_vec();
        events.push(RescheduleEvent {
            reschedule_time: self.now,
            prev_alloc_id: alloc.id,
            prev_node_id: alloc.node_id,
            delay,
        });
        Some(RescheduleTracker { events })
    }

    /// Whether `due` is yet to come. If so, sees that an evaluation comes at that time.
    pub(super) fn delays_replacement(&mut self, alloc: &Allocation, due: Timestamp) -> bool {
        let followup = self.state.eval(alloc.followup_eval_id);
        let followup = followup.filter(|eval| eval.triggered_by == Trigger::AllocFailure);
        let has_come = followup.is_some_and(|e| e.id == self.eval.id || e.wait_until.0 <= self.now);
        let waits = self.now < due && !has_come;
        if waits {
            self.changes.followups.expect(self.state, alloc, Trigger::AllocFailure, due);
        }
        waits
    }
}

/// When the last task ended. A client's wrong clock cannot put that after its report, or before the
/// allocation was made.
fn failed_at(alloc: &Allocation) -> Timestamp {
    let ended = alloc.task_states.values().filter_map(|task| task.finished_at.get()).max();
    ended.map_or(alloc.modify_time, |ended| ended.max(alloc.create_time).min(alloc.modify_time))
}

fn next_delay(policy: &ReschedulePolicy, events: &[RescheduleEvent], failed_at: Timestamp) -> Span {
    let sum = |a: &RescheduleEvent, b: &RescheduleEvent| Span(a.delay.0.saturating_add(b.delay.0));
    let (last, grown) = match (policy.delay_function, events) {
        (DelayFunction::Exponential, [.., last]) => (last, sum(last, last)),
        // A delay shorter than the one before it began the series again.
        (DelayFunction::Fibonacci, [.., before, last]) if before.delay <= last.delay => {
            (last, sum(before, last))
        }
        _ => return policy.delay,
    };
    if policy.max_delay <= Span::ZERO || grown <= policy.max_delay {
        // The last delay may be that of an earlier policy, and zero.
        grown.max(policy.delay)
    } else if failed_at - last.reschedule_time > policy.max_delay {
        // It ran for longer than the longest delay, so this is a fresh run of failures.
        policy.delay
    } else {
        policy.max_delay
    }
}
