//! Files that commands write for other programs to read.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover_model::Timestamp;
use tempfile::NamedTempFile;

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

/// A reader finds the old text or the new, and so does the next start after a crash.
pub fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        fs::create_dir_all(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
        swap_in(beside(path)?, path, text, Permissions::from_mode(mode))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Changes what a file holds, and keeps its mode, its owner and every link to it.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = path.canonicalize()?;
        let old = File::options().write(true).open(&path)?.metadata()?;
        let owned =
            |new: NamedTempFile| fchown(&new, Some(old.uid()), Some(old.gid())).map(|()| new);
        match beside(&path).and_then(owned) {
            Ok(new) if old.nlink() == 1 => swap_in(new, &path, text, old.permissions()),
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
            // Only the file itself can have its other names, or another user for its owner.
            _ => fs::write(&path, text),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)
}

fn swap_in(mut new: NamedTempFile, path: &Path, text: &str, mode: Permissions) -> io::Result<()> {
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(mode)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}

/// Renames what may be the only copy of a secret, and returns its new name.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let mut aside = path.as_os_str().to_owned();
    aside.push(format!(".{}", Timestamp::now().0));
    fs::rename(path, &aside).with_context(|| format!("cannot move {} away", path.display()))?;
    Ok(aside.into())
}
