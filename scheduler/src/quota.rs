//! Asks the ledger whether a group's allocations are within their namespace's quota.

use drover_model::{AllocId, AllocatedResources, Job, Node, QuotaAmounts, QuotaExcess, TaskGroup};
use drover_storage::{Ledger, QuotaShare, State};

use crate::offer::Ask;
use crate::reconcile::{Cause, PlacementRequest};

/// What each allocation of a group takes of the quota, on whichever node.
pub struct QuotaAsk<'a> {
    job: &'a Job,
    least: QuotaAmounts,
    /// The last allocation that the quota kept from a node, or from all.
    refused: Option<Refused>,
}

struct Refused {
    node_pool: String,
    amounts: QuotaAmounts,
    excess: Vec<QuotaExcess>,
    is_update: bool,
}

impl<'a> QuotaAsk<'a> {
    /// `None` if no quota limits the job.
    pub fn new(state: &State, job: &'a Job, group: &TaskGroup) -> Option<Self> {
        state.quota_limit(&job.namespace)?;
        let ask = Ask::new(group, &state.scheduler_config_for(job));
        Some(Self { job, least: QuotaAmounts::at_least(group, ask.resources()), refused: None })
    }

    fn share(&self, count: u32) -> QuotaShare<'_> {
        let Job { namespace, node_pool, .. } = self.job;
        let previous = AllocId::default();
        QuotaShare { namespace, node_pool, amounts: &self.least, count, previous }
    }

    /// Whether `count` more allocations may fit. A node can still make them take more.
    pub fn fits(&self, count: u32, ledger: &Ledger) -> bool {
        ledger.quota_excess(self.share(count)).is_empty()
    }

    /// Sets a share aside for up to `count` allocations, and says whether there was any.
    pub fn reserve(&self, count: u32, ledger: &mut Ledger) -> bool {
        let mut reserved = 0;
        while reserved < count && self.fits(1, ledger) {
            ledger.hold_quota(self.share(1));
            reserved += 1;
        }
        reserved > 0
    }

    /// Whether the quota allows this allocation with what it is offered on a node or, without an
    /// offer, on any.
    pub fn admits(
        &mut self,
        want: &PlacementRequest,
        offer: Option<(&Node, &AllocatedResources)>,
        ledger: &Ledger,
    ) -> bool {
        let (node_pool, amounts) = match offer {
            Some((node, resources)) => (&node.node_pool, QuotaAmounts::of(resources)),
            None => (&self.job.node_pool, self.least.clone()),
        };
        let previous = want.cause.previous().map(|alloc| alloc.id).unwrap_or_default();
        let share = QuotaShare { node_pool, amounts: &amounts, previous, ..self.share(1) };
        let excess = ledger.quota_excess(share);
        if excess.is_empty() {
            return true;
        }
        let is_update = matches!(want.cause, Cause::Update(_));
        self.refused = Some(Refused { node_pool: node_pool.clone(), amounts, excess, is_update });
        false
    }

    /// By how much the quota is too small for all the `queued` allocations. An update frees room as
    /// it goes, so there it is by how much for the next one.
    pub fn shortfall(&self, queued: u32, ledger: &Ledger) -> Vec<String> {
        let Some(Refused { node_pool, amounts, excess, is_update }) = &self.refused else {
            return Vec::new();
        };
        let for_all = ledger.quota_excess(QuotaShare { node_pool, amounts, ..self.share(queued) });
        let excess = if *is_update || for_all.is_empty() { excess } else { &for_all };
        excess.iter().map(ToString::to_string).collect()
    }
}
