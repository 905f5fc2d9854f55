//! Sticky disks: `alloc/data` and each task's `local` pass from an allocation to its replacement.
//!
//! Between nodes they travel as they do between stock clients, as a tar archive over HTTP.

mod archive;
mod bridge;
mod fetch;
mod server;

use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use drover_model::AllocId;

pub use self::fetch::fetch;
pub use self::server::{Offer, Transfers};
use crate::alloc::{DiskLease, build_directories};
use crate::alloc_dir::{AllocDir, open_path};
use crate::assignment::Assignment;
use crate::context::Site;
use crate::mailbox::{Note, Notes};
use crate::{blocking, event, files};

pub const GONE: &str = "its directory is gone";
const TOKEN_HEADER: &str = "X-Nomad-Token";
/// How long the other side may take to say what it wants, or to begin its answer.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

/// Takes over the disk of an allocation on this node. That is the only copy, so on a full disk it
/// waits for as long as it takes.
pub async fn inherit(
    site: &Arc<Site>,
    heir: &Arc<Assignment>,
    previous: AllocId,
    _lease: DiskLease,
    notes: &Notes,
) -> Result<(), String> {
    let mut has_complained = false;
    loop {
        let (site, heir) = (site.clone(), heir.clone());
        let moved = blocking(move || {
            let from = site.alloc_dir(previous);
            if !from.path().exists() {
                return Err(io::Error::other(GONE));
            }
            build_directories(&site, &heir)?;
            adopt(&site, &heir, &from)
        });
        let error = match moved.await {
            Err(error) if files::is_disk_full(&error) => error,
            moved => return moved.map_err(|error| error.to_string()),
        };
        if !std::mem::replace(&mut has_complained, true) {
            notes.send(Note::News(event::waiting_for_disk_space(&error.to_string()))).await;
        }
        tokio::time::sleep(files::WRITE_RETRY).await;
    }
}

/// The directories that are handed on, each as its parent and its name.
fn sticky_parts(assignment: &Assignment) -> impl Iterator<Item = (&str, &'static str)> {
    let of_tasks = assignment.tasks().iter().map(|task| (task.name.as_str(), "local"));
    [(AllocDir::SHARED, "data")].into_iter().chain(of_tasks)
}

/// Opens the parent of a part. `None` if there is no such part: the allocation may never have
/// started, have had other tasks, or have put a link here.
fn open_parent(dir: &AllocDir, parent: &str, name: &str) -> io::Result<Option<File>> {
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

/// Moves each part in place of the heir's empty one. After a crash it can be repeated.
fn adopt(site: &Site, heir: &Assignment, from: &AllocDir) -> io::Result<()> {
    let to = site.alloc_dir(heir.id);
    for (parent, name) in sticky_parts(heir) {
        let Some(old_parent) = open_parent(from, parent, name)? else { continue };
        match fs::rename(open_path(&old_parent).join(name), to.path().join(parent).join(name)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            moved => moved?,
        }
    }
    Ok(())
}
