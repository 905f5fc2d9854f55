//! Tasks as processes.
//!
//! Each run of a task has a supervisor: a copy of this program that is the task's parent, writes
//! its logs and records its exit. So none of these depends on the agent. The two share a directory:
//!
//! | File | Holds |
//! |---|---|
//! | `launch.json` | What to run. The supervisor removes it |
//! | `control` | A FIFO that takes one byte for each signal. It has a reader while the supervisor lives |
//! | `cgroup.json` | The task's cgroup, if it has one |
//! | `process.json` | Which process the task is |
//! | `outcome.json` | How it ended |
//!
//! The agent reserves room for the last two, so that a full disk does not lose them.
//!
//! A supervisor from one version of Drover goes on under the next, so these formats only grow.

mod cgroup;
mod exec;
mod launch;
mod logs;
mod supervisor;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, Interest};
use tokio::net::unix::pipe::Sender;
use tokio::process::Command;

pub use self::cgroup::Cgroup;
pub use self::exec::{Guest, Pipes, Terminal};
pub use self::launch::Launch;
pub use self::logs::{Stream, log_files};
pub use self::supervisor::supervise;
use crate::{blocking, files, host, tree};

/// The first argument with which the program has to call [`supervise`].
pub const SUPERVISOR_COMMAND: &str = "supervise-task";

const LAUNCH: &str = "launch.json";
const CONTROL: &str = "control";
const CGROUP: &str = "cgroup.json";
const PROCESS: &str = "process.json";
const OUTCOME: &str = "outcome.json";
/// What the supervisor prints once the task has started.
const STARTED: u8 = 0;
/// After this long a silent supervisor counts as started, so that its task can still be stopped.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const READ_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited(Exit),
    NotStarted(String),
    /// The supervisor ended without a word, as it does when the machine goes down.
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

/// Names a process in a way that no later one shares.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct ProcessId {
    pid: i32,
    started: u64,
    boot_id: String,
}

impl ProcessId {
    fn of(pid: i32) -> Option<Self> {
        Some(Self { pid, started: host::process(pid)?.started, boot_id: host::boot_id().ok()? })
    }
}

/// The agent's hold on one run of a task.
pub struct Process {
    dir: PathBuf,
    /// `None` if the supervisor had already ended.
    control: Option<Sender>,
}

impl Process {
    pub async fn launch(dir: PathBuf, launch: Launch) -> io::Result<Self> {
        let prepared = dir.clone();
        let reader = blocking(move || {
            tree::remove(&prepared)?;
            files::private_dir(&prepared)?;
            files::reserve(&prepared.join(PROCESS))?;
            files::reserve(&prepared.join(OUTCOME))?;
            // Here a full disk can be told from other faults, which the supervisor gives as text.
            for stream in [Stream::Stdout, Stream::Stderr] {
                launch.log(stream)?;
            }
            std::fs::write(prepared.join(LAUNCH), serde_json::to_vec(&launch)?)?;
            std::fs::write(prepared.join(CGROUP), serde_json::to_vec(&launch.cgroup)?)?;
            nix::unistd::mkfifo(&prepared.join(CONTROL), Mode::S_IRUSR | Mode::S_IWUSR)?;
            // Open for writing too, so that it never reads as ended when an agent leaves.
            File::options().read(true).write(true).open(prepared.join(CONTROL))
        })
        .await?;
        // Attaching first means that nothing can fail once the task may be running.
        let process = Self::attach(dir)?;
        // It inherits the FIFO, so there is no moment at which it exists and looks dead.
        let mut supervisor = (supervisor_command(&process.dir).stdin(reader))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let said = supervisor.stdout.take();
        tokio::spawn(async move { supervisor.wait().await });

        let mut heard = Vec::new();
        if let Some(said) = said {
            let mut said = BufReader::new(said);
            let listen = tokio::time::timeout(START_TIMEOUT, said.read_until(STARTED, &mut heard));
            if matches!(listen.await, Ok(Ok(_))) && heard.last() != Some(&STARTED) {
                match process.ended().await {
                    Outcome::NotStarted(reason) => return Err(io::Error::other(reason)),
                    Outcome::Lost => return Err(io::Error::other("the supervisor did not start")),
                    Outcome::Exited(_) => {}
                }
            }
        }
        Ok(process)
    }

