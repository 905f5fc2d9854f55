//! What the kernel says about the machine and its processes.

use std::io;
use std::path::{Path, PathBuf};

use drover_rpc::methods::client::{HostDisk, HostMemory};
use nix::sys::statvfs::statvfs;
use procfs::process::{Process, Stat};
use procfs::{CpuTime, Current, CurrentSI, KernelStats, Meminfo};

/// Differs after each reboot.
pub fn boot_id() -> io::Result<String> {
    procfs::sys::kernel::random::boot_id().map_err(io::Error::other)
}

/// Looks along `PATH`, unless `name` is an absolute path.
pub fn find_program(name: impl AsRef<Path>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin".into());
    std::env::split_paths(&path)
        .map(|dir| dir.join(&name))
        .find(|it| it.is_absolute() && it.is_file())
}

pub fn memory() -> io::Result<HostMemory> {
    let info = Meminfo::current().map_err(io::Error::other)?;
    let (total, available) = (info.mem_total, info.mem_available.unwrap_or(0));
    Ok(HostMemory { total, available, used: total.saturating_sub(available), free: info.mem_free })
}

/// The file system that holds `path`.
pub fn disk(path: &Path) -> io::Result<HostDisk> {
    let stats = statvfs(path)?;
    let bytes = |blocks: u64| blocks.saturating_mul(stats.fragment_size());
    let used = bytes(stats.blocks().saturating_sub(stats.blocks_free()));
    let available = bytes(stats.blocks_available());
    // The mount only gives the names, so an unreadable table is no reason to fail.
    let mounts = procfs::mounts().unwrap_or_default().into_iter();
    let mount = mounts.filter(|it| path.starts_with(&it.fs_file)).max_by_key(|it| it.fs_file.len());
    let (device, mountpoint) = mount.map(|it| (it.fs_spec, it.fs_file)).unwrap_or_default();
    Ok(HostDisk {
        device,
        mountpoint,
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

/// The clock ticks that each core has spent since boot.
pub fn cores() -> io::Result<Vec<CpuTime>> {
    Ok(KernelStats::current().map_err(io::Error::other)?.cpu_time)
}

pub fn process(pid: i32) -> Option<Stat> {
    Process::new(pid).ok()?.stat().ok()
}

/// A process that ends during the listing is left out.
pub fn processes() -> io::Result<impl Iterator<Item = Stat>> {
    let all = procfs::process::all_processes().map_err(io::Error::other)?;
    Ok(all.filter_map(|process| process.ok()?.stat().ok()))
}
