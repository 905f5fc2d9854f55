//! A command that runs beside a task as the agent's own child, for `alloc exec` or a change script.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;

use anyhow::Context;
use nix::fcntl::OFlag;
use nix::pty::{Winsize, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

use super::launch::LaunchSpec;
use super::run_dir::Exit;

/// Dropping it kills the command's process group.
pub struct ExecProcess(Child);

pub struct Pipes {
    pub stdin: Sender,
    pub stdout: Receiver,
    /// `None` on a terminal, which has a single output.
    pub stderr: Option<Receiver>,
    pub terminal: Option<Terminal>,
}

pub struct Terminal(OwnedFd);

impl ExecProcess {
    /// Its input is empty and its output goes nowhere.
    pub fn silent(launch: &LaunchSpec) -> anyhow::Result<Self> {
        Self::spawn(launch, false, [Stdio::null(), Stdio::null(), Stdio::null()])
    }

    pub fn piped(launch: &LaunchSpec) -> anyhow::Result<(Self, Pipes)> {
        let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let pipes = Pipes {
            stdin: Sender::from_owned_fd(input.1.into())?,
            stdout: Receiver::from_owned_fd(output.0.into())?,
            stderr: Some(Receiver::from_owned_fd(errors.0.into())?),
            terminal: None,
        };
        Ok((Self::spawn(launch, false, [input.0.into(), output.1.into(), errors.1.into()])?, pipes))
    }

    pub fn on_terminal(launch: &LaunchSpec) -> anyhow::Result<(Self, Pipes)> {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
        let ours = posix_openpt(flags).context("cannot open a terminal")?;
        grantpt(&ours)?;
        unlockpt(&ours)?;
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
        let theirs = options.open(ptsname_r(&ours)?)?;
        if let Some(user) = launch.user()? {
            std::os::unix::fs::fchown(&theirs, Some(user.uid.as_raw()), None)?;
        }
        let ours = OwnedFd::from(ours);
        let pipes = Pipes {
            stdin: Sender::from_owned_fd_unchecked(ours.try_clone()?)?,
            stdout: Receiver::from_owned_fd_unchecked(ours.try_clone()?)?,
            stderr: None,
            terminal: Some(Terminal(ours)),
        };
        let streams = [theirs.try_clone()?, theirs.try_clone()?, theirs].map(Stdio::from);
        Ok((Self::spawn(launch, true, streams)?, pipes))
    }

    fn spawn(launch: &LaunchSpec, on_terminal: bool, streams: [Stdio; 3]) -> anyhow::Result<Self> {
        let [stdin, stdout, stderr] = streams;
        let mut command = Command::from(launch.command(on_terminal)?);
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
        child.map(Self).with_context(|| launch.failure())
    }

    pub async fn ended(&mut self) -> io::Result<Exit> {
        self.0.wait().await.map(Exit::from)
    }
}

impl Drop for ExecProcess {
    fn drop(&mut self) {
        // A child has an ID only until it is reaped, so this one cannot have been reused.
        if let Some(id) = self.0.id() {
            // It fails only if the whole group has ended.
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

impl Terminal {
    #[expect(unsafe_code)]
    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptor is open, and this request only reads the struct that it is given.
        unsafe { nix::libc::ioctl(self.0.as_raw_fd(), nix::libc::TIOCSWINSZ, &raw const size) };
    }
}
