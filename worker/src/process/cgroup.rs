//! CPU and memory limits, through either version of Linux's cgroups.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_model::TaskResources;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

const MIB: i64 = 1 << 20;
/// The kernel's range for `cpu.shares`, which version 2 maps onto weights from 1 to 10,000.
const SHARES: std::ops::RangeInclusive<i64> = 2..=262_144;
/// A killed process takes a moment to leave its cgroup.
const REMOVAL_TRIES: u32 = 100;
const REMOVAL_PAUSE: Duration = Duration::from_millis(10);
/// An empty cgroup that is younger may be about to get its task, from another agent on this host.
const ABANDONED_AFTER: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cgroup {
    V1 { memory: PathBuf, cpu: PathBuf },
    V2(PathBuf),
}

impl Cgroup {
    pub const MOUNT: &str = "/sys/fs/cgroup";

    /// Makes the cgroup that holds those of all tasks, and clears out what crashes have left in it.
    pub fn parent(mount: &Path, name: &str) -> io::Result<Self> {
        let root = if mount.join("cgroup.controllers").exists() {
            let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
            Self::V2(mount.join(delegated(&own).unwrap_or(Path::new(""))))
        } else {
            Self::V1 { memory: mount.join("memory"), cpu: mount.join("cpu") }
        };
        let parent = root.child(name);
        parent.make_parent()?;
        for entry in parent.dirs().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                // It fails for one that is in use, as it should.
                let _ = fs::remove_dir(entry.path());
            }
        }
        Ok(parent)
    }

    /// It runs before each task, since systemd may remove an empty cgroup or take its controllers.
    fn make_parent(&self) -> io::Result<()> {
        self.make()?;
        let Self::V2(own) = self else { return Ok(()) };
        for dir in own.parent().into_iter().chain([&**own]) {
            let enabled =
                fs::read_to_string(dir.join("cgroup.subtree_control")).unwrap_or_default();
            for controller in ["memory", "cpu"] {
                if !enabled.split_whitespace().any(|name| name == controller) {
                    set(dir, "cgroup.subtree_control", format_args!("+{controller}"))?;
                }
            }
        }
        Ok(())
    }

    fn above(&self) -> Option<Self> {
        Some(match self {
            Self::V1 { memory, cpu } => {
                Self::V1 { memory: memory.parent()?.into(), cpu: cpu.parent()?.into() }
            }
            Self::V2(dir) => Self::V2(dir.parent()?.into()),
        })
    }

    /// Its path within a hierarchy, as a container's runtime takes it.
    pub fn name(&self) -> PathBuf {
        let (dir, mount) = match self {
            Self::V1 { memory, .. } => (memory, Path::new(Self::MOUNT).join("memory")),
            Self::V2(dir) => (dir, Self::MOUNT.into()),
        };
        Path::new("/").join(dir.strip_prefix(mount).unwrap_or(dir))
    }

    /// The IDs of its processes, and of those in the cgroups that a runtime has made just below it.
    pub fn members(&self) -> BTreeSet<i32> {
        let own = self.dirs()[0];
        let below = fs::read_dir(own).into_iter().flatten().flatten().map(|entry| entry.path());
        let lists = below.chain([own.to_owned()]).map(|dir| dir.join("cgroup.procs"));
        let listed: String = lists.flat_map(fs::read_to_string).collect();
        listed.lines().filter_map(|pid| pid.parse().ok()).collect()
    }

    pub fn version(&self) -> u8 {
        if matches!(self, Self::V2(_)) { 2 } else { 1 }
    }

    pub fn child(&self, name: &str) -> Self {
        match self {
            Self::V1 { memory, cpu } => Self::V1 { memory: memory.join(name), cpu: cpu.join(name) },
            Self::V2(dir) => Self::V2(dir.join(name)),
        }
    }

    /// Memory has a hard limit. CPU is a share, which matters only when the machine is busy.
    pub fn create(&self, given: &TaskResources) -> io::Result<()> {
        let (reserved, limit) = Self::memory_bytes(given);
        let shares = given.cpu.cpu_shares.clamp(*SHARES.start(), *SHARES.end());
        let weight = 1 + (shares - SHARES.start()) * 9999 / (SHARES.end() - SHARES.start());
        self.above().as_ref().map_or(Ok(()), Self::make_parent)?;
        self.make()?;
        let (memory, [hard, soft, swap]) = match self {
            Self::V1 { memory, cpu } => {
                set(cpu, "cpu.shares", shares)?;
                (memory, ["limit_in_bytes", "soft_limit_in_bytes", "swappiness"])
            }
            Self::V2(dir) => {
                set(dir, "cpu.weight", weight)?;
                (dir, ["max", "low", "swap.max"])
            }
        };
        // A kernel without swap has no such setting.
        let _ = set(memory, &format!("memory.{swap}"), 0);
        limit.map_or(Ok(()), |limit| set(memory, &format!("memory.{hard}"), limit))?;
        reserved.map_or(Ok(()), |reserved| set(memory, &format!("memory.{soft}"), reserved))
    }

    /// What is reserved for the task, and its limit.
    pub fn memory_bytes(given: &TaskResources) -> (Option<i64>, Option<i64>) {
        let bytes = |mb: i64| (mb > 0).then(|| mb.saturating_mul(MIB));
        match given.memory.max_mb {
            0 => (None, bytes(given.memory.mb)),
            max => (bytes(given.memory.mb), bytes(max)),
        }
    }

    /// A process with one thread joins by writing `0` to each of these.
    pub fn join_files(&self) -> io::Result<Vec<File>> {
        // In version 1 a thread moves far sooner than a process.
        let name = if matches!(self, Self::V2(_)) { "cgroup.procs" } else { "tasks" };
        self.dirs()
            .into_iter()
            .map(|dir| File::options().write(true).open(dir.join(name)))
            .collect()
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let counts = match self {
            Self::V1 { memory, .. } => memory.join("memory.oom_control"),
            Self::V2(dir) => dir.join("memory.events"),
        };
        let counts = fs::read_to_string(counts).unwrap_or_default();
        counts.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }

    /// Kills its processes and removes it. If that fails, the next agent cleans it up.
    pub fn destroy(&self) {
        for dir in self.dirs() {
            for _ in 0..REMOVAL_TRIES {
                if !fs::remove_dir(dir).is_err_and(|it| it.kind() == io::ErrorKind::ResourceBusy) {
                    break;
                }
                if set(dir, "cgroup.kill", 1).is_err() {
                    let members = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
                    // One in another PID namespace is listed as 0, which would mean our own group.
                    let members = members.lines().filter_map(|pid| pid.parse().ok());
                    for pid in members.filter(|pid| *pid > 0) {
                        // It fails only for one that has just ended.
                        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
                    }
                }
                std::thread::sleep(REMOVAL_PAUSE);
            }
        }
    }

    fn dirs(&self) -> Vec<&Path> {
        match self {
            Self::V1 { memory, cpu } => vec![memory, cpu],
            Self::V2(dir) => vec![dir],
        }
    }

    fn make(&self) -> io::Result<()> {
        self.dirs().into_iter().try_for_each(|dir| match fs::create_dir(dir) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(at(dir, error)),
            // The directory may exist and belong to root, so check that this user can write to
            // it.
            _ => nix::unistd::access(dir, nix::unistd::AccessFlags::W_OK)
                .map_err(|error| at(dir, error.into())),
        })
    }
}

