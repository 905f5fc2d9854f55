//! An agent's directory, and the processes and mounts that outlive the agent.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// A process can start another just before it is killed, so it takes more than one round.
const MAX_KILL_ROUNDS: usize = 100;

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        // A task may run as another user, who has to reach its directory.
        let open = fs::Permissions::from_mode(0o755);
        let dir = tempfile::Builder::new().prefix("drover-test-").permissions(open).tempdir();
        Self(dir.expect("a temporary directory"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Marks the command, and all that it starts, as belonging here.
    pub fn adopt(&self, command: &mut Command) {
        command.env("TMPDIR", self.path()).current_dir(self.path());
    }

    /// Tasks detach from their agent, but their environment still names this directory.
    pub fn processes_with(&self, variable: &str) -> Vec<u32> {
        let mark = self.path().as_os_str().as_bytes();
        let is_ours = |pid: &u32| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            let has = |part: &[u8]| environment.windows(part.len()).any(|window| window == part);
            has(mark) && has(variable.as_bytes())
        };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(is_ours)
            .collect()
    }

    /// Ends the processes, and takes down the mounts that a stock client makes when it is root.
    pub fn clear(&self) {
        for _ in 0..MAX_KILL_ROUNDS {
            let left = self.processes_with("=");
            if left.is_empty() {
                break;
            }
            for pid in left {
                // It may have ended by itself.
                let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
            }
            sleep(Duration::from_millis(20));
        }
        for mount in self.mounts().iter().rev() {
            if !Command::new("umount").arg("-l").arg(mount).status().is_ok_and(|s| s.success()) {
                eprintln!("cannot unmount {}", mount.display());
            }
        }
    }

    fn mounts(&self) -> Vec<PathBuf> {
        let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        let points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(PathBuf::from);
        points.filter(|point| point.starts_with(self.path())).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Whether the process exists and has not ended. One that nobody has reaped has ended.
pub fn is_running(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}
