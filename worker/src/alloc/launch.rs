//! Gathers what a task is started with. All of it waits for the disk.

use std::collections::BTreeMap;
use std::io;

use drover_model::{AllocId, Task, TaskEvent, TaskResources};

use crate::assignment::Assignment;
use crate::context::Site;
use crate::driver::raw_exec;
use crate::env::Environment;
use crate::process::Launch;
use crate::{event, files, hooks, process};

/// Why a task was not started.
pub enum Failure {
    /// A later try may work.
    DiskFull(io::Error),
    Final(Box<TaskEvent>),
}

impl Failure {
    pub fn of(error: io::Error, event: fn(&str) -> TaskEvent) -> Self {
        if files::is_disk_full(&error) {
            return Self::DiskFull(error);
        }
        event(&error.to_string()).into()
    }
}

impl From<TaskEvent> for Failure {
    fn from(cause: TaskEvent) -> Self {
        Self::Final(Box::new(cause))
    }
}

/// Beside the launch comes a warning, if the task will run without its limits.
pub fn of_task(
    site: &Site,
    assignment: &Assignment,
    name: &str,
) -> Result<(Launch, Option<TaskEvent>), Failure> {
    let failure = |reason: String| Failure::from(event::setup_failure(&reason));
    let task = assignment.task(name).ok_or_else(|| failure("the task has left its job".into()))?;
    build_directories(site, assignment).map_err(|it| Failure::of(it, event::setup_failure))?;
    let env = environment(site, assignment, task).map_err(failure)?;
    let mut launch = raw_exec::launch(task, env, &site.alloc_dir(assignment.id))
        .map_err(|reason| event::failed_validation(&reason))?;

    let given = assignment.allocated_resources.tasks.get(name);
    let mut warning = None;
    if let Some((parent, given)) = site.cgroup.as_ref().zip(given) {
        let cgroup = parent.child(&cgroup_name(assignment.id, name));
        match cgroup.create(&limits(task, given)) {
            Ok(()) => launch.cgroup = Some(cgroup),
            Err(error) => {
                cgroup.destroy();
                warning = Some(event::unlimited(&error.to_string()));
            }
        }
    }
    Ok((launch, warning))
}

/// For another command in a running task: as its user, in its environment and within its limits.
pub fn of_guest(
    site: &Site,
    assignment: &Assignment,
    name: &str,
    command_line: &[String],
) -> Result<Launch, String> {
    let task = assignment.task(name).ok_or_else(|| format!("unknown task name {name:?}"))?;
    let (program, args) = command_line.split_first().ok_or("command is not present")?;
    let env = environment(site, assignment, task)?;
    Ok(Launch {
        program: program.into(),
        args: args.to_vec(),
        cgroup: process::cgroup(&site.store.run_dir(assignment.id, name)),
        ..raw_exec::launch(task, env, &site.alloc_dir(assignment.id))?
    })
}

/// All at once, since a prestart task may write into the directory of a later one.
pub fn build_directories(site: &Site, assignment: &Assignment) -> io::Result<()> {
    let dir = site.alloc_dir(assignment.id);
    let built = assignment.tasks().iter().try_for_each(|task| dir.build(task));
    built.map_err(|error| files::context(format!("cannot build {}", dir.path().display()), error))
}

fn environment(site: &Site, assignment: &Assignment, task: &Task) -> Result<Environment, String> {
    let plain = Environment::of(site, assignment, Some(task), BTreeMap::new());
    let supplied = hooks::variables(site, assignment, task, &plain)?;
    Ok(Environment::of(site, assignment, Some(task), supplied))
}

/// The servers add `secrets` to a task's memory, and a stock client takes it off again, though not
/// off `memory_max`. Older servers added nothing, so the job's own figure is used in place of that.
fn limits(task: &Task, given: &TaskResources) -> TaskResources {
    let mut limits = given.clone();
    if task.resources.memory_mb > 0 {
        limits.memory.mb = given.memory.mb.min(task.resources.memory_mb);
    }
    limits
}

fn cgroup_name(id: AllocId, task: &str) -> String {
    format!("{id}.{task}.scope")
}

#[cfg(test)]
mod tests {
    use drover_model::from_json;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_memory_limit_leaves_out_secrets_whether_or_not_the_servers_added_them() {
        let task = from_json(json!({"Resources": {"MemoryMB": 256, "SecretsMB": 200}})).unwrap();
        for (mb, max_mb) in [(456, 0), (456, 712), (456, -1), (256, 0), (256, 512)] {
            let given = json!({"Memory": {"MemoryMB": mb, "MemoryMaxMB": max_mb}});
            let memory = limits(&task, &from_json(given).unwrap()).memory;
            assert_eq!((memory.mb, memory.max_mb), (256, max_mb));
        }
    }
}
