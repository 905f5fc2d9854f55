//! The process that stands between the agent and a task.

use std::ffi::{CString, OsString};
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{self, Pid, User};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::logs::{LogWriter, Stream};
use super::{Exit, LAUNCH, Launch, OUTCOME, Outcome, PROCESS, ProcessId, STARTED};
use crate::store;

/// How long output is still read after the task's end, from a child that left its process group.
const LAST_OUTPUT: Duration = Duration::from_secs(2);
const READ_BUFFER: usize = 32 << 10;

/// Runs one task to its end. The last of `args` is the directory that the agent prepared.
pub fn supervise(args: Vec<OsString>) -> ExitCode {
    let Some(dir) = args.last().map(Path::new).filter(|dir| dir.join(LAUNCH).is_file()) else {
        eprintln!("This command is for the agent's own use.");
        return ExitCode::FAILURE;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let ran = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(dir)));
    let outcome = ran.unwrap_or_else(|error| Outcome::NotStarted(format!("{error:#}")));
    store::save(&dir.join(OUTCOME), &outcome).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// An error means that the task never ran.
async fn run(dir: &Path) -> anyhow::Result<Outcome> {
    // What is meant for the agent or its terminal must not end its tasks. Catching these, unlike
    // ignoring them, also gives the task their default actions.
    unistd::setsid()?;
    for caught in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM] {
        drop(signal(SignalKind::from_raw(caught as i32))?);
    }
    let mut child_changed = signal(SignalKind::child())?;
    let mut control = Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let launch: Launch = store::load(&dir.join(LAUNCH))?;
    // The environment may hold secrets.
    std::fs::remove_file(dir.join(LAUNCH))?;

    let mut copiers = JoinSet::new();
    let mut child = spawn(launch, &mut copiers)?;
    let pid = Pid::from_raw(child.id().cast_signed());
    // The task is running, so it is looked after even if the disk is full or the agent is gone.
    let _ = store::save(&dir.join(PROCESS), &ProcessId::of(pid.as_raw()));
    let _ = io::stdout().write_all(&[STARTED]).and_then(|()| io::stdout().flush());

    // The child is not reaped until the last signal is sent, so its ID cannot have been reused.
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    while waitid(Id::Pid(pid), peek) == Ok(WaitStatus::StillAlive) {
        tokio::select! {
            _ = child_changed.recv() => {}
            Ok(number) = control.read_u8() => {
                // It fails only for a task that has just ended.
                let _ = Signal::try_from(i32::from(number)).and_then(|signal| kill(pid, signal));
            }
        }
    }
    // Whatever the task leaves behind goes with it.
    let _ = killpg(pid, Signal::SIGKILL);
    let Ok(status) = child.wait() else { return Ok(Outcome::Lost) };
    let _ = tokio::time::timeout(LAST_OUTPUT, copiers.join_all()).await;
    let signal = status.signal().unwrap_or(0);
    Ok(Outcome::Exited(Exit { code: status.code().unwrap_or(128 + signal), signal }))
}

fn spawn(launch: Launch, copiers: &mut JoinSet<()>) -> anyhow::Result<Child> {
    let user = launch.user.as_deref().map(|name| {
        User::from_name(name)?.with_context(|| format!("there is no user {name:?} on this node"))
    });
    let user = user.transpose()?;
    let mut output = |stream| {
        if launch.logs.disabled {
            return Ok(Stdio::null());
        }
        let pipe = log_pipe(&launch, stream, user.as_ref(), copiers);
        pipe.map(Stdio::from).context("cannot open the task's log")
    };
    let mut command = Command::new(&launch.program);
    command.stdin(Stdio::null()).stdout(output(Stream::Stdout)?).stderr(output(Stream::Stderr)?);
    command.args(&launch.args).env_clear().envs(&launch.env).process_group(0);
    command.current_dir(&launch.work_dir);
    if let Some(user) = user.filter(|user| user.uid != unistd::geteuid()) {
        anyhow::ensure!(unistd::geteuid().is_root(), "only root can run a task as {:?}", user.name);
        run_as(&mut command, &user)?;
    }
    command.spawn().with_context(|| format!("failed to launch command {:?}", launch.program))
}

/// `Command::uid` would leave the user without their supplementary groups.
#[expect(unsafe_code)]
fn run_as(command: &mut Command, user: &User) -> anyhow::Result<()> {
    let (uid, gid) = (user.uid, user.gid);
    let groups = unistd::getgrouplist(&CString::new(user.name.as_str())?, gid)?;
    let change = move || {
        unistd::setgroups(&groups)?;
        unistd::setgid(gid)?;
        Ok(unistd::setuid(uid)?)
    };
    // SAFETY: between fork and exec it makes three system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(change) };
    Ok(())
}

fn log_pipe(
    launch: &Launch,
    stream: Stream,
    user: Option<&User>,
    copiers: &mut JoinSet<()>,
) -> io::Result<PipeWriter> {
    let mut log = LogWriter::open(&launch.alloc_dir, &launch.task, stream, launch.logs)?;
    let (reader, writer) = io::pipe()?;
    if unistd::geteuid().is_root() {
        // Or the task could not open /dev/stdout.
        std::os::unix::fs::fchown(&writer, user.map(|user| user.uid.as_raw()), None)?;
    }
    let mut reader = Receiver::from_owned_fd(reader.into())?;
    copiers.spawn(async move {
        let mut output = Vec::with_capacity(READ_BUFFER);
        while let Ok(1..) = reader.read_buf(&mut output).await {
            // On a full disk the task loses output, which is better than blocking or ending it.
            let _ = log.write(&output);
            output.clear();
        }
    });
    Ok(writer)
}
