//! Where a server keeps its data.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover_config::KeyringConfig;
use drover_identity::RootKeys;
use drover_storage::{Disk, Machine};

/// Not `server`, which is Nomad's: the two can use one `data_dir` and leave each other alone.
pub fn database(data_dir: &Path) -> PathBuf {
    data_dir.join("drover-server")
}

/// Where an operator writes the index that lets ACLs be bootstrapped once more.
pub fn bootstrap_reset(data_dir: &Path) -> PathBuf {
    database(data_dir).join("acl-bootstrap-reset")
}

/// Where scheduled snapshots go, unless the configuration says otherwise.
pub fn snapshots(data_dir: &Path) -> PathBuf {
    data_dir.join("drover-snapshots")
}

/// Opens the database, creating it for its owner alone, since it holds secrets.
pub fn open(data_dir: &Path, keyring: &KeyringConfig) -> Result<Disk> {
    let keys = RootKeys::new(keyring)?;
    let path = database(data_dir);
    std::fs::create_dir_all(data_dir)
        .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&path))
        .with_context(|| format!("cannot create {}", path.display()))?;
    let disk = Disk::open(&path)?.with_key_file(keys.file().clone())?;
    disk.check_for_copy()?;
    if !disk.needs_encrypting()? {
        return Ok(disk);
    }
    // A file that was named by mistake must not become the only way into the data.
    keys.check(Machine::load(disk.clone())?.state())?;
    tracing::info!("encrypting the server's data with the key file's first key");
    Ok(disk.encrypt()?)
}
