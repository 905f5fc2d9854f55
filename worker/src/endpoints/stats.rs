//! Measures the host and its tasks when asked, so that an idle worker does no such work.

use std::io;

use drover_model::Timestamp;
use drover_rpc::methods::client::{
    AllocStats, CpuUsage, HostCpu, HostStats, MemoryUsage, OneAllocStats, OneHostStats, TaskStats,
    Usage,
};
use procfs::{CpuTime, Current, Uptime};

use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::driver::{SAMPLE_INTERVAL, TaskUsage};
use crate::host;
use crate::host::percent;

pub fn of_host(ctx: &NodeContext) -> io::Result<OneHostStats> {
    let before = host::cores()?;
    std::thread::sleep(SAMPLE_INTERVAL);
    let cpu: Vec<_> = (before.iter().zip(host::cores()?).enumerate())
        .map(|(number, (old, new))| {
            let spent = |of: fn(&CpuTime) -> u64| of(&new).saturating_sub(of(old));
            let (user, system) = (spent(|it| it.user + it.nice), spent(|it| it.system));
            let idle = spent(|it| it.idle + it.iowait.unwrap_or(0));
            let other = spent(|it| [it.irq, it.softirq, it.steal].into_iter().flatten().sum());
            let total = user + system + idle + other;
            let busy = percent(total - idle, total);
            HostCpu {
                user: percent(user, total),
                system: percent(system, total),
                idle: percent(idle, total),
                total_percent: busy,
                total_ticks: in_mhz(ctx, busy),
                name: format!("cpu{number}"),
            }
        })
        .collect();
    let disk = host::disk(&ctx.alloc_root)?;
    let host_stats = HostStats {
        memory: host::memory()?,
        cpu_ticks_consumed: cpu.iter().map(|core| core.total_ticks).sum(),
        cpu,
        disk_stats: vec![disk.clone()],
        alloc_dir_stats: disk,
        uptime: Uptime::current().map_err(io::Error::other)?.uptime as u64,
        timestamp: Timestamp::now(),
    };
    Ok(OneHostStats { host_stats })
}

/// Measures one task, or all of them if `only` is empty. Those that are not running are left out.
pub fn of_tasks(
    ctx: &NodeContext,
    assignment: &Assignment,
    only: &str,
) -> io::Result<OneAllocStats> {
    let (mut measured, mut total) = (Vec::new(), TaskUsage::default());
    for task in assignment.tasks().iter().filter(|task| only.is_empty() || task.name == only) {
        let run_dir = ctx.store.run_dir(assignment.id, &task.name);
        let Some(used) = ctx.drivers.of_started(Some(task)).measure(&run_dir)? else { continue };
        total.user_percent += used.user_percent;
        total.system_percent += used.system_percent;
        total.resident_bytes += used.resident_bytes;
        measured.push((task.name.clone(), usage(ctx, &used)));
    }
    let (timestamp, resource_usage) = (Timestamp::now(), usage(ctx, &total));
    let tasks = (measured.into_iter())
        .map(|(name, resource_usage)| (name, TaskStats { resource_usage, timestamp }));
    Ok(OneAllocStats { stats: AllocStats { resource_usage, tasks: tasks.collect(), timestamp } })
}

fn usage(ctx: &NodeContext, used: &TaskUsage) -> Usage {
    let percent = used.user_percent + used.system_percent;
    Usage {
        memory_stats: MemoryUsage { rss: used.resident_bytes, measured: vec!["RSS".into()] },
        cpu_stats: CpuUsage {
            user_mode: used.user_percent,
            system_mode: used.system_percent,
            percent,
            total_ticks: in_mhz(ctx, percent),
            measured: ["System Mode", "User Mode", "Percent"].map(String::from).into(),
        },
    }
}

fn in_mhz(ctx: &NodeContext, percent_of_core: f64) -> f64 {
    let cpu = &ctx.node().node_resources.cpu;
    percent_of_core / 100.0 * cpu.cpu_shares as f64 / f64::from(cpu.total_cpu_cores)
}
