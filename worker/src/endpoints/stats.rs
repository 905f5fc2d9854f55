//! Measures the host and its tasks when asked, so that an idle worker does no such work.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{AllocId, Timestamp};
use drover_rpc::methods::client::{
    AllocStats, CpuUsage, HostCpu, HostStats, MemoryUsage, OneAllocStats, OneHostStats, TaskStats,
    Usage,
};
use parking_lot::Mutex;

use crate::context::Site;
use crate::host;
use crate::host::{ProcessStat, percent};
use crate::process::process_group;

/// CPU use is the difference between two readings this far apart.
const SAMPLE: Duration = Duration::from_millis(200);
/// `node status` asks about each allocation in turn, and should not wait for each.
const SAMPLE_LIFE: Duration = Duration::from_secs(1);

/// Keeps the latest readings of all processes.
#[derive(Default)]
pub struct Sampler(Mutex<Option<Arc<Sample>>>);

struct Sample {
    taken: Instant,
    before: Vec<ProcessStat>,
    after: Vec<ProcessStat>,
    /// The clock ticks between the two.
    ticks: u64,
}

impl Sampler {
    fn recent(&self) -> io::Result<Arc<Sample>> {
        let mut latest = self.0.lock();
        if let Some(sample) = latest.clone().filter(|it| it.taken.elapsed() < SAMPLE_LIFE) {
            return Ok(sample);
        }
        let (began, before) = (Instant::now(), host::processes()?);
        std::thread::sleep(SAMPLE);
        let ticks = (began.elapsed().as_secs_f64() * host::ticks_per_second() as f64) as u64;
        let sample = Sample { before, after: host::processes()?, ticks, taken: Instant::now() };
        Ok(latest.insert(Arc::new(sample)).clone())
    }
}

pub fn of_host(site: &Site) -> io::Result<OneHostStats> {
    let before = host::cores()?;
    std::thread::sleep(SAMPLE);
    let cpu: Vec<_> = (before.iter().zip(host::cores()?))
        .map(|(old, new)| {
            let total = new.total.saturating_sub(old.total);
            let idle = new.idle.saturating_sub(old.idle);
            let busy = percent(total.saturating_sub(idle), total);
            HostCpu {
                user: percent(new.user.saturating_sub(old.user), total),
                system: percent(new.system.saturating_sub(old.system), total),
                idle: percent(idle, total),
                total_percent: busy,
                total_ticks: in_mhz(site, busy),
                name: new.name,
            }
        })
        .collect();
    let disk = host::disk(&site.alloc_root)?;
    let host_stats = HostStats {
        memory: host::memory()?,
        cpu_ticks_consumed: cpu.iter().map(|core| core.total_ticks).sum(),
        cpu,
        disk_stats: vec![disk.clone()],
        alloc_dir_stats: disk,
        uptime: host::uptime_secs()?,
        timestamp: Timestamp::now(),
    };
    Ok(OneHostStats { host_stats })
}

/// A task is its process group. One that is not running is left out.
pub fn of_tasks(
    site: &Site,
    sampler: &Sampler,
    id: AllocId,
    tasks: Vec<String>,
) -> io::Result<OneAllocStats> {
    let group = |name: String| Some((process_group(&site.store.run_dir(id, &name))?, name));
    let groups: BTreeMap<i32, String> = tasks.into_iter().filter_map(group).collect();
    let sample = sampler.recent()?;
    let Sample { before, after, ticks, .. } = &*sample;
    let usage = |of: &[i32]| {
        let (old, new) = (sum(before, of), sum(after, of));
        let user_mode = percent(new.user_ticks.saturating_sub(old.user_ticks), *ticks);
        let system_mode = percent(new.system_ticks.saturating_sub(old.system_ticks), *ticks);
        Usage {
            memory_stats: MemoryUsage { rss: new.resident_bytes, measured: vec!["RSS".into()] },
            cpu_stats: CpuUsage {
                user_mode,
                system_mode,
                percent: user_mode + system_mode,
                total_ticks: in_mhz(site, user_mode + system_mode),
                measured: ["System Mode", "User Mode", "Percent"].map(String::from).into(),
            },
        }
    };
    let timestamp = Timestamp::now();
    let resource_usage = usage(&groups.keys().copied().collect::<Vec<_>>());
    let tasks = (groups.into_iter())
        .map(|(group, name)| (name, TaskStats { resource_usage: usage(&[group]), timestamp }));
    Ok(OneAllocStats { stats: AllocStats { resource_usage, tasks: tasks.collect(), timestamp } })
}

#[derive(Default)]
struct Totals {
    user_ticks: u64,
    system_ticks: u64,
    resident_bytes: u64,
}

fn sum(processes: &[ProcessStat], groups: &[i32]) -> Totals {
    let mut totals = Totals::default();
    for process in processes.iter().filter(|process| groups.contains(&process.group)) {
        totals.user_ticks += process.user_ticks;
        totals.system_ticks += process.system_ticks;
        totals.resident_bytes += process.resident_bytes;
    }
    totals
}

fn in_mhz(site: &Site, percent_of_core: f64) -> f64 {
    let cpu = &site.node().node_resources.cpu;
    percent_of_core / 100.0 * cpu.cpu_shares as f64 / f64::from(cpu.total_cpu_cores)
}