    /// Takes hold of whatever run `dir` has, be it going on, over or lost.
    pub fn attach(dir: PathBuf) -> io::Result<Self> {
        let mut options = File::options();
        let control = match options
            .write(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(dir.join(CONTROL))
        {
            Ok(fifo) => Some(Sender::from_file(fifo)?),
            Err(error)
                if matches!(error.raw_os_error(), Some(nix::libc::ENXIO | nix::libc::ENOENT)) =>
            {
                None
            }
            Err(error) => return Err(error),
        };
        Ok(Self { dir, control })
    }

    pub fn is_supervised(&self) -> bool {
        self.control.is_some()
    }

    /// The supervisor sends it, since only a parent can be sure that an ID is still its child's.
    pub fn signal(&self, signal: Signal) {
        let sent = self.control.as_ref().map(|fifo| nix::unistd::write(fifo, &[signal as u8]));
        if let Some(Err(error)) = sent {
            tracing::debug!(%error, %signal, "the task ended before its signal");
        }
    }

    pub async fn ended(&self) -> Outcome {
        if let Some(control) = &self.control {
            // A FIFO reports an error to its writers when its last reader goes.
            if control.ready(Interest::ERROR).await.is_err() {
                // The runtime is shutting down, which says nothing about the task.
                return std::future::pending().await;
            }
        }
        if let Some(outcome) = self.recorded_outcome().await {
            return outcome;
        }
        // A task without its supervisor has no logs and no exit code, and would run twice.
        if let Some(Err(error)) =
            process_group(&self.dir).map(|id| killpg(Pid::from_raw(id), Signal::SIGKILL))
        {
            tracing::warn!(%error, "cannot kill a task that has lost its supervisor");
        }
        let dir = self.dir.clone();
        blocking(move || cgroup(&dir).inspect(Cgroup::destroy)).await;
        Outcome::Lost
    }

    /// A shortage in the agent says nothing about the task, and so is waited out.
    async fn recorded_outcome(&self) -> Option<Outcome> {
        loop {
            let path = self.dir.join(OUTCOME);
            let loaded = blocking(move || files::load(&path)).await;
            match loaded.as_ref().err().and_then(io::Error::raw_os_error).map(Errno::from_raw) {
                Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM) => {
                    tokio::time::sleep(READ_RETRY).await;
                }
                _ => return loaded.ok(),
            }
        }
    }
}

/// The cgroup of the run in `dir`.
pub fn cgroup(dir: &Path) -> Option<Cgroup> {
    files::load(&dir.join(CGROUP)).ok()?
}

/// The process group of the run in `dir`, while its leader is still the process that was started.
pub fn process_group(dir: &Path) -> Option<i32> {
    let id: ProcessId = files::load(&dir.join(PROCESS)).ok()?;
    ProcessId::of(id.pid).filter(|now| *now == id).map(|id| id.pid)
}

#[cfg(not(test))]
fn supervisor_command(dir: &Path) -> Command {
    // Unlike the program's path, this still works after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("drover").arg(SUPERVISOR_COMMAND).arg(dir).current_dir("/");
    command
}

/// The test binary has no `main` of ours, so a test stands in for it.
#[cfg(test)]
fn supervisor_command(dir: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args(["--exact", "process::tests::supervisor_main"]).env(tests::RUN_DIR, dir);
    command
}

/// Reads a signal's name in any case, with or without `SIG`.
pub fn parse_signal(name: &str) -> Result<Signal, String> {
    let upper = name.to_ascii_uppercase();
    let full = format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper));
    full.parse().map_err(|_| format!("invalid signal {name:?}"))
}
