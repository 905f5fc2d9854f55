//! Rows from the oldest to the newest, so that a page of a list needs no sorting.

use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{AllocId, Allocation, Deployment, DeploymentId, EvalId, Evaluation, Index};
use imbl::OrdSet;

use super::State;

#[derive(Clone, Default)]
pub(super) struct Ages {
    pub allocs: ByAge<AllocId>,
    pub evals: ByAge<EvalId>,
    pub deployments: ByAge<DeploymentId>,
}

#[derive(Clone, Default)]
pub(super) struct ByAge<I: Ord + Copy>(OrdSet<(Index, I)>);

impl<I: Ord + Copy> ByAge<I> {
    /// Takes the row's `create_index` before and after a change.
    pub fn note(&mut self, id: I, [old, new]: [Option<Index>; 2]) {
        if old != new {
            old.and_then(|index| self.0.remove(&(index, id)));
            self.0.extend(new.map(|index| (index, id)));
        }
    }

    fn ids(&self, ages: impl RangeBounds<(Index, I)>) -> impl DoubleEndedIterator<Item = I> {
        self.0.range(ages).map(|(_, id)| *id)
    }
}

impl State {
    pub fn allocs_by_age(
        &self,
        ages: impl RangeBounds<(Index, AllocId)>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Allocation>> {
        self.by_age.allocs.ids(ages).filter_map(|id| self.alloc(id))
    }

    pub fn evals_by_age(
        &self,
        ages: impl RangeBounds<(Index, EvalId)>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Evaluation>> {
        self.by_age.evals.ids(ages).filter_map(|id| self.eval(id))
    }

    pub fn deployments_by_age(
        &self,
        ages: impl RangeBounds<(Index, DeploymentId)>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Deployment>> {
        self.by_age.deployments.ids(ages).filter_map(|id| self.deployment(id))
    }
}
