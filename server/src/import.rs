//! Fills a new data directory with a state that came from elsewhere.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use drover_config::KeyringConfig;
use drover_storage::State;

use crate::data_dir;

/// What a new file system has at its root.
const LOST_AND_FOUND: &str = "lost+found";

/// A data directory that holds nothing, or does not exist yet.
pub struct EmptyDataDir(PathBuf);

impl EmptyDataDir {
    pub fn at(path: &Path) -> Result<Self> {
        let names = match fs::read_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.and_then(|entries| entries.map(|e| Ok(e?.file_name())).collect()),
        };
        let names = names.with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(name) = names.iter().find(|name| *name != LOST_AND_FOUND) {
            bail!(
                "{} is not empty: it holds {name:?}. Give Drover a data_dir of its own",
                path.display()
            );
        }
        Ok(Self(std::path::absolute(path)?))
    }

    /// A server that starts there leads a cluster of one. If this fails, nothing is left behind.
    pub fn import(self, state: State, keyring: &KeyringConfig) -> Result<()> {
        let missing: Vec<_> = self.0.ancestors().take_while(|path| !path.exists()).collect();
        let written = self.write(state, keyring);
        if written.is_err() {
            missing.into_iter().for_each(|path| drop(fs::remove_dir(path)));
        }
        written.with_context(|| format!("cannot write to {}", self.0.display()))
    }

    /// The database is built aside, so that no server ever starts on a part of it.
    fn write(&self, state: State, keyring: &KeyringConfig) -> Result<()> {
        fs::create_dir_all(&self.0)?;
        let aside = tempfile::Builder::new().prefix("unfinished-import-").tempdir_in(&self.0)?;
        data_dir::open(aside.path(), keyring)?.bootstrap(state)?;
        fs::rename(data_dir::database(aside.path()), data_dir::database(&self.0))?;
        Ok(File::open(&self.0)?.sync_all()?)
    }
}
