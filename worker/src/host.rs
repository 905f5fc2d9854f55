//! What the kernel says about the machine and its processes.

use std::path::Path;
use std::{fs, io};

use drover_rpc::methods::client::{HostDisk, HostMemory};
use nix::sys::statvfs::statvfs;
use nix::unistd::{SysconfVar, sysconf};

/// Differs after each reboot.
pub fn boot_id() -> io::Result<String> {
    Ok(read("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

pub fn read(path: &str) -> io::Result<String> {
    let unreadable = |error| crate::files::context(path, error);
    Ok(String::from_utf8_lossy(&fs::read(path).map_err(unreadable)?).into_owned())
}

/// The value on the first line of the form `key: value`, or with another `separator`.
pub fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"'))
}

pub fn uptime_secs() -> io::Result<u64> {
    Ok(read("/proc/uptime")?.split('.').next().and_then(|secs| secs.parse().ok()).unwrap_or(0))
}

pub fn memory() -> io::Result<HostMemory> {
    let text = read("/proc/meminfo")?;
    let bytes = |key| {
        let kib = field(&text, key, ':').and_then(|value| value.split(' ').next()?.parse().ok());
        kib.unwrap_or(0_u64) * 1024
    };
    let (total, available) = (bytes("MemTotal"), bytes("MemAvailable"));
    Ok(HostMemory {
        total,
        available,
        used: total.saturating_sub(available),
        free: bytes("MemFree"),
    })
}

/// The file system that holds `path`.
pub fn disk(path: &Path) -> io::Result<HostDisk> {
    let stats = statvfs(path)?;
    let bytes = |blocks: u64| blocks.saturating_mul(stats.fragment_size());
    let used = bytes(stats.blocks().saturating_sub(stats.blocks_free()));
    let available = bytes(stats.blocks_available());
    let mounts = read("/proc/self/mounts")?;
    let mounts = mounts.lines().filter_map(|line| {
        let mut words = line.split(' ');
        Some((words.next()?, words.next()?))
    });
    let (device, mountpoint) = (mounts.filter(|(_, point)| path.starts_with(point)))
        .max_by_key(|(_, point)| point.len())
        .unwrap_or_default();
    Ok(HostDisk {
        device: device.to_owned(),
        mountpoint: mountpoint.to_owned(),
        size: bytes(stats.blocks()),
        used,
        available,
        used_percent: percent(used, used.saturating_add(available)),
        inodes_used_percent: percent(
            stats.files().saturating_sub(stats.files_free()),
            stats.files(),
        ),
    })
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// The clock ticks that one core has spent since boot.
pub struct CoreTimes {
    pub name: String,
    pub user: u64,
    pub system: u64,
    pub idle: u64,
    pub total: u64,
}

pub fn cores() -> io::Result<Vec<CoreTimes>> {
    let core = |line: &str| {
        let (name, numbers) = line.split_once(' ')?;
        name.strip_prefix("cpu")?.parse::<u32>().ok()?;
        // The columns after the eighth repeat time that is in the first two.
        let ticks: Vec<u64> = numbers.split(' ').take(8).filter_map(|n| n.parse().ok()).collect();
        let [user, nice, system, idle, waiting, ..] = ticks[..] else { return None };
        let (name, total) = (name.to_owned(), ticks.iter().sum());
        Some(CoreTimes { name, user: user + nice, system, idle: idle + waiting, total })
    };
    Ok(read("/proc/stat")?.lines().filter_map(core).collect())
}

pub fn ticks_per_second() -> u64 {
    sysconf(SysconfVar::CLK_TCK).ok().flatten().map_or(100, i64::unsigned_abs)
}

pub struct ProcessStat {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
    /// In ticks since boot. With the ID, it tells one process from any later one.
    pub started: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub resident_bytes: u64,
}

pub fn process(pid: i32) -> Option<ProcessStat> {
    let text = read(&format!("/proc/{pid}/stat")).ok()?;
    // The second column is the program's name, which can hold spaces and brackets.
    let columns: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    let column = |number: usize| columns.get(number - 3)?.parse::<u64>().ok();
    let page = sysconf(SysconfVar::PAGE_SIZE).ok()??.unsigned_abs();
    Some(ProcessStat {
        id: pid,
        parent: column(4)?.try_into().ok()?,
        group: column(5)?.try_into().ok()?,
        started: column(22)?,
        user_ticks: column(14)? + column(16)?,
        system_ticks: column(15)? + column(17)?,
        resident_bytes: column(24)? * page,
    })
}

pub fn processes() -> io::Result<Vec<ProcessStat>> {
    let entries = fs::read_dir("/proc")?;
    Ok(entries
        .filter_map(|entry| process(entry.ok()?.file_name().to_str()?.parse().ok()?))
        .collect())
}
