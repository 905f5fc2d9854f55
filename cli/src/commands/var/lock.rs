//! `drover var lock`

mod child;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use drover_model::{Lock, Span, Variable};
use serde_json::json;
use tokio::runtime;
use tokio::sync::mpsc;
use tokio::time::{sleep_until, timeout};
use ureq::http::StatusCode;

use self::child::Child;
use super::{PutArgs, trimmed};
use crate::api::{Api, Request, has_status, is_transient, may_have_taken_effect};
use crate::exit::Exit;
use crate::flags::Toggle;
use crate::table::is_verbose;
use crate::terminal;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const ACQUIRE_RETRIES: u32 = 5;
/// The longest that a command has between SIGTERM and SIGKILL.
const MAX_GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "It ends with the command's exit code. If the lock is lost, it stops the \
                        command and exits with 1.")]
pub struct Locked {
    /// How long the lock lasts unless it is renewed, from 10s to 24h
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    ttl: Span,
    /// How long nobody can take it once it has lapsed
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    delay: Span,
    /// If another holds it, run nothing and exit with 0
    #[arg(long)]
    early_return: bool,
    /// How long to wait between tries while another holds it
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    backoff: Span,
    /// How often in a row to repeat a call that gets no answer [default: 5 for taking the lock, and
    /// until it lapses for renewing it]
    #[arg(long, value_name = "N")]
    max_retry: Option<u32>,
    /// With =false, run the command itself, and not through $SHELL
    #[arg(long, toggle())]
    shell: Option<bool>,
    /// The variable as PATH, as @FILE or as both, and then the command
    #[arg(required = true, trailing_var_arg = true, value_name = "VARIABLE COMMAND")]
    args: Vec<String>,
}

/// A lock that has been taken.
#[derive(Clone)]
struct Lease {
    api: Api,
    path: String,
    lock: Lock,
}

impl Locked {
    pub fn run(self, api: &Api) -> Result<()> {
        let (variable, words) = split(&self.args)?;
        let command = self.command(words)?;
        let path = variable.path.as_deref().context("give a path first, or set one in the file")?;
        let api = api.or_namespace(variable.namespace.as_deref().unwrap_or(api.namespace()));
        let asked = Lock { ttl: self.ttl, delay: self.delay, ..Lock::default() };
        let lock = Lock::granted(asked, asked.id).map_err(anyhow::Error::msg)?;
        ensure!(self.backoff > Span::ZERO, "-backoff must be above zero");

        let mut lease = Lease { api, path: trimmed(path).to_owned(), lock };
        let Some(since) = self.acquire(&mut lease, &variable)? else { return Ok(()) };
        if is_verbose() {
            terminal::warn(format_args!("Holding the lock on {path:?}"));
        }
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(self.supervise(command, &lease, since));
        // After a loss too, since a renewal whose answer never came may have been made.
        let released = lease.release();
        let code = outcome?;
        match released {
            Ok(true) => {}
            Ok(false) => {
                bail!(
                    "the lock on {path:?} was lost while the command ran, which ended with {code}"
                )
            }
            Err(error) => terminal::warnings(&format!("the lock is left to lapse: {error}")),
        }
        if code == 0 { Ok(()) } else { Err(Exit(code).into()) }
    }

