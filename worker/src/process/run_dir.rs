//! The directory that the agent and a supervisor share, for one run of a task.
//!
//! | File | Holds |
//! |---|---|
//! | `launch.json` | What to run. The supervisor removes it |
//! | `control` | A FIFO that takes one byte for each signal. It has a reader while the supervisor lives |
//! | `cgroup.json` | The task's cgroup, if it has one |
//! | `container.json` and others | Its container, if it has one |
//! | `process.json` | Which process the task is |
//! | `outcome.json` | How it ended |
//!
//! The agent reserves room for the last two, so that a full disk does not lose them.
//!
//! A supervisor from one version of Drover goes on under the next, so these formats only grow.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use crate::{files, host};

pub const LAUNCH: &str = "launch.json";
pub const CONTROL: &str = "control";
pub const CGROUP: &str = "cgroup.json";
pub const PROCESS: &str = "process.json";
pub const OUTCOME: &str = "outcome.json";
/// What the supervisor prints once the task has started.
pub const STARTED: u8 = 0;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited(Exit),
    NotStarted(String),
    /// The supervisor ended without recording an outcome, as it does when the machine goes down.
    Lost,
}

impl Outcome {
    pub fn is_after_sigterm(&self) -> bool {
        matches!(self, Self::Exited(exit) if exit.after_sigterm)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal, if one ended the task.
    pub code: i32,
    pub signal: i32,
    /// The kernel killed it, or one of its children, at its memory limit.
    #[serde(default)]
    pub out_of_memory: bool,
    /// The supervisor got `SIGTERM` shortly before, as every process does when the machine shuts down.
    #[serde(default)]
    pub after_sigterm: bool,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        let signal = status.signal().unwrap_or(0);
        Self { code: status.code().unwrap_or(128 + signal), signal, ..Self::default() }
    }
}

/// Identifies a process, even after its ID has been reused.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pub pid: i32,
    pub started: u64,
    pub boot_id: String,
}

impl ProcessIdentity {
    pub fn of(pid: i32) -> Option<Self> {
        Some(Self { pid, started: host::process(pid)?.starttime, boot_id: host::boot_id().ok()? })
    }
}

/// The cgroup of the run in `dir`.
pub fn saved_cgroup(dir: &Path) -> Option<Cgroup> {
    files::load(&dir.join(CGROUP)).ok()?
}

/// The process group of the run in `dir`, while its leader is still the process that was started.
pub fn process_group(dir: &Path) -> Option<i32> {
    let id: ProcessIdentity = files::load(&dir.join(PROCESS)).ok()?;
    ProcessIdentity::of(id.pid).filter(|now| *now == id).map(|id| id.pid)
}
