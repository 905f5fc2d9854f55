//! What a key file keeps out of a database's files.

use std::path::Path;

use openraft::storage::RaftLogStorageExt;

use super::golden::{entries, rows};
use super::*;
use crate::{Entry, MissingKey};

const SECRET: &str = "5ec2e7f1-83a9-4d06-b7c4-91e0d36a28fb";

fn open(path: &Path, keys: &[u8]) -> Result<Disk, DiskError> {
    let disk = Disk::open(path)?.with_key_file(keys.iter().map(|byte| [*byte; 32]).collect())?;
    if disk.needs_encrypting()? { disk.encrypt() } else { Ok(disk) }
}

/// Compression leaves the first instance of a text whole, or nearly.
fn files_hold(path: &Path, part: &[u8]) -> bool {
    let mut files = std::fs::read_dir(path).unwrap().map(|file| file.unwrap().path());
    files.any(|file| {
        std::fs::read(file).unwrap_or_default().windows(part.len()).any(|bytes| bytes == part)
    })
}

fn contents(disk: &Disk) -> (Vec<Row>, Vec<Entry>, Vec<Row>, Option<String>) {
    let state = disk.read_state().unwrap();
    let read = disk.read_journal(&mut JournalPosition::at(7), 7, &state, |_| true).unwrap();
    let JournalRead::Page(events) = read else { panic!("the journal has a gap") };
    let (log, gossip) = (disk.read_log(.., usize::MAX), disk.local(LocalKey::Gossip));
    let events = events.into_iter().map(|event| event.row).collect();
    (state.rows().collect(), log.unwrap(), events, gossip.unwrap())
}

#[tokio::test]
async fn adding_or_changing_a_key_keeps_all_data_and_leaves_nothing_of_the_old_form() {
    let directory = tempfile::tempdir().unwrap();
    let (path, version) = (directory.path(), EntryVersion::LATEST);
    let token = serde_json::json!({"Acl": {"Token": {"SecretID": SECRET}}});
    let token: Row = drover_model::from_json(token).unwrap();

    let disk = open(path, &[]).unwrap();
    let (mut log, writer) = LogStore::new(disk.clone());
    tokio::select! {
        appended = log.blocking_append(entries(version)) => appended.unwrap(),
        () = writer => unreachable!("the log is still open"),
    }
    let all = rows(version).into_iter().chain([token.clone()]);
    let rows = all.map(|row| (row.key(), Some(row))).collect();
    let effects = Effects { index: 7, rows, ..Effects::default() };
    disk.write_changes(&Position::default(), vec![effects]).unwrap();
    disk.set_local(LocalKey::Gossip, &SECRET).unwrap();
    let before = contents(&disk);
    assert!(before.2.contains(&token) && files_hold(path, SECRET.as_bytes()));
    drop((disk, log));

    let disk = open(path, &[1]).unwrap();
    assert_eq!(contents(&disk), before);
    assert!(!files_hold(path, &SECRET.as_bytes()[10..26]));
    let under_old_key = disk.keys.encode_row(&token).unwrap();
    assert!(files_hold(path, &under_old_key[..32]));
    drop(disk);

    for (keys, why) in [(&[][..], MissingKey::NoFile), (&[2], MissingKey::OtherFile)] {
        assert!(matches!(open(path, keys), Err(DiskError::Encrypted(found)) if found == why));
    }
    drop(open(path, &[2, 1]).unwrap());
    assert!(!files_hold(path, &under_old_key[..32]));
    assert_eq!(contents(&open(path, &[2]).unwrap()), before);
}