    fn command(&self, words: &[String]) -> Result<Command> {
        let (program, arguments) = words.split_first().context("give a command to run")?;
        ensure!(!program.starts_with('-'), "{program} must come before the variable's path");
        let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty());
        let mut command;
        if self.shell == Some(false) {
            command = Command::new(program);
            command.args(arguments);
        } else {
            command = Command::new(shell.unwrap_or_else(|| "/bin/sh".into()));
            command.args(["-c", &words.join(" ")]);
        }
        Ok(command)
    }

    /// When the request that took it was sent. `None` if another holds it, with `-early-return`.
    fn acquire(&self, lease: &mut Lease, variable: &PutArgs) -> Result<Option<Instant>> {
        let order = json!({ "Lock": lease.lock, "Items": variable.items });
        let (mut failures, mut is_waiting, mut may_be_ours) = (0, false, false);
        loop {
            let sent = Instant::now();
            match lease.request("lock-acquire").put(Some(&order)) {
                Ok(reply) => {
                    let granted = reply.decode::<Variable>()?.meta.lock;
                    lease.lock = granted.context("the answer has no lock")?;
                    return Ok(Some(sent));
                }
                Err(error) if has_status(&error, StatusCode::CONFLICT) => {
                    // Exit code 0 would say that another does the work.
                    ensure!(
                        !(self.early_return && may_be_ours),
                        "{:?} is locked, perhaps by a try of this command that got no answer; \
                         nothing is run",
                        lease.path
                    );
                    if !std::mem::replace(&mut is_waiting, true) {
                        let next = if self.early_return { "nothing is run" } else { "waiting" };
                        terminal::warn(format_args!("{:?} is locked; {next}", lease.path));
                    }
                    if self.early_return {
                        return Ok(None);
                    }
                    failures = 0;
                    thread::sleep(self.backoff.to_std());
                }
                // If it took the lock after all, that lapses like any other.
                Err(error)
                    if is_transient(&error)
                        && failures < self.max_retry.unwrap_or(ACQUIRE_RETRIES) =>
                {
                    failures += 1;
                    may_be_ours |= may_have_taken_effect(&error);
                    thread::sleep(RETRY_PAUSE);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Runs the command until it ends, with this exit code, or until the lock is lost.
    async fn supervise(&self, command: Command, lease: &Lease, since: Instant) -> Result<u8> {
        let (mut child, ttl) = (Child::spawn(command)?, lease.lock.ttl.to_std());
        let (report, mut renewals) = mpsc::unbounded_channel();
        let (renewer, max_retry) = (lease.clone(), self.max_retry.unwrap_or(u32::MAX));
        thread::spawn(move || renewer.renew(max_retry, &report));
        // It is counted from each request, so it never comes later than the leader's own count.
        let mut lapses = since + ttl;
        let cause = loop {
            tokio::select! {
                code = child.wait() => return code,
                () = sleep_until(lapses.into()) => break anyhow!("it was not renewed in time"),
                Some(renewal) = renewals.recv() => match renewal {
                    Ok(sent) => lapses = sent + ttl,
                    Err(error) => break error,
                },
            }
        };
        child.terminate();
        let _ = timeout(MAX_GRACE.min(lease.lock.delay.to_std() / 2), child.wait()).await;
        child.kill();
        bail!("the lock on {:?} was lost, so the command was stopped: {cause:#}", lease.path)
    }
}

impl Lease {
    fn request(&self, operation: &str) -> Request<'_> {
        let request = self.api.at(&["var", &self.path]).switch(operation, true);
        request.within(self.lock.ttl.to_std().min(Duration::from_mins(1)) / 3)
    }

    fn send(&self, request: Request) -> Result<()> {
        request.put(Some(&json!({ "Lock": self.lock }))).map(drop)
    }

    /// Returns false if the lock is known to have been lost before.
    fn release(&self) -> Result<bool> {
        let request = self.request("lock-release");
        let (outcome, may_be_done) = match self.send(request.clone()) {
            // A conflict may now come from a try whose answer was lost.
            Err(error) if is_transient(&error) => (self.send(request.idempotent()), true),
            outcome => (outcome, false),
        };
        match outcome {
            Err(error) if has_status(&error, StatusCode::CONFLICT) => Ok(may_be_done),
            outcome => outcome.map(|()| true),
        }
    }

    /// Reports when each successful renewal was sent, and at last why there are no more.
    fn renew(&self, max_retry: u32, report: &mpsc::UnboundedSender<Result<Instant>>) {
        let mut failures = 0;
        while !report.is_closed() {
            thread::sleep(if failures == 0 { self.lock.ttl.to_std() / 3 } else { RETRY_PAUSE });
            let sent = Instant::now();
            match self.send(self.request("lock-renew").idempotent()) {
                Err(error) if is_transient(&error) && failures < max_retry => failures += 1,
                outcome => {
                    failures = 0;
                    let _ = report.send(outcome.map(|()| sent));
                }
            }
        }
    }
}

/// The variable that the first arguments describe, and the words of the command.
fn split(mut args: &[String]) -> Result<(PutArgs, &[String])> {
    let path = args.first().filter(|path| !path.starts_with('@')).cloned();
    let mut variable = PutArgs { path, ..PutArgs::default() };
    args = &args[usize::from(variable.path.is_some())..];
    if let Some(file) = args.first().and_then(|arg| arg.strip_prefix('@')) {
        variable.add_file(Path::new(file))?;
        args = &args[1..];
    }
    Ok((variable, args.strip_prefix(&["--".to_owned()]).unwrap_or(args)))
}
