//! How far the database is known to have been durable, noted in a file beside it.
//!
//! To RocksDB, a log that has lost its end looks like one that a crash tore. The first has lost
//! entries or a vote that other servers count on, and the second has not. This note tells them apart.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::Path;

use parking_lot::Mutex;
use rocksdb::DB;
use rocksdb::properties::MIN_LOG_NUMBER_TO_KEEP;

use super::DiskError;

const FILE: &str = "SYNCED";

/// Neither number ever goes back in a database that is whole.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The last write's sequence number.
    pub write: u64,
    /// The oldest write-ahead log that the manifest needs. Those before it are deleted, so a manifest
    /// that has lost its end would leave their writes out.
    pub first_log: u64,
}

impl Reach {
    pub fn of(db: &DB) -> Result<Self, DiskError> {
        let first_log = db.property_int_value(MIN_LOG_NUMBER_TO_KEEP)?.unwrap_or(0);
        Ok(Self { write: db.latest_sequence_number(), first_log })
    }
}

pub(super) struct Synced(Mutex<File>);

impl Synced {
    /// Holds the directory against other processes.
    pub fn open(directory: &Path) -> Result<Self, DiskError> {
        let (path, mut options) = (directory.join(FILE), File::options());
        options.read(true).write(true).create(true).truncate(false);
        let file = fs::create_dir_all(directory).and_then(|()| options.open(&path));
        let file = file.map_err(|error| DiskError::of_file(&path, &error))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(Mutex::new(file))),
            Err(TryLockError::WouldBlock) => Err(DiskError::InUse(directory.to_owned())),
            Err(TryLockError::Error(error)) => Err(DiskError::of_file(&path, &error)),
        }
    }

    /// `None` until the database has been opened once.
    pub fn read(&self) -> Result<Option<Reach>, DiskError> {
        let mut numbers = [[0; 8]; 2];
        match self.0.lock().read_at(numbers.as_flattened_mut(), 0) {
            Ok(16) => {
                let [write, first_log] = numbers.map(u64::from_be_bytes);
                Ok(Some(Reach { write, first_log }).filter(|_| write > 0))
            }
            Ok(_) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    /// Makes every earlier write durable. The note itself needs no sync: it follows the fact, so one
    /// that a power cut leaves old is still true.
    pub fn sync(&self, db: &DB) -> Result<(), DiskError> {
        let file = self.0.lock();
        let Reach { write, first_log } = Reach::of(db)?;
        db.flush_wal(true)?;
        file.write_all_at([write, first_log].map(u64::to_be_bytes).as_flattened(), 0)
            .map_err(failed)
    }

    /// The same, so that a power cut leaves a note at all.
    pub fn sync_with_note(&self, db: &DB) -> Result<(), DiskError> {
        self.sync(db)?;
        self.0.lock().sync_all().map_err(failed)
    }
}

fn failed(error: std::io::Error) -> DiskError {
    DiskError::of_file(Path::new(FILE), &error)
}
