//! Copies a staged artifact to its destination.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::{Artifact, Mode};
use crate::tree::{Attributes, Tree, leads_out, relative};
use crate::{Deadline, Error};

pub fn install(
    artifact: &Artifact,
    (content, subdirectory): (&Path, &str),
    into: &Tree,
    deadline: &Deadline,
) -> Result<(), Error> {
    let from = select(content, subdirectory)?;
    let files = match (artifact.mode, list(&from)?) {
        (Mode::File, files) if files.len() == 1 && from.join(&files[0]).is_file() => {
            vec![(files[0].clone(), artifact.destination.clone())]
        }
        (Mode::File, _) => {
            return Err(Error::permanent("it is not one file, and the mode is \"file\""));
        }
        (_, files) => {
            into.directory(&artifact.destination)?;
            files.into_iter().map(|path| (path.clone(), artifact.destination.join(path))).collect()
        }
    };
    for (path, to) in files {
        deadline.check()?;
        let (path, found) = (from.join(&path), from.join(path).symlink_metadata()?);
        let (mode, modified) = (found.mode() & 0o777, Some(found.mtime()));
        let how = Attributes { mode, owner: artifact.owner, modified };
        if found.is_symlink() {
            into.symlink(&to, &fs::read_link(path)?, how)?;
        } else if found.is_dir() {
            // One that is there already, such as `local`, keeps its owner and mode.
            into.directory(&to)?;
        } else {
            into.file(&to, &mut File::open(path)?, how)?;
        }
    }
    Ok(())
}

/// A `*` stands for the only directory in its place.
fn select(content: &Path, subdirectory: &str) -> Result<PathBuf, Error> {
    let mut at = content.to_owned();
    for part in &relative(Path::new(subdirectory))? {
        let entries = fs::read_dir(&at)?.collect::<Result<Vec<_>, _>>()?;
        let mut matching = entries.iter().filter(|entry| {
            (part == "*" || entry.file_name() == part)
                && entry.file_type().is_ok_and(|it| it.is_dir())
        });
        let (Some(only), None) = (matching.next(), matching.next()) else {
            return Err(Error::permanent(format_args!("it has no one directory {subdirectory:?}")));
        };
        at = only.path();
    }
    Ok(at)
}

/// Every path below `root`, each after its parent. It fails on a link that points out of it.
pub fn list(root: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut all, mut unread) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(directory) = unread.pop() {
        for entry in fs::read_dir(root.join(&directory))? {
            let entry = entry?;
            let (path, kind) = (directory.join(entry.file_name()), entry.file_type()?);
            if kind.is_symlink() && !stays_inside(&directory, &fs::read_link(entry.path())?) {
                return Err(leads_out().about(format_args!("{path:?}")));
            }
            unread.extend(kind.is_dir().then(|| path.clone()));
            all.push(path);
        }
    }
    Ok(all)
}

/// `..` may come only first: after another link it could lead anywhere.
fn stays_inside(directory: &Path, target: &Path) -> bool {
    let mut parts = target.components().filter(|part| *part != Component::CurDir).peekable();
    let up = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    up <= directory.components().count() && parts.all(|part| matches!(part, Component::Normal(_)))
}
