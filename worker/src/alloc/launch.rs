//! Gathers what a task is started with. All of it waits for the disk.

use std::collections::BTreeMap;

use drover_model::{AllocId, Task, TaskEvent};

use super::{Environment, event, raw_exec};
use crate::assignment::Assignment;
use crate::process::{self, Launch};
use crate::site::Site;
use crate::supply;

/// Beside the launch comes a warning, if the task will run without its limits.
pub fn of_task(
    site: &Site,
    assignment: &Assignment,
    name: &str,
) -> Result<(Launch, Option<TaskEvent>), Box<TaskEvent>> {
    let failure = |reason: String| Box::new(event::setup_failure(&reason));
    let task = assignment.task(name).ok_or_else(|| failure("the task has left its job".into()))?;
    build_directories(site, assignment).map_err(failure)?;
    let env = environment(site, assignment, task).map_err(failure)?;
    let mut launch = raw_exec::launch(task, env, &site.alloc_dir(assignment.id))
        .map_err(|reason| event::failed_validation(&reason))?;

    let given = assignment.allocated_resources.tasks.get(name);
    let mut warning = None;
    if let Some((parent, given)) = site.cgroup.as_ref().zip(given) {
        let cgroup = parent.child(&cgroup_name(assignment.id, name));
        match cgroup.create(given) {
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
pub fn build_directories(site: &Site, assignment: &Assignment) -> Result<(), String> {
    let dir = site.alloc_dir(assignment.id);
    let built = assignment.tasks().iter().try_for_each(|task| dir.build(task));
    built.map_err(|error| format!("cannot build {}: {error}", dir.path().display()))
}

fn environment(site: &Site, assignment: &Assignment, task: &Task) -> Result<Environment, String> {
    let plain = Environment::of(site, assignment, Some(task), BTreeMap::new());
    let supplied = supply::variables(site, assignment, task, &plain)?;
    Ok(Environment::of(site, assignment, Some(task), supplied))
}

fn cgroup_name(id: AllocId, task: &str) -> String {
    format!("{id}.{task}.scope")
}
