//! Task drivers, which turn a task's `config` block into a running process.

mod container;
mod interface;
mod raw_exec;
mod sampler;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use drover_config::ClientConfig;
use drover_model::{DriverKind, Task};

use self::container::ContainerDriver;
pub use self::container::{Runtime, Settings, container_id};
pub use self::interface::{Prepared, StartError, TaskConfig, TaskDriver, TaskHandle, TaskUsage};
use self::raw_exec::RawExec;
pub use self::sampler::SAMPLE_INTERVAL;
use crate::network::Networks;
use crate::process::Cgroup;

/// Every driver in this build, by the name that jobs use.
pub struct Drivers {
    by_name: BTreeMap<&'static str, Box<dyn TaskDriver>>,
    runtime: Result<Arc<Runtime>, String>,
}

impl Drivers {
    /// `cgroup` is the parent of the tasks' cgroups, if the host allows them.
    pub fn new(
        config: &ClientConfig,
        cgroup: Option<Cgroup>,
        networks: &Networks,
        image_dir: &Path,
    ) -> Self {
        let runtime =
            Runtime::find(&config.containers, networks, cgroup.clone(), image_dir).map(Arc::new);
        if let Some(reason) = runtime.as_ref().err().filter(|_| config.containers.enabled) {
            tracing::info!(reason, "this node runs no containers");
        }
        let by_name = DriverKind::ALL.map(|kind| {
            let driver: Box<dyn TaskDriver> = match kind {
                DriverKind::RawExec => Box::new(RawExec::new(config, cgroup.clone())),
                _ => Box::new(ContainerDriver::new(kind, runtime.clone())),
            };
            (kind.name(), driver)
        });
        Self { by_name: by_name.into(), runtime }
    }

    /// An error says why this node runs no containers.
    pub fn runtime(&self) -> Result<&Arc<Runtime>, &str> {
        self.runtime.as_ref().map_err(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &dyn TaskDriver)> {
        self.by_name.iter().map(|(name, driver)| (*name, &**driver))
    }

    pub fn get(&self, name: &str) -> Option<&dyn TaskDriver> {
        self.by_name.get(name).map(|driver| &**driver)
    }

    /// The driver for a task that has been started. If its job can no longer be read, that is
    /// `raw_exec`, which can watch and signal any supervised process.
    pub fn of_started(&self, task: Option<&Task>) -> &dyn TaskDriver {
        task.and_then(|task| self.get(&task.driver))
            .unwrap_or(&*self.by_name[DriverKind::RawExec.name()])
    }
}
