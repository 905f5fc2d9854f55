//! Makes sure that a database is whole and not too new, and changes nothing in it.

use std::path::Path;

use rocksdb::{DB, DBRecoveryMode, DEFAULT_COLUMN_FAMILY_NAME, Options};

use super::synced::SyncPoint;
use super::{DiskError, FORMAT, LOG, decode, history};
use crate::EntryVersion;

/// Gives the mode in which RocksDB drops nothing that was synced.
pub(super) fn inspect(path: &Path, synced: Option<SyncPoint>) -> Result<DBRecoveryMode, DiskError> {
    let Some(synced) = synced else {
        let mode = DBRecoveryMode::TolerateCorruptedTailRecords;
        // With nothing synced, a database that does not open is one that is still to be made.
        open(path, mode).map_or(Ok(()), |db| check_version(&db))?;
        return Ok(mode);
    };
    synced.manifest.check(path)?;
    let (db, tear) = match open(path, DBRecoveryMode::AbsoluteConsistency) {
        Err(DiskError::Damaged(tear)) => (open(path, DBRecoveryMode::PointInTime)?, Some(tear)),
        opened => (opened?, None),
    };
    check_version(&db)?;

    if db.latest_sequence_number() < synced.last_write {
        return Err(DiskError::Damaged(format!(
            "the write-ahead log in {} ends at write {}, and {} were synced{}",
            path.display(),
            db.latest_sequence_number(),
            synced.last_write,
            tear.map(|tear| format!(" ({tear})")).unwrap_or_default(),
        )));
    }
    // Reading checks the sums. The state is about to be loaded, and no vote rests on the journal or
    // the history. No index of the log is so high that it starts as the history's keys do.
    for family in [DEFAULT_COLUMN_FAMILY_NAME, LOG].iter().filter_map(|name| db.cf_handle(name)) {
        let mut rows = db.raw_iterator_cf(family);
        rows.seek_to_first();
        while rows.key().is_some_and(|key| key.first() != Some(&history::FIRST_BYTE)) {
            rows.next();
        }
        rows.status()?;
    }
    if let Some(cause) = tear {
        tracing::warn!(
            cause,
            "dropping the torn end of the write-ahead log; all that was synced is whole"
        );
    }
    Ok(DBRecoveryMode::PointInTime)
}

fn check_version(db: &DB) -> Result<(), DiskError> {
    match db.get_pinned(FORMAT)?.map(|bytes| decode::<u32>(&bytes)).transpose()? {
        Some(found) if found > EntryVersion::LATEST.into() => {
            Err(DiskError::TooNew { path: db.path().to_owned(), found })
        }
        _ => Ok(()),
    }
}

fn open(path: &Path, mode: DBRecoveryMode) -> Result<DB, DiskError> {
    let mut options = Options::default();
    options.set_wal_recovery_mode(mode);
    options.set_track_and_verify_wals_in_manifest(true);
    Ok(DB::open_cf_for_read_only(&options, path, DB::list_cf(&options, path)?, false)?)
}
