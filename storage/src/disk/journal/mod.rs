//! The journal behind the event stream: the rows that each index changed.
//!
//! Every index has at least one page, so a missing one is a gap, whether the journal was trimmed
//! or a snapshot took the state past it. RocksDB trims it by deleting its oldest file.
//! A row is stored as the bytes that the state got, and decoded only for a reader.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Index, Job, SealedVariable, Timestamp};
use rocksdb::{
    ColumnFamily, DBCompactionStyle, Direction, FifoCompactOptions, IteratorMode, Options,
    ReadOptions, WriteBatch,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Disk, DiskError, decode, encode};
use crate::event::EventName;
use crate::{EventTopic, EventType, JobRecord, Key, Row, State};

pub(super) const JOURNAL: &str = "journal";

/// A page ends with the row that takes it past this, and a reader holds one page at a time.
const PAGE_BYTES: usize = 128 << 10;
/// Each restart leaves a file, however small, so age has to bound their number.
const MAX_AGE: Duration = Duration::from_hours(30 * 24);
/// After this many pages in a row without a time, the journal is taken to be an older build's.
const MAX_UNTIMED_PAGES: usize = 64;
/// Nothing is dropped until the server has said how much to keep.
pub(super) const UNBOUNDED: u64 = i64::MAX as u64;

/// What applying one entry did.
#[derive(Default)]
pub(crate) struct Effects {
    pub index: Index,
    /// When the leader proposed it. Raft's own entries have no time.
    pub at: Timestamp,
    pub cause: Option<EventType>,
    pub rows: Vec<(Key, Option<Row>)>,
    pub removed: Vec<(EventName, Row)>,
}

/// A tuple, to spare each row the names of the fields. The flag says that the row was removed.
#[derive(Serialize, Deserialize)]
struct JournalRow(EventTopic, EventType, bool, ByteBuf);

#[derive(Default, Serialize, Deserialize)]
struct Page {
    rows: Vec<JournalRow>,
    /// The index has another page.
    more: bool,
    #[serde(default)]
    at: Timestamp,
}

/// The next page to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JournalPosition {
    pub index: Index,
    page: u32,
}

impl JournalPosition {
    pub fn at(index: Index) -> Self {
        Self { index, page: 0 }
    }

    fn key(self) -> [u8; 12] {
        let mut key = [0; 12];
        key[..8].copy_from_slice(&self.index.to_be_bytes());
        key[8..].copy_from_slice(&self.page.to_be_bytes());
        key
    }
}

/// A row as it was written or, for a removal, as it last was.
#[derive(Debug)]
pub struct JournalEvent {
    pub topic: EventTopic,
    pub kind: EventType,
    pub removed: bool,
    /// An older build has recorded none.
    pub at: Timestamp,
    pub row: Row,
    /// The version that a job's record names, unless neither state nor journal still has it.
    pub job: Option<Arc<Job>>,
}

#[derive(Debug)]
pub enum JournalRead {
    Page(Vec<JournalEvent>),
    /// Nothing is known of the indexes that the position has moved over.
    Gap,
}

pub(super) fn keep_in_order(options: &mut Options) {
    let mut unbounded = FifoCompactOptions::default();
    unbounded.set_max_table_files_size(UNBOUNDED);
    options.set_compaction_style(DBCompactionStyle::Fifo);
    options.set_fifo_compaction_options(&unbounded);
    options.set_ttl(MAX_AGE.as_secs());
}

/// A variable without its items, which no event shows and which must not outlive it here.
fn abridged(row: &Row) -> Option<Row> {
    let Row::Variable(variable) = row else { return None };
    Some(Row::Variable(Arc::new(SealedVariable { meta: variable.meta.clone(), items: None })))
}

impl Disk {
    /// Stages an entry's rows for the state, and its pages for the journal.
    pub(super) fn stage_effects(
        &self,
        batch: &mut WriteBatch,
        state: &ColumnFamily,
        Effects { index, at: time, cause, rows, removed }: Effects,
    ) -> Result<(), DiskError> {
        let mut stored = Vec::with_capacity(rows.len());
        for ((topic, kind), row) in removed {
            let row = abridged(&row).unwrap_or(row);
            stored.push(JournalRow(topic, kind, true, self.keys.encode_row(&row)?.into()));
        }
        for (key, row) in rows {
            let bytes = self.stage_row(batch, state, &key, row.as_ref())?;
            let event = row.as_ref().and_then(|row| row.written_event(cause));
            if let Some(((topic, kind), bytes)) = event.zip(bytes) {
                let short = row.as_ref().and_then(abridged);
                let bytes = short.map_or(Ok(bytes), |row| self.keys.encode_row(&row))?;
                stored.push(JournalRow(topic, kind, false, bytes.into()));
            }
        }
        stored.sort_unstable_by_key(|JournalRow(topic, _, removed, _)| (*topic, !removed));

        let (mut stored, mut at) = (stored.into_iter().peekable(), JournalPosition::at(index));
        loop {
            let (mut page, mut size) = (Page { at: time, ..Page::default() }, 0);
            // Jobs come first and share a page, since a job's event is made of two rows.
            while let Some(row) =
                stored.next_if(|row| size < PAGE_BYTES || row.0 == EventTopic::Job)
            {
                size += row.3.len();
                page.rows.push(row);
            }
            page.more = stored.peek().is_some();
            let mut bytes = Vec::with_capacity(size + 64 * page.rows.len() + 4);
            rmp_serde::encode::write_named(&mut bytes, &page)?;
            batch.put_cf(self.family(JOURNAL), at.key(), bytes);
            if !page.more {
                return Ok(());
            }
            at.page += 1;
        }
    }

