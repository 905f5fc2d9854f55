//! Runs a task in a container, through an OCI runtime such as `crun`.
//!
//! | In the run's directory | Holds |
//! |---|---|
//! | `container.json` | Which container it is |
//! | `upper`, `work` | What it has written over its image |
//! | `bundle` | A tmpfs with all else, so that one unmount or a reboot leaves nothing |

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::statvfs;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::alloc_dir::AllocDir;
use crate::network::dns_stub::DnsStub;
use crate::network::{Attachment, Namespace};
use crate::{files, tree};

pub const CONTAINER: &str = "container.json";
const RUNTIME_STATE: &str = "/run/drover/runtime";
const NOTHING: Option<&str> = None;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    pub runtime: PathBuf,
    pub id: String,
    /// What its image wants to be stopped with.
    pub stop_signal: Option<i32>,
}

/// What a supervisor makes a container of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerSpec {
    pub container: Container,
    /// The text of the runtime's `config.json`.
    pub config: String,
    /// The topmost first. With none, the root is one of `pins`.
    pub layers: Vec<PathBuf>,
    /// Paths within the allocation's directory, each to appear at [`Bundle::pin`].
    pub pins: Vec<PathBuf>,
    /// Paths of the host, each to appear at [`Bundle::read_only`].
    pub read_only: Vec<PathBuf>,
    /// The contents of files, each to appear at [`Bundle::file`].
    pub files: BTreeMap<String, String>,
    /// A network of the container's own.
    pub network: Option<Attachment>,
    /// The name for that network's address in the file `hosts`.
    pub hostname: String,
    /// It takes the place of the servers in the file `resolv.conf`.
    pub dns: Option<DnsStub>,
}

/// The places of one run's container.
pub struct Bundle(PathBuf);

impl Bundle {
    pub fn of(run_dir: &Path) -> Self {
        Self(run_dir.join("bundle"))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn config(&self) -> PathBuf {
        self.file("config.json")
    }

    pub fn root(&self) -> PathBuf {
        self.file("root")
    }

    pub fn pin(&self, number: usize) -> PathBuf {
        self.file(&format!("pin{number}"))
    }

    pub fn read_only(&self, number: usize) -> PathBuf {
        self.file(&format!("ro{number}"))
    }

    pub fn network(&self) -> Namespace {
        Namespace::at(self.file("network"))
    }
}

impl Container {
    pub fn saved(run_dir: &Path) -> Option<Self> {
        files::load(&run_dir.join(CONTAINER)).ok()
    }

    /// What comes before each of the runtime's commands.
    pub fn global_args() -> [String; 2] {
        ["--root", RUNTIME_STATE].map(String::from)
    }

