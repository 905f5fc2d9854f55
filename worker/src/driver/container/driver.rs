//! Joins containers to the rest of the worker.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_config::ContainersConfig;
use drover_fetch::image::ImageStore;
use drover_model::{AllocId, DriverKind};
use nix::sys::signal::Signal;
use serde_json::Value;

use super::plan::Plan;
use super::settings::Settings;
use crate::driver::interface::{Prepared, StartError, TaskConfig, TaskDriver, TaskUsage};
use crate::driver::sampler::Sampler;
use crate::network::Networks;
use crate::process::{
    Bundle, Cgroup, Container, LaunchSpec, parse_signal, process_group, saved_cgroup,
};
use crate::{event, files, host};

/// A runtime reads the description of a command at once, so an older one is of no use.
const COMMAND_FILE_TTL: Duration = Duration::from_mins(1);

/// What the container drivers share.
pub struct Runtime {
    pub config: ContainersConfig,
    pub networks: Networks,
    pub images: ImageStore,
    pub(super) program: PathBuf,
    pub(super) cgroup: Cgroup,
}

impl Runtime {
    /// An error says why this node cannot run containers.
    pub fn find(
        config: &ContainersConfig,
        networks: &Networks,
        cgroup: Option<Cgroup>,
        image_dir: &Path,
    ) -> Result<Self, String> {
        if !config.enabled {
            return Err("disabled".to_owned());
        }
        if !nix::unistd::geteuid().is_root() {
            return Err("containers need an agent that runs as root".to_owned());
        }
        let program = match &config.runtime {
            Some(named) => {
                host::find_program(named).ok_or(format!("{} is missing", named.display()))
            }
            None => (["crun", "runc"].into_iter().find_map(host::find_program))
                .ok_or("neither crun nor runc is installed".to_owned()),
        }?;
        let cgroup = cgroup.ok_or("containers need cgroups")?;
        let images = ImageStore::open(image_dir)
            .map_err(|error| format!("cannot open {}: {error}", image_dir.display()))?;
        Ok(Self { config: config.clone(), networks: networks.clone(), images, program, cgroup })
    }
}

/// Names a task to the runtime, to the network plugins and to the store of images.
pub fn container_id(alloc: AllocId, task: &str) -> String {
    let hash = blake2b_simd::Params::new().hash_length(8).hash(task.as_bytes());
    format!("{alloc}-{}", hash.to_hex())
}

pub struct ContainerDriver {
    kind: DriverKind,
    runtime: Result<Arc<Runtime>, String>,
    sampler: Sampler,
}

impl ContainerDriver {
    pub fn new(kind: DriverKind, runtime: Result<Arc<Runtime>, String>) -> Self {
        let is_listed = |it: &Arc<Runtime>| it.config.drivers.contains(&kind);
        let runtime =
            runtime.and_then(|it| Some(it).filter(is_listed).ok_or("disabled".to_owned()));
        Self { kind, runtime, sampler: Sampler::default() }
    }
}

impl TaskDriver for ContainerDriver {
    fn fault(&self) -> Option<&str> {
        self.runtime.as_ref().err().map(String::as_str)
    }

    fn attributes(&self) -> Vec<(&'static str, String)> {
        let Some(runtime) = self.runtime.as_ref().ok().filter(|_| self.kind.runs_images()) else {
            return Vec::new();
        };
        let docker = &runtime.config.docker;
        let switches = [
            ("privileged.enabled", docker.allow_privileged),
            ("volumes.enabled", docker.allow_host_paths),
        ];
        let on = switches.into_iter().filter(|(_, is_on)| *is_on);
        on.map(|(name, _)| (name, "true".to_owned())).chain([("os_type", "linux".into())]).collect()
    }

    fn prepare(&self, mut config: TaskConfig) -> Result<Prepared, StartError> {
        let runtime = self.runtime.as_ref().map_err(|fault| event::driver_failure(fault))?;
        let invalid = |reason: String| StartError::from(event::failed_validation(&reason));
        let (task, id) = (config.task, container_id(config.assignment.id, &config.task.name));
        if !task.kill_signal.is_empty() {
            parse_signal(&task.kill_signal).map_err(invalid)?;
        }
        let gone =
            || StartError::from(event::driver_failure("its image is no longer on this node"));
        let image = self.kind.runs_images().then(|| runtime.images.used_by(&id).ok_or_else(gone));
        let image = image.transpose()?;
        // Settings may name the ports that `port_map` has changed.
        let mapped = Settings::of(task, &config.env).and_then(|it| it.pairs("port_map"));
        for (label, port) in mapped.map_err(invalid)? {
            config.env.set(&format!("NOMAD_PORT_{label}"), port);
        }
        let settings = Settings::of(task, &config.env).map_err(invalid)?;
        let cgroup = runtime.cgroup.child(&format!("{id}.scope"));
        let plan = Plan { runtime, id, image, settings, task: &config };
        let container = plan.container(&cgroup).map_err(invalid)?;

        if let Err(error) = cgroup.create(&plan.limits().map_err(invalid)?) {
            cgroup.destroy();
            return Err(StartError::from_io(error, event::driver_failure));
        }
        let launch = LaunchSpec {
            container: Some(container),
            cgroup: Some(cgroup),
            task: task.name.clone(),
            alloc_dir: config.dir.path().to_owned(),
            logs: task.log_config,
            ..LaunchSpec::default()
        };
        Ok(Prepared { launch, warning: None })
    }

    fn stop_signal(&self, run_dir: &Path) -> Option<Signal> {
        Container::saved(run_dir)?.stop_signal?.try_into().ok()
    }

    fn exec(
        &self,
        config: TaskConfig,
        command_line: &[String],
        on_terminal: bool,
    ) -> Result<LaunchSpec, String> {
        let container = Container::saved(&config.run_dir).ok_or("the task has no container")?;
        let file = describe_command(&Bundle::of(&config.run_dir), command_line, on_terminal)
            .map_err(|error| format!("the task's container is not running: {error}"))?;
        let mut args = Vec::from(Container::global_args());
        args.extend(["exec".into(), "--process".into(), file.display().to_string()]);
        args.extend(on_terminal.then(|| "--tty".to_owned()));
        args.push(container.id);
        Ok(LaunchSpec {
            program: container.runtime,
            args,
            work_dir: "/".into(),
            ..Default::default()
        })
    }

    fn measure(&self, run_dir: &Path) -> io::Result<Option<TaskUsage>> {
        let members = process_group(run_dir).and(saved_cgroup(run_dir)).map(|it| it.members());
        members.map(|all| self.sampler.measure(|pid, _| all.contains(&pid))).transpose()
    }
}

/// Writes a file that describes the container's own process, but for its command.
fn describe_command(bundle: &Bundle, line: &[String], on_terminal: bool) -> io::Result<PathBuf> {
    let config: Value = serde_json::from_slice(&fs::read(bundle.config())?)?;
    let mut process = config["process"].clone();
    (process["args"], process["terminal"]) = (line.into(), on_terminal.into());
    if let Some(env) = process["env"].as_array_mut().filter(|_| on_terminal)
        && !env.iter().filter_map(Value::as_str).any(|it| it.starts_with("TERM="))
    {
        env.push("TERM=xterm".into());
    }
    let dir = bundle.file("commands");
    files::private_dir(&dir)?;
    for old in fs::read_dir(&dir)?.flatten() {
        let age = old.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > COMMAND_FILE_TTL) {
            files::remove(&old.path())?;
        }
    }
    let file = dir.join(format!("{:x}", rand::random::<u64>()));
    fs::write(&file, process.to_string()).map(|()| file)
}
