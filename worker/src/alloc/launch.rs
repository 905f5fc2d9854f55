//! Hands a task to its driver.

use std::sync::Arc;

use drover_model::{Task, TaskEvent};

use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::driver::{Prepared, StartError, TaskConfig, TaskDriver, TaskHandle};
use crate::process::LaunchSpec;
use crate::runtime::blocking;
use crate::{event, hooks};

/// Builds the task's directories, and has its driver prepare and start it. `warn` is given an event
/// if the task will run in a degraded way.
pub async fn start(
    ctx: &Arc<NodeContext>,
    assignment: &Arc<Assignment>,
    name: &str,
    warn: impl FnOnce(TaskEvent),
) -> Result<Arc<dyn TaskHandle>, StartError> {
    let (owned_ctx, owned, owned_name) = (ctx.clone(), assignment.clone(), name.to_owned());
    let Prepared { launch, warning } =
        blocking(move || prepare(&owned_ctx, &owned, &owned_name)).await?;
    warning.map(warn);
    let driver = ctx.drivers.of_started(assignment.task(name));
    let started = driver.start(ctx.store.run_dir(assignment.id, name), launch).await;
    started.map_err(|error| StartError::from_io(error, event::driver_failure))
}

fn prepare(ctx: &NodeContext, assignment: &Assignment, name: &str) -> Result<Prepared, StartError> {
    let task =
        assignment.task(name).ok_or_else(|| event::setup_failure("the task has left its job"))?;
    ctx.build_directories(assignment)
        .map_err(|it| StartError::from_io(it, event::setup_failure))?;
    let (driver, config) =
        resolve(ctx, assignment, task).map_err(|it| event::setup_failure(&it))?;
    driver.prepare(config)
}

/// Describes how to run another command in a running task. It blocks.
pub fn exec(
    ctx: &NodeContext,
    assignment: &Assignment,
    name: &str,
    command_line: &[String],
) -> Result<LaunchSpec, String> {
    let task = assignment.task(name).ok_or_else(|| format!("unknown task name {name:?}"))?;
    let (program, args) = command_line.split_first().ok_or("command is not present")?;
    let (driver, config) = resolve(ctx, assignment, task)?;
    driver.exec(config, program, args)
}

fn resolve<'a>(
    ctx: &'a NodeContext,
    assignment: &'a Assignment,
    task: &'a Task,
) -> Result<(&'a dyn TaskDriver, TaskConfig<'a>), String> {
    let driver = ctx.drivers.get(&task.driver).ok_or("the task's driver is unknown")?;
    let config = TaskConfig {
        alloc_id: assignment.id,
        task,
        resources: assignment.allocated_resources.tasks.get(&task.name),
        env: ctx.environment(assignment, Some(task), hooks::variables(ctx, assignment, task)?),
        dir: ctx.alloc_dir(assignment.id),
        run_dir: ctx.store.run_dir(assignment.id, &task.name),
    };
    Ok((driver, config))
}
