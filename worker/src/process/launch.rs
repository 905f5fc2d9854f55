//! What to run, as whom and within which limits.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use drover_model::LogConfig;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;
use nix::unistd::{self, Pid, User};
use serde::{Deserialize, Serialize};

use super::cgroup::Cgroup;
use super::container::ContainerSpec;
use super::logs::{LogWriter, Stream};
use crate::files;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchSpec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub work_dir: PathBuf,
    pub user: Option<String>,
    pub cgroup: Option<Cgroup>,
    pub oom_score_adj: u16,
    pub task: String,
    pub alloc_dir: PathBuf,
    pub logs: LogConfig,
    /// The file of a network namespace to run in.
    pub network: Option<PathBuf>,
    /// If there is one, it says what to run, in place of the fields up to `user`.
    pub container: Option<ContainerSpec>,
}

impl LaunchSpec {
    pub fn user(&self) -> anyhow::Result<Option<User>> {
        let Some(name) = &self.user else { return Ok(None) };
        let user = User::from_name(name)?;
        user.map(Some).with_context(|| format!("there is no user {name:?} on this node"))
    }

    /// The process leads a group of its own. With `on_terminal`, its input must be a terminal, and
    /// becomes its controlling one.
    #[expect(unsafe_code)]
    pub fn command(&self, on_terminal: bool) -> anyhow::Result<Command> {
        // `Command::uid` would leave the user without their supplementary groups.
        let mut credentials = None;
        if let Some(user) = self.user()?.filter(|user| user.uid != unistd::geteuid()) {
            anyhow::ensure!(
                unistd::geteuid().is_root(),
                "only root can run a task as {:?}",
                user.name
            );
            let groups = unistd::getgrouplist(&CString::new(user.name)?, user.gid)?;
            credentials = Some((user.uid, user.gid, groups));
        }
        let join_files = self.cgroup.as_ref().map(Cgroup::join_files).transpose();
        let join_files = join_files.context("cannot enter the task's cgroup")?.unwrap_or_default();
        let network = self.network.as_ref().map(File::open).transpose();
        let network = network.context("cannot enter the group's network")?;
        let oom_score_adj = self.oom_score_adj.to_string();
        let set_up_child = move || {
            join_files.iter().try_for_each(|mut file| file.write_all(b"0"))?;
            if let Some(network) = &network {
                // SAFETY: the descriptor is open, and the call touches no memory.
                Errno::result(unsafe { libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) })?;
            }
            // Even at zero, or the task would inherit the agent's protection. Going below the
            // agent's own score takes a privilege that it may lack.
            let _ = open(c"/proc/self/oom_score_adj", OFlag::O_WRONLY, Mode::empty())
                .and_then(|file| unistd::write(file, oom_score_adj.as_bytes()));
            if on_terminal {
                unistd::setsid()?;
                // A session's leader takes the first terminal that it opens.
                open(c"/proc/self/fd/0", OFlag::O_RDWR, Mode::empty())?;
            } else {
                unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
            }
            if let Some((uid, gid, groups)) = &credentials {
                unistd::setgroups(groups)?;
                unistd::setgid(*gid)?;
                unistd::setuid(*uid)?;
            }
            Ok(())
        };
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.work_dir);
        // SAFETY: between fork and exec it only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(set_up_child) };
        Ok(command)
    }

    /// `None` if logs are disabled.
    pub(super) fn log(&self, stream: Stream) -> io::Result<Option<LogWriter>> {
        let open = || LogWriter::open(&self.alloc_dir, &self.task, stream, self.logs);
        let opened = (!self.logs.disabled).then(open).transpose();
        opened.map_err(|error| files::context("cannot open the task's log", error))
    }

    pub fn failure(&self) -> String {
        format!("failed to launch command {:?}", self.program)
    }
}
