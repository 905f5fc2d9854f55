//! Reads a task's `secret` blocks, once before it starts.

use std::path::Path;
use std::sync::Arc;

use drover_model::{Task, TaskSecret};
use drover_rpc::Error;
use drover_rpc::methods::variable;
use serde_json::{Value, json};

use super::hook::{HookContext, MAX_FILE, Preparing, TaskHook};
use crate::alloc_dir::Ownership;
use crate::assignment::Assignment;
use crate::connection::{Backoff, CALL_TIMEOUT, is_outage};
use crate::context::NodeContext;
use crate::env::{SECRET_PREFIX, Variables};
use crate::event;
use crate::mailbox::TaskMessage;

/// It is in the task's directory, so that it never reaches a disk.
const FILE: &str = "secrets/.values";

pub struct SecretHook;

impl TaskHook for SecretHook {
    fn is_needed(&self, task: &Task) -> bool {
        !task.secrets.is_empty()
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        Box::pin(async {
            if hook.is_starting {
                let (text, own) = (
                    json!(read_all(hook).await).to_string(),
                    Ownership { mode: 0o600, ..Ownership::default() },
                );
                hook.retry_writes(move |it| it.write(FILE, text.as_bytes(), own)).await?;
            }
            Ok(None)
        })
    }

    fn variables(
        &self,
        ctx: &NodeContext,
        assignment: &Assignment,
        task: &Task,
    ) -> Result<Variables, String> {
        saved(ctx, assignment, task).ok_or_else(|| "the task's secrets are lost".to_owned())
    }
}

/// By the names under which they are interpolated.
pub fn saved(ctx: &NodeContext, assignment: &Assignment, task: &Task) -> Option<Variables> {
    task.secrets.first()?;
    let text =
        ctx.alloc_dir(assignment.id).read(&Path::new(&task.name).join(FILE), MAX_FILE).ok()?;
    let mut values: Variables = serde_json::from_str(&text).ok()?;
    // The task can replace the file.
    values.retain(|name, _| name.starts_with(SECRET_PREFIX));
    Some(values)
}

async fn read_all(hook: &HookContext) -> Variables {
    let mut values = Variables::new();
    for block in &hook.task.secrets {
        let (mut backoff, mut has_reported) = (Backoff::default(), false);
        let items = loop {
            let error = match read(hook, block).await {
                Ok(items) => break items,
                Err(error) => error,
            };
            let event = event::secret(&format!("Cannot read the secret {:?}: {error}", block.name));
            if !is_outage(&error) {
                return hook.fail_for_now(event).await;
            }
            if !std::mem::replace(&mut has_reported, true) {
                hook.send(TaskMessage::Event(event)).await;
            }
            backoff.pause("read a secret", &error).await;
        };
        let name = |key| format!("{SECRET_PREFIX}{}.{key}", block.name);
        values.extend(items.into_iter().map(|(key, value)| (name(key), value)));
    }
    values
}

async fn read(hook: &HookContext, block: &TaskSecret) -> Result<Variables, Error> {
    let setting = |name: &str| block.config.get(name).and_then(Value::as_str).unwrap_or_default();
    let path = hook.environment().expand(&block.path).trim_matches('/').to_owned();
    let absent = || Error::invalid(format_args!("there is nothing at {path}"));
    match &*block.provider {
        "nomad" => {
            let (options, args) =
                (hook.options(setting("namespace")), variable::Read { path: path.clone() });
            let answer = hook.ctx.servers.call_for_task(&options, &args, CALL_TIMEOUT).await?;
            let variable = answer.value.data.ok_or_else(absent)?;
            Ok(variable
                .items
                .0
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect())
        }
        "vault" => {
            let vault = hook.vault.borrow().clone();
            let vault = vault.ok_or_else(|| Error::invalid("the task has no vault block"))?;
            let place = match setting("engine") {
                "" | "kv" => "/data",
                "kv_v2" => "/data/data",
                other => {
                    return Err(Error::invalid(format_args!(
                        "engine is kv or kv_v2, not {other:?}"
                    )));
                }
            };
            let reply = super::leases::read_once(&vault, &path).await?;
            let items = reply.pointer(place).and_then(Value::as_object).ok_or_else(absent)?;
            let text =
                |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Ok(items.iter().map(|(key, value)| (key.clone(), text(value))).collect())
        }
        other => Err(Error::invalid(format_args!("the built-in worker has no provider {other:?}"))),
    }
}
