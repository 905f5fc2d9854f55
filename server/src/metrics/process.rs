//! The process, under the names that Prometheus's own libraries use.

use std::time::Instant;

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;
use procfs::process::Process;

use super::Series;

/// What the system does not tell is left out.
pub(super) fn all(started: Instant) -> Vec<Series<'static>> {
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok();
    let cpu = usage.map(|it| (it.user_time() + it.system_time()).num_microseconds() as f64 / 1e6);
    let most_files = getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(soft, _)| soft as f64);
    let process = Process::myself().ok();
    let files = process.as_ref().and_then(|it| it.fd_count().ok()).map(|count| count as f64);
    let resident = process.and_then(|it| it.status().ok()?.vmrss).map(|kib| kib as f64 * 1024.0);
    let gauges = [
        ("process.cpu_seconds_total", "CPU time used", cpu),
        ("process.resident_memory_bytes", "Memory in use", resident),
        ("process.open_fds", "Open files and sockets", files),
        ("process.max_fds", "The limit on those", most_files),
        ("drover.uptime_seconds", "Time since the start", Some(started.elapsed().as_secs_f64())),
    ];
    gauges
        .into_iter()
        .filter_map(|(name, help, value)| Some(Series::gauge(name, help, value?)))
        .collect()
}
