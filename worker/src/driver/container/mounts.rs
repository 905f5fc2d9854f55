//! What is mounted in a container.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{major, minor};
use serde::Serialize;
use serde_json::{Value, json};

use super::plan::Plan;
use super::settings::Settings;
use crate::alloc_dir::{AllocDir, without_dots};
use crate::host;
use crate::process::Bundle;

/// Where `init = true` puts the host's program.
pub const INIT: &str = "/dev/init";
/// They are linked statically, and so run in any image.
const INIT_PROGRAMS: [&str; 3] = ["catatonit", "tini-static", "docker-init"];
/// What an `exec` task sees of the host, unless `chroot_env` says otherwise.
const HOST_PATHS: &str =
    "/bin /etc /lib /lib32 /lib64 /run/resolvconf /run/systemd/resolve /sbin /usr";
const DEFAULT_SHM_BYTES: u64 = 64 << 20;
const INERT: &str = "nosuid noexec nodev";

#[derive(Serialize)]
pub struct Mount {
    destination: PathBuf,
    #[serde(rename = "type")]
    kind: &'static str,
    source: PathBuf,
    options: Vec<String>,
}

pub struct Mounts {
    pub root: PathBuf,
    pub list: Vec<Mount>,
    pub pins: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub propagation: &'static str,
}

struct Builder<'a> {
    plan: &'a Plan<'a>,
    bundle: &'a Bundle,
    mounts: Mounts,
}

#[derive(Clone, Copy, Default)]
struct Access<'a> {
    is_read_only: bool,
    propagation: &'a str,
}

impl Mounts {
    pub fn of(
        plan: &Plan,
        bundle: &Bundle,
        files: &BTreeMap<String, String>,
        is_privileged: bool,
    ) -> Result<Self, String> {
        let (list, pins, read_only) = Default::default();
        let mounts = Self { root: bundle.root(), list, pins, read_only, propagation: "rprivate" };
        let mut builder = Builder { plan, bundle, mounts };
        builder.system(is_privileged)?;
        builder.task_directories()?;
        for name in files.keys() {
            builder.bind(bundle.file(name), &format!("/etc/{name}"), Access::default())?;
        }
        builder.host_volumes()?;
        builder.settings()?;
        // A mount must come after those that it lies in.
        builder.mounts.list.sort_by_key(|mount| mount.destination.components().count());
        Ok(builder.mounts)
    }
}

