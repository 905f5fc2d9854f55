//! RocksDB's list of its files. If its end were lost, RocksDB would delete the files named there.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::DiskError;

const PREFIX: &str = "MANIFEST-";

/// The part of a manifest that was durable at some time. RocksDB only appends to it.
#[derive(Clone, Copy)]
pub(super) struct ManifestStart {
    pub number: u64,
    pub length: u64,
    pub digest: u64,
}

impl ManifestStart {
    pub fn of(directory: &Path) -> Result<Self, DiskError> {
        let read = || {
            let name = fs::read_to_string(directory.join("CURRENT"))?;
            let number =
                name.trim().trim_start_matches(PREFIX).parse::<u64>().map_err(io::Error::other)?;
            let (mut file, mut bytes) = (File::open(path(directory, number))?, Vec::new());
            file.read_to_end(&mut bytes)?;
            file.sync_all()?;
            io::Result::Ok(Self { number, length: bytes.len() as u64, digest: digest(&bytes) })
        };
        // RocksDB may just have moved on to another.
        read().or_else(|_| read()).map_err(|error| DiskError::of_file(directory, &error))
    }

    pub fn check(self, directory: &Path) -> Result<(), DiskError> {
        let path = path(directory, self.number);
        match fs::read(&path) {
            Ok(bytes) if bytes.get(..self.length as usize).map(digest) == Some(self.digest) => {
                Ok(())
            }
            Ok(_) => Err(DiskError::Damaged(format!("{} is cut short or changed", path.display()))),
            // If no other has replaced it, RocksDB says so.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(DiskError::of_file(&path, &error)),
        }
    }
}

fn path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("{PREFIX}{number:06}"))
}

fn digest(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |digest, byte| (digest << 8) | u64::from(*byte))
}
