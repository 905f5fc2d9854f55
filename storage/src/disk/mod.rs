//! The RocksDB database of one server.
//!
//! | Column family | Key | Value |
//! |---|---|---|
//! | `default` | A name | The format version, Raft's vote, the state's position, local facts |
//! | `default` | See `history` | The rows of the history |
//! | `log` | The index, big-endian | An entry |
//! | `journal` | An index and a page number, big-endian | Rows that the index changed |
//! | `state`, `state-2` | A row's key | The row |
//!
//! One of the last two holds the state. The other is spare: a restore or a snapshot fills it, and
//! they swap roles.
//!
//! Values are MessagePack with named fields, so a field with a default can be added freely. The
//! families share one write-ahead log: syncing it makes every earlier write durable, and a crash
//! loses only a suffix of the writes. With a key file, the values that may hold secrets are encrypted.

mod bootstrap;
mod copy;
#[cfg(test)]
mod damage_tests;
mod encryption;
#[cfg(test)]
mod encryption_tests;
mod error;
#[cfg(test)]
mod golden;
mod history;
mod inspect;
mod journal;
mod log;
mod manifest;
mod recent;
mod recover;
mod repair;
mod replace;
#[cfg(test)]
mod restore_tests;
pub(crate) mod snapshot;
mod synced;
#[cfg(test)]
mod tests;
mod tuning;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rocksdb::{ColumnFamily, DB, DEFAULT_COLUMN_FAMILY_NAME, IteratorMode, WriteBatch};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::error::DiskError;
pub use self::history::{History, HistoryReceiver, ListedRun};
pub(crate) use self::history::{HistoryChange, HistoryWrite};
use self::inspect::inspect;
pub(crate) use self::journal::Effects;
use self::journal::JOURNAL;
pub use self::journal::{JournalEvent, JournalPosition, JournalRead};
pub use self::log::LogStore;
use self::recent::RecentEntries;
pub use self::recover::Recovery;
pub use self::repair::Repair;
use self::synced::Synced;
use crate::{EntryVersion, Key, KeyFile, Position, Row, State};

/// The newest version of anything that is stored. Until it rises, an older build can take over again.
const FORMAT: &str = "format";
const POSITION: &str = "position";
/// Whether the state is in the other family than its count of restores would say.
const FLIPPED: &str = "flipped";
const LOG: &str = "log";
const STATE: &str = "state";
const STATE_2: &str = "state-2";
/// No key of a row starts with this byte.
const ALL_ROWS: std::ops::Range<&[u8]> = &[]..&[0xff];

/// What a server remembers about itself, and does not replicate.
#[derive(Clone, Copy, Debug)]
pub enum LocalKey {
    ServerId,
    ClusterId,
    /// The first voters, kept by the server that proposed them.
    Founders,
    /// Peers, keys and the promise made during bootstrap.
    Gossip,
    /// The latest events of the `Member` topic.
    MemberHistory,
    /// A [`Repair`] that is under way.
    Repair,
}

impl LocalKey {
    fn name(self) -> &'static str {
        match self {
            Self::ServerId => "server-id",
            Self::ClusterId => "cluster-id",
            Self::Founders => "founders",
            Self::Gossip => "gossip",
            Self::MemberHistory => "member-history",
            Self::Repair => "repair",
        }
    }
}

#[derive(Clone)]
pub struct Disk {
    db: Arc<DB>,
    recent: Arc<Mutex<RecentEntries>>,
    sizes: Arc<Mutex<tuning::Sizes>>,
    flipped: Arc<AtomicBool>,
    last_history_copy: Arc<AtomicU64>,
    keys: KeyFile,
    stamp: Arc<Mutex<Option<copy::Stamp>>>,
    /// Dropped last, since it holds the directory.
    synced: Arc<Synced>,
}

impl Disk {
    /// Opens the database, creating it if need be, and holds it against other processes. One
    /// that is too new, or has lost anything that was synced, is refused and left as it is.
    pub fn open(path: &Path) -> Result<Self, DiskError> {
        let synced = Synced::open(path)?;
        let mut options = tuning::options();
        options.set_wal_recovery_mode(inspect(path, synced.read()?)?);
        options.set_track_and_verify_wals_in_manifest(true);
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        let families = [DEFAULT_COLUMN_FAMILY_NAME, LOG, STATE, STATE_2, JOURNAL]
            .map(|name| (name, tuning::family_options(name)));
        let db = Arc::new(DB::open_cf_with_opts(&options, path, families)?);

        let disk = Self {
            db,
            recent: Arc::default(),
            sizes: Arc::default(),
            flipped: Arc::default(),
            last_history_copy: Arc::default(),
            keys: KeyFile::default(),
            stamp: Arc::default(),
            synced: Arc::new(synced),
        };
        if disk.get::<EntryVersion>(FORMAT)?.is_none() {
            disk.put_synced(FORMAT, &EntryVersion::V1)?;
        }
        disk.flipped.store(disk.get(FLIPPED)?.unwrap_or_default(), Relaxed);
        disk.synced.sync_with_note(&disk.db)?;
        Ok(disk)
    }

