//! The history of allocations that have ended.
//!
//! Its rows are on disk alone, in `disk/history`. The state has what is needed to decide about
//! them: how much was recorded when, and whose standard error is still to be fetched.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, JobKey, JobStatus, JobType, Run, RunKey, RunOutcome, RunStderr, Span,
    Timestamp,
};
use serde::{Deserialize, Serialize};

use super::State;
use super::table::Table;

/// The most periods that one command forgets, so that it holds up no other for long.
const MAX_FORGOTTEN_PERIODS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HistoryRow {
    Run(Arc<Run>),
    Stderr(Arc<RunStderr>),
}

impl HistoryRow {
    /// Its run, and its place among that run's rows.
    pub(crate) fn key(&self) -> (RunKey, u8) {
        match self {
            Self::Run(run) => Self::keys_of(run.key())[0],
            Self::Stderr(stderr) => Self::keys_of(stderr.run)[1],
        }
    }

    /// The keys of a run's own row and of its standard error.
    pub(crate) fn keys_of(run: RunKey) -> [(RunKey, u8); 2] {
        [(run, 0), (run, 1)]
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Run(_) => "Runs",
            Self::Stderr(_) => "Standard error of runs",
        }
    }
}

/// The runs that ended from `first` to `last`, which are forgotten together. No two periods overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryPeriod {
    pub first: Timestamp,
    pub last: Timestamp,
    pub bytes: u64,
}

impl State {
    pub fn awaits_stderr(&self, alloc: AllocId) -> Option<RunKey> {
        self.awaited_stderr.get(&alloc).copied()
    }

    /// The end of the oldest periods that are beyond either bound, if any is.
    pub fn history_to_forget(
        &self,
        now: Timestamp,
        max_age: Span,
        max_bytes: u64,
    ) -> Option<Timestamp> {
        let mut kept: u64 = self.history_periods(..).map(|period| period.bytes).sum();
        let beyond = self.history_periods(..).take(MAX_FORGOTTEN_PERIODS).take_while(|period| {
            let is_too_much = kept > max_bytes;
            kept -= period.bytes;
            is_too_much || now - period.last >= max_age
        });
        beyond.last().map(|period| period.last)
    }

    /// How a batch job has ended, unless it was stopped. A failure that was retried does not count.
    pub fn job_outcome(&self, key: &JobKey) -> Option<RunOutcome> {
        let is_dead = self.job_record(key)?.status == JobStatus::Dead;
        let job =
            self.job(key).filter(|job| is_dead && !job.stop && job.kind.runs_to_completion())?;
        let mut latest = BTreeMap::<_, &Allocation>::new();
        for alloc in self.job_allocs(key).filter(|it| it.job_modify_index >= job.create_index) {
            let node = (job.kind != JobType::Batch).then_some(alloc.node_id);
            let known = latest.entry((&alloc.task_group, alloc.slot(), node)).or_insert(alloc);
            if known.create_index < alloc.create_index {
                *known = alloc;
            }
        }
        latest.retain(|(group, ..), _| job.group(group).is_some());
        let has_failed =
            latest.values().filter_map(|it| RunOutcome::of(it)).any(|it| it.is_failure());
        let outcome = if has_failed { RunOutcome::Failed } else { RunOutcome::Complete };
        (!latest.is_empty()).then_some(outcome)
    }

    /// The rows that were loaded into a state which has no disk yet.
    pub(crate) fn take_history(&mut self) -> Vec<HistoryRow> {
        std::mem::replace(&mut self.history, Table::new()).values().cloned().collect()
    }
}
