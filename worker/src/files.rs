//! Private directories, and records that a crash leaves whole.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The pause before a failed write is tried again.
pub const WRITE_RETRY: Duration = Duration::from_secs(1);
/// How long a task waits to start on a full disk. Then it fails, so that it can go to another node.
pub const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(60);
const RESERVED_BYTES: usize = 4096;

/// Creates a directory for the agent alone. Its parents stay open, since tasks may need to pass
/// through them.
pub fn private_dir(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    drover_model::from_json(serde_json::from_slice(&fs::read(path)?)?).map_err(io::Error::other)
}

pub fn save(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace(path, &serde_json::to_vec(value)?)
}

/// A crash leaves either the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = open_draft(path)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()?;
    fs::rename(draft(path), path)?;
    path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
}

/// Removes a file, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Takes room now for the next [`replace`] with a small record, so that it works on a full disk.
pub fn reserve(path: &Path) -> io::Result<()> {
    open_draft(path)?.write_all(&[b' '; RESERVED_BYTES])
}

/// The draft is not truncated, because that would give up the reserved room.
fn open_draft(path: &Path) -> io::Result<File> {
    private_file(&draft(path))
}

/// Opens a file for writing, or creates it for the agent alone.
pub fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub fn draft(path: &Path) -> PathBuf {
    path.with_extension("draft")
}

pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Puts `what` before an error's text, and keeps its kind.
pub fn context(what: impl Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

/// Opens an entry of `parent`. It fails on a symbolic link, and does not block on a FIFO.
pub fn open_entry(parent: &File, name: &OsStr) -> io::Result<File> {
    open_entry_with(parent, name, OFlag::O_RDONLY)
}

/// A container can make a device that it may not open, so it must not get the worker to.
pub fn open_entry_with(parent: &File, name: &OsStr, access: OFlag) -> io::Result<File> {
    let unopened = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let found = File::from(openat(parent, name, unopened, Mode::empty())?);
    let kind = found.metadata()?.file_type();
    if kind.is_block_device() || kind.is_char_device() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is a device"));
    }
    let flags = access | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    Ok(open(&open_path(&found), flags, Mode::empty())?.into())
}

/// The names in an open directory, wherever its path leads by now.
pub fn entry_names(dir: &File) -> io::Result<impl Iterator<Item = OsString>> {
    let entries = fs::read_dir(open_path(dir))?;
    Ok(entries.filter_map(|entry| Some(entry.ok()?.file_name())))
}

/// A path to exactly what `file` has open.
pub fn open_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
