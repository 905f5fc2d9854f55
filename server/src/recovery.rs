//! Rebuilds a cluster from one survivor, after telling the operator what that costs.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use drover_config::KeyringConfig;
use drover_model::{ClusterId, Timestamp};
use drover_storage::{Disk, KeyFile};

use crate::data_dir;

/// Displays as what the operator should know before [`Recovery::commit`].
pub struct Recovery(drover_storage::Recovery);

impl Recovery {
    /// Changes nothing. It fails while a server runs on `data_dir`.
    pub fn prepare(data_dir: &Path, keyring: &KeyringConfig) -> Result<Self> {
        let path = data_dir::database(data_dir);
        ensure!(path.is_dir(), "{} holds no server's data", data_dir.display());
        let disk = Disk::open(&path)?.with_key_file(KeyFile::read(keyring.key_file.as_deref())?)?;
        let recovery = drover_storage::Recovery::prepare(disk)?;
        Ok(Self(recovery.context("this server has never been part of a cluster")?))
    }

    pub fn commit(self) -> Result<()> {
        Ok(self.0.commit(ClusterId::random(), Timestamp::now())?)
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (state, others) = (&self.0.state, self.0.other_servers());
        writeln!(
            f,
            "This server will be the only voter of a new cluster, with what it holds now:"
        )?;
        writeln!(f, "  Index:        {}", state.index())?;
        writeln!(f, "  Nodes:        {}", state.node_count())?;
        writeln!(f, "  Jobs:         {}", state.job_records(..).count())?;
        writeln!(f, "  Allocations:  {}", state.allocs(..).count())?;
        writeln!(f, "\nWhat may be lost:")?;
        writeln!(f, "  - Any write that the others committed and this server never received.")?;
        write!(f, "  - Any allocation placed by such a write: its client will stop it.")?;
        if self.0.unapplied > 0 {
            let count = self.0.unapplied;
            write!(f, "\n\nLog entries that may never have been acknowledged are kept: {count}.")?;
        }
        if !others.is_empty() {
            let others = others.join(", ");
            write!(f, "\n\nThese can return only with empty data directories: {others}.")?;
        }
        Ok(())
    }
}
