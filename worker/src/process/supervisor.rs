//! The supervisor: the process that is a task's parent.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{self, Pid, User};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::cgroup::Cgroup;
use super::container;
use super::launch::LaunchSpec;
use super::logs::{LogWriter, Stream};
use super::run_dir::{
    Exit, LAUNCH, OUTCOME, Outcome, PROCESS, ProcessIdentity, STARTED, saved_cgroup,
};
use crate::alloc_dir::AllocDir;
use crate::{files, host};

/// How long output is still read after the task's end, from a process that was handed its pipes.
const LAST_OUTPUT: Duration = Duration::from_secs(2);
/// How long the task's orphans may take to die. One that is stuck in the kernel never does.
const LAST_ORPHAN: Duration = Duration::from_secs(5);
/// A task that ends within this time of our `SIGTERM` may have ended because of a shutdown. systemd
/// waits 90 s before it kills.
const SHUTDOWN_WINDOW: Duration = Duration::from_secs(120);
/// A shutdown signals processes one by one, so the task can end before our signal arrives.
const SIGTERM_LAG: Duration = Duration::from_millis(20);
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
    container::remove(dir);
    saved_cgroup(dir).inspect(Cgroup::destroy);
    loop {
        match files::save(&dir.join(OUTCOME), &outcome) {
            Ok(()) => return ExitCode::SUCCESS,
            // Reserved room does not help where a file system copies on write. Without this record
            // the task would run again.
            Err(error) if files::is_disk_full(&error) => std::thread::sleep(files::WRITE_RETRY),
            Err(_) => return ExitCode::FAILURE,
        }
    }
}

/// An error means that the task never ran.
async fn run(dir: &Path) -> anyhow::Result<Outcome> {
    // What is meant for the agent or its terminal must not end its tasks. Catching these, unlike
    // ignoring them, also gives the task their default actions.
    unistd::setsid()?;
    for caught in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
        drop(signal(SignalKind::from_raw(caught as i32))?);
    }
    let (mut sigterm, mut last_sigterm) = (signal(SignalKind::terminate())?, None);
    // A daemon that the task starts becomes our child, and so stays within reach.
    nix::sys::prctl::set_child_subreaper(true)?;
    let mut child_changed = signal(SignalKind::child())?;
    let mut control = Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let launch: LaunchSpec = files::load(&dir.join(LAUNCH))?;
    // The environment may hold secrets.
    std::fs::remove_file(dir.join(LAUNCH))?;

    let mut copiers = JoinSet::new();
    let (cgroup, (pid, child)) = (launch.cgroup.clone(), spawn(dir, launch, &mut copiers)?);
    // The task is running, so it is looked after even if the disk is full or the agent is gone.
    let _ = files::save(&dir.join(PROCESS), &ProcessIdentity::of(pid.as_raw()));
    let _ = io::stdout().write_all(&[STARTED]).and_then(|()| io::stdout().flush());

    // The child is not reaped until the last signal is sent, so its ID cannot have been reused.
    while reap_others(pid) {
        tokio::select! {
            _ = child_changed.recv() => {}
            _ = sigterm.recv() => last_sigterm = Some(Instant::now()),
            Ok(number) = control.read_u8() => {
                // It fails only for a task that has just ended.
                let _ = Signal::try_from(i32::from(number)).and_then(|signal| kill(pid, signal));
            }
        }
    }
    // Whatever the task leaves behind goes with it.
    let _ = killpg(pid, Signal::SIGKILL);
    let Some(status) = reap(pid, child) else { return Ok(Outcome::Lost) };
    let kill_orphans = async {
        while reap_others(pid) {
            for orphan in children() {
                // It fails only for one that has just ended.
                let _ = kill(orphan, Signal::SIGKILL);
            }
            child_changed.recv().await;
        }
    };
    let _ = tokio::time::timeout(LAST_ORPHAN, kill_orphans).await;
    let _ = tokio::time::timeout(LAST_OUTPUT, copiers.join_all()).await;
    let out_of_memory = !status.success() && cgroup.is_some_and(|it| it.ran_out_of_memory());
    let after_sigterm = last_sigterm.is_some_and(|at| at.elapsed() < SHUTDOWN_WINDOW)
        || tokio::time::timeout(SIGTERM_LAG, sigterm.recv()).await.is_ok();
    Ok(Outcome::Exited(Exit { out_of_memory, after_sigterm, ..status.into() }))
}

/// Reaps each child that has ended, except `task`. False once that has ended, or no child is left.
fn reap_others(task: Pid) -> bool {
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    loop {
        match waitid(Id::All, peek).map(|status| status.pid()) {
            Ok(None) => return true,
            Ok(Some(ended)) if ended != task => _ = waitpid(ended, None),
            // A real-time signal has ended some child, and the library cannot say which.
            Err(Errno::EINVAL) => {
                for other in children().filter(|child| *child != task) {
                    let _ = waitpid(other, Some(WaitPidFlag::WNOHANG));
                }
                return waitid(Id::Pid(task), peek).is_ok_and(|status| status.pid().is_none());
            }
            _ => return false,
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let (own, all) = (unistd::getpid().as_raw(), host::processes().into_iter().flatten());
    all.filter(move |process| process.ppid == own).map(|process| Pid::from_raw(process.pid))
}

/// A container's first process is started by its runtime, so there is no `Child` for it.
fn spawn(
    dir: &Path,
    launch: LaunchSpec,
    copiers: &mut JoinSet<()>,
) -> anyhow::Result<(Pid, Option<Child>)> {
    let user = launch.user()?;
    let mut output = |stream| match launch.log(stream)? {
        Some(log) => log_pipe(log, user.as_ref(), copiers).map(Stdio::from),
        None => Ok(Stdio::null()),
    };
    let [stdout, stderr] = [output(Stream::Stdout)?, output(Stream::Stderr)?];
    if let Some(spec) = &launch.container {
        let alloc_dir = AllocDir::at(launch.alloc_dir.clone());
        return Ok((spec.start(dir, &alloc_dir, [stdout, stderr])?, None));
    }
    let child = launch.command(false)?.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn();
    let child = child.with_context(|| launch.failure())?;
    Ok((Pid::from_raw(child.id().cast_signed()), Some(child)))
}

fn reap(pid: Pid, child: Option<Child>) -> Option<ExitStatus> {
    if let Some(mut child) = child {
        return child.wait().ok();
    }
    match waitpid(pid, None).ok()? {
        WaitStatus::Exited(_, code) => Some(ExitStatus::from_raw(code << 8)),
        WaitStatus::Signaled(_, signal, _) => Some(ExitStatus::from_raw(signal as i32)),
        _ => None,
    }
}

fn log_pipe(
    mut log: LogWriter,
    user: Option<&User>,
    copiers: &mut JoinSet<()>,
) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    if unistd::geteuid().is_root() {
        // Without this, the task's user could not open /dev/stdout.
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
