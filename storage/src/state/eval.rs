//! Evaluations.

use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{EvalId, Evaluation, Index, JobKey};
use imbl::OrdSet;

use super::{EventTopic, EventType, Row, RowChange, State, Topic, Topics};
use crate::event::{Events, job_event};
use crate::{EventPayload, EventSubject};

pub(super) const EVENTS: Events<Arc<Evaluation>> = Events {
    written: |_, cause| {
        let applies =
            |cause| !matches!(cause, EventType::PlanResult | EventType::AllocationUpdated);
        job_event(EventTopic::Evaluation, cause, EventType::EvaluationUpdated, applies)
    },
    subject: |it| {
        let subject = EventSubject::new(it.id, EventPayload::Row(Row::Eval(it.clone())));
        Some(subject.within(&it.namespace).also(&it.job_id).also(it.deployment_id))
    },
    ..Events::NONE
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    by_age: OrdSet<(Index, EvalId)>,
    /// By modify index.
    open: OrdSet<(Index, EvalId)>,
}

impl State {
    pub fn eval(&self, id: EvalId) -> Option<&Arc<Evaluation>> {
        self.evals.get(&id)
    }

    /// From the oldest to the newest, so that a page of a list needs no sorting.
    pub fn evals_by_age(
        &self,
        ages: impl RangeBounds<(Index, EvalId)>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Evaluation>> {
        self.evals.indexes.by_age.range(ages).filter_map(|(_, id)| self.eval(*id))
    }

    pub fn job_evals(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Evaluation>> + use<'_> {
        let ids = self.jobs.indexes.work.get(key).into_iter().flat_map(|index| &index.evals);
        ids.filter_map(|id| self.eval(*id))
    }

    pub fn open_job_evals(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Evaluation>> + use<'_> {
        let ids = self.jobs.indexes.work.get(key).into_iter().flat_map(|index| &index.open_evals);
        ids.filter_map(|id| self.eval(*id))
    }

    /// The open evaluations that were written after `index`, oldest first.
    pub fn open_evals_after(&self, index: Index) -> impl Iterator<Item = &Arc<Evaluation>> {
        self.evals
            .indexes
            .open
            .range((index + 1, EvalId::MIN)..)
            .filter_map(|(_, id)| self.eval(*id))
    }

    pub(super) fn eval_changed(&mut self, change: RowChange<Arc<Evaluation>>, topics: &mut Topics) {
        let (id, indexes) = (change.row.id, &mut self.evals.indexes);
        change.update_set(&mut indexes.by_age, |eval| Some((eval.create_index, id)));
        change.update_set(&mut indexes.open, |it| it.is_open().then_some((it.modify_index, id)));
        self.change_job(&change.row.job_key(), topics, |job| {
            change.update_set(&mut job.evals, |_| Some(id));
            change.update_set(&mut job.open_evals, |eval| eval.is_open().then_some(id));
        });
        topics.insert(Topic::Eval(id));
    }
}
