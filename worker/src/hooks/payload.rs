//! Writes the payload that a job was dispatched with.

use std::io;
use std::sync::Arc;

use drover_model::Task;

use super::hook::{HookContext, Preparing, TaskHook};

/// Servers take 16 KiB unless they are configured otherwise.
const MAX_PAYLOAD: usize = 16 << 20;

pub struct PayloadHook;

impl TaskHook for PayloadHook {
    fn is_needed(&self, task: &Task) -> bool {
        !file_name(task).is_empty()
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        Box::pin(async {
            if hook.is_starting && !hook.desired.assignment().job.payload.is_empty() {
                hook.retry_writes(write).await?;
            }
            Ok(None)
        })
    }
}

fn write(hook: &HookContext) -> io::Result<()> {
    let packed = &hook.desired.assignment().job.payload;
    let payload = match snap::raw::decompress_len(packed) {
        Ok(..=MAX_PAYLOAD) => snap::raw::Decoder::new().decompress_vec(packed).ok(),
        _ => None,
    };
    let payload =
        payload.ok_or_else(|| io::Error::other("the dispatch payload is damaged or too large"))?;
    let path = format!("local/{}", file_name(&hook.task));
    hook.write(&path, &payload, hook.ownership(0o644))
}

fn file_name(task: &Task) -> &str {
    task.dispatch_payload.as_ref().map_or("", |payload| &payload.file)
}
