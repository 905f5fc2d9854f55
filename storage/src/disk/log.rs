//! The Raft log and vote.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};

use openraft::storage::{IOFlushed, LogState, RaftLogReader, RaftLogStorage};
use openraft::type_config::alias::VoteOf;
use rocksdb::{Direction, IteratorMode, WriteBatch};
use tokio::sync::mpsc;

use super::recent::RecentEntries;
use super::{Disk, DiskError, LOG, encode};
use crate::raft::command_of;
use crate::{Command, Entry, LogId, RaftTypes};

const VOTE: &str = "vote";
const PURGED: &str = "purged";

/// One read for replication stops after this much, so that it fits in a frame and a time-out.
const MAX_REPLICATION_BYTES: usize = 1 << 20;

pub struct LogStore {
    disk: Disk,
    unsynced: mpsc::UnboundedSender<IOFlushed<RaftTypes>>,
}

impl LogStore {
    /// The future syncs the log, and blocks its thread while it does. Appends that arrive during one
    /// sync share the next.
    pub fn new(disk: Disk) -> (Self, impl Future<Output = ()> + Send) {
        let (unsynced, mut waiting) = mpsc::unbounded_channel::<IOFlushed<RaftTypes>>();
        let syncer = disk.clone();
        let writer = async move {
            let mut group = Vec::new();
            while waiting.recv_many(&mut group, usize::MAX).await > 0 {
                let synced = syncer.sync().map_err(|error| error.to_string());
                for append in group.drain(..) {
                    append.io_completed(synced.clone().map_err(io::Error::other));
                }
            }
        };
        (Self { disk, unsynced }, writer)
    }

    /// With its writer on a thread of its own, since tests block theirs.
    #[cfg(test)]
    pub(crate) fn start(disk: Disk) -> Self {
        let (log, writer) = Self::new(disk);
        let runtime = tokio::runtime::Handle::current();
        tokio::task::spawn_blocking(move || runtime.block_on(writer));
        log
    }
}

impl Disk {
    pub(super) fn read_log(
        &self,
        range: impl RangeBounds<u64>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, DiskError> {
        let range = half_open(range);
        if let Some(entries) = self.recent.lock().read(range.clone(), max_bytes) {
            return Ok(entries);
        }
        let from = range.start.to_be_bytes();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for item in
            self.db.iterator_cf(self.family(LOG), IteratorMode::From(&from, Direction::Forward))
        {
            let (key, value) = item?;
            let wanted =
                key.first_chunk().is_some_and(|key| range.contains(&u64::from_be_bytes(*key)));
            if !wanted || bytes >= max_bytes {
                break;
            }
            bytes += value.len();
            entries.push(self.keys.decode(&value)?);
        }
        Ok(entries)
    }

    pub(super) fn stage_purge(&self, batch: &mut WriteBatch, upto: LogId) -> Result<(), DiskError> {
        *self.recent.lock() = RecentEntries::default();
        batch.put(PURGED, encode(&upto)?);
        batch.delete_range_cf(
            self.family(LOG),
            0_u64.to_be_bytes(),
            (upto.index + 1).to_be_bytes(),
        );
        Ok(())
    }

    pub(super) fn stage_empty_log(&self, batch: &mut WriteBatch) {
        *self.recent.lock() = RecentEntries::default();
        batch.delete(PURGED);
        batch.delete_range_cf(self.family(LOG), 0_u64.to_be_bytes(), u64::MAX.to_be_bytes());
    }

    fn write(&self, batch: WriteBatch) -> io::Result<()> {
        Ok(self.db.write(batch).map_err(DiskError::from)?)
    }
}

fn half_open(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}

impl RaftLogReader<RaftTypes> for Disk {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.read_log(range, usize::MAX)?)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.read_log(start..end, MAX_REPLICATION_BYTES)?)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<RaftTypes>>> {
        Ok(self.get(VOTE)?)
    }
}

impl RaftLogStorage<RaftTypes> for LogStore {
    type LogReader = Disk;

    async fn get_log_state(&mut self) -> io::Result<LogState<RaftTypes>> {
        let last_purged_log_id = self.disk.get(PURGED)?;
        let last = self.disk.db.iterator_cf(self.disk.family(LOG), IteratorMode::End).next();
        let last_log_id = match last.transpose().map_err(DiskError::from)? {
            Some((_, value)) => Some(self.disk.keys.decode::<Entry>(&value)?.log_id),
            None => last_purged_log_id,
        };
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Disk {
        self.disk.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<RaftTypes>) -> io::Result<()> {
        Ok(self.disk.put_synced(VOTE, vote)?)
    }

    async fn append<I>(&mut self, entries: I, durable: IOFlushed<RaftTypes>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let (mut batch, mut written) = (WriteBatch::default(), Vec::new());
        for entry in entries {
            let bytes = self.disk.keys.encode_entry(&entry)?;
            if let Some(Command::Upgrade(version)) = command_of(&entry) {
                self.disk.stage_format(&mut batch, *version)?;
            }
            batch.put_cf(self.disk.family(LOG), entry.log_id.index.to_be_bytes(), &bytes);
            written.push((entry, bytes.len()));
        }
        self.disk.write(batch)?;
        let mut recent = self.disk.recent.lock();
        written.into_iter().for_each(|(entry, bytes)| recent.push(entry, bytes));
        self.unsynced.send(durable).map_err(|_| io::Error::other("the log's writer has stopped"))
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        *self.disk.recent.lock() = RecentEntries::default();
        let from = last_kept.map_or(0, |id| id.index + 1);
        let mut batch = WriteBatch::default();
        batch.delete_range_cf(self.disk.family(LOG), from.to_be_bytes(), u64::MAX.to_be_bytes());
        self.disk.write(batch)
    }

    async fn purge(&mut self, upto: LogId) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        self.disk.stage_purge(&mut batch, upto)?;
        self.disk.write(batch)
    }
}
