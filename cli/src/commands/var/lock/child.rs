//! A command in a process group of its own, so that all that it starts can be stopped with it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use tokio::signal::unix::{self, SignalKind, signal};

/// The signals that are passed on to it.
const FORWARDED: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

pub struct Child {
    group: Pid,
    changed: unix::Signal,
    forwarded: Vec<(Signal, unix::Signal)>,
    has_terminal: bool,
}

impl Child {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let listen = |it: Signal| anyhow::Ok((it, signal(SignalKind::from_raw(it as i32))?));
        let forwarded = FORWARDED.into_iter().map(listen).collect::<Result<_>>()?;
        let changed = signal(SignalKind::child())?;
        let process = command.process_group(0).spawn();
        let process = process.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let group = Pid::from_raw(process.id().cast_signed());
        let has_terminal = tcgetpgrp(io::stdin()) == Ok(getpgrp());
        let child = Self { group, changed, forwarded, has_terminal };
        if has_terminal {
            hand_terminal_to(group);
            // It is stopped if it has already tried to read.
            child.send(Signal::SIGCONT);
        }
        Ok(child)
    }

    /// Its exit code, as a shell would give it.
    pub async fn wait(&mut self) -> Result<u8> {
        loop {
            match waitpid(self.group, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))? {
                WaitStatus::Exited(_, code) => return Ok(u8::try_from(code).unwrap_or(u8::MAX)),
                WaitStatus::Signaled(_, signal, _) => return Ok(128 + signal as u8),
                // Ctrl-Z would leave the terminal with nobody, and the lock held.
                WaitStatus::Stopped(_, Signal::SIGTSTP) => self.send(Signal::SIGCONT),
                _ => {}
            }
            let heard = self.forwarded.iter_mut().map(|(signal, listener)| {
                Box::pin(async move { listener.recv().await.map(|()| *signal) })
            });
            let signal = tokio::select! {
                _ = self.changed.recv() => None,
                (signal, ..) = futures::future::select_all(heard) => signal,
            };
            signal.into_iter().for_each(|signal| self.send(signal));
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
