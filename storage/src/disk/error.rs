//! What can go wrong with a server's data, and what its operator can do.

use std::io;
use std::path::{Path, PathBuf};

use crate::{EntryVersion, MissingKey};

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("the data in {0} is in use by another process")]
    InUse(PathBuf),
    #[error(
        "the data in {path} has format version {found}, and this build reads up to {latest}: \
         run a newer Drover",
        latest = EntryVersion::LATEST
    )]
    TooNew { path: PathBuf, found: u32 },
    #[error(
        "the disk is full: {0}. Nothing that was acknowledged is lost. Make room, without deleting \
         anything in drover-server, and start the server again"
    )]
    Full(String),
    #[error(
        "the server's data is damaged: {0}. Move drover-server out of data_dir and start the server \
         again, to rebuild it from its peers. If it has none, restore a snapshot"
    )]
    Damaged(String),
    #[error(
        "cannot use the server's data: {0}. Name that file in `keyring \"aead\" {{ key_file }}`. To \
         change keys, put the new one on the file's first line and keep the old one on the second"
    )]
    Encrypted(#[from] MissingKey),
    #[error("cannot use the server's data: {0}")]
    Failed(String),
    #[error("a snapshot has just replaced the server's state")]
    Replaced,
    #[error("cannot read the stored data: {0}")]
    Unreadable(#[from] drover_msgpack::Error),
    #[error("cannot encode data: {0}")]
    Encode(#[from] rmp_serde::encode::Error),
}

impl DiskError {
    pub(super) fn of_file(path: &Path, error: &io::Error) -> Self {
        Self::of_system(format!("{}: {error}", path.display()))
    }

    /// RocksDB passes the system's errors on as text alone.
    fn of_system(cause: String) -> Self {
        let says = |parts: &[&str]| parts.iter().any(|part| cause.contains(part));
        if says(&["No space left on device", "quota exceeded"]) {
            Self::Full(cause)
        } else if says(&["No such file or directory", "Input/output error"]) {
            Self::Damaged(cause)
        } else {
            Self::Failed(cause)
        }
    }
}

impl From<rocksdb::Error> for DiskError {
    fn from(error: rocksdb::Error) -> Self {
        match error.kind() {
            rocksdb::ErrorKind::Corruption => Self::Damaged(error.into_string()),
            _ => Self::of_system(error.into_string()),
        }
    }
}

impl From<DiskError> for io::Error {
    fn from(error: DiskError) -> Self {
        Self::other(error)
    }
}
