//! The plan applier's check. Schedulers work side by side, so two can claim the same thing.

use drover_model::Plan;
use drover_storage::{Ledger, Rejection, State};

/// Checks plans one after another, against a state and the plans admitted before.
pub struct PlanCheck<'a>(Ledger<'a>);

impl<'a> PlanCheck<'a> {
    pub fn new(state: &'a State) -> Self {
        Self(Ledger::new(state))
    }

    /// Returns the part of `plan` that may be committed. A plan that loses a placement loses its
    /// `evals` too, so that its evaluation stays open and is run again.
    pub fn admit(&mut self, mut plan: Plan) -> (Plan, Vec<Rejection>) {
        let ledger = &mut self.0;
        let (mut released, mut rejections) = (ledger.stop(&plan.stops), Vec::new());
        plan.placements.retain(|placement| {
            let placed = ledger.place(placement).map(|ended| released.extend(ended));
            placed.map_err(|rejection| rejections.push(rejection)).is_ok()
        });
        // Only this plan may count on its stops: it can still turn out void, and they take time.
        ledger.restore(released);

        if !rejections.is_empty() {
            plan.evals.clear();
            plan.followups.clear();
            if ledger.state().job(&plan.job).is_some_and(|job| job.all_at_once) {
                for dropped in plan.placements.drain(..) {
                    dropped.alloc.claims().for_each(|claim| ledger.release(claim));
                }
            }
            plan.deployment = plan.deployment.take().filter(|_| !plan.is_empty());
        }
        (plan, rejections)
    }
}
