//! What a driver implements.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::{AllocId, Task, TaskEvent, TaskResources};
use futures::future::BoxFuture;
use nix::sys::signal::Signal;

use crate::alloc_dir::AllocDir;
use crate::env::Environment;
use crate::files;
use crate::process::{LaunchSpec, Outcome};

/// A driver keeps what it knows of a task in that task's run directory, so that the next agent can
/// attach to it. `prepare`, `exec` and `measure` may block.
pub trait TaskDriver: Send + Sync {
    /// Whether the node advertises this driver, and accepts new tasks for it.
    fn is_enabled(&self) -> bool;

    /// Checks the task's settings and sets up its limits, before each start. The allocation's other
    /// tasks wait meanwhile, so slow work such as a download belongs in a hook.
    fn prepare(&self, task: TaskConfig) -> Result<Prepared, StartError>;

    fn start(
        &self,
        run_dir: PathBuf,
        launch: LaunchSpec,
    ) -> BoxFuture<'_, io::Result<Arc<dyn TaskHandle>>>;

    /// Finds the run that an earlier agent started, whether it is still running or has ended.
    fn attach(&self, run_dir: PathBuf) -> io::Result<Arc<dyn TaskHandle>>;

    /// Describes how to run a command inside the task: as its user, in its environment and within
    /// its limits.
    fn exec(&self, task: TaskConfig, program: &str, args: &[String]) -> Result<LaunchSpec, String>;

    /// Returns `None` if the task is not running.
    fn measure(&self, run_dir: &Path) -> io::Result<Option<TaskUsage>>;
}

/// One run of a task. Dropping the handle leaves the task running.
pub trait TaskHandle: Send + Sync {
    /// Whether the run was still going when the handle was made.
    fn is_live(&self) -> bool;

    fn signal(&self, signal: Signal);

    fn wait(&self) -> BoxFuture<'_, Outcome>;
}

pub struct TaskConfig<'a> {
    pub alloc_id: AllocId,
    pub task: &'a Task,
    pub resources: Option<&'a TaskResources>,
    pub env: Environment,
    pub dir: AllocDir,
    pub run_dir: PathBuf,
}

pub struct Prepared {
    pub launch: LaunchSpec,
    /// An event to record, as when the task will run without its limits.
    pub warning: Option<TaskEvent>,
}

/// CPU use is in percent of one core.
#[derive(Default)]
pub struct TaskUsage {
    pub user_percent: f64,
    pub system_percent: f64,
    pub resident_bytes: u64,
}

/// Why a task was not started.
pub enum StartError {
    /// A later try may work.
    DiskFull(io::Error),
    Fatal(Box<TaskEvent>),
}

impl StartError {
    pub fn from_io(error: io::Error, event: fn(&str) -> TaskEvent) -> Self {
        if files::is_disk_full(&error) {
            return Self::DiskFull(error);
        }
        event(&error.to_string()).into()
    }
}

impl From<TaskEvent> for StartError {
    fn from(cause: TaskEvent) -> Self {
        Self::Fatal(Box::new(cause))
    }
}