    fn command(&self, bundle: &Bundle) -> Command {
        let mut command = Command::new(&self.runtime);
        command.env_clear().args(Self::global_args());
        // The whole path has the task's name in it, and `crun` takes a colon for the end of a scheme.
        command.current_dir(&bundle.0).args(["--log-format", "json", "--log", "log"]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn run(&self, command: &mut Command, bundle: &Bundle) -> anyhow::Result<()> {
        let runtime = self.runtime.display();
        let status =
            command.arg(&self.id).status().with_context(|| format!("cannot run {runtime}"))?;
        if status.success() {
            return Ok(());
        }
        let log = fs::read_to_string(bundle.file("log")).unwrap_or_default();
        let last = log.lines().rev().find_map(|line| serde_json::from_str::<Value>(line).ok());
        match last.as_ref().and_then(|entry| entry["msg"].as_str()) {
            Some(reason) => bail!("cannot start the container: {reason}"),
            None => bail!("cannot start the container: {runtime} ended with {status}"),
        }
    }
}

impl ContainerSpec {
    /// Gives the container's first process, which becomes the child of a subreaper that calls this.
    /// It changes the working directory.
    pub fn start(
        &self,
        run_dir: &Path,
        alloc_dir: &AllocDir,
        [stdout, stderr]: [Stdio; 2],
    ) -> anyhow::Result<Pid> {
        let (bundle, container) = (Bundle::of(run_dir), &self.container);
        self.assemble(&bundle, alloc_dir)?;
        let mut create = container.command(&bundle);
        create
            .args(["create", "--bundle"])
            .arg(&bundle.0)
            .arg("--pid-file")
            .arg(bundle.file("pid"));
        container.run(create.stdout(stdout).stderr(stderr), &bundle)?;
        let pid = fs::read_to_string(bundle.file("pid"))?.trim().parse()?;
        container.run(container.command(&bundle).arg("start"), &bundle)?;
        Ok(Pid::from_raw(pid))
    }

    fn assemble(&self, bundle: &Bundle, alloc_dir: &AllocDir) -> anyhow::Result<()> {
        fs::create_dir(&bundle.0)?;
        mount(Some("tmpfs"), &bundle.0, Some("tmpfs"), MsFlags::empty(), Some("size=16m,mode=700"))
            .and_then(|()| make_private(&bundle.0))
            .context("cannot mount the container's bundle")?;
        if !self.layers.is_empty() {
            self.mount_layers(bundle).context("cannot mount the image with overlayfs")?;
        }
        for (number, path) in self.pins.iter().enumerate() {
            let pinned = alloc_dir.open_part(path).and_then(|it| pin(&it, &bundle.pin(number)));
            pinned.with_context(|| format!("cannot mount {}", path.display()))?;
        }
        for (number, path) in self.read_only.iter().enumerate() {
            let bound = bind_read_only(path, &bundle.read_only(number));
            bound.with_context(|| format!("cannot mount {} read-only", path.display()))?;
        }
        let mut files = self.files.clone();
        if let Some(attachment) = &self.network {
            let address = bundle.network().ensure(attachment)?.address;
            *files.entry("hosts".to_owned()).or_default() +=
                &format!("{address}\t{}\n", self.hostname);
        }
        if let Some((stub, text)) = self.dns.as_ref().zip(files.get_mut("resolv.conf")) {
            *text = stub.start(text);
        }
        for (name, content) in files {
            fs::write(bundle.file(&name), content)?;
            fs::set_permissions(bundle.file(&name), Permissions::from_mode(0o644))?;
        }
        Ok(fs::write(bundle.config(), &self.config)?)
    }

    /// The options must fit one page, so they name short links, relative to the bundle.
    fn mount_layers(&self, bundle: &Bundle) -> io::Result<()> {
        std::env::set_current_dir(&bundle.0)?;
        let mut links = Vec::new();
        for (number, layer) in self.layers.iter().enumerate() {
            symlink(layer, number.to_string())?;
            links.push(number.to_string());
        }
        ["../upper", "../work", "root"].into_iter().try_for_each(fs::create_dir)?;
        fs::set_permissions("../upper", Permissions::from_mode(0o755))?;
        let options = format!("lowerdir={},upperdir=../upper,workdir=../work", links.join(":"));
        mount(Some("overlay"), "root", Some("overlay"), MsFlags::empty(), Some(&*options))?;
        std::env::set_current_dir("/")
    }
}

/// A task could swap a path for a link before the runtime follows it, but not an open file.
fn pin(source: &File, at: &Path) -> io::Result<()> {
    if source.metadata()?.is_dir() { fs::create_dir(at) } else { fs::write(at, "") }?;
    let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
    mount(Some(&files::open_path(source)), at, NOTHING, flags, NOTHING)?;
    Ok(make_private(at)?)
}

/// The copy gets the host's later mounts, to pass on to a container that asks for them, and sends
/// nothing back.
fn bind_read_only(source: &Path, at: &Path) -> anyhow::Result<()> {
    if source.metadata()?.is_dir() { fs::create_dir(at) } else { fs::write(at, "") }?;
    mount(Some(source), at, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?;
    for propagation in [MsFlags::MS_SLAVE, MsFlags::MS_SHARED] {
        mount(NOTHING, at, NOTHING, propagation | MsFlags::MS_REC, NOTHING)?;
    }
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    let points = procfs::process::Process::myself()?.mountinfo()?.into_iter().map(|it| {
        let written = it.mount_point.to_string_lossy().into_owned();
        PathBuf::from(escapes.iter().fold(written, |path, (code, it)| path.replace(code, it)))
    });
    // One that another mount hides cannot be reached, here or in the container.
    let below = points.filter(|point| point.starts_with(at) && point != at && point.exists());
    for point in [at.to_owned()].into_iter().chain(below) {
        let kept = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        let kept = kept & MsFlags::from_bits_truncate(statvfs(&point)?.flags().bits());
        let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept;
        match mount(NOTHING, &point, NOTHING, flags, NOTHING) {
            Err(nix::Error::EINVAL) if point != at => {}
            remounted => remounted?,
        }
    }
    Ok(())
}

/// Otherwise unmounting a copy would unmount its original too.
fn make_private(path: &Path) -> nix::Result<()> {
    mount(NOTHING, path, NOTHING, MsFlags::MS_PRIVATE | MsFlags::MS_REC, NOTHING)
}

/// Removes whatever there is of the run's container, at any stage of its making. It blocks.
pub fn remove(run_dir: &Path) {
    let Some(container) = Container::saved(run_dir) else { return };
    let bundle = Bundle::of(run_dir);
    // Each step fails if there is nothing for it to undo, and the directory is deleted later anyway.
    let _ = fs::create_dir(&bundle.0);
    let _ = container.run(container.command(&bundle).args(["delete", "--force"]), &bundle);
    bundle.network().release();
    let _ = umount2(&bundle.0, MntFlags::MNT_DETACH);
    for name in ["bundle", "upper", "work"] {
        let _ = tree::remove(&run_dir.join(name));
    }
}
