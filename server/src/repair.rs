//! The steps of a [`Repair`] that are taken while the server does not run.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use drover_config::{AgentConfig, KeyringConfig};
use drover_storage::{Disk, Machine, Repair};

use crate::{data_dir, snapshot};

/// The server's state differs from the cluster's. Started again, it drops that and is rebuilt.
#[derive(Debug, thiserror::Error)]
#[error("this server has to start again, to be rebuilt from the leader")]
pub struct MustRestart;

/// Drops a state that differs. It may hold the only copy of some writes, so it is saved first.
pub fn drop_differing_state(config: &AgentConfig, disk: &Disk) -> Result<()> {
    if disk.repair()? == Some(Repair::Differs) {
        let machine = Machine::load(disk.clone())?;
        let path = snapshot::schedule::save_differing(config, disk, machine.state())
            .context("cannot save this server's state, which differs from the cluster's")?;
        tracing::warn!(path = %path.display(), "saved the state that differed from the cluster's");
        disk.start_rebuilding()?;
    }
    Ok(())
}

/// Lets a stopped server vote although its data is a copy. False if it is none.
pub fn trust_copy(data_dir: &Path, keyring: &KeyringConfig) -> Result<bool> {
    ensure!(data_dir::database(data_dir).is_dir(), "{} holds no server's data", data_dir.display());
    let disk = data_dir::open(data_dir, keyring)?;
    let Some(repair) = disk.repair()? else { return Ok(false) };
    ensure!(repair != Repair::Differs, "this server's state differs from the cluster's; start it");
    disk.set_repair(Some(Repair::Trusted))?;
    Ok(true)
}
