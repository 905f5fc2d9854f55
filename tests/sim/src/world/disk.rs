//! What is left of a database when its server stops without warning.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use parking_lot::Mutex;

/// How much of each file is durable, by inode.
static SYNCED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub(super) fn note_synced(inode: u64, length: u64) {
    SYNCED.lock().insert(inode, length);
}

/// Copies the files as they are at this moment, since dropping the server would close them in good
/// order. Of the write-ahead log's unsynced end, only the share `kept` is copied.
pub fn salvage(from: &Path, to: &Path, kept: f64) {
    // RocksDB may be compacting, on a thread of its own.
    let is_faithful = || {
        let before = listing(from)?;
        copy(from, to, kept)?;
        io::Result::Ok(listing(from)? == before)
    };
    loop {
        match is_faithful() {
            Ok(true) => return,
            Err(error) if error.kind() != io::ErrorKind::NotFound => panic!("no copy: {error}"),
            _ => fs::remove_dir_all(to).unwrap_or_default(),
        }
    }
}

fn listing(directory: &Path) -> io::Result<BTreeMap<OsString, u64>> {
    let files = fs::read_dir(directory)?;
    files.map(|file| file.and_then(|file| Ok((file.file_name(), file.metadata()?.len())))).collect()
}

fn copy(from: &Path, to: &Path, kept: f64) -> io::Result<()> {
    fs::create_dir(to)?;
    for file in fs::read_dir(from)? {
        let file = file?;
        let mut bytes = fs::read(file.path())?;
        if file.path().extension().is_some_and(|ending| ending == "log") {
            let inode = file.metadata()?.ino();
            let synced = SYNCED.lock().get(&inode).map_or(0, |length| *length as usize);
            bytes.truncate(synced + (bytes.len().saturating_sub(synced) as f64 * kept) as usize);
        }
        fs::write(to.join(file.file_name()), bytes)?;
    }
    Ok(())
}
