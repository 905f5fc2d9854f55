//! Tells the files that a server last ran on from a copy of them.
//!
//! No tool can copy the time at which a file was made. A stamp records that time for itself and for
//! the note of what is synced. It is made afresh at each start, so that even an old stamp that is
//! written over the present one does not fit. A snapshot of the whole file system goes unnoticed.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::{Disk, DiskError, LocalKey, Repair, synced};

const STAMP: &str = "STAMP";
const DRAFT: &str = "STAMP.draft";

impl Disk {
    /// Notes [`Repair::Copied`] if the files are not those that were here at the last call.
    pub fn check_for_copy(&self) -> Result<(), DiskError> {
        let directory = self.db.path();
        let failed = |error| DiskError::of_file(&directory.join(STAMP), &error);
        if is_copy(directory).map_err(failed)? {
            self.note_copied()?;
        }
        stamp(directory).map_err(failed)
    }

    pub fn note_copied(&self) -> Result<(), DiskError> {
        let has_joined = self.db.get_pinned(LocalKey::ClusterId.name())?.is_some();
        if has_joined && self.repair()? != Some(Repair::Differs) {
            self.set_repair(Some(Repair::Copied))?;
        }
        Ok(())
    }
}

fn is_copy(directory: &Path) -> io::Result<bool> {
    let path = directory.join(STAMP);
    Ok(path.try_exists()? && fs::read(&path)? != stamp_for(directory, &path)?.as_bytes())
}

fn stamp(directory: &Path) -> io::Result<()> {
    let draft = directory.join(DRAFT);
    let mut file = File::create(&draft)?;
    file.write_all(stamp_for(directory, &draft)?.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, directory.join(STAMP))?;
    File::open(directory)?.sync_all()
}

fn stamp_for(directory: &Path, stamp: &Path) -> io::Result<String> {
    let note = directory.join(synced::FILE);
    Ok(format!("{} {}\n", birth(&stamp.metadata()?), birth(&note.metadata()?)))
}

/// The inode's number is second best: a new file often gets that of one just deleted.
fn birth(file: &Metadata) -> u128 {
    let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    created.map_or(file.ino().into(), |since| since.as_nanos())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use drover_model::ClusterId;
    use tempfile::TempDir;

    use super::*;

    /// Starts on `data`, runs a script beside it, and so on in turn. Says what the last start found.
    fn found_after(scripts: &[&str]) -> Option<Repair> {
        let home = TempDir::new().unwrap();
        let start = || {
            let disk = Disk::open(&home.path().join("data")).unwrap();
            disk.check_for_copy().unwrap();
            disk.set_local(LocalKey::ClusterId, &ClusterId::random()).unwrap();
            disk.repair().unwrap()
        };
        for script in scripts {
            assert_eq!(start(), None);
            let status = Command::new("sh").args(["-ec", script]).current_dir(&home).status();
            assert!(status.unwrap().success());
        }
        start()
    }

    #[test]
    fn a_copy_is_noticed_however_it_is_put_back() {
        for put_back in [
            "rm -r data; mv copy data",
            "rm -r data; cp -a copy data",
            "rm data/*; cp -r copy/. data",
            "tar -C copy -cf copy.tar .; rm data/*; tar -C data -xf copy.tar",
            "rm data/*.log; cp -a copy/. data",
        ] {
            assert_eq!(found_after(&["cp -a data copy", put_back]), Some(Repair::Copied));
        }
    }

    #[test]
    fn files_that_were_only_read_renamed_or_given_other_rights_are_no_copy() {
        let scripts =
            ["cp -a data copy", "mv data x; mv x data", "chmod -R g+r data; touch data/*"];
        assert_eq!(found_after(&scripts), None);
    }
}
