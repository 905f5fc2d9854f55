//! The agent's side of a supervised task.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::Pid;

use tokio::io::{AsyncBufReadExt, BufReader, Interest};
use tokio::net::unix::pipe::Sender;
use tokio::process::Command;

use super::cgroup::Cgroup;
use super::container::{self, CONTAINER};
use super::launch::LaunchSpec;
use super::logs::Stream;
use super::run_dir::{
    CGROUP, CONTROL, LAUNCH, OUTCOME, Outcome, PROCESS, STARTED, process_group, saved_cgroup,
};
use crate::runtime::blocking;
use crate::{files, tree};

/// The first argument with which the program has to call [`supervise`].
pub const SUPERVISOR_COMMAND: &str = "supervise-task";

/// After this long a silent supervisor counts as started, so that its task can still be stopped.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const READ_RETRY: Duration = Duration::from_secs(1);

/// The agent's handle on one run of a task.
pub struct Process {
    dir: PathBuf,
    /// `None` if the supervisor had already ended.
    control: Option<Sender>,
}

impl Process {
    pub async fn launch(dir: PathBuf, launch: LaunchSpec) -> io::Result<Self> {
        let cgroup = launch.cgroup.clone();
        let launched = Self::start_supervisor(dir, launch).await;
        // The driver has made the cgroup, and there may be no supervisor to remove it.
        if let Some(cgroup) = cgroup.filter(|_| launched.is_err()) {
            blocking(move || cgroup.destroy()).await;
        }
        launched
    }

    async fn start_supervisor(dir: PathBuf, launch: LaunchSpec) -> io::Result<Self> {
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
            if let Some(spec) = &launch.container {
                std::fs::write(prepared.join(CONTAINER), serde_json::to_vec(&spec.container)?)?;
            }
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
        let stdout = supervisor.stdout.take();
        tokio::spawn(async move { supervisor.wait().await });

        let mut output = Vec::new();
        if let Some(stdout) = stdout {
            let mut stdout = BufReader::new(stdout);
            let listen =
                tokio::time::timeout(START_TIMEOUT, stdout.read_until(STARTED, &mut output));
            if matches!(listen.await, Ok(Ok(_))) && output.last() != Some(&STARTED) {
                match process.ended().await {
                    Outcome::NotStarted(reason) => return Err(io::Error::other(reason)),
                    Outcome::Lost => return Err(io::Error::other("the supervisor did not start")),
                    Outcome::Exited(_) => {}
                }
            }
        }
        Ok(process)
    }

    /// Attaches to the run in `dir`, whether it is running, has ended or was lost.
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
        blocking(move || {
            container::remove(&dir);
            saved_cgroup(&dir).inspect(Cgroup::destroy);
        })
        .await;
        Outcome::Lost
    }

    /// Retries while the agent is out of files or memory, since that does not mean the record is
    /// missing.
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

#[cfg(not(test))]
fn supervisor_command(dir: &Path) -> Command {
    // Unlike the program's path, this still works after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("drover").arg(SUPERVISOR_COMMAND).arg(dir).current_dir("/");
    command
}

#[cfg(test)]
pub const RUN_DIR_VARIABLE: &str = "DROVER_TEST_RUN_DIR";

/// The test binary has no `main` of ours, so a test stands in for it.
#[cfg(test)]
fn supervisor_command(dir: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args(["--exact", "process::tests::supervisor_main"]).env(RUN_DIR_VARIABLE, dir);
    command
}

/// Reads a signal's name in any case, with or without `SIG`.
pub fn parse_signal(name: &str) -> Result<Signal, String> {
    let upper = name.to_ascii_uppercase();
    let full = format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper));
    full.parse().map_err(|_| format!("invalid signal {name:?}"))
}
