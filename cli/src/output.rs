//! Files that commands write for other programs to read.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover_model::Timestamp;
use tempfile::NamedTempFile;

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

/// A reader finds the old text or the new, and so does the next start after a crash.
pub fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(directory)?;
        let mut file = NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Renames what may be the only copy of a secret, and returns its new name.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let mut aside = path.as_os_str().to_owned();
    aside.push(format!(".{}", Timestamp::now().0));
    fs::rename(path, &aside).with_context(|| format!("cannot move {} away", path.display()))?;
    Ok(aside.into())
}
