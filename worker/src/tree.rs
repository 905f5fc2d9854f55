//! Walks a tree that a task has made, which can be of any depth.
//!
//! A walk does not recurse, builds no path and keeps one directory open, so neither the stack,
//! `PATH_MAX` nor the limit on open files bounds it. It follows no link.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

use crate::files::{open_entry, open_path};

/// Each method is given an entry of the directory `parent`.
pub trait Visitor {
    /// Anything but a directory.
    fn file(&mut self, parent: &File, name: &OsStr) -> io::Result<()>;

    /// Whether to go into this directory.
    fn enter(&mut self, parent: &File, name: &OsStr) -> io::Result<bool>;

    fn leave(&mut self, parent: &File, name: &OsStr) -> io::Result<()>;
}

/// A directory above the open one.
struct Ancestor {
    inode: (u64, u64),
    entered: OsString,
    unvisited: Vec<OsString>,
}

/// Visits the directory `name` of `parent`, and all that is in it.
pub fn walk(parent: File, name: &OsStr, visitor: &mut impl Visitor) -> io::Result<()> {
    let (mut dir, mut unvisited, mut ancestors) = (parent, vec![name.to_owned()], Vec::new());
    loop {
        if let Some(name) = unvisited.pop() {
            if !visitor.enter(&dir, &name)? {
                continue;
            }
            let (inode, child) = (inode(&dir)?, open_entry(&dir, &name)?);
            ancestors.push(Ancestor { inode, entered: name, unvisited });
            unvisited = visit_files(&child, visitor)?;
            dir = child;
        } else if let Some(ancestor) = ancestors.pop() {
            dir = open_entry(&dir, "..".as_ref())?;
            if inode(&dir)? != ancestor.inode {
                return Err(io::Error::other("a directory was moved while it was being read"));
            }
            visitor.leave(&dir, &ancestor.entered)?;
            unvisited = ancestor.unvisited;
        } else {
            return Ok(());
        }
    }
}

/// Gives the names of the subdirectories.
fn visit_files(dir: &File, visitor: &mut impl Visitor) -> io::Result<Vec<OsString>> {
    let mut subdirectories = Vec::new();
    for entry in fs::read_dir(open_path(dir))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            subdirectories.push(entry.file_name());
        } else {
            visitor.file(dir, &entry.file_name())?;
        }
    }
    Ok(subdirectories)
}

fn inode(dir: &File) -> io::Result<(u64, u64)> {
    dir.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Removes all that it can, and leaves alone what is mounted in it. It need not exist.
pub fn remove(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let parent = match File::open(parent) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let mut remover = Remover { first_error: None };
    walk(parent, name, &mut remover)?;
    remover.first_error.map_or(Ok(()), |error| Err(error.into()))
}

struct Remover {
    first_error: Option<Errno>,
}

impl Remover {
    fn record(&mut self, removal: nix::Result<()>) {
        self.first_error = self.first_error.or(removal.err().filter(|it| *it != Errno::ENOENT));
    }
}

impl Visitor for Remover {
    fn file(&mut self, parent: &File, name: &OsStr) -> io::Result<()> {
        self.record(unlinkat(parent, name, UnlinkatFlags::NoRemoveDir));
        Ok(())
    }

    fn enter(&mut self, parent: &File, name: &OsStr) -> io::Result<bool> {
        // A mount point answers that it is busy, and so is not entered.
        match unlinkat(parent, name, UnlinkatFlags::RemoveDir) {
            Err(Errno::ENOTEMPTY | Errno::EEXIST) => {
                if !geteuid().is_root() {
                    // A task may have made it read-only. If this fails, the next step says why.
                    let open = Permissions::from_mode(0o700);
                    let _ = fs::set_permissions(open_path(parent).join(name), open);
                }
                return Ok(true);
            }
            Err(Errno::ENOTDIR) => self.file(parent, name)?,
            removal => self.record(removal),
        }
        Ok(false)
    }

    fn leave(&mut self, parent: &File, name: &OsStr) -> io::Result<()> {
        self.record(unlinkat(parent, name, UnlinkatFlags::RemoveDir));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::nest;

    #[test]
    fn a_tree_deeper_than_path_max_is_removed_and_no_link_is_followed() {
        let root = tempfile::tempdir().unwrap();
        let [tree, kept] = ["tree", "kept"].map(|name| root.path().join(name));
        for dir in [&tree.join("read-only/inner"), &kept.join("inner")] {
            fs::create_dir_all(dir).unwrap();
        }
        fs::set_permissions(tree.join("read-only"), Permissions::from_mode(0o500)).unwrap();
        let bottom = nest(&tree, 2_100);
        std::os::unix::fs::symlink(&kept, open_path(&bottom).join("link")).unwrap();

        remove(&tree).unwrap();
        assert!(!tree.exists() && kept.join("inner").exists());
        remove(&tree.join("absent")).unwrap();
    }
}