    pub fn local<T: DeserializeOwned>(&self, key: LocalKey) -> Result<Option<T>, DiskError> {
        self.get(key.name())
    }

    /// Returns once the value is durable.
    pub fn set_local<T: Serialize>(&self, key: LocalKey, value: &T) -> Result<(), DiskError> {
        self.db.put(key.name(), self.keys.encode(value, matches!(key, LocalKey::Gossip))?)?;
        self.sync()
    }

    /// Goes in the batch that first stores something of `version`.
    fn stage_format(&self, batch: &mut WriteBatch, version: EntryVersion) -> Result<(), DiskError> {
        if !version.is_first() && self.get(FORMAT)? < Some(version) {
            batch.put(FORMAT, encode(&version)?);
        }
        Ok(())
    }

    fn family(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("opened with this column family")
    }

    /// The family that holds the state at `position`, and the spare one.
    fn row_families(&self, position: &Position) -> [&ColumnFamily; 2] {
        let swapped = (position.restores.count % 2 == 1) != self.flipped.load(Relaxed);
        if swapped { [STATE_2, STATE] } else { [STATE, STATE_2] }.map(|name| self.family(name))
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, DiskError> {
        self.db.get_pinned(name)?.map(|bytes| self.keys.decode(&bytes)).transpose()
    }

    fn put_synced<T: Serialize>(&self, name: &str, value: &T) -> Result<(), DiskError> {
        self.db.put(name, encode(value)?)?;
        self.sync()
    }

    pub(crate) fn sync(&self) -> Result<(), DiskError> {
        if let Some(stamp) = &mut *self.stamp.lock() {
            stamp.move_on(self.db.latest_sequence_number());
        }
        self.synced.sync(&self.db)
    }

    pub(crate) fn read_state(&self) -> Result<State, DiskError> {
        let mut state = State::at(self.get(POSITION)?.unwrap_or_default());
        state.history_copy = self.history_copy()?;
        let [live, spare] = self.row_families(state.position());
        for item in self.db.iterator_cf(live, IteratorMode::Start) {
            state.load(self.keys.decode(&item?.1)?);
        }
        for item in self.db.iterator_cf(spare, IteratorMode::Start) {
            state.load_incoming(self.keys.decode(&item?.1)?);
        }
        Ok(state)
    }

    /// Does not sync: the log is durable already, and brings back whatever a crash takes.
    pub(crate) fn write_changes(
        &self,
        position: &Position,
        entries: Vec<Effects>,
    ) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        let [live, _] = self.row_families(position);
        entries
            .into_iter()
            .try_for_each(|effects| self.stage_effects(&mut batch, live, effects))?;
        batch.put(POSITION, encode(position)?);
        Ok(self.db.write(batch)?)
    }

    /// The same for the rows of a restore that is under way.
    pub(crate) fn write_incoming(
        &self,
        position: &Position,
        rows: impl IntoIterator<Item = (Key, Option<Row>)>,
    ) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        let [_, spare] = self.row_families(position);
        self.stage_rows(&mut batch, spare, position, rows)?;
        Ok(self.db.write(batch)?)
    }

    /// The same as a restore begins or ends, which leaves the spare family empty.
    pub(crate) fn write_and_clear_spare(
        &self,
        position: &Position,
        rows: impl IntoIterator<Item = (Key, Option<Row>)>,
    ) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        let [live, spare] = self.row_families(position);
        batch.delete_range_cf(spare, ALL_ROWS.start, ALL_ROWS.end);
        self.stage_rows(&mut batch, live, position, rows)?;
        self.db.write(batch)?;
        self.sync()?;
        self.free(spare)
    }

    /// For a family that is cleared. No write may come to it again, and so no compaction.
    fn free(&self, family: &ColumnFamily) -> Result<(), DiskError> {
        Ok(self.db.delete_file_in_range_cf(family, ALL_ROWS.start, ALL_ROWS.end)?)
    }

    /// Gives the bytes of the row, unless it is deleted.
    fn stage_row(
        &self,
        batch: &mut WriteBatch,
        family: &ColumnFamily,
        key: &Key,
        row: Option<&Row>,
    ) -> Result<Option<Vec<u8>>, DiskError> {
        let key = rmp_serde::to_vec(key)?;
        let bytes = row.map(|row| self.keys.encode_row(row)).transpose()?;
        match &bytes {
            Some(bytes) => batch.put_cf(family, key, bytes),
            None => batch.delete_cf(family, key),
        }
        Ok(bytes)
    }

    fn stage_rows(
        &self,
        batch: &mut WriteBatch,
        family: &ColumnFamily,
        position: &Position,
        rows: impl IntoIterator<Item = (Key, Option<Row>)>,
    ) -> Result<(), DiskError> {
        for (key, row) in rows {
            self.stage_row(batch, family, &key, row.as_ref())?;
        }
        batch.put(POSITION, encode(position)?);
        Ok(())
    }
}

fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, DiskError> {
    // Room for an allocation, so that the commonest row is not copied as it grows.
    let mut bytes = Vec::with_capacity(2048);
    rmp_serde::encode::write_named(&mut bytes, value)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DiskError> {
    Ok(drover_msgpack::decode_exact(bytes)?)
}
