//! The process, under the names that Prometheus's own libraries use.

use std::fs;
use std::time::Instant;

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;

use super::Series;

/// What the system does not tell is left out.
pub(super) fn all(started: Instant) -> Vec<Series<'static>> {
    let usage = getrusage(UsageWho::RUSAGE_SELF).ok();
    let cpu = usage.map(|it| (it.user_time() + it.system_time()).num_microseconds() as f64 / 1e6);
    let most_files = getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(soft, _)| soft as f64);
    let files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    let gauges = [
        ("process.cpu_seconds_total", "CPU time used", cpu),
        ("process.resident_memory_bytes", "Memory in use", resident_bytes()),
        ("process.open_fds", "Open files and sockets", files),
        ("process.max_fds", "The limit on those", most_files),
        ("drover.uptime_seconds", "Time since the start", Some(started.elapsed().as_secs_f64())),
    ];
    gauges
        .into_iter()
        .filter_map(|(name, help, value)| Some(Series::gauge(name, help, value?)))
        .collect()
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<f64>().ok()? * 1024.0)
}
