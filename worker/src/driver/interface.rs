//! What a driver implements.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::{NetworkStatus, Node, Task, TaskEvent, TaskResources};
use futures::future::BoxFuture;
use nix::sys::signal::Signal;

use crate::alloc_dir::AllocDir;
use crate::assignment::Assignment;
use crate::env::Environment;
use crate::files;
use crate::network::Namespace;
use crate::network::dns_stub::DnsStub;
use crate::process::{LaunchSpec, Outcome, Process};

/// A driver keeps what it knows of a task in that task's run directory, so that the next agent can
/// attach to it. `prepare`, `exec` and `measure` may block.
pub trait TaskDriver: Send + Sync {
    /// Why the node neither advertises this driver nor accepts new tasks for it, if it does not.
    fn fault(&self) -> Option<&str>;

    /// The node's attributes below `driver.NAME`.
    fn attributes(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Checks the task's settings and sets up its limits, before each start. The allocation's other
    /// tasks wait meanwhile, so slow work such as a download belongs in a hook.
    fn prepare(&self, task: TaskConfig) -> Result<Prepared, StartError>;

    fn start(
        &self,
        run_dir: PathBuf,
        launch: LaunchSpec,
    ) -> BoxFuture<'_, io::Result<Arc<dyn TaskHandle>>> {
        Box::pin(async { Ok(Arc::new(Process::launch(run_dir, launch).await?) as _) })
    }

    /// Finds the run that an earlier agent started, whether it is still running or has ended.
    fn attach(&self, run_dir: PathBuf) -> io::Result<Arc<dyn TaskHandle>> {
        Ok(Arc::new(Process::attach(run_dir)?))
    }

    /// What asks the run to stop, in place of `SIGINT`, if its job names no `kill_signal`.
    fn stop_signal(&self, _run_dir: &Path) -> Option<Signal> {
        None
    }

    /// Describes how to run a command inside the task: as its user, in its environment and within
    /// its limits.
    fn exec(
        &self,
        task: TaskConfig,
        command_line: &[String],
        on_terminal: bool,
    ) -> Result<LaunchSpec, String>;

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

impl TaskHandle for Process {
    fn is_live(&self) -> bool {
        self.is_supervised()
    }

    fn signal(&self, signal: Signal) {
        Process::signal(self, signal);
    }

    fn wait(&self) -> BoxFuture<'_, Outcome> {
        Box::pin(self.ended())
    }
}

pub struct TaskConfig<'a> {
    pub assignment: &'a Assignment,
    pub task: &'a Task,
    pub node: Arc<Node>,
    /// The group's, unless that is the host's.
    pub network: Option<(Namespace, NetworkStatus)>,
    /// What would resolve services for it, once that has a `network`.
    pub dns: Option<DnsStub>,
    pub env: Environment,
    pub dir: AllocDir,
    pub run_dir: PathBuf,
}

impl TaskConfig<'_> {
    pub fn limits(&self) -> Option<TaskResources> {
        let given = self.assignment.allocated_resources.tasks.get(&self.task.name)?;
        Some(limits(self.task, given))
    }
}

/// The servers add `secrets` to a task's memory, and a stock client takes it off again, though not
/// off `memory_max`. Older servers added nothing, so the job's own figure is used in place of that.
pub(super) fn limits(task: &Task, given: &TaskResources) -> TaskResources {
    let mut limits = given.clone();
    if task.resources.memory_mb > 0 {
        limits.memory.mb = given.memory.mb.min(task.resources.memory_mb);
    }
    limits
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
