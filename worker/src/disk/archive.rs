//! A sticky disk as a tar archive, with paths from the allocation's directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use drover_model::AllocId;
use tar::{Archive, Builder, EntryType, Header};

use super::local::{open_parent, sticky_parts};
use crate::alloc_dir::AllocDir;
use crate::assignment::Assignment;
use crate::files::{open_entry, open_path};
use crate::tree;
use crate::tree::Visitor;

/// The time to unpack a path grows with the square of its depth.
const MAX_DEPTH: usize = 512;
/// The receiver puts its own directory in front, and the whole has to fit in `PATH_MAX`.
const MAX_PATH: usize = 3800;
const BLOCK: usize = 512;
const MAX_ERROR_TEXT: u64 = 1024;

/// The status line is long gone when a fault shows, so a last file of this name carries it.
fn error_file(id: AllocId) -> String {
    format!("NOMAD-{id}-ERROR.log")
}

pub fn pack(dir: &AllocDir, assignment: &Assignment, to: impl Write) -> io::Result<()> {
    let mut archive = Builder::new(to);
    let packed = sticky_parts(assignment).try_for_each(|(parent, name)| {
        let Some(opened) = open_parent(dir, parent, name)? else { return Ok(()) };
        tree::walk(
            opened,
            name.as_ref(),
            &mut Packer { archive: &mut archive, path: parent.into() },
        )
    });
    if let Err(error) = &packed {
        let (mut header, text) = (Header::new_gnu(), error.to_string());
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, error_file(assignment.id), text.as_bytes())?;
    }
    archive.into_inner()?.flush().and(packed)
}

/// Leaves out sockets, FIFOs and devices.
struct Packer<'a, W: Write> {
    archive: &'a mut Builder<W>,
    /// Of the directory that the walk is in.
    path: PathBuf,
}

impl<W: Write> Packer<'_, W> {
    fn append(&mut self, parent: &File, name: &OsStr) -> io::Result<()> {
        let (here, path) = (open_path(parent).join(name), self.path.join(name));
        if path.iter().count() > MAX_DEPTH || path.as_os_str().len() > MAX_PATH {
            return Err(io::Error::other(format!(
                "a path in it is more than {MAX_DEPTH} deep or {MAX_PATH} bytes long"
            )));
        }
        let (metadata, mut header) = (here.symlink_metadata()?, Header::new_gnu());
        header.set_metadata(&metadata);
        if metadata.is_symlink() {
            self.archive.append_link(&mut header, path, fs::read_link(here)?)
        } else if metadata.is_file() {
            let content = open_entry(parent, name)?.take(metadata.len());
            self.archive.append_data(&mut header, path, content)
        } else if metadata.is_dir() {
            self.archive.append_data(&mut header, path, io::empty())
        } else {
            Ok(())
        }
    }
}

impl<W: Write> Visitor for Packer<'_, W> {
    fn file(&mut self, parent: &File, name: &OsStr) -> io::Result<()> {
        self.append(parent, name)
    }

    fn enter(&mut self, parent: &File, name: &OsStr) -> io::Result<bool> {
        self.append(parent, name)?;
        self.path.push(name);
        Ok(true)
    }

    fn leave(&mut self, _: &File, _: &OsStr) -> io::Result<()> {
        self.path.pop();
        Ok(())
    }
}

/// Writes nothing outside `into`, through a link either.
pub fn unpack(from: impl Read, into: &Path, previous: AllocId) -> io::Result<()> {
    let mut archive = Archive::new(from);
    archive.set_preserve_ownerships(nix::unistd::geteuid().is_root());
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()? == Path::new(&error_file(previous)) {
            let reason = io::read_to_string(entry.take(MAX_ERROR_TEXT))?;
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let kinds = [EntryType::Regular, EntryType::Directory, EntryType::Symlink];
        if kinds.contains(&entry.header().entry_type()) {
            entry.unpack_in(into)?;
        }
    }
    // An archive ends in two empty blocks, of which one has been read.
    let short = |_| io::Error::other("the archive is cut short");
    archive.into_inner().read_exact(&mut [0; BLOCK]).map_err(short)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::json;

    use super::*;
    use crate::testing::{assignment, nest};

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
    fn a_deep_tree_travels_and_one_that_is_too_deep_says_so() {
        let alloc = assignment(json!({"Tasks": [{"Name": "t"}]}));
        for (depth, expected) in [(300, "Ok"), (600, "more than 512 deep")] {
            let (old, new) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
            let dir = AllocDir::at(old.path().canonicalize().unwrap().join("a"));
            dir.build(&alloc.tasks()[0]).unwrap();
            nest(&dir.shared().join("data"), depth);
            let mut packed = Vec::new();
            let sent = pack(&dir, &alloc, &mut packed);
            tree::remove(dir.path()).unwrap();
            for result in [sent, unpack(&packed[..], new.path(), alloc.id)] {
                assert!(format!("{result:?}").contains(expected), "{result:?}");
            }
            assert!(new.path().join("alloc/data").join("d/".repeat(300)).is_dir());
        }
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
