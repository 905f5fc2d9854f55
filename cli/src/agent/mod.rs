//! `drover agent`: the life of the process around a server, a worker or both.

mod expiry;
mod flags;
mod logs;
mod parts;
mod reload;
mod renewal;
mod signals;
mod systemd;

use std::fmt::Display;
use std::os::unix::process::CommandExt;
use std::pin::pin;
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::{Context, Result};
use drover_config::{AgentConfig, Loaded};
use drover_server::{Departure, MustRestart};
use drover_worker::Tasks;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;
use tracing::{Level, error, info, warn};

pub use self::flags::Flags;
use self::logs::Logs;
use self::parts::Parts;
use self::signals::{Signals, Stop};
use crate::api::Saved;
use crate::table::Table;
use crate::{VERSION, terminal};

/// Tasks inherit the limit, and some close every possible file as they start. The hard limit can be
/// a billion.
const WANTED_OPEN_FILES: u64 = 524_288;

pub fn run(flags: &Flags) -> Result<ExitCode> {
    let signals = signals::listen().context("cannot listen for signals")?;
    let scratch = flags.dev.then(|| TempDir::with_prefix("drover-")).transpose();
    let scratch = scratch.context("cannot make a temporary data directory; check TMPDIR")?;
    let scratch_path = scratch.as_ref().map(|dir| dir.path().to_owned());
    let load = || flags.load(scratch_path.clone());

    let Loaded { mut config, warnings } = load()?;
    // Loading only warns of a template that fails on this machine.
    drover_discovery::expand_templates(&mut config)?;
    // An unused one goes now, so that not even a crash leaves it behind.
    let _scratch = scratch.filter(|_| config.data_dir == scratch_path);
    let logs = Logs::start(config.log_level, config.log_json)?;
    warnings.iter().for_each(|warning| warn!("{warning}"));
    raise_open_file_limit();
    let tasks = if flags.dev { Tasks::Stop } else { Tasks::Keep };
    let reload = |parts: &Parts| reload::apply(&config, load(), &logs, parts);
    let outcome = actix_rt::System::new().block_on(async {
        renewal::require_certificate(&config)?;
        let parts = Parts::start(&renewal::with_peers(config.clone()), tasks).await?;
        announce(&config, &parts, &logs, flags.dev);
        serve(parts, &config, signals, reload).await
    });
    if outcome.as_ref().is_err_and(|error| error.is::<MustRestart>()) {
        warn!("{MustRestart}");
        return Err(restart()).context("cannot start again");
    }
    match outcome {
        // Whatever collects the log should find the last word there, in the same format.
        Err(cause) if logs.collected && tracing::enabled!(Level::ERROR) => {
            error!("{cause:#}");
            Ok(ExitCode::FAILURE)
        }
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

async fn serve(
    parts: Parts,
    config: &AgentConfig,
    mut signals: Signals,
    reload: impl Fn(&Parts) -> Result<Vec<&'static str>>,
) -> Result<()> {
    let mut renewals = renewal::start(config, parts.own_authority())?;
    systemd::ready();
    let stop = {
        let mut watchdog = pin!(systemd::feed_watchdog(async || parts.alive().await));
        let mut failed = pin!(parts.failed());
        loop {
            tokio::select! {
                // It starts afresh after a reload, which may bring other certificates.
                never = expiry::watch(&parts) => match never {},
                stop = &mut signals.stop => break stop.context("cannot hear signals any more"),
                error = &mut failed => break Err(error),
                never = &mut watchdog => match never {},
                Some(request) = renewals.recv() => drop(request.send(parts.reload_certificates())),
                Some(()) = signals.reload.recv() => {
                    systemd::reloading();
                    // The outcome is in the log.
                    let _ = reload(&parts);
                    systemd::ready();
                }
                request = parts.reload_request() => drop(request.send(reload(&parts))),
            }
        }
    };
    // Told of a stop, systemd would kill a process that goes on.
    if !stop.as_ref().is_err_and(|error| error.is::<MustRestart>()) {
        systemd::stopping();
    }
    let leave = match stop {
        Ok(Stop::Interrupt) => config.leave_on_interrupt,
        Ok(Stop::Terminate) => config.leave_on_terminate,
        Err(_) => false,
    };
    if stop.is_ok() {
        info!(leave, "stopping; a second signal exits at once");
    }
    parts.shutdown(if leave { Departure::Leave } else { Departure::Stay }).await;
    stop.map(|_| info!("stopped"))
}

/// Replaces this process with a new run of the same program. It returns only if it fails.
fn restart() -> io::Error {
    // The program's path is no use once an upgrade has replaced the file, but it keeps its name.
    let program = env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(program.unwrap_or_else(|| "/proc/self/exe".into()));
    let mut args = env::args_os();
    command.arg0(args.next().unwrap_or_default()).args(args).exec()
}

/// Each connected node takes a file, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(soft, hard)| {
        setrlimit(Resource::RLIMIT_NOFILE, WANTED_OPEN_FILES.clamp(soft, hard), hard)
    });
    if let Err(error) = raised {
        warn!(%error, "cannot raise the limit on open files");
    }
}

/// Says where the agent listens: in the log for a program, in a banner for a person.
fn announce(config: &AgentConfig, parts: &Parts, logs: &Logs, is_dev: bool) {
    let (http, rpc) = parts.addresses().unzip();
    let node = parts.node_id();
    if logs.collected {
        use tracing::field::display;
        let (http, rpc, node_id) = (http.map(display), rpc.map(display), node.map(display));
        return info!(http, rpc, node_id, "{VERSION} started");
    }
    let mut banner =
        Table::fields([("Region", &config.region), ("Datacenter", &config.datacenter)]);
    let mut add = |name: &str, value: &dyn Display| banner.row([&name, value]);
    config.data_dir.iter().for_each(|dir| add("Data", &dir.display()));
    let scheme = if config.tls.http { "https" } else { "http" };
    http.iter().for_each(|http| add("HTTP", &format!("{scheme}://{http}")));
    rpc.iter().for_each(|rpc| add("RPC", rpc));
    node.iter().for_each(|node| add("Node ID", node));
    if let Some(http) = http.as_ref().filter(|_| is_dev && matches!(Saved::load(), Ok(Some(_)))) {
        add(
            "Note",
            &format!("commands go to the saved cluster, unless NOMAD_ADDR={scheme}://{http}"),
        );
    }
    // The agent runs whether or not anybody reads this.
    let _ = terminal::line(&format!("{VERSION} started")).and_then(|()| banner.print());
}
