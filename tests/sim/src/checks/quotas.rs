//! The quota on the jobs' memory. It sums allocations afresh, and trusts no account of them.

use drover_model::{Allocation, Namespace};
use drover_storage::{State, Topic};

use super::state::{given_memory, live_allocs};
use super::step::Step;
use super::{Check, require};

fn limit(state: &State) -> Option<i64> {
    let quota = state.quota(&state.namespace(&Namespace::DEFAULT.into())?.quota)?;
    Some(quota.spec.limits[0].region_limit.memory_mb)
}

fn sum<'a>(allocs: impl Iterator<Item = &'a Allocation>) -> i64 {
    allocs.map(given_memory).sum()
}

/// What the quota has left for new work, in MB. What is stopping still holds its share.
pub fn headroom(state: &State) -> Option<i64> {
    let holders = state.allocs(..).map(|alloc| &**alloc).filter(|alloc| alloc.holds_resources());
    Some(limit(state)? - sum(holders))
}

/// Use that is over a lowered quota may stay, but never grows.
pub fn is_not_exceeded(Step { before, after, .. }: &Step) {
    let Some(most) = limit(after) else { return };
    let (was, is, index) = (sum(live_allocs(before)), sum(live_allocs(after)), after.index());
    // Not every state is seen, so the work may have been placed under a limit in between.
    let is_new = after.index_of(&Topic::Quotas) > before.index();
    let holds = is <= most.max(was) || is_new;
    require!(holds, Check::QuotasHold, "use goes from {was} to {is} MB of {most} at {index}");

    for usage in after.quotas().map(|quota| after.quota_usage(quota)) {
        let shown: i64 = usage.used.values().map(|used| used.region_limit.memory_mb).sum();
        require!(shown == is, Check::QuotasHold, "{is} MB are shown as {shown} at {index}");
    }
}
