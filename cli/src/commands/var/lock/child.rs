//! A command in a process group of its own, so that all that it starts can be stopped with it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use nix::errno::Errno;
use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use procfs::process::Process;
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::sleep;

use crate::terminal;

/// The signals that are passed on to it.
const FORWARDED: [Signal; 6] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];
/// No signal tells of a process that leaves the group, as a daemon does.
const POLL: Duration = Duration::from_millis(100);
/// After this many polls, the user is told why the command does not return.
const QUIET_POLLS: u32 = 20;

pub struct Child {
    group: Pid,
    changed: unix::Signal,
    forwarded: Vec<(Signal, unix::Signal)>,
    has_terminal: bool,
    /// That of the first process, once it has ended.
    code: Option<u8>,
    polls: u32,
}

impl Child {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let listen = |it: Signal| anyhow::Ok((it, signal(SignalKind::from_raw(it as i32))?));
        // The command inherits an ignored signal, as `nohup` intends, only if nothing listens for it.
        let ignored = Process::myself().and_then(|it| it.status()).map_or(0, |it| it.sigign);
        let heeded = FORWARDED.into_iter().filter(|it| ignored & (1 << (*it as u32 - 1)) == 0);
        let forwarded = heeded.map(listen).collect::<Result<_>>()?;
        // Ctrl-Z must not stop the renewals while the command runs on. The handler outlives this.
        drop(listen(Signal::SIGTSTP)?);
        // So that what the first process leaves behind can be waited for.
        set_child_subreaper(true)?;
        let changed = signal(SignalKind::child())?;
        let process = command.process_group(0).spawn();
        let process = process.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let group = Pid::from_raw(process.id().cast_signed());
        let has_terminal = tcgetpgrp(io::stdin()) == Ok(getpgrp());
        let child = Self { group, changed, forwarded, has_terminal, code: None, polls: 0 };
        if has_terminal {
            hand_terminal_to(group);
            // It is stopped if it has already tried to read.
            child.send(Signal::SIGCONT);
        }
        Ok(child)
    }

    /// Waits for all of the group, since a shell dies at a signal sooner than what it has started.
    /// Gives the first process's exit code, as a shell would.
    pub async fn wait(&mut self) -> Result<u8> {
        loop {
            self.reap()?;
            if let Some(code) = self.code.filter(|_| killpg(self.group, None) == Err(Errno::ESRCH))
            {
                return Ok(code);
            }
            let mut heard =
                FuturesUnordered::from_iter(self.forwarded.iter_mut().map(
                    |(signal, listener)| async move { listener.recv().await.map(|()| *signal) },
                ));
            let signal = tokio::select! {
                _ = self.changed.recv() => None,
                Some(signal) = heard.next() => signal,
                () = sleep(POLL), if self.code.is_some() => {
                    self.polls = self.polls.saturating_add(1);
                    if self.polls == QUIET_POLLS {
                        terminal::warn(format_args!(
                            "Waiting for what the command has left in process group {}",
                            self.group
                        ));
                    }
                    None
                }
            };
            drop(heard);
            signal.into_iter().for_each(|signal| self.send(signal));
        }
    }

    fn reap(&mut self) -> Result<()> {
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)) {
                Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD) => return Ok(()),
                Ok(WaitStatus::Exited(pid, code)) if pid == self.group => {
                    self.code = Some(u8::try_from(code).unwrap_or(u8::MAX));
                }
                Ok(WaitStatus::Signaled(pid, signal, _)) if pid == self.group => {
                    self.code = Some(128 + signal as u8);
                }
                // Ctrl-Z would leave the terminal with nobody, and the lock held.
                Ok(WaitStatus::Stopped(_, Signal::SIGTSTP)) => self.send(Signal::SIGCONT),
                Ok(_) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn terminate(&self) {
        self.send(Signal::SIGTERM);
    }

    pub fn kill(&self) {
        self.send(Signal::SIGKILL);
    }

    fn send(&self, signal: Signal) {
        // All of the group may have ended.
        let _ = killpg(self.group, signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.has_terminal {
            hand_terminal_to(getpgrp());
        }
    }
}

/// If that fails, the terminal has gone.
fn hand_terminal_to(group: Pid) {
    // Otherwise this signal stops a process that takes the terminal back.
    let _ = SigSet::from(Signal::SIGTTOU).thread_block();
    let _ = tcsetpgrp(io::stdin(), group);
}
