//! Moves a sticky disk between two directories on this node.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use drover_model::AllocId;

use crate::alloc_dir::AllocDir;
use crate::assignment::Assignment;
use crate::context::NodeContext;
use crate::files::open_path;
use crate::mailbox::{Mailbox, Message};
use crate::runtime::blocking;
use crate::{event, files};

pub const GONE: &str = "its directory is gone";
/// Takes over the disk of an allocation on this node. That is the only copy, so on a full disk it
/// waits for as long as it takes.
pub async fn inherit(
    ctx: &Arc<NodeContext>,
    replacement: &Arc<Assignment>,
    previous: AllocId,

    mailbox: &Mailbox,
) -> Result<(), String> {
    let mut has_reported = false;
    loop {
        let (ctx, replacement) = (ctx.clone(), replacement.clone());
        let moved = blocking(move || {
            let from = ctx.alloc_dir(previous);
            if !from.path().exists() {
                return Err(io::Error::other(GONE));
            }
            ctx.build_directories(&replacement)?;
            adopt(&ctx, &replacement, &from)
        });
        let error = match moved.await {
            Err(error) if files::is_disk_full(&error) => error,
            moved => return moved.map_err(|error| error.to_string()),
        };
        if !std::mem::replace(&mut has_reported, true) {
            mailbox.send(Message::Event(event::waiting_for_disk_space(&error.to_string()))).await;
        }
        tokio::time::sleep(files::WRITE_RETRY).await;
    }
}

/// The directories that are handed on, each as its parent and its name.
pub fn sticky_parts(assignment: &Assignment) -> impl Iterator<Item = (&str, &'static str)> {
    let of_tasks = assignment.tasks().iter().map(|task| (task.name.as_str(), "local"));
    [(AllocDir::SHARED, "data")].into_iter().chain(of_tasks)
}

/// Opens the parent of a part. `None` if there is no such part: the allocation may never have
/// started, have had other tasks, or have put a link here.
pub fn open_parent(dir: &AllocDir, parent: &str, name: &str) -> io::Result<Option<File>> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    let opened = dir.open(parent).and_then(|parent| {
        Ok(open_path(&parent).join(name).symlink_metadata()?.is_dir().then_some(parent))
    });
    match opened {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(None)
        }
        opened => opened,
    }
}

/// Moves each sticky directory over the replacement's empty one. It is safe to repeat after a
/// crash.
pub fn adopt(ctx: &NodeContext, replacement: &Assignment, from: &AllocDir) -> io::Result<()> {
    let to = ctx.alloc_dir(replacement.id);
    for (parent, name) in sticky_parts(replacement) {
        let Some(old_parent) = open_parent(from, parent, name)? else { continue };
        match fs::rename(open_path(&old_parent).join(name), to.path().join(parent).join(name)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            moved => moved?,
        }
    }
    Ok(())
}
