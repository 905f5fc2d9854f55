//! Chooses the allocations that would have to leave a full node for a more important one.

use drover_model::{AllocId, Allocation, Amounts, Job, Node, Usage};
use drover_storage::{Ledger, State};

use crate::offer::{Ask, Offer};
use crate::random::Random;

/// A job evicts only jobs whose priority is at least this much lower.
const PRIORITY_GAP: i32 = 10;

/// What room on a node costs others.
#[derive(Default)]
pub struct Eviction {
    pub victims: Vec<AllocId>,
    /// How many of them are still wanted. The rest are stopping anyway.
    pub wanted: u32,
    /// The highest among those, or zero.
    pub priority: i32,
    pub freed: Amounts,
}

/// The priority of `alloc`, if `job` may evict it. One that is stopping anyway counts as zero.
fn victim_priority(state: &State, job: &Job, alloc: &Allocation) -> Option<i32> {
    if alloc.is_terminal() {
        return Some(0);
    }
    let key = alloc.job_key();
    let owner =
        state.serving_version(&key).or_else(|| state.job(&key)).or_else(|| state.job_of(alloc))?;
    (key != job.key() && owner.priority <= job.priority - PRIORITY_GAP).then_some(owner.priority)
}

/// Takes out all that may be evicted, then puts back each one that can stay, most important first.
/// So no victim is needless, and none is evicted if less important ones would free enough.
pub fn make_room(
    job: &Job,
    ask: &mut Ask,
    node: &Node,
    ledger: &Ledger,
    random: &mut Random,
) -> Option<(Offer, Eviction)> {
    let state = ledger.state();
    let mut exposed: Vec<_> = (state.node_allocs(node.id).filter(|alloc| ledger.counts(alloc)))
        .filter_map(|alloc| Some((victim_priority(state, job, alloc)?, &**alloc)))
        .collect();
    let before = ledger.usage(node.id);
    let mut usage = Usage::clone(before);
    exposed.iter().for_each(|(_, alloc)| usage.remove(&alloc.allocated_resources));
    let mut offer = ask.offer(node, &usage, random).ok()?;

    // Among equals, the one that frees closest to what is lacking is the last to be spared.
    let capacity = node.capacity();
    let lack = before.amounts.plus(offer.amounts).minus(capacity);
    exposed.sort_by_cached_key(|(priority, alloc)| {
        (*priority, distance(lack, alloc.allocated_resources.peak(), capacity))
    });

    let mut eviction = Eviction::default();
    for (priority, alloc) in exposed.into_iter().rev() {
        usage.add(&alloc.allocated_resources);
        if let Ok(sparing) = ask.offer(node, &usage, random) {
            offer = sparing;
            continue;
        }
        usage.remove(&alloc.allocated_resources);
        eviction.victims.push(alloc.id);
        eviction.wanted += u32::from(!alloc.is_terminal());
        eviction.priority = eviction.priority.max(priority);
    }
    eviction.freed = before.amounts.minus(usage.amounts);
    Some((offer, eviction))
}

/// In millionths of the node, over the resources that are lacking.
fn distance(lack: Amounts, held: Amounts, capacity: Amounts) -> i64 {
    let [lack, held, capacity] =
        [lack, held, capacity].map(|it| [it.cpu_mhz, it.memory_mb, it.disk_mb]);
    let lacking = (0..lack.len()).filter(|&at| lack[at] > 0);
    let shares = lacking.map(|at| lack[at].abs_diff(held[at]) as f64 / capacity[at].max(1) as f64);
    (shares.sum::<f64>() * 1e6) as i64
}