/// The cgroup of the agent's service, if systemd has started the agent in one below it, as
/// `DelegateSubgroup=` does. Without that, controllers in it would keep the service from restarting.
fn delegated(memberships: &str) -> Option<&Path> {
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let is_ours = |unit: &str| unit.starts_with("drover") && unit.ends_with(".service");
    Path::new(own)
        .parent()
        .filter(|it| it.file_name().and_then(|it| it.to_str()).is_some_and(is_ours))
}

fn set(dir: &Path, name: &str, value: impl ToString) -> io::Result<()> {
    let path = dir.join(name);
    fs::write(&path, value.to_string()).map_err(|error| at(&path, error))
}

fn at(path: &Path, error: io::Error) -> io::Error {
    crate::files::context(path.display(), error)
}

#[cfg(test)]
mod tests {
    use drover_model::from_json;
    use serde_json::json;

    use super::*;

    /// A host has one version or the other, so plain directories stand in for both here.
    #[test]
    fn resources_become_each_versions_settings() {
        let task = "p/t";
        for (marker, memory, expected) in [
            ("cgroup.controllers", json!({"MemoryMB": 1}), "max=1048576 low= weight=39"),
            (
                "cgroup.controllers",
                json!({"MemoryMB": 1, "MemoryMaxMB": 2}),
                "max=2097152 low=1048576",
            ),
            ("cgroup.controllers", json!({"MemoryMB": 1, "MemoryMaxMB": -1}), "max= low=1048576"),
            ("other", json!({"MemoryMB": 1}), "limit_in_bytes=1048576 shares=1000"),
        ] {
            let mount = tempfile::tempdir().unwrap();
            for name in [marker, "memory", "cpu"] {
                fs::create_dir(mount.path().join(name)).unwrap();
            }
            let given = from_json(json!({"Cpu": {"CpuShares": 1000}, "Memory": memory})).unwrap();
            let cgroup = Cgroup::parent(mount.path(), "p").unwrap().child("t");
            // The parent vanishes before the task starts.
            cgroup.above().unwrap().dirs().into_iter().try_for_each(fs::remove_dir_all).unwrap();
            cgroup.create(&given).unwrap();
            for (setting, value) in expected.split(' ').filter_map(|it| it.split_once('=')) {
                let kind = if ["weight", "shares"].contains(&setting) { "cpu" } else { "memory" };
                let dir = mount.path().join(if cgroup.version() == 1 { kind } else { "" });
                let written = fs::read_to_string(dir.join(format!("{task}/{kind}.{setting}")));
                assert_eq!(written.unwrap_or_default(), value, "{setting} for {memory}");
            }
        }
    }

    #[test]
    fn a_delegated_tree_is_used_only_from_a_subgroup() {
        let unit = "system.slice/drover-worker.service";
        assert_eq!(delegated(&format!("0::/{unit}/agent\n")), Some(Path::new(unit)));
        assert_eq!(delegated(&format!("0::/{unit}\n")), None);
        assert_eq!(delegated("0::/user.slice/user@0.service/app.slice\n"), None);
    }

    #[test]
    fn a_host_without_cgroups_says_where_it_looked() {
        let error = Cgroup::parent(Path::new("/absent"), "p").unwrap_err();
        assert!(error.to_string().starts_with("/absent/memory/p: "), "{error}");
    }
}