impl Builder<'_> {
    /// It replaces an earlier mount at the same place.
    fn add(&mut self, kind: &'static str, source: PathBuf, at: &str, options: &str) {
        let destination = Path::new("/").join(at);
        let options = options.split_whitespace().map(str::to_owned).collect();
        self.mounts.list.retain(|mount| mount.destination != destination);
        self.mounts.list.push(Mount { destination, kind, source, options });
    }

    fn special(&mut self, kind: &'static str, at: &str, options: &str) {
        self.add(kind, kind.into(), at, options);
    }

    fn bind(&mut self, source: PathBuf, at: &str, access: Access) -> Result<(), String> {
        let propagation = match access.propagation {
            "" | "private" | "rprivate" => "rprivate",
            "host-to-task" | "slave" | "rslave" => "rslave",
            "bidirectional" | "shared" | "rshared" => {
                self.plan.require_privilege("a mount that propagates to the host")?;
                "rshared"
            }
            other => return Err(format!("{other:?} is no option of a mount")),
        };
        if propagation != "rprivate" && self.mounts.propagation != "rshared" {
            self.mounts.propagation = propagation;
        }
        let is_hosts = !source.starts_with(self.bundle.file("")) && propagation != "rshared";
        let source = if access.is_read_only && is_hosts { self.read_only(source) } else { source };
        let mode = if access.is_read_only { "ro" } else { "rw" };
        self.add("bind", source, at, &format!("rbind {mode} {propagation}"));
        Ok(())
    }

    fn pin(&mut self, inside: PathBuf) -> PathBuf {
        self.mounts.pins.push(inside);
        self.bundle.pin(self.mounts.pins.len() - 1)
    }

    /// A runtime makes mount points through a mount before it makes that read-only, and leaves the
    /// mounts below it writable. So it is given one that is read-only throughout.
    fn read_only(&mut self, source: PathBuf) -> PathBuf {
        self.mounts.read_only.push(source);
        self.bundle.read_only(self.mounts.read_only.len() - 1)
    }

    fn system(&mut self, is_privileged: bool) -> Result<(), String> {
        let (settings, mode) = (&self.plan.settings, if is_privileged { "rw" } else { "ro" });
        self.special("proc", "/proc", INERT);
        self.special("tmpfs", "/dev", "nosuid strictatime mode=755 size=65536k");
        self.special(
            "devpts",
            "/dev/pts",
            "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5",
        );
        self.special("sysfs", "/sys", &format!("{INERT} {mode}"));
        self.special("cgroup", "/sys/fs/cgroup", &format!("{INERT} relatime {mode}"));
        self.special("mqueue", "/dev/mqueue", INERT);
        if settings.text("ipc_mode")?.is_some_and(|mode| mode == "host") {
            self.bind("/dev/shm".into(), "/dev/shm", Access::default())?;
        } else {
            let size = bytes(settings, "shm_size")?.unwrap_or(DEFAULT_SHM_BYTES);
            self.special("tmpfs", "/dev/shm", &format!("{INERT} mode=1777 size={size}"));
        }
        if settings.flag("init")? {
            let program = INIT_PROGRAMS.into_iter().find_map(host::find_program);
            let program = program.ok_or("\"init\" needs catatonit or tini on this node")?;
            self.bind(program, INIT, Access { is_read_only: true, ..Access::default() })?;
        }
        Ok(())
    }

    fn task_directories(&mut self) -> Result<(), String> {
        let own = Path::new(&self.plan.task.task.name);
        let mut parts = vec![(AllocDir::SHARED.into(), "/alloc")];
        if self.plan.image.is_some() {
            parts.extend([(own.join("local"), "/local"), (own.join("secrets"), "/secrets")]);
        } else {
            self.mounts.root = self.pin(own.to_owned());
            let listed = &self.plan.runtime.config.exec.chroot_env;
            let usual = HOST_PATHS.split_whitespace().filter(|_| listed.is_empty());
            let listed = listed.iter().map(|(source, at)| (&**source, &**at));
            for (source, at) in usual.map(|path| (path, path)).chain(listed) {
                if Path::new(source).exists() {
                    let source = self.read_only(source.into());
                    self.add("bind", source, at, "rbind ro nosuid nodev rprivate");
                }
            }
        }
        parts.into_iter().try_for_each(|(inside, at)| {
            let source = self.pin(inside);
            self.bind(source, at, Access::default())
        })
    }

    fn host_volumes(&mut self) -> Result<(), String> {
        let task = self.plan.task;
        for mount in &task.task.volume_mounts {
            let label = task.env.expand(&mount.volume);
            let request = task.assignment.group().and_then(|group| group.volumes.get(&label));
            let request = request.ok_or_else(|| format!("the group has no volume {label:?}"))?;
            let name = request.host_volume_name(task.assignment.name.slot());
            let volume = task.node.host_volumes.get(&*name);
            let volume = volume.ok_or_else(|| format!("this node has no host volume {name:?}"))?;
            let access = Access {
                is_read_only: volume.read_only || request.read_only || mount.read_only,
                propagation: &mount.propagation_mode,
            };
            self.bind(volume.path.as_str().into(), &task.env.expand(&mount.destination), access)?;
        }
        Ok(())
    }

    fn settings(&mut self) -> Result<(), String> {
        let settings = &self.plan.settings;
        for volume in settings.list("volumes")? {
            let mut parts = volume.splitn(3, ':');
            let malformed = || format!("the volume {volume:?} is not SOURCE:DESTINATION[:OPTIONS]");
            let (source, at) = parts.next().zip(parts.next()).ok_or_else(malformed)?;
            let mut access = Access::default();
            for option in parts.flat_map(|options| options.split(',')) {
                match option {
                    "ro" => access.is_read_only = true,
                    // These are about SELinux's labels and other systems, and containers get none.
                    "rw" | "z" | "Z" | "cached" | "delegated" | "consistent" => {}
                    other => access.propagation = other,
                }
            }
            let source = self.source(source, true)?;
            self.bind(source, at, access)?;
        }
        for block in settings.blocks("mount")?.into_iter().chain(settings.blocks("mounts")?) {
            self.block(&block)?;
        }
        for entry in settings.list("tmpfs")? {
            let (at, options) = entry.split_once(':').unwrap_or((&entry, ""));
            let is_safe = |option: &&str| {
                let name = option.split('=').next().unwrap_or_default();
                "ro rw exec noexec nosuid nodev size mode uid gid".split(' ').any(|it| it == name)
                    && !option.contains(char::is_whitespace)
            };
            if let Some(option) = options.split_terminator(',').find(|it| !is_safe(it)) {
                return Err(format!("{option:?} is no option of a tmpfs"));
            }
            self.special("tmpfs", at, &format!("nosuid nodev {}", options.replace(',', " ")));
        }
        Ok(())
    }

    fn block(&mut self, block: &Settings) -> Result<(), String> {
        let known = ["type", "source", "target", "readonly", "bind_options", "tmpfs_options"];
        block.only("mount", &known)?;
        let (at, is_read_only) = (block.required("target")?, block.flag("readonly")?);
        let options = |key| block.blocks(key).map(|mut all| all.pop().unwrap_or_default());
        if block.required("type")? == "bind" {
            let propagation = options("bind_options")?.text("propagation")?.unwrap_or_default();
            let source = self.source(&block.required("source")?, false)?;
            return self.bind(source, &at, Access { is_read_only, propagation: &propagation });
        }
        let given = options("tmpfs_options")?;
        let size = bytes(&given, "size")?.map(|size| format!("size={size}")).unwrap_or_default();
        let mode = given.number("mode")?.unwrap_or(0o1777);
        let access = if is_read_only { "ro" } else { "rw" };
        self.special("tmpfs", &at, &format!("{INERT} {access} mode={mode:o} {size}"));
        Ok(())
    }

    /// A relative path starts at the task's directory. Only one outside the allocation's needs the
    /// node's permission.
    fn source(&mut self, written: &str, makes_missing: bool) -> Result<PathBuf, String> {
        let dir = &self.plan.task.dir;
        let failed = |error| format!("cannot mount {written:?}: {error}");
        let path = without_dots(&dir.task(&self.plan.task.task.name).join(written));
        let path = Path::new("/").join(path.map_err(failed)?);
        let is_to_make = makes_missing && path.symlink_metadata().is_err();
        if let Ok(inside) = path.strip_prefix(dir.path()) {
            if is_to_make {
                dir.make_directories(inside).map_err(failed)?;
            }
            return Ok(self.pin(inside.to_owned()));
        }
        self.plan.require_host_paths(written)?;
        if is_to_make {
            fs::create_dir_all(&path).map_err(failed)?;
        }
        path.metadata().map_err(failed)?;
        Ok(path)
    }
}

