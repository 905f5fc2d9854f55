//! Tells the files that a server last ran on from a copy of them.
//!
//! No tool can copy the time at which a file was made, so a stamp holds its own. Its name moves on
//! with the writes, so a copy that is written over the files leaves two stamps. A snapshot of the
//! whole file system goes unnoticed.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::{Disk, DiskError, LocalKey, Repair};

const PREFIX: &str = "STAMP-";
const DRAFT: &str = "STAMP.draft";
/// A copy that is written over the files within this time of being made can go unnoticed.
const RENAME_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Stamp {
    path: PathBuf,
    named_at: Instant,
}

impl Stamp {
    fn create(directory: &Path, last_write: u64, replacing: &[PathBuf]) -> io::Result<Self> {
        let (draft, path) =
            (directory.join(DRAFT), directory.join(format!("{PREFIX}{last_write}")));
        let mut file = File::create(&draft)?;
        file.write_all(birth(&file.metadata()?).as_bytes())?;
        file.sync_all()?;
        replacing.iter().try_for_each(fs::remove_file)?;
        fs::rename(draft, &path)?;
        File::open(directory)?.sync_all()?;
        Ok(Self { path, named_at: Instant::now() })
    }

    /// A name that stays as it is does no harm, so a failure is ignored.
    pub fn move_on(&mut self, last_write: u64) {
        if self.named_at.elapsed() >= RENAME_INTERVAL {
            let path = self.path.with_file_name(format!("{PREFIX}{last_write}"));
            if fs::rename(&self.path, &path).is_ok() {
                *self = Self { path, named_at: Instant::now() };
            }
        }
    }
}

impl Disk {
    /// Notes [`Repair::Copied`] if the files are not those that were here at the last call.
    pub fn check_for_copy(&self) -> Result<(), DiskError> {
        let directory = self.db.path();
        let failed = |error| DiskError::of_file(directory, &error);
        let stamps = stamps_in(directory).map_err(failed)?;
        if is_copy(&stamps).map_err(failed)? {
            self.note_copied()?;
        }
        // A write of its own gives this start a name that no earlier one had.
        self.set_repair(self.repair()?)?;
        let stamp = Stamp::create(directory, self.db.latest_sequence_number(), &stamps);
        *self.stamp.lock() = Some(stamp.map_err(failed)?);
        Ok(())
    }

    pub fn note_copied(&self) -> Result<(), DiskError> {
        let has_joined = self.db.get_pinned(LocalKey::ClusterId.name())?.is_some();
        if has_joined && self.repair()? != Some(Repair::Differs) {
            self.set_repair(Some(Repair::Copied))?;
        }
        Ok(())
    }
}

fn stamps_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let files = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?.into_iter();
    let stamps = files.filter(|file| file.file_name().to_string_lossy().starts_with(PREFIX));
    Ok(stamps.map(|file| file.path()).collect())
}

fn is_copy(stamps: &[PathBuf]) -> io::Result<bool> {
    Ok(match stamps {
        [] => false,
        [stamp] => fs::read(stamp)? != birth(&stamp.metadata()?).as_bytes(),
        _ => true,
    })
}

/// The inode's number is second best: a new file often gets that of one just deleted.
fn birth(file: &Metadata) -> String {
    let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    created.map_or(file.ino().into(), |since| since.as_nanos()).to_string()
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
    fn a_copy_of_a_running_server_is_noticed_when_it_is_written_over_the_files() {
        let home = TempDir::new().unwrap();
        let (data, copy) = (home.path().join("data"), home.path().join("copy"));
        let cp = |from: &Path, to| Command::new("cp").arg("-aT").args([from, to]).status().unwrap();
        let disk = Disk::open(&data).unwrap();
        disk.check_for_copy().unwrap();
        disk.set_local(LocalKey::ClusterId, &ClusterId::random()).unwrap();
        assert!(cp(&data, &copy).success());
        disk.stamp.lock().as_mut().unwrap().named_at -= RENAME_INTERVAL;
        disk.set_local(LocalKey::Gossip, &"later").unwrap();
        drop(disk);

        assert!(cp(&copy, &data).success());
        let disk = Disk::open(&data).unwrap();
        disk.check_for_copy().unwrap();
        assert_eq!(disk.repair().unwrap(), Some(Repair::Copied));
    }

    #[test]
    fn files_that_were_only_read_renamed_or_given_other_rights_are_no_copy() {
        let scripts =
            ["cp -a data copy", "mv data x; mv x data", "chmod -R g+r data; touch data/*"];
        assert_eq!(found_after(&scripts), None);
    }
}
