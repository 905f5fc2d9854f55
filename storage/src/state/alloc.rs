//! Allocations.

use std::ops::RangeBounds;
use std::sync::Arc;

use drover_model::{AllocId, Allocation, ClientStatus, Disconnect, Index, JobKey};
use imbl::OrdSet;

use super::{Assignment, EventTopic, EventType, RowChange, State, Topic, Topics};
use crate::event::{Events, job_event};
use crate::{EventPayload, EventSubject};

pub(super) const EVENTS: Events<Arc<Allocation>> = Events {
    written: |_, cause| {
        job_event(EventTopic::Allocation, cause, EventType::AllocationUpdated, |_| true)
    },
    subject: |it| {
        let subject = EventSubject::new(it.id, EventPayload::Allocation(it.clone()));
        Some(subject.within(&it.namespace).also(&it.job_id).also(it.deployment_id))
    },
    ..Events::NONE
};

#[derive(Clone, Default)]
pub(super) struct Indexes {
    by_age: OrdSet<(Index, AllocId)>,
    held_stops: OrdSet<AllocId>,
}

impl State {
    pub fn alloc(&self, id: AllocId) -> Option<&Arc<Allocation>> {
        self.allocs.get(&id)
    }

    /// From the oldest to the newest, so that a page of a list needs no sorting.
    pub fn allocs_by_age(
        &self,
        ages: impl RangeBounds<(Index, AllocId)>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Allocation>> {
        self.allocs.indexes.by_age.range(ages).filter_map(|(_, id)| self.alloc(*id))
    }

    /// All allocations under this key, those of a purged job included.
    pub fn job_allocs(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Allocation>> + use<'_> {
        let ids = self.jobs.indexes.work.get(key).into_iter().flat_map(|index| &index.allocs);
        ids.filter_map(|id| self.alloc(*id))
    }

    /// Those that are to stop, and whose nodes have not been told.
    pub fn held_stops(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.allocs.indexes.held_stops.iter().filter_map(|id| self.alloc(*id))
    }

    /// Whether its node is silent or removed, or has come back but not yet reported it.
    pub fn is_cut_off(&self, alloc: &Allocation) -> bool {
        alloc.client_status == ClientStatus::Unknown
            || self.node(alloc.node_id).is_none_or(|node| node.status.is_silent())
    }

    /// The `disconnect` block that the allocation's client knows.
    pub fn disconnect_of(&self, alloc: &Allocation) -> Option<Disconnect> {
        self.job_of(alloc)?.group(&alloc.task_group)?.disconnect
    }

    pub(super) fn alloc_changed(
        &mut self,
        change: RowChange<Arc<Allocation>>,
        topics: &mut Topics,
    ) {
        let RowChange { old, new, row } = change;
        debug_assert!(
            old.is_none_or(|old| old.node_id == row.node_id && old.job_key() == row.job_key()),
            "an allocation never changes its node or its job"
        );
        change.update_set(&mut self.allocs.indexes.by_age, |it| Some((it.create_index, it.id)));
        change.update_set(&mut self.allocs.indexes.held_stops, |it| it.stop_held.then_some(it.id));

        self.move_claims([old, new].map(|alloc| alloc.map(|alloc| &**alloc)), topics);
        self.count_alloc_in_quota(&change, topics);
        let [was, is] = [old, new].map(|alloc| alloc.map(|alloc| Assignment::of(alloc)));
        self.change_node(row.node_id, was != is, topics, |node| match is {
            _ if was == is => {}
            Some(assignment) => _ = node.allocs.insert(row.id, assignment),
            None => _ = node.allocs.remove(&row.id),
        });

        self.change_job(&row.job_key(), topics, |job| {
            change.update_set(&mut job.allocs, |alloc| Some(alloc.id));
            old.into_iter().for_each(|alloc| job.tally(alloc, -1));
            new.into_iter().for_each(|alloc| job.tally(alloc, 1));
            let tallies = Arc::make_mut(&mut job.tallies);
            old.into_iter().for_each(|alloc| tallies.remove(alloc));
            new.into_iter().for_each(|alloc| tallies.add(alloc));
        });
        self.note_csi_holder(row, topics);
        topics.insert(Topic::Alloc(row.id));
    }
}
