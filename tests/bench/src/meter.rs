//! What a server's whole process uses, as the kernel counts it.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_tests::Agent;

/// The unit of `/proc/PID/stat`, on every Linux.
const TICK: Duration = Duration::from_millis(10);
const ENOUGH: Duration = Duration::from_millis(500);
const QUIET_WINDOW: Duration = Duration::from_millis(500);
const LONGEST_SETTLING: Duration = Duration::from_secs(10);

/// User and system time of all threads.
pub fn cpu(server: &Agent) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{}/stat", server.pid())).expect("a live server");
    let (_, fields) = stat.rsplit_once(") ").expect("the kernel's format");
    let ticks = fields.split(' ').skip(11).take(2).map(|n| n.parse::<u32>().expect("a count"));
    TICK * ticks.sum::<u32>()
}

/// The seconds of CPU that `work` costs, with what it leaves the server to finish.
pub fn cost(server: &Agent, work: impl FnOnce()) -> f64 {
    let before = settled_cpu(server);
    work();
    (settled_cpu(server) - before).as_secs_f64()
}

/// The same for one of many turns, which go on until they have cost enough to tell.
pub fn cost_of_each(server: &Agent, shrink: usize, mut work: impl FnMut()) -> f64 {
    let (mut turns, enough) = (0, ENOUGH / shrink as u32);
    let total = cost(server, || {
        let start = cpu(server);
        while turns == 0 || cpu(server) - start < enough {
            work();
            turns += 1;
        }
    });
    total / f64::from(turns)
}

/// Waits until the server is nearly idle, and leaves that last stretch out.
fn settled_cpu(server: &Agent) -> Duration {
    let start = Instant::now();
    loop {
        let used = cpu(server);
        sleep(QUIET_WINDOW);
        if cpu(server) - used <= QUIET_WINDOW / 10 || start.elapsed() > LONGEST_SETTLING {
            return used;
        }
    }
}

/// In bytes.
pub fn resident(server: &Agent) -> f64 {
    memory(server, "VmRSS:")
}

pub fn peak_resident(server: &Agent) -> f64 {
    memory(server, "VmHWM:")
}

fn memory(server: &Agent, name: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid()));
    let status = status.expect("a live server");
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB"));
    line.and_then(|kb| kb.parse::<f64>().ok()).expect("the kernel's format") * 1024.0
}

/// The bytes in the server's data directory.
pub fn disk(server: &Agent) -> f64 {
    fn size(path: &Path) -> u64 {
        match fs::read_dir(path) {
            Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
            // A file, or one that has just been removed.
            Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
        }
    }
    size(&server.data_dir()) as f64
}

/// In seconds.
pub fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
