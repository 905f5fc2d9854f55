//! Claims on quotas.

use std::collections::{BTreeMap, HashSet};

use drover_model::{AllocId, Allocation, Namespace, QuotaAmounts, QuotaExcess, QuotaName};

use super::{Ledger, RejectionReason};
use crate::state::AllocShares;

/// The quotas whose shares differ from the state's.
pub(super) type Quotas = BTreeMap<QuotaName, AllocShares>;

/// The allocations that were stopped or replaced here. Each runs on until its client has stopped
/// it, and only its own successor waits for that, so no other may have its share.
#[derive(Default)]
pub(super) struct Stopping {
    allocs: HashSet<AllocId>,
    shares: Quotas,
}

/// A share of a quota, for some allocations that are alike.
#[derive(Clone, Copy)]
pub struct QuotaShare<'a> {
    pub namespace: &'a Namespace,
    pub node_pool: &'a str,
    /// Of each.
    pub amounts: &'a QuotaAmounts,
    pub count: u32,
    /// The allocation whose place it takes, if any.
    pub previous: AllocId,
}

impl Ledger<'_> {
    /// Every limit that `share` would exceed.
    ///
    /// Work that takes the place of running work may exceed a limit as long as it asks for no more
    /// than that has. Otherwise a lowered quota would make a drain fatal, and keep a job from shrinking.
    pub fn quota_excess(&self, share: QuotaShare) -> Vec<QuotaExcess> {
        let Some((name, limit)) = self.state.quota_limit(share.namespace) else {
            return Vec::new();
        };
        let Some(stored) = self.state.quota_shares(name) else { return Vec::new() };
        let shares = self.quotas.get(name).unwrap_or(stored);
        let previous = self.state.alloc(share.previous);
        let previous =
            previous.filter(|it| self.stopping.allocs.contains(&it.id) && !it.is_terminal());
        let mut inherited = AllocShares::default();
        if let Some(previous) = previous {
            let amounts = QuotaAmounts::of(&previous.allocated_resources);
            inherited.add(self.state.pool_of(previous.node_id), &amounts, false, 1);
        }

        let mut excess = Vec::new();
        for scope in limit.scopes().filter(|it| ["", share.node_pool].contains(&&*it.node_pool)) {
            for (resource, limit) in scope.bounds() {
                let [held, stopping, inherited] =
                    [Some(shares), self.stopping.shares.get(name), Some(&inherited)].map(|used| {
                        used.map_or(0, |it| it.held.within(&scope.node_pool).get(&resource))
                    });
                let asked = share.amounts.get(&resource).saturating_mul(share.count.into());
                let needed = (held + stopping - inherited).saturating_add(asked);
                let adds_nothing = asked <= inherited;
                if needed > limit && !adds_nothing {
                    let (quota, node_pool) = (name.clone(), scope.node_pool.clone());
                    excess.push(QuotaExcess { quota, node_pool, resource, needed, limit });
                }
            }
        }
        excess
    }

    /// Sets a share aside, without checking it.
    pub fn hold_quota(&mut self, share: QuotaShare) {
        if let Some(shares) = self.quota_mut(share.namespace) {
            shares.add(share.node_pool, share.amounts, true, share.count.into());
        }
    }

    pub(super) fn check_quota(&self, alloc: &Allocation) -> Result<(), RejectionReason> {
        if self.state.quota_name(&alloc.namespace).is_none() {
            return Ok(());
        }
        let excess = self.quota_excess(QuotaShare {
            namespace: &alloc.namespace,
            node_pool: self.state.pool_of(alloc.node_id),
            amounts: &QuotaAmounts::of(&alloc.allocated_resources),
            count: 1,
            previous: alloc.previous_allocation,
        });
        excess.into_iter().next().map_or(Ok(()), |it| Err(RejectionReason::OverQuota(it.into())))
    }

    /// With `times` -1, releases the allocation's share.
    pub(super) fn count_in_quota(&mut self, alloc: &Allocation, times: i64) {
        let state = self.state;
        if let Some(shares) = self.quota_mut(&alloc.namespace) {
            let amounts = QuotaAmounts::of(&alloc.allocated_resources);
            shares.add(state.pool_of(alloc.node_id), &amounts, !alloc.is_terminal(), times);
        }
    }

    /// Says whether a released allocation's share is still kept from all but its successor.
    pub(super) fn set_stopping(&mut self, alloc: &Allocation, is_stopping: bool) {
        let Some(name) = self.state.quota_name(&alloc.namespace) else { return };
        let Stopping { allocs, shares } = &mut self.stopping;
        let has_changed =
            if is_stopping { allocs.insert(alloc.id) } else { allocs.remove(&alloc.id) };
        if has_changed {
            let (pool, amounts) =
                (self.state.pool_of(alloc.node_id), QuotaAmounts::of(&alloc.allocated_resources));
            shares.entry(name.clone()).or_default().add(
                pool,
                &amounts,
                false,
                if is_stopping { 1 } else { -1 },
            );
        }
    }

    fn quota_mut(&mut self, namespace: &Namespace) -> Option<&mut AllocShares> {
        let name = self.state.quota_name(namespace)?;
        let stored = self.state.quota_shares(name)?;
        Some(self.quotas.entry(name.clone()).or_insert_with(|| stored.clone()))
    }
}
