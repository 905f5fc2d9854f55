//! Downloads a task's artifacts, each once for the allocation.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_fetch::artifact::{Artifact, Mode};
use drover_fetch::{Deadline, Error, Owner};
use drover_model::{Task, TaskArtifact};

use super::hook::{HookContext, Preparing, TaskHook, resolve_path};
use crate::alloc_dir::{Ownership, without_dots};
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::mailbox::TaskMessage;
use crate::{event, files, tree};

/// The places in the task's list of those that have arrived. A change to the list replaces the
/// allocation.
const RECORD: &str = "artifacts";

pub struct ArtifactHook;

impl TaskHook for ArtifactHook {
    fn is_needed(&self, task: &Task) -> bool {
        !task.artifacts.is_empty()
    }

    fn prepare<'a>(&self, hook: &'a Arc<HookContext>) -> Preparing<'a> {
        Box::pin(async {
            if hook.is_starting {
                fetch_missing(hook).await?;
            }
            Ok(None)
        })
    }

    fn undo(&self, ctx: &NodeContext, assignment: &Assignment, task: &Task) -> io::Result<()> {
        files::remove(&ctx.store.task_record(assignment.id, &task.name, RECORD))
    }
}

async fn fetch_missing(hook: &Arc<HookContext>) -> Result<(), String> {
    let saved = hook.run_blocking(|it| files::load::<BTreeSet<usize>>(&it.record(RECORD))).await;
    let mut done = saved.unwrap_or_default();
    let missing = Vec::from_iter((0..hook.task.artifacts.len()).filter(|it| !done.contains(it)));
    if !missing.is_empty() {
        hook.send(TaskMessage::Event(event::downloading_artifacts())).await;
    }
    for place in missing {
        let artifact = resolve(hook, &hook.task.artifacts[place])?;
        // A reboot empties the secrets directory, so what goes there is fetched again after one.
        let secrets = hook.ctx.alloc_dir(hook.desired.assignment().id).secrets(&hook.task);
        let is_kept = !root(hook).join(&artifact.destination).starts_with(secrets);
        // Each protocol has a time limit of its own.
        let (deadline, _wanted) = Deadline::after(Duration::MAX);
        if let Err(error) = hook.run_blocking(move |it| fetch(it, &artifact, &deadline)).await {
            return hook.fail_for_now(event::failed_download(&error.to_string())).await;
        }
        done.extend(is_kept.then_some(place));
        let done = done.clone();
        hook.retry_writes(move |it| files::save(&it.record(RECORD), &done)).await?;
    }
    Ok(())
}

fn root(hook: &HookContext) -> PathBuf {
    hook.ctx.alloc_dir(hook.desired.assignment().id).path().to_owned()
}

fn resolve(hook: &HookContext, block: &TaskArtifact) -> Result<Artifact, String> {
    let env = hook.environment();
    let expand_all = |map: &BTreeMap<String, String>| {
        map.iter().map(|(name, value)| (name.clone(), env.expand(value))).collect()
    };
    let written = env.expand(block.destination.as_deref().unwrap_or("local"));
    let destination = without_dots(&resolve_path(&root(hook), &hook.task, &written));
    // The top of the allocation's directory is the worker's own.
    let destination = destination.ok().filter(|path| path.file_name().is_some());
    let Ownership { uid, gid, .. } = hook.ownership(0);
    Ok(Artifact {
        source: env.expand(&block.source),
        options: expand_all(&block.options),
        headers: expand_all(&block.headers),
        mode: match &*block.mode {
            "file" => Mode::File,
            "dir" => Mode::Directory,
            _ => Mode::Any,
        },
        insecure: block.insecure,
        destination: destination.ok_or_else(|| {
            format!("the artifact's destination {written:?} is outside the task's")
        })?,
        owner: uid.zip(gid).filter(|_| block.chown).map(|(uid, gid)| Owner { uid, gid }),
    })
}

fn fetch(hook: &HookContext, artifact: &Artifact, deadline: &Deadline) -> Result<(), Error> {
    // An earlier try that was cancelled may still be using its own.
    let staging = hook.record(&format!("{:x}", rand::random::<u64>())).with_extension("download");
    files::private_dir(&staging)?;
    let fetched = artifact.fetch(&hook.ctx.config.artifact, (&root(hook), &staging), deadline);
    fetched.and(tree::remove(&staging).map_err(Error::from))
}
