//! The rows of the history, which are never loaded.
//!
//! They are written ahead of the state's position, and a server that is behind is sent them as they
//! are by then. Both are safe, since replaying the log over later rows leads to the same ones.
//!
//! A whole history is replaced by writing another beside it. A restore writes the next
//! *generation*, which all servers number alike. A leader's snapshot goes to a new *copy*, whose
//! number is this server's own. The state names the one of each that is in use.
//!
//! They share the default column family, since the last release cannot open a database that has
//! one more.

mod keys;
mod read;
#[cfg(test)]
mod tests;

use std::mem::take;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use drover_model::{Namespace, Timestamp};
use rocksdb::{DBIterator, IteratorMode, ReadOptions, WriteBatch};

pub(super) use self::keys::FIRST_BYTE;
use self::keys::{Prefix, listed_run};
pub use self::read::{History, ListedRun};
use super::{Disk, DiskError, encode};
use crate::{HistoryRow, Row, State};

/// The number of the copy that is in use.
const COPY: &str = "history-copy";
const BATCH_BYTES: usize = 1 << 20;

pub(crate) enum HistoryChange {
    Put(HistoryRow),
    ForgetUntil(Timestamp),
    ForgetNamespace(Namespace),
    ForgetAll,
}

pub(crate) struct HistoryWrite {
    pub generation: u64,
    pub change: HistoryChange,
}

/// Takes the history that comes with a leader's snapshot. Dropping it drops what has arrived.
pub struct HistoryReceiver {
    disk: Disk,
    copy: u64,
    is_whole: bool,
}

impl HistoryReceiver {
    pub fn add(&self, generation: u64, rows: Vec<Row>) -> Result<(), DiskError> {
        let rows = rows.into_iter().filter_map(|row| match row {
            Row::History(row) => Some(row),
            _ => None,
        });
        self.disk.put_history(self.copy, generation, rows)
    }

    /// The copy comes into use if `state` is installed. If not, the next start drops it.
    pub fn finish(mut self, state: &mut State) {
        (state.history_copy, self.is_whole) = (self.copy, true);
    }
}

impl Drop for HistoryReceiver {
    fn drop(&mut self) {
        if !self.is_whole
            && let Err(error) = self.disk.drop_keys(Prefix::of_copy(self.copy).range())
        {
            tracing::warn!(%error, "cannot drop the history of an unfinished snapshot");
        }
    }
}

impl State {
    pub fn history_generation(&self) -> u64 {
        self.position.restores.count
    }
}

impl Disk {
    pub fn receive_history(&self) -> Result<HistoryReceiver, DiskError> {
        self.last_history_copy.fetch_max(self.history_copy()?, Relaxed);
        let copy = self.last_history_copy.fetch_add(1, Relaxed) + 1;
        Ok(HistoryReceiver { disk: self.clone(), copy, is_whole: false })
    }

    pub(super) fn history_copy(&self) -> Result<u64, DiskError> {
        Ok(self.get(COPY)?.unwrap_or_default())
    }

    /// Goes in the batch that puts `state` in place of the stored one.
    pub(super) fn stage_history_copy(
        &self,
        batch: &mut WriteBatch,
        state: &State,
    ) -> Result<(), DiskError> {
        let old = self.history_copy()?;
        if old != state.history_copy {
            stage_removal(batch, Prefix::of_copy(old).range());
            batch.put(COPY, encode(&state.history_copy)?);
        }
        Ok(())
    }

    pub(super) fn stage_empty_history(&self, batch: &mut WriteBatch) {
        stage_removal(batch, Prefix::everything().range());
    }

    /// Drops what is left of snapshots that were never installed. None may be arriving.
    pub(crate) fn drop_unused_history(&self) -> Result<(), DiskError> {
        let (all, used) = (Prefix::everything().range(), Prefix::of_copy(self.history_copy()?));
        self.drop_keys(all.start..used.0.clone())?;
        self.drop_keys(used.end()..all.end)
    }

    pub(super) fn put_history(
        &self,
        copy: u64,
        generation: u64,
        rows: impl IntoIterator<Item = HistoryRow>,
    ) -> Result<(), DiskError> {
        let write = |row| HistoryWrite { generation, change: HistoryChange::Put(row) };
        self.write_history(copy, rows.into_iter().map(write))
    }

