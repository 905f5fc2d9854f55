//! The RocksDB database of one server.
//!
//! | Column family | Key | Value |
//! |---|---|---|
//! | `default` | A name | The format version, Raft's vote, the state's position, local facts |
//! | `log` | The index, big-endian | An entry |
//! | `journal` | An index and a page number, big-endian | Rows that the index changed |
//! | `state`, `state-2` | A row's key | The row |
//!
//! One of the last two holds the state. The other is spare: a restore fills it, and they swap roles.
//!
//! Values are MessagePack with named fields, so a field with a default can be added freely. The
//! families share one write-ahead log: syncing it makes every earlier write durable, and a crash
//! loses only a suffix of the writes.

mod found;
#[cfg(test)]
mod golden;
mod journal;
mod log;
mod recent;
mod recover;
#[cfg(test)]
mod restore_tests;
pub(crate) mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_msgpack::Dialect;
use parking_lot::Mutex;
use rocksdb::{ColumnFamily, DB, DBCompressionType, IteratorMode, Options, WriteBatch};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::journal::Effects;
use self::journal::JOURNAL;
pub use self::journal::{Bookmark, Change, Passage};
pub use self::log::LogStore;
use self::recent::Recent;
pub use self::recover::Recovery;
use crate::row::Key;
use crate::{Position, Row, State};

/// Raised for any change that an older build would misread.
const FORMAT_VERSION: u32 = 1;

const FORMAT: &str = "format";
const POSITION: &str = "position";
const LOG: &str = "log";
const STATE: &str = "state";
const STATE_2: &str = "state-2";
/// No key of a row starts with this byte.
const ALL_ROWS: std::ops::Range<&[u8]> = &[]..&[0xff];

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("the data in {0} is in use by another process")]
    InUse(PathBuf),
    #[error(
        "the data in {path} has format version {found}, and this build reads up to \
         {FORMAT_VERSION}: run a newer Drover"
    )]
    TooNew { path: PathBuf, found: u32 },
    #[error("RocksDB failed: {0}")]
    Database(#[from] rocksdb::Error),
    #[error("cannot read the stored data: {0}")]
    Unreadable(#[from] drover_msgpack::Error),
    #[error("cannot encode data: {0}")]
    Encode(#[from] rmp_serde::encode::Error),
}

impl From<DiskError> for std::io::Error {
    fn from(error: DiskError) -> Self {
        Self::other(error)
    }
}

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
}

impl LocalKey {
    fn name(self) -> &'static str {
        match self {
            Self::ServerId => "server-id",
            Self::ClusterId => "cluster-id",
            Self::Founders => "founders",
            Self::Gossip => "gossip",
            Self::MemberHistory => "member-history",
        }
    }
}

#[derive(Clone)]
pub struct Disk {
    db: Arc<DB>,
    recent: Arc<Mutex<Recent>>,
}

impl Disk {
    /// Opens the database, creating it if need be, and holds it against other processes.
    pub fn open(path: &Path) -> Result<Self, DiskError> {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.set_compression_type(DBCompressionType::Lz4);
        // Reads come from memory, so RocksDB's own buffers can stay small.
        options.set_write_buffer_size(16 << 20);
        options.set_max_total_wal_size(64 << 20);
        options.set_keep_log_file_num(2);
        // RocksDB opens all families or none, and a newer format's version has to be readable.
        let mut names = BTreeSet::from([LOG, STATE, STATE_2, JOURNAL].map(str::to_owned));
        names.extend(DB::list_cf(&options, path).unwrap_or_default());
        let families = names.into_iter().map(|name| match &*name {
            JOURNAL => (name, journal::options(options.clone())),
            _ => (name, options.clone()),
        });
        let db = DB::open_cf_with_opts(&options, path, families).map_err(|error| {
            let locked = error.as_ref().contains("/LOCK:") && error.as_ref().contains("lock ");
            if locked { DiskError::InUse(path.to_owned()) } else { error.into() }
        })?;

        let disk = Self { db: Arc::new(db), recent: Arc::default() };
        match disk.get(FORMAT)? {
            None => disk.put_synced(FORMAT, &FORMAT_VERSION)?,
            Some(found) if found > FORMAT_VERSION => {
                return Err(DiskError::TooNew { path: path.to_owned(), found });
            }
            Some(_) => {}
        }
        Ok(disk)
    }

