//! The delayed evaluations that a job's allocations wait for.

use std::collections::HashSet;

use drover_model::{AllocId, Allocation, EvalId, Span, Timestamp, Trigger};
use drover_storage::State;

/// Allocations that fall due this close together share a follow-up evaluation.
pub const FOLLOWUP_WINDOW: Span = Span::secs(1);

#[derive(Default)]
pub struct Followups {
    pub lacking: Vec<(Trigger, Timestamp, AllocId)>,
    /// Those that exist and are still of use.
    pub awaited: HashSet<EvalId>,
}

impl Followups {
    /// Sees that an evaluation comes at `due`, for the sake of `alloc`.
    pub fn expect(&mut self, state: &State, alloc: &Allocation, trigger: Trigger, due: Timestamp) {
        // A failed allocation is replaced when its evaluation comes, so that one may be early.
        let serves = state.eval(alloc.followup_eval_id).filter(|eval| {
            eval.is_open()
                && eval.triggered_by == trigger
                && eval.wait_until.0 <= due + FOLLOWUP_WINDOW
                && (trigger == Trigger::AllocFailure || due <= eval.wait_until.0)
        });
        match serves {
            Some(eval) => _ = self.awaited.insert(eval.id),
            None => self.lacking.push((trigger, due, alloc.id)),
        }
    }
}
