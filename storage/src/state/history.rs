//! The history of allocations that have ended.
//!
//! Its rows are on disk alone, in `disk/history`. The state has what is needed to decide about
//! them: how much was recorded when, and whose standard error is still to be fetched.

use std::sync::Arc;

use drover_model::{AllocId, Job, JobKey, Run, RunKey, RunStderr, Span, Timestamp};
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

    /// The version that a child's parent had when it was launched, if that is still kept.
    pub(crate) fn launching_version(&self, child: &Job) -> Option<&Arc<Job>> {
        let parent = JobKey::new(child.namespace.clone(), child.parent_id.clone());
        self.job_history(&parent).find(|version| version.job_modify_index <= child.create_index)
    }

    /// The rows that were loaded into a state which has no disk yet.
    pub(crate) fn take_history(&mut self) -> Vec<HistoryRow> {
        std::mem::replace(&mut self.history, Table::new()).values().cloned().collect()
    }
}
