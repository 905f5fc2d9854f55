//! Task drivers, which turn a task's `config` block into a running process.

mod interface;
mod raw_exec;
mod sampler;

use std::collections::BTreeMap;

use drover_config::ClientConfig;
use drover_model::Task;

pub use self::interface::{Prepared, StartError, TaskConfig, TaskDriver, TaskHandle, TaskUsage};
use self::raw_exec::RawExec;
pub use self::sampler::SAMPLE_INTERVAL;
use crate::process::Cgroup;

/// Every driver in this build, by the name that jobs use.
pub struct Drivers(BTreeMap<&'static str, Box<dyn TaskDriver>>);

impl Drivers {
    /// `cgroup` is the parent of the tasks' cgroups, if the host allows them.
    pub fn new(config: &ClientConfig, cgroup: Option<Cgroup>) -> Self {
        Self(BTreeMap::from([(RawExec::NAME, Box::new(RawExec::new(config, cgroup)) as _)]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &dyn TaskDriver)> {
        self.0.iter().map(|(name, driver)| (*name, &**driver))
    }

    pub fn get(&self, name: &str) -> Option<&dyn TaskDriver> {
        self.0.get(name).map(|driver| &**driver)
    }

    /// The driver for a task that has been started. If its job can no longer be read, that is
    /// `raw_exec`, which can watch and signal any supervised process.
    pub fn of_started(&self, task: Option<&Task>) -> &dyn TaskDriver {
        task.and_then(|task| self.get(&task.driver)).unwrap_or(&*self.0[RawExec::NAME])
    }
}