    /// Reads what is `wanted` of one page and moves on, or moves over a gap but not past `last`.
    /// `state` must have reached `last`, and the position must not be beyond it.
    pub fn read_journal(
        &self,
        position: &mut JournalPosition,
        last: Index,
        state: &State,
        wanted: impl Fn(EventTopic) -> bool,
    ) -> Result<JournalRead, DiskError> {
        let Some(Page { rows, more, at }) = self.page(*position)? else {
            *position = JournalPosition::at(self.index_after(position.index)?.min(last + 1));
            return Ok(JournalRead::Gap);
        };
        let (mut changes, mut versions) = (Vec::new(), Vec::new());
        for JournalRow(topic, kind, removed, bytes) in rows.into_iter().filter(|row| wanted(row.0))
        {
            match self.keys.decode(&bytes)? {
                Row::JobVersion(job) => versions.push(job),
                row => changes.push(JournalEvent { topic, kind, removed, at, row, job: None }),
            }
        }
        for change in &mut changes {
            if let Row::Job(record) = &change.row {
                change.job = self.version_of(record, &versions, state)?;
            }
        }
        *position = match *position {
            JournalPosition { index, page } if more => JournalPosition { index, page: page + 1 },
            JournalPosition { index, .. } => JournalPosition::at(index + 1),
        };
        Ok(JournalRead::Page(changes))
    }

    /// The index after the last one, up to `last`, that is known to be older than `time`.
    pub fn first_index_since(&self, time: Timestamp, last: Index) -> Result<Index, DiskError> {
        let (mut low, mut high) = (1, last + 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.next_time(middle)? {
                Some((index, at)) if index < high && at < time => low = index + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// The first index from `index` on that has a time, with that time.
    fn next_time(&self, index: Index) -> Result<Option<(Index, Timestamp)>, DiskError> {
        let from = JournalPosition::at(index).key();
        let from = IteratorMode::From(&from, Direction::Forward);
        for (passed, item) in self.db.iterator_cf(self.family(JOURNAL), from).enumerate() {
            let (key, page) = item?;
            let Page { at, .. } = decode(&page)?;
            if at != Timestamp::NEVER || passed == MAX_UNTIMED_PAGES {
                return Ok(key.first_chunk().map(|index| (Index::from_be_bytes(*index), at)));
            }
        }
        Ok(None)
    }

    pub(super) fn encrypt_page_again(&self, stored: &[u8]) -> Result<Vec<u8>, DiskError> {
        let mut page: Page = decode(stored)?;
        for JournalRow(.., bytes) in &mut page.rows {
            if let Some(encrypted) = self.keys.encrypt_row_again(bytes)? {
                *bytes = encrypted.into();
            }
        }
        encode(&page)
    }

    fn page(&self, at: JournalPosition) -> Result<Option<Page>, DiskError> {
        let mut once = ReadOptions::default();
        once.fill_cache(false);
        let bytes = self.db.get_pinned_cf_opt(self.family(JOURNAL), at.key(), &once)?;
        bytes.map(|bytes| decode(&bytes)).transpose()
    }

    /// The next index that the journal has, or the greatest there is.
    fn index_after(&self, index: Index) -> Result<Index, DiskError> {
        let mut keys = self.db.raw_iterator_cf(self.family(JOURNAL));
        keys.seek(JournalPosition::at(index + 1).key());
        keys.status()?;
        Ok(keys
            .key()
            .and_then(<[u8]>::first_chunk)
            .map_or(Index::MAX, |i| Index::from_be_bytes(*i)))
    }

    /// A change of status writes the record alone, and the version is wherever it still is.
    fn version_of(
        &self,
        record: &JobRecord,
        beside: &[Arc<Job>],
        state: &State,
    ) -> Result<Option<Arc<Job>>, DiskError> {
        let JobRecord { key, job_modify_index: written, .. } = record;
        let is_it = |job: &Job| job.job_modify_index == *written && job.key() == *key;
        if let Some(job) = beside.iter().chain(state.job_versions(key)).find(|job| is_it(job)) {
            return Ok(Some(job.clone()));
        }
        let rows = self.page(JournalPosition::at(*written))?.unwrap_or_default().rows;
        for JournalRow(.., bytes) in rows.iter().take_while(|row| row.0 == EventTopic::Job) {
            if let Row::JobVersion(job) = self.keys.decode(bytes)?
                && is_it(&job)
            {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }
}
