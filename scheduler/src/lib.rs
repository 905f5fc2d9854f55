//! From an evaluation to a plan, and the other decisions that follow from the state alone.
//!
//! Nothing here reads a clock or does I/O, and all chance comes from a seed, so any decision can be
//! replayed in a test. [`schedule`] runs these parts in order:
//!
//! | Part | Question |
//! |---|---|
//! | `reconcile` | What has to stop, change or be placed? |
//! | `place` | Where does each allocation go? It asks the next six |
//! | `filter` | Could the group ever run on this node? |
//! | `peers` | Where are the job's other allocations? |
//! | `offer`, `ports`, `devices` | Is there room, and what would the allocation get? |
//! | `quota` | May the namespace use that much more? |
//! | `preempt` | If not, which allocations would have to make way? |
//! | `rank` | Which of these nodes is best? |
//! | `deploy` | Does the plan start or advance a deployment? |
//! | `outcome` | What becomes of the job's evaluations? |
//!
//! `check` and `precedence` decide whether a plan may be committed, and `blocked` which waiting
//! jobs to run again. `rebalance` asks the same parts whether running work should move.
//!
//! This crate is internal to Drover and has no stable interface.

mod blocked;
mod check;
pub mod collect;
pub mod deadlines;
mod deploy;
mod devices;
pub mod drain;
mod dry_run;
mod explain;
mod filter;
mod host_volume;
mod in_flight;
mod launches;
mod offer;
mod outcome;
mod peers;
mod place;
mod ports;
mod precedence;
mod preempt;
mod probe;
mod quota;
mod random;
mod rank;
pub mod rebalance;
mod reconcile;
#[cfg(test)]
mod tests;

use drover_model::{Evaluation, Plan, Timestamp};
use drover_storage::State;

pub use self::blocked::{Blocked, jobs_to_wake};
pub use self::check::PlanCheck;
pub use self::dry_run::{DryRun, dry_run};
pub use self::explain::explain;
pub use self::host_volume::{NoNode, node_for_host_volume};
pub use self::in_flight::{InFlight, InFlightPlan};
pub use self::launches::LaunchSchedule;
use self::outcome::EvalUpdater;
use self::place::Placed;
pub use self::precedence::{WaitingJob, yields_to};
use self::random::Random;

/// The most placements in one plan.
const MAX_PLACEMENTS: usize = 2_000;
/// The most stops in one plan, and the most updates in place.
const MAX_CHANGES: usize = 10_000;

pub struct Scheduled {
    pub plan: Plan,
    /// What the job still lacks once the whole plan is committed.
    pub blocked: Blocked,
}

/// Plans what brings the evaluation's job in line with its specification.
///
/// A plan that reaches one of its bounds has no `evals`: the evaluation stays open, to be run again
/// once the plan is committed. A plan is empty only if a blocked evaluation stays blocked.
pub fn schedule(
    state: &State,
    in_flight: &InFlight,
    eval: &Evaluation,
    now: Timestamp,
    seed: u64,
) -> Scheduled {
    let key = eval.job_key();
    let stored = state.job(&key);
    let job = state.serving_version(&key).filter(|job| !job.is_parent()).map(|job| &**job);
    let mut random = Random::new(seed);

    let changes = reconcile::reconcile(state, eval, job, now);
    let mut plan = Plan {
        job: key,
        job_modify_index: stored.map_or(0, |job| job.job_modify_index),
        stops: changes.stops,
        in_place: changes.in_place,
        reconnected: changes.reconnected,
        ..Plan::default()
    };
    let placed = if plan.stops.len().max(plan.in_place.len()) > MAX_CHANGES {
        plan.stops.truncate(MAX_CHANGES);
        plan.in_place.truncate(MAX_CHANGES);
        // A replacement that has yet to be stopped must not outlive the record of its original.
        plan.reconnected.clear();
        Placed { cut_short: true, ..Placed::default() }
    } else {
        job.map_or_else(Placed::default, |job| {
            place::place(state, in_flight, job, eval.id, &plan.stops, changes.demands, &mut random)
        })
    };
    plan.placements = placed.placements;
    deploy::record(state, &mut plan, changes.deployment, &placed.unsuitable, &mut random);
    if !placed.cut_short {
        let updater = EvalUpdater { state, eval, job, now, random };
        updater.record(&mut plan, changes.followups, placed.unplaced);
    }
    Scheduled { plan, blocked: Blocked::new(placed.needs, state.index()) }
}
