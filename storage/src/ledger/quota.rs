//! Claims on quotas.

use std::collections::BTreeMap;

use drover_model::{AllocId, Allocation, Namespace, QuotaAmounts, QuotaExcess, QuotaName};

use super::{Ledger, RejectionReason};
use crate::state::AllocShares;

/// The quotas whose shares differ from the state's.
pub(super) type Quotas = BTreeMap<QuotaName, AllocShares>;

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
    /// Work that takes the place of running work may exceed a limit as long as it does not add to
    /// what runs. Otherwise a lowered quota would make a drain fatal, and keep a job from shrinking.
    pub fn quota_excess(&self, share: QuotaShare) -> Vec<QuotaExcess> {
        let Some((name, limit)) = self.state.quota_limit(share.namespace) else {
            return Vec::new();
        };
        let Some(stored) = self.state.quota_shares(name) else { return Vec::new() };
        let shares = self.quotas.get(name).unwrap_or(stored);
        let takes_over = self.released.contains(&share.previous)
            && self.state.alloc(share.previous).is_some_and(|previous| !previous.is_terminal());

        let mut excess = Vec::new();
        for scope in limit.scopes().filter(|it| ["", share.node_pool].contains(&&*it.node_pool)) {
            for (resource, limit) in scope.bounds() {
                let [held, live, live_before] = [&shares.held, &shares.live, &stored.live]
                    .map(|used| used.within(&scope.node_pool).get(&resource));
                let asked = share.amounts.get(&resource).saturating_mul(share.count.into());
                let needed = held.saturating_add(asked);
                let adds_nothing = takes_over && live.saturating_add(asked) <= live_before;
                if asked > 0 && needed > limit && !adds_nothing {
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

    fn quota_mut(&mut self, namespace: &Namespace) -> Option<&mut AllocShares> {
        let name = self.state.quota_name(namespace)?;
        let stored = self.state.quota_shares(name)?;
        Some(self.quotas.entry(name.clone()).or_insert_with(|| stored.clone()))
    }
}