/// A number of bytes, or one with `k`, `m` or `g` after it.
fn bytes(settings: &Settings, key: &str) -> Result<Option<u64>, String> {
    let Some(text) = settings.text(key)?.map(|it| it.to_lowercase()) else { return Ok(None) };
    let text = text.trim_end_matches('b');
    let units = [("k", 10), ("m", 20), ("g", 30), ("", 0)];
    let size = units.into_iter().find_map(|(unit, shift)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << shift)
    });
    Ok(Some(size.ok_or(format!("{key:?} must be a size in bytes"))?).filter(|size| *size > 0))
}

/// Describes the host's device at `path`, to appear at `inside`.
pub fn device(path: &Path, inside: &Path) -> Option<Value> {
    let found = path.metadata().ok()?;
    let kinds =
        [("b", found.file_type().is_block_device()), ("c", found.file_type().is_char_device())];
    let (kind, _) = kinds.into_iter().find(|(_, is_it)| *is_it)?;
    Some(json!({
        "path": inside.to_str()?,
        "type": kind,
        "major": major(found.rdev()),
        "minor": minor(found.rdev()),
        "fileMode": found.mode() & 0o777,
        "uid": found.uid(),
        "gid": found.gid(),
    }))
}

/// What a privileged container gets: all but those of which it has its own.
pub fn host_devices() -> Vec<Value> {
    let (mut found, mut dirs) = (Vec::new(), vec![PathBuf::from("/dev")]);
    while let Some(dir) = dirs.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            let is_own = ["console", "mqueue", "ptmx", "pts", "shm"].iter().any(|own| name == *own);
            match entry.file_type().ok().filter(|kind| !is_own && !kind.is_symlink()) {
                Some(kind) if kind.is_dir() => dirs.push(path),
                Some(_) => found.extend(device(&path, &path)),
                None => {}
            }
        }
    }
    found
}
