//! Reads the history as it was at one moment.

use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_model::{JobKey, Run, RunKey, RunStderr, Timestamp};
use rocksdb::{IteratorMode, Snapshot};

use super::keys::{Prefix, listed_run};
use super::{COPY, one_pass};
use crate::disk::{Disk, DiskError, POSITION, decode};
use crate::{HistoryRow, Position, Row, State};

/// The history that goes with a state. It may have later changes than the state does.
pub struct History<'a> {
    disk: &'a Disk,
    pub(crate) state: &'a State,
    frozen: Snapshot<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ListedRun {
    pub key: RunKey,
    pub is_failure: bool,
}

impl Disk {
    /// Fails if a snapshot or a restore has replaced `state`, and with it its history.
    pub fn history<'a>(&'a self, state: &'a State) -> Result<History<'a>, DiskError> {
        let frozen = self.db.snapshot();
        let copy: Option<u64> = frozen.get(COPY)?.map(|it| decode(&it)).transpose()?;
        let position: Option<Position> = frozen.get(POSITION)?.map(|it| decode(&it)).transpose()?;
        let in_use = (copy.unwrap_or_default(), position.unwrap_or_default().restores.count);
        if in_use != (state.history_copy, state.history_generation()) {
            return Err(DiskError::Replaced);
        }
        Ok(History { disk: self, state, frozen })
    }
}

impl History<'_> {
    /// The runs of a job and of its children.
    pub fn list(
        &self,
        job: &JobKey,
        within: RangeInclusive<RunKey>,
        oldest_first: bool,
    ) -> impl Iterator<Item = Result<ListedRun, DiskError>> + use<'_> {
        let job =
            self.prefix(self.state.history_generation()).namespace(&job.namespace).name(&job.id);
        let (start, end) = (job.run(*within.start()).0, job.run(*within.end()).end());
        let mode = if oldest_first { IteratorMode::Start } else { IteratorMode::End };
        let listings = (start < end).then(|| self.frozen.iterator_opt(mode, one_pass(start..end)));
        listings.into_iter().flatten().filter_map(|item| match item {
            Ok((key, value)) => {
                Some(Ok(ListedRun { key: listed_run(&key)?, is_failure: *value == [1] }))
            }
            Err(error) => Some(Err(error.into())),
        })
    }

    pub fn run(&self, run: RunKey) -> Result<Option<Run>, DiskError> {
        let [key, _] = HistoryRow::keys_of(run);
        let Some(Row::History(HistoryRow::Run(run))) = self.row(key)? else { return Ok(None) };
        Ok(Some(Arc::unwrap_or_clone(run)))
    }

    pub fn stderr(&self, run: RunKey) -> Result<Option<RunStderr>, DiskError> {
        let [_, key] = HistoryRow::keys_of(run);
        let Some(Row::History(HistoryRow::Stderr(it))) = self.row(key)? else { return Ok(None) };
        Ok(Some(Arc::unwrap_or_clone(it)))
    }

    /// The rows for a snapshot. Runs that ended after the state's last are left out, since the
    /// state still has them running.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row, DiskError>> + Send + use<'_> {
        let last = self.state.history_periods(..).next_back().map(|period| period.last);
        self.rows_until(self.state.history_generation(), last.unwrap_or(Timestamp(i64::MIN)))
    }

    /// Those that a restore has gathered so far.
    pub fn incoming_rows(&self) -> impl Iterator<Item = Result<Row, DiskError>> + Send + use<'_> {
        let is_restoring = self.state.position().restores.incoming.is_some();
        let until = Timestamp(if is_restoring { i64::MAX } else { i64::MIN });
        self.rows_until(self.state.history_generation() + 1, until)
    }

    fn rows_until(
        &self,
        generation: u64,
        until: Timestamp,
    ) -> impl Iterator<Item = Result<Row, DiskError>> + Send + use<'_> {
        let (rows, keys) = (self.prefix(generation).rows(), &self.disk.keys);
        let options = one_pass(rows.0.clone()..rows.time(until).end());
        self.frozen.iterator_opt(IteratorMode::Start, options).map(move |it| keys.decode(&it?.1))
    }

    fn row(&self, key: (RunKey, u8)) -> Result<Option<Row>, DiskError> {
        let key = self.prefix(self.state.history_generation()).row(key);
        self.frozen.get(key.0)?.map(|stored| self.disk.keys.decode(&stored)).transpose()
    }

    fn prefix(&self, generation: u64) -> Prefix {
        Prefix::of_generation(self.state.history_copy, generation)
    }
}
