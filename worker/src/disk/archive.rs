//! A sticky disk as a tar archive, with paths from the allocation's directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use drover_model::AllocId;
use tar::{Archive, Builder, EntryType, Header};

use crate::alloc::{AllocDir, entry_names, open_entry, open_path};
use crate::assignment::Assignment;

const MAX_DEPTH: usize = 128;
const BLOCK: usize = 512;
const MAX_ERROR_TEXT: u64 = 1024;

/// The status line is long gone when a fault shows, so a last file of this name carries it.
fn error_file(id: AllocId) -> String {
    format!("NOMAD-{id}-ERROR.log")
}

pub fn pack(dir: &AllocDir, assignment: &Assignment, to: impl Write) -> io::Result<()> {
    let mut archive = Builder::new(to);
    let packed = super::sticky_parts(assignment).try_for_each(|(parent, name)| {
        // An allocation that never started has no directories.
        let Ok(opened) = dir.open(parent) else { return Ok(()) };
        if !super::is_directory(&open_path(&opened).join(name)) {
            return Ok(());
        }
        append(&mut archive, &opened, name.as_ref(), &Path::new(parent).join(name))
    });
    if let Err(error) = &packed {
        let (mut header, text) = (Header::new_gnu(), error.to_string());
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, error_file(assignment.id), text.as_bytes())?;
    }
    archive.into_inner()?.flush().and(packed)
}

/// Follows no link, and leaves out sockets, FIFOs and devices.
fn append(
    archive: &mut Builder<impl Write>,
    parent: &File,
    name: &OsStr,
    path: &Path,
) -> io::Result<()> {
    let here = open_path(parent).join(name);
    let (metadata, mut header) = (here.symlink_metadata()?, Header::new_gnu());
    header.set_metadata(&metadata);
    if metadata.is_symlink() {
        archive.append_link(&mut header, path, fs::read_link(here)?)?;
    } else if metadata.is_file() {
        archive.append_data(&mut header, path, open_entry(parent, name)?.take(metadata.len()))?;
    } else if metadata.is_dir() {
        if path.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("directories nest more than {MAX_DEPTH} deep")));
        }
        archive.append_data(&mut header, path, io::empty())?;
        let dir = open_entry(parent, name)?;
        entry_names(&dir)?.try_for_each(|name| append(archive, &dir, &name, &path.join(&name)))?;
    }
    Ok(())
}

/// Writes nothing outside `into`, through a link either.
pub fn unpack(from: impl Read, into: &Path, previous: AllocId) -> io::Result<()> {
    let mut archive = Archive::new(from);
    archive.set_preserve_ownerships(nix::unistd::geteuid().is_root());
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()? == Path::new(&error_file(previous)) {
            return Err(io::Error::other(io::read_to_string(entry.take(MAX_ERROR_TEXT))?));
        }
        let kinds = [EntryType::Regular, EntryType::Directory, EntryType::Symlink];
        if kinds.contains(&entry.header().entry_type()) {
            entry.unpack_in(into)?;
        }
    }
    // An archive ends in two empty blocks, of which one has been read.
    let short = |_| io::Error::other("the archive is cut short, or would fill half the free disk");
    archive.into_inner().read_exact(&mut [0; BLOCK]).map_err(short)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::json;

    use super::*;
    use crate::testing::assignment;

    #[test]
    fn only_the_sticky_parts_travel_and_only_whole() {
        let root = tempfile::tempdir().unwrap();
        let [old, new] = ["old", "new"].map(|name| root.path().canonicalize().unwrap().join(name));
        let (alloc, dir) =
            (assignment(json!({"Tasks": [{"Name": "t"}]})), AllocDir::at(old.clone()));
        dir.build(&alloc.tasks()[0]).unwrap();
        let long = format!("t/local/{}", "n".repeat(200));
        for file in ["alloc/data/a", &long, "t/secrets/key", "t/other"] {
            fs::write(old.join(file), "content").unwrap();
        }
        symlink("../../t/secrets/key", old.join("alloc/data/link")).unwrap();
        let mut packed = Vec::new();
        pack(&dir, &alloc, &mut packed).unwrap();

        fs::create_dir(&new).unwrap();
        unpack(&packed[..], &new, alloc.id).unwrap();
        assert_eq!(fs::read_to_string(new.join(long)).unwrap(), "content");
        assert!(new.join("alloc/data/a").is_file() && new.join("alloc/data/link").is_symlink());
        assert!(!new.join("t/secrets").exists() && !new.join("t/other").exists());
        assert!(unpack(&packed[..packed.len() - 2 * BLOCK], &new, alloc.id).is_err());
    }

    #[test]
    fn a_link_in_an_archive_leads_no_file_outside() {
        let (outside, into) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut archive = Builder::new(Vec::new());
        let mut header = Header::new_gnu();
        header.set_metadata(&outside.path().metadata().unwrap());
        header.set_entry_type(EntryType::Symlink);
        archive.append_link(&mut header.clone(), "alloc", outside.path()).unwrap();
        header.set_entry_type(EntryType::Regular);
        archive.append_data(&mut header, "alloc/file", io::empty()).unwrap();
        let error = unpack(&archive.into_inner().unwrap()[..], into.path(), AllocId::random());
        assert!(error.unwrap_err().to_string().contains("outside of destination"));
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }
}
