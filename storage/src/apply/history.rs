//! Records each allocation as it ends, and forgets the oldest records.
//!
//! Nothing here reads the history's rows. So a change can be written again, or over rows that
//! already have later changes, and replaying the rest of the log leads to the same rows.

use std::sync::Arc;

use drover_model::{Allocation, ClientStatus, Run, RunStderr, Span, TaskStatus, Timestamp};

use super::Txn;
use crate::disk::{HistoryChange, HistoryWrite};
use crate::{EntryVersion, HistoryPeriod, HistoryRow, Key, Row};

/// With longer periods the state has fewer of them, and the bounds are kept less exactly.
const PERIOD_BYTES: u64 = 256 << 10;
const PERIOD_LENGTH: Span = Span::hours(1);

impl Txn<'_> {
    /// For an allocation that is about to be stored. A later report replaces its record.
    pub(super) fn record_end(&mut self, alloc: &mut Allocation) {
        if self.version < EntryVersion::V2 || !alloc.client_status.is_terminal() {
            return;
        }
        let old = self.state.alloc(alloc.id);
        let was = old.map(|old| old.client_status);
        // A client reports a failure as soon as one task has failed, and the others' ends after it.
        let tells_more = old.is_some_and(|old| {
            old.task_states.values().any(|task| task.state != TaskStatus::Dead)
                && old.task_states != alloc.task_states
        });
        alloc.ended_at = old.and_then(|old| old.ended_at);
        let is_news = was != Some(alloc.client_status);
        if is_news || tells_more {
            let end_time = *alloc.ended_at.get_or_insert(self.now);
            let has_just_failed = is_news && alloc.client_status == ClientStatus::Failed;
            if let Some(run) = self.record_run(alloc, end_time)
                && has_just_failed
                && alloc.failed_tasks().next().is_some()
            {
                self.put(Row::AwaitedStderr(run.key()));
            }
        }
    }

    /// For an allocation that is about to be removed. It has no record yet if it ended under
    /// version 1, in Nomad, or in a restore.
    pub(super) fn record_before_removal(&mut self, alloc: &Allocation) {
        if self.version >= EntryVersion::V2 && alloc.ended_at.is_none() {
            self.record_run(alloc, alloc.modify_time);
        }
    }

    fn record_run(&mut self, alloc: &Allocation, end_time: Timestamp) -> Option<Arc<Run>> {
        // An allocation may outlive its namespace, whose name may then be another team's.
        self.state
            .namespace(&alloc.namespace)
            .filter(|it| it.create_index <= alloc.create_index)?;
        let job = self.state.job_of(alloc)?;
        let parent_version = self.state.launching_version(job).map(|parent| parent.version);
        let run = Arc::new(Run { parent_version, ..Run::new(alloc, job, end_time)? });
        self.add_to_history(HistoryRow::Run(run.clone()));
        Some(run)
    }

    pub(super) fn add_stderr(&mut self, stderr: RunStderr) {
        if self.state.awaits_stderr(stderr.run.alloc) == Some(stderr.run) {
            self.remove(Key::AwaitedStderr(stderr.run.alloc));
            self.add_to_history(HistoryRow::Stderr(stderr.into()));
        }
    }

    fn add_to_history(&mut self, row: HistoryRow) {
        let at = row.key().0.end_time;
        let takes_it = |period: &HistoryPeriod| {
            at <= period.last || (period.bytes < PERIOD_BYTES && at - period.first < PERIOD_LENGTH)
        };
        let latest = self.state.history_periods(..=at).next_back().copied().filter(takes_it);
        let HistoryPeriod { first, last, bytes } =
            latest.unwrap_or(HistoryPeriod { first: at, last: at, bytes: 0 });
        let bytes = bytes.saturating_add(counted_bytes(&row) as u64);
        self.put(Row::HistoryPeriod(HistoryPeriod { first, last: last.max(at), bytes }));
        self.change_history(HistoryChange::Put(row));
    }

    pub(super) fn forget_history(&mut self, until: Timestamp) {
        let periods = Vec::from_iter(self.state.history_periods(..=until).copied());
        periods.iter().for_each(|period| self.remove(Key::HistoryPeriod(period.first)));
        if let Some(latest) = periods.last() {
            self.change_history(HistoryChange::ForgetUntil(latest.last));
        }
    }

    pub(super) fn change_history(&mut self, change: HistoryChange) {
        self.change_generation(self.state.history_generation(), change);
    }

    /// The same for the history that a restore is gathering.
    pub(super) fn change_incoming_history(&mut self, change: HistoryChange) {
        self.change_generation(self.state.history_generation() + 1, change);
    }

    pub(super) fn change_generation(&mut self, generation: u64, change: HistoryChange) {
        if self.version >= EntryVersion::V2 {
            self.changes.history.push(HistoryWrite { generation, change });
        }
    }
}

/// About what a row takes with its keys, before compression. It is not measured, since two builds
/// may encode a row differently and must count it alike.
fn counted_bytes(row: &HistoryRow) -> usize {
    match row {
        HistoryRow::Run(run) => {
            let tasks = run.tasks.iter().map(|(name, task)| {
                let events = task.events.iter().map(|it| 32 + it.kind.len() + it.message.len());
                96 + name.len() + events.sum::<usize>()
            });
            let names = run.namespace.len() + run.job_id.len() + run.parent_id.len();
            let texts = run.task_group.len() + run.node_name.len() + run.description.len();
            384 + 3 * names + texts + tasks.sum::<usize>()
        }
        HistoryRow::Stderr(stderr) => {
            let tasks = stderr.tasks.iter().map(|(name, text)| name.len() + text.len());
            160 + stderr.error.len() + tasks.sum::<usize>()
        }
    }
}
