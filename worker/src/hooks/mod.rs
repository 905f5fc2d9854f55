//! The steps that give a task what it needs before it starts, and keep that up to date.
//!
//! Their results are all on disk, so a task can restart without a server, and under the next agent.

mod artifacts;
mod env_file;
mod hook;
mod identity;
mod image;
mod leases;
mod payload;
mod queries;
mod secrets;
mod templates;
mod vault;

use std::sync::Arc;

use drover_model::Task;

use self::artifacts::ArtifactHook;
pub use self::hook::HookContext;
use self::hook::TaskHook;
use self::identity::IdentityHook;
use self::image::ImageHook;
use self::payload::PayloadHook;
use self::secrets::SecretHook;
use self::templates::TemplateHook;
use self::vault::VaultHook;
use crate::alloc_dir::is_task_name;
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::env::Variables;
use crate::mailbox::TaskMessage;

/// Hooks are prepared in this order, and undone in reverse.
const HOOKS: [&dyn TaskHook; 7] = [
    &PayloadHook,
    &IdentityHook,
    &VaultHook,
    &SecretHook,
    &ArtifactHook,
    &TemplateHook,
    &ImageHook,
];

fn needed_by(task: &Task) -> Vec<&'static dyn TaskHook> {
    HOOKS.into_iter().filter(|hook| hook.is_needed(task)).collect()
}

pub fn are_needed(task: &Task) -> bool {
    !needed_by(task).is_empty()
}

/// Prepares the task's hooks and tells the runner the result. Their background work then goes on
/// until this future is dropped.
pub async fn run(context: HookContext) {
    let (context, mut background) = (Arc::new(context), Vec::new());
    let prepare = async {
        if context.is_starting {
            context.retry_writes(|it| it.ctx.build_directories(&it.desired.assignment())).await?;
        }
        for hook in needed_by(&context.task) {
            background.extend(hook.prepare(&context).await?);
        }
        Ok(())
    };
    match prepare.await {
        Ok(()) if context.is_starting => context.send(TaskMessage::HooksDone).await,
        Ok(()) => {}
        Err(reason) => context.send(TaskMessage::HookFailed(reason)).await,
    }
    std::future::pending().await
}

/// The variables that the task's hooks give it. A later hook's override an earlier one's. It blocks.
pub fn variables(
    ctx: &NodeContext,
    assignment: &Assignment,
    task: &Task,
) -> Result<Variables, String> {
    let mut variables = Variables::new();
    for hook in needed_by(task) {
        variables.extend(hook.variables(ctx, assignment, task)?);
    }
    Ok(variables)
}

/// Undoes the hooks of a finished allocation's tasks. A failure does not stop the rest. It blocks.
pub fn undo(ctx: &NodeContext, assignment: &Assignment) {
    for task in assignment.tasks().iter().filter(|task| is_task_name(&task.name)) {
        for hook in needed_by(task).into_iter().rev() {
            if let Err(error) = hook.undo(ctx, assignment, task) {
                tracing::warn!(alloc_id = %assignment.id, task = task.name, %error, "cannot undo a hook");
            }
        }
    }
}