    pub fn local<T: DeserializeOwned>(&self, key: LocalKey) -> Result<Option<T>, DiskError> {
        self.get(key.name())
    }

    /// Returns once the value is durable.
    pub fn set_local<T: Serialize>(&self, key: LocalKey, value: &T) -> Result<(), DiskError> {
        self.put_synced(key.name(), value)
    }

    fn family(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("opened with this column family")
    }

    /// The family that holds the state at `position`, and the spare one.
    fn row_families(&self, position: &Position) -> [&ColumnFamily; 2] {
        let swapped = position.restores.count % 2 == 1;
        if swapped { [STATE_2, STATE] } else { [STATE, STATE_2] }.map(|name| self.family(name))
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, DiskError> {
        self.db.get_pinned(name)?.map(|bytes| decode(&bytes)).transpose()
    }

    fn put_synced<T: Serialize>(&self, name: &str, value: &T) -> Result<(), DiskError> {
        self.db.put(name, encode(value)?)?;
        self.sync()
    }

    pub(crate) fn sync(&self) -> Result<(), DiskError> {
        Ok(self.db.flush_wal(true)?)
    }

    pub(crate) fn read_state(&self) -> Result<State, DiskError> {
        let mut state = State::at(self.get(POSITION)?.unwrap_or_default());
        let [live, spare] = self.row_families(state.position());
        for item in self.db.iterator_cf(live, IteratorMode::Start) {
            state.load(decode(&item?.1)?);
        }
        for item in self.db.iterator_cf(spare, IteratorMode::Start) {
            state.load_incoming(decode(&item?.1)?);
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
        stage_rows(&mut batch, spare, position, rows)?;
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
        stage_rows(&mut batch, live, position, rows)?;
        self.db.write(batch)?;
        self.sync()?;
        // No write may come to that family again, and so no compaction to free its files.
        Ok(self.db.delete_file_in_range_cf(spare, ALL_ROWS.start, ALL_ROWS.end)?)
    }

    pub(crate) fn replace_state(&self, state: &State) -> Result<(), DiskError> {
        let mut batch = WriteBatch::default();
        self.stage_state(&mut batch, state)?;
        self.db.write(batch)?;
        self.sync()
    }

    fn stage_state(&self, batch: &mut WriteBatch, state: &State) -> Result<(), DiskError> {
        let (position, keyed) = (state.position(), |row: Row| (row.key(), Some(row)));
        let [live, spare] = self.row_families(position);
        batch.delete_range_cf(live, ALL_ROWS.start, ALL_ROWS.end);
        batch.delete_range_cf(spare, ALL_ROWS.start, ALL_ROWS.end);
        stage_rows(batch, spare, position, state.incoming_rows().map(keyed))?;
        stage_rows(batch, live, position, state.rows().map(keyed))
    }
}

/// Gives the bytes of the row, unless it is deleted.
fn stage_row(
    batch: &mut WriteBatch,
    family: &ColumnFamily,
    key: &Key,
    row: Option<&Row>,
) -> Result<Option<Vec<u8>>, DiskError> {
    let (key, bytes) = (rmp_serde::to_vec(key)?, row.map(encode).transpose()?);
    match &bytes {
        Some(bytes) => batch.put_cf(family, key, bytes),
        None => batch.delete_cf(family, key),
    }
    Ok(bytes)
}

fn stage_rows(
    batch: &mut WriteBatch,
    family: &ColumnFamily,
    position: &Position,
    rows: impl IntoIterator<Item = (Key, Option<Row>)>,
) -> Result<(), DiskError> {
    for (key, row) in rows {
        stage_row(batch, family, &key, row.as_ref())?;
    }
    batch.put(POSITION, encode(position)?);
    Ok(())
}

fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, DiskError> {
    Ok(rmp_serde::to_vec_named(value)?)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DiskError> {
    Ok(drover_msgpack::decode(bytes, Dialect::Exact)?)
}
