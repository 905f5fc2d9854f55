//! The back-off for replacements that no reschedule policy governs: of a failed system allocation,
//! and of a service or system allocation that completes by itself.

use std::iter::successors;

use drover_model::{Allocation, DesiredStatus, Span};

use super::{Reconciler, has_failed, is_finished};

/// The least time from one allocation's creation to the next. It doubles with each crash in a row.
const MIN_BACKOFF: Span = Span::secs(5);
const MAX_BACKOFF: Span = Span::mins(5);
/// This many crashes in a row reach the maximum.
const MAX_CRASHES: usize = 7;
/// An allocation that lasts this long ends the series.
const RESET_AFTER: Span = Span::mins(10);

impl Reconciler<'_, '_> {
    /// Whether its client has ended it, though its work is not done.
    pub(super) fn has_crashed(&self, alloc: &Allocation) -> bool {
        has_failed(alloc) || (is_finished(alloc) && !self.is_done(alloc))
    }

    /// Whether the crashed allocation's replacement has to wait. If so, an evaluation will come.
    pub(super) fn backs_off(&mut self, alloc: &Allocation) -> bool {
        let history = successors(Some(alloc), |a| Some(self.state.alloc(a.previous_allocation)?));
        // A new version of the job may be the cure, and starts a new series.
        let is_in_series = |alloc: &&Allocation| {
            alloc.create_index > self.job.job_modify_index
                && alloc.desired_status == DesiredStatus::Run
                && self.has_crashed(alloc)
                && alloc.modify_time - alloc.create_time < RESET_AFTER
        };
        let crashes = history.take(MAX_CRASHES).take_while(is_in_series).count();
        if crashes == 0 || alloc.desired_transition.force_reschedule {
            return false;
        }
        let backoff = Span(MIN_BACKOFF.0 << (crashes - 1)).min(MAX_BACKOFF);
        self.delays_replacement(alloc, alloc.create_time + backoff)
    }
}
