//! Unpacks a tar archive, as an artifact or as a layer of an image.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, XattrFlags, fsetxattr};
use tar::{Archive, Entry, EntryType};

use crate::bounds::{Observed, Quota};
use crate::tree::{Attributes, Owner, Tree};
use crate::{Deadline, Error};

/// The `tar` crate reads an entry's long names and extensions into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Owners, set-ID bits and special files are dropped.
    Artifact,
    /// Files stay as they are, and deletions are marked as overlayfs marks them.
    Layer,
}

/// What one archive may unpack to.
pub struct Limits<'a> {
    pub bytes: Quota,
    pub files: Quota,
    pub deadline: &'a Deadline,
}

pub fn untar(from: impl Read, into: &Tree, purpose: Purpose, limits: &Limits) -> Result<(), Error> {
    // `None` while an entry's content is being read.
    let header_bytes = Cell::new(Some(0));
    let mut archive = Archive::new(Observed::new(from, |bytes: &[u8]| {
        header_bytes.set(header_bytes.get().map(|so_far| so_far + bytes.len() as u64));
        if header_bytes.get() > Some(MAX_HEADER_BYTES) {
            return Err(Error::permanent("an entry's header is too long"));
        }
        limits.deadline.check()
    }));
    for entry in archive.entries()? {
        let mut entry =
            entry.map_err(|error| Error::from(error).about("cannot read the archive"))?;
        header_bytes.set(None);
        limits.files.take(1)?;
        limits.bytes.take(entry.size())?;
        unpack(&mut entry, into, purpose)?;
        io::copy(&mut entry, &mut io::sink())?;
        header_bytes.set(Some(0));
    }
    Ok(())
}

fn unpack(entry: &mut Entry<impl Read>, into: &Tree, purpose: Purpose) -> Result<(), Error> {
    let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
    if kind == EntryType::XGlobalHeader {
        return Ok(());
    }
    let (is_layer, how) = (purpose == Purpose::Layer, attributes(entry, purpose)?);
    let deleted = path.file_name().and_then(|name| name.as_bytes().strip_prefix(WHITEOUT));
    if let Some(name) = deleted.filter(|_| is_layer) {
        return whiteout(into, path.parent().unwrap_or(Path::new("")), name);
    }
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    let file = match kind {
        EntryType::Directory => {
            let directory = into.directory(&path)?;
            // The rest of the archive has to be written into it.
            Attributes { mode: how.mode | if is_layer { 0 } else { 0o700 }, ..how }
                .apply(&directory)?;
            directory
        }
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            into.file(&path, entry, how)?
        }
        EntryType::Symlink => return into.symlink(&path, &target, how),
        EntryType::Link => return into.hard_link(&path, &target),
        EntryType::Fifo if is_layer => return into.special(&path, FileType::Fifo, how),
        // A container's devices come from its runtime.
        _ => return Ok(()),
    };
    if is_layer { copy_extended_attributes(entry, &file) } else { Ok(()) }
}

fn attributes(entry: &Entry<impl Read>, purpose: Purpose) -> Result<Attributes, Error> {
    let header = entry.header();
    let (mode, modified) = (header.mode()?, header.mtime().ok().and_then(|it| it.try_into().ok()));
    let id = |id: io::Result<u64>| u32::try_from(id.unwrap_or(0)).unwrap_or(u32::MAX);
    Ok(match purpose {
        Purpose::Artifact => Attributes { mode: mode & 0o777, owner: None, modified },
        Purpose::Layer => {
            let owner = Owner { uid: id(header.uid()), gid: id(header.gid()) };
            Attributes { mode, owner: Some(owner), modified }
        }
    })
}

fn whiteout(into: &Tree, directory: &Path, name: &[u8]) -> Result<(), Error> {
    if name == OPAQUE {
        let directory = into.directory(directory)?;
        return Ok(fsetxattr(&directory, "trusted.overlay.opaque", b"y", XattrFlags::empty())?);
    }
    if [&b""[..], b".", b".."].contains(&name) {
        return Err(Error::permanent("a whiteout names no file"));
    }
    let how = Attributes { mode: 0, ..Attributes::FILE };
    into.special(&directory.join(OsStr::from_bytes(name)), FileType::CharacterDevice, how)
}

/// Any others could tell overlayfs or a security module what to do.
fn copy_extended_attributes(entry: &mut Entry<impl Read>, file: &File) -> Result<(), Error> {
    for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
        let name = extension.key().ok().and_then(|key| key.strip_prefix("SCHILY.xattr."));
        let is_safe = |name: &&str| {
            *name == "security.capability"
                || (name.starts_with("user.") && !name.starts_with("user.overlay."))
        };
        if let Some(name) = name.filter(is_safe) {
            match fsetxattr(file, name, extension.value_bytes(), XattrFlags::empty()) {
                Err(rustix::io::Errno::NOTSUP) => {}
                set => set?,
            }
        }
    }
    Ok(())
}
