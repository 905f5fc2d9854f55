//! Keeps a task's `secrets` directory in memory, where the worker may mount.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Once;

use drover_model::Task;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use parking_lot::Mutex;

use crate::alloc_dir::{AllocDir, open_directory};
use crate::files::open_path;

/// The tasks of a group start together, and each builds the directories of all.
static MOUNTING: Mutex<()> = Mutex::new(());

/// Does nothing if it is mounted, or holds files that a mount would hide. If the kernel refuses,
/// the secrets stay on disk.
pub fn mount_secrets(dir: &AllocDir, task: &Task) -> io::Result<()> {
    let _alone = MOUNTING.lock();
    // A task that has put something else there has no secrets to keep.
    let Ok(secrets) = open_directory(&dir.secrets(task)) else { return Ok(()) };
    let (path, found) = (open_path(&secrets), secrets.metadata()?);
    let is_mounted = found.dev() != dir.task(&task.name).metadata()?.dev();
    if is_mounted || fs::read_dir(&path)?.next().is_some() {
        return Ok(());
    }
    // The size is only a limit: a tmpfs takes memory for what it holds.
    let resources = &task.resources;
    let size = if resources.secrets_mb > 0 { resources.secrets_mb } else { resources.memory_mb };
    let (mode, uid, gid) = (found.mode() & 0o777, found.uid(), found.gid());
    let options = format!("size={}m,mode={mode:o},uid={uid},gid={gid}", size.max(1));
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    if let Err(error) = mount(Some("tmpfs"), &path, Some("tmpfs"), flags, Some(&*options)) {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            tracing::warn!(%error, "cannot mount a tmpfs, so tasks' secrets are kept on disk");
        });
    }
    Ok(())
}

pub fn unmount_secrets(dir: &AllocDir, task: &Task) {
    // It may never have been mounted. If it still is, removing the directory says so.
    let _ = umount2(&dir.secrets(task), MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW);
}
