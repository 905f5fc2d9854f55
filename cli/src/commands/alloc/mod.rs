//! `drover alloc`

mod choose;
mod exec;
mod failures;
mod files;
mod status;

use std::time::Duration;

use anyhow::Result;
use drover_model::{AllocId, EvalId};
use drover_rpc::methods::alloc::Stopped;
use serde_json::json;

pub(super) use self::choose::ChosenAlloc;
use self::choose::{ALLOCS, Task};
pub use self::exec::Exec;
pub(super) use self::exec::Session;
pub(super) use self::failures::Failures;
pub use self::files::{Fs, Logs};
pub(super) use self::files::{frames, print_frames};
pub(super) use self::status::{Status, table};
use super::follow::Follow;
use crate::api::Api;
use crate::format::Format;
use crate::table::short;
use crate::terminal::say;

/// Longer than a server waits for a node that is stopping tasks.
const RESTART_TIMEOUT: Duration = Duration::from_mins(11);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show an allocation, with its tasks and their events
    Status(Status),
    /// Print what a task has written
    Logs(Logs),
    /// Run a command inside a task
    Exec(Exec),
    /// List or print an allocation's files
    Fs(Fs),
    /// Show the latest result of each health check
    Checks {
        #[command(flatten)]
        alloc: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Stop an allocation, and have it replaced
    Stop {
        #[command(flatten)]
        alloc: Selector,
        /// Do not wait for the shutdown_delay of its group and tasks
        #[arg(long)]
        no_shutdown_delay: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// Restart the running tasks where they are, or one of them
    Restart {
        #[command(flatten)]
        alloc: Selector,
        #[command(flatten)]
        task: Task,
        /// Tasks that have finished too, in the order of their lifecycle
        #[arg(long, conflicts_with_all = ["task", "task_flag"])]
        all_tasks: bool,
    },
    /// Send a signal to the tasks, or to one of them
    Signal {
        #[command(flatten)]
        alloc: Selector,
        #[command(flatten)]
        task: Task,
        /// The signal
        #[arg(short, default_value = "SIGKILL")]
        signal: String,
    },
}

#[derive(clap::Args)]
pub struct Selector {
    /// The allocation's ID, or the start of it
    alloc: String,
}

impl Selector {
    fn id(&self, api: &Api) -> Result<AllocId> {
        Ok(ALLOCS.id(api, &self.alloc)?.parse()?)
    }

    /// Its ID, once it is known to have the task, if one is named.
    fn id_with(&self, api: &Api, task: Option<&str>) -> Result<AllocId> {
        let Some(task) = task else { return self.id(api) };
        let chosen = ChosenAlloc::by_id(api, &self.alloc)?;
        chosen.task(Some(task)).map(|_| chosen.view.alloc.id)
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Status(status) => status.run(api),
            Self::Logs(logs) => logs.run(api),
            Self::Exec(exec) => exec.run(api),
            Self::Fs(fs) => fs.run(api),
            Self::Checks { alloc, format } => status::checks(api, alloc.id(api)?, &format),
            Self::Stop { alloc, no_shutdown_delay, follow } => {
                match stop(api, alloc.id(api)?, no_shutdown_delay)? {
                    // The stock CLI prints it bare here.
                    eval if follow.detach => say!("{eval}"),
                    eval => follow.placement(api, eval),
                }
            }
            Self::Restart { alloc, task, all_tasks } => {
                let id = alloc.id_with(api, task.name())?;
                restart(api, id, task.name(), all_tasks)?;
                say!("Allocation {} restarted", short(id))
            }
            Self::Signal { alloc, task, signal } => {
                let id = alloc.id_with(api, task.name())?;
                let order = json!({ "Task": task.name(), "Signal": signal });
                api.at(&["client", "allocation", &id.to_string(), "signal"]).put(Some(&order))?;
                say!("Sent {signal} to allocation {}", short(id))
            }
        }
    }
}

pub(super) fn stop(api: &Api, id: AllocId, no_shutdown_delay: bool) -> Result<EvalId> {
    let request = api.at(&["allocation", &id.to_string(), "stop"]);
    let request = request.switch("no_shutdown_delay", no_shutdown_delay);
    Ok(request.put(None)?.decode::<Stopped>()?.eval_id)
}

pub(super) fn restart(api: &Api, id: AllocId, task: Option<&str>, all_tasks: bool) -> Result<()> {
    let request = api.at(&["client", "allocation", &id.to_string(), "restart"]);
    let order = json!({ "TaskName": task, "AllTasks": all_tasks });
    request.within(RESTART_TIMEOUT).put(Some(&order)).map(drop)
}
