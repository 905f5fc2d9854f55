//! How far the database is known to have been durable, noted in a file beside it.
//!
//! To RocksDB, a write-ahead log or a manifest that has lost its end looks like one that a crash
//! tore. The first has lost entries or a vote that other servers count on, and the second has not.
//! This note tells them apart.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rocksdb::DB;
use rocksdb::properties::MIN_LOG_NUMBER_TO_KEEP;

use super::DiskError;
use super::manifest::ManifestStart;

pub(super) const FILE: &str = "SYNCED";

pub(super) struct SyncPoint {
    /// RocksDB's sequence number, which never goes back in a database that is whole.
    pub last_write: u64,
    pub manifest: ManifestStart,
}

pub(super) struct Synced {
    path: PathBuf,
    file: File,
    /// As of the time when this was the oldest write-ahead log. Until that goes, the logs hold
    /// whatever the rest of the manifest does.
    manifest: Mutex<Option<(Option<u64>, ManifestStart)>>,
}

impl Synced {
    /// Holds the directory against other processes.
    pub fn open(directory: &Path) -> Result<Self, DiskError> {
        let (path, mut options) = (directory.join(FILE), File::options());
        options.read(true).write(true).create(true).truncate(false);
        let file = fs::create_dir_all(directory).and_then(|()| options.open(&path));
        let file = file.map_err(|error| DiskError::of_file(&path, &error))?;
        match file.try_lock() {
            Ok(()) => Ok(Self { path, file, manifest: Mutex::default() }),
            Err(TryLockError::WouldBlock) => Err(DiskError::InUse(directory.to_owned())),
            Err(TryLockError::Error(error)) => Err(DiskError::of_file(&path, &error)),
        }
    }

    /// `None` until the database has been opened once.
    pub fn read(&self) -> Result<Option<SyncPoint>, DiskError> {
        let mut numbers = [[0; 8]; 4];
        let read = self.file.read_at(numbers.as_flattened_mut(), 0).map_err(|e| self.failed(&e))?;
        let [last_write, number, length, digest] = numbers.map(u64::from_be_bytes);
        let note = SyncPoint { last_write, manifest: ManifestStart { number, length, digest } };
        Ok((read == size_of_val(&numbers) && last_write > 0).then_some(note))
    }

    /// Makes every earlier write durable. The note itself needs no sync: it follows the fact, so one
    /// that a power cut leaves old is still true.
    pub fn sync(&self, db: &DB) -> Result<(), DiskError> {
        let mut known = self.manifest.lock();
        let oldest_log = db.property_int_value(MIN_LOG_NUMBER_TO_KEEP)?;
        let manifest = match *known {
            Some((as_of, manifest)) if as_of == oldest_log => manifest,
            _ => known.insert((oldest_log, ManifestStart::of(db.path())?)).1,
        };
        let last_write = db.latest_sequence_number();
        db.flush_wal(true)?;
        let numbers = [last_write, manifest.number, manifest.length, manifest.digest];
        let written = self.file.write_all_at(numbers.map(u64::to_be_bytes).as_flattened(), 0);
        written.map_err(|error| self.failed(&error))
    }

    /// The same, so that a power cut leaves a note at all.
    pub fn sync_with_note(&self, db: &DB) -> Result<(), DiskError> {
        self.sync(db)?;
        self.file.sync_all().map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &io::Error) -> DiskError {
        DiskError::of_file(&self.path, error)
    }
}