    /// Does not sync, and is not atomic: it must come before the position that includes it.
    pub(crate) fn write_history(
        &self,
        copy: u64,
        writes: impl IntoIterator<Item = HistoryWrite>,
    ) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        for HistoryWrite { generation, change } in writes {
            let history = Prefix::of_generation(copy, generation);
            // What is forgotten is looked up on disk, and may have been put just now.
            let is_put = matches!(change, HistoryChange::Put(_));
            self.write_if_over(&mut batch, if is_put { BATCH_BYTES } else { 0 })?;
            match change {
                HistoryChange::Put(row) => self.stage_history_row(&mut batch, &history, row)?,
                HistoryChange::ForgetUntil(time) => {
                    self.stage_expiry(&mut batch, &history, time)?
                }
                HistoryChange::ForgetNamespace(namespace) => {
                    self.stage_namespace_removal(&mut batch, &history, &namespace)?;
                }
                HistoryChange::ForgetAll => self.drop_keys(history.range())?,
            }
        }
        self.write_if_over(&mut batch, 0)
    }

    fn stage_history_row(
        &self,
        batch: &mut WriteBatch,
        history: &Prefix,
        row: HistoryRow,
    ) -> Result<(), DiskError> {
        if let HistoryRow::Run(run) = &row {
            let is_failure = [u8::from(run.outcome.is_failure())];
            history.listings(run).for_each(|key| batch.put(key.0, is_failure));
        }
        batch.put(history.row(row.key()).0, self.keys.encode_row(&Row::History(row))?);
        Ok(())
    }

    /// The rows go last, so that after a crash their listings can be found again.
    fn stage_expiry(
        &self,
        batch: &mut WriteBatch,
        history: &Prefix,
        until: Timestamp,
    ) -> Result<(), DiskError> {
        let rows = history.rows().0..history.rows().time(until).end();
        for item in self.scan(rows.clone()) {
            if let Row::History(HistoryRow::Run(run)) = self.keys.decode(&item?.1)? {
                history.listings(&run).for_each(|key| batch.delete(key.0));
            }
            self.write_if_over(batch, BATCH_BYTES)?;
        }
        stage_removal(batch, rows);
        Ok(())
    }

    /// Here the listings go last.
    fn stage_namespace_removal(
        &self,
        batch: &mut WriteBatch,
        history: &Prefix,
        namespace: &Namespace,
    ) -> Result<(), DiskError> {
        let listings = history.namespace(namespace).range();
        for item in self.scan(listings.clone()) {
            if let Some(run) = listed_run(&item?.0) {
                HistoryRow::keys_of(run)
                    .into_iter()
                    .for_each(|key| batch.delete(history.row(key).0));
            }
            self.write_if_over(batch, BATCH_BYTES)?;
        }
        stage_removal(batch, listings);
        Ok(())
    }

    /// Moves every copy and generation to the key file's first key.
    pub(super) fn encrypt_history(&self) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        // A listing's value is one byte, and no row is that short.
        for item in self.scan(Prefix::everything().range()) {
            let (key, stored) = item?;
            if stored.len() > 1
                && let Some(encrypted) = self.keys.encrypt_row_again(&stored)?
            {
                batch.put(key, encrypted);
            }
            self.write_if_over(&mut batch, BATCH_BYTES)?;
        }
        self.write_if_over(&mut batch, 0)
    }

    fn drop_keys(&self, keys: Range<Vec<u8>>) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        if self.scan(keys.clone()).next().transpose()?.is_some() {
            stage_removal(&mut batch, keys);
        }
        self.write_if_over(&mut batch, 0)
    }

    fn scan(&self, keys: Range<Vec<u8>>) -> DBIterator<'_> {
        self.db.iterator_opt(IteratorMode::Start, one_pass(keys))
    }

    fn write_if_over(&self, batch: &mut WriteBatch, bytes: usize) -> Result<(), DiskError> {
        if !batch.is_empty() && batch.size_in_bytes() > bytes {
            self.db.write(take(batch))?;
        }
        Ok(())
    }
}

fn stage_removal(batch: &mut WriteBatch, keys: Range<Vec<u8>>) {
    batch.delete_range(keys.start, keys.end);
}

/// A walk that leaves the cache to what is read again.
fn one_pass(keys: Range<Vec<u8>>) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_range(keys);
    options.fill_cache(false);
    options
}
