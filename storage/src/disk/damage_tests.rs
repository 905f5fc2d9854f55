//! Whatever happens to one file, the database is either whole or refused.

use std::collections::BTreeMap;
use std::fs;

use openraft::Vote;
use openraft::storage::{RaftLogReader, RaftLogStorage, RaftLogStorageExt};
use serde_json::json;
use tempfile::TempDir;

use super::tests::{contents, log_of, open};
use super::*;
use crate::testing::{id, register};
use crate::{Entry, Machine};

type Files = BTreeMap<String, Vec<u8>>;

fn files(directory: &TempDir) -> Files {
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
    };
    fs::read_dir(directory).unwrap().map(Result::unwrap).map(read).collect()
}

fn directory_of(files: &Files) -> TempDir {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    directory
}

fn entries() -> Vec<Entry> {
    log_of((0..10).map(|n| register(&format!("job-{n}"), json!({}))))
}

/// A third of the writes are in tables, and the rest in two write-ahead logs.
async fn written() -> Files {
    let directory = TempDir::new().unwrap();
    write(open(&directory), &entries()[..4]).await;
    let disk = open(&directory);
    write(disk.clone(), &entries()[4..8]).await;
    disk.db.flush_cf(disk.family(JOURNAL)).unwrap();
    write(disk.clone(), &entries()[8..]).await;
    files(&directory)
}

async fn write(disk: Disk, entries: &[Entry]) {
    let mut machine = Machine::load(disk.clone()).unwrap();
    let mut log = LogStore::start(disk);
    for entry in entries {
        log.blocking_append([entry.clone()]).await.unwrap();
        machine.apply([entry.clone()]).unwrap();
        log.save_vote(&Vote::new(entry.log_id.index, id(2))).await.unwrap();
    }
}

/// All that a server's promises rest on.
async fn load(directory: &TempDir) -> Result<impl PartialEq + use<>, DiskError> {
    let mut disk = Disk::open(directory.path())?;
    let state = contents(&disk.read_state()?);
    Ok((state, disk.read_log(.., usize::MAX).unwrap(), disk.read_vote().await.unwrap()))
}

/// At places spread evenly from the first byte to the last.
fn harms(bytes: &[u8], places: usize) -> Vec<(String, Option<Vec<u8>>)> {
    let mut harms = vec![("deleted".to_owned(), None)];
    let last = bytes.len().checked_sub(1);
    for at in last.iter().flat_map(|last| (0..places).map(move |n| last * n / (places - 1))) {
        let mut flipped = bytes.to_vec();
        flipped[at] ^= 0x10;
        harms.push((format!("flipped at {at}"), Some(flipped)));
        harms.push((format!("cut at {at}"), Some(bytes[..at].to_vec())));
    }
    harms
}

#[tokio::test]
async fn no_harm_to_one_file_loses_anything_silently() {
    let sound = written().await;
    let whole = load(&directory_of(&sound)).await.unwrap();
    assert_eq!(sound.keys().filter(|name| name.ends_with(".log")).count(), 2);

    // RocksDB never reads its diary or its options.
    let is_read = |name: &str| !name.starts_with("LOG") && !name.starts_with("OPTIONS");
    for (name, bytes) in sound.iter().filter(|(name, _)| is_read(name)) {
        let places = if name.starts_with("MANIFEST") { 40 } else { 6 };
        for (harm, bytes) in harms(bytes, places) {
            let mut harmed = sound.clone();
            harmed.remove(name);
            harmed.extend(bytes.map(|bytes| (name.clone(), bytes)));
            let directory = directory_of(&harmed);
            match load(&directory).await {
                Ok(found) => assert!(found == whole, "{name}, {harm}: a silent loss"),
                Err(DiskError::Damaged(_)) => {
                    assert!(load(&directory).await.is_err(), "{name}, {harm}: refused only once");
                }
                Err(error) => panic!("{name}, {harm}: {error}"),
            }
        }
    }
}

#[tokio::test]
async fn a_refused_log_is_left_as_it_was_found() {
    let mut harmed = written().await;
    let (_, log) = harmed.iter_mut().rfind(|(name, _)| name.ends_with(".log")).unwrap();
    log[100] ^= 1;
    let directory = directory_of(&harmed);
    assert!(matches!(Disk::open(directory.path()), Err(DiskError::Damaged(_))));
    assert!(files(&directory) == harmed);
}

#[test]
fn a_torn_write_that_was_never_synced_is_dropped() {
    let directory = TempDir::new().unwrap();
    let disk = open(&directory);
    disk.put_synced("promised", &1).unwrap();
    disk.db.put("under way", [7; 100]).unwrap();
    let sound = files(&directory);

    // A power cut may leave a write short, or its last page unwritten.
    for padding in [0, 50] {
        let mut torn = sound.clone();
        let (_, log) = torn.iter_mut().find(|(name, _)| name.ends_with(".log")).unwrap();
        log.truncate(log.len() - 50);
        log.extend(vec![0; padding]);
        let directory = directory_of(&torn);
        let disk = open(&directory);
        assert_eq!(["promised", "under way"].map(|name| disk.get(name).unwrap()), [Some(1), None]);
    }
}
