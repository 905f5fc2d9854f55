//! The formats of archives and compressed files.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use crate::Error;
use crate::compression::Compression::{self, Bzip2, Gzip, Xz, Zstd};
use crate::tree::{Attributes, Tree};
use crate::untar::{Limits, Purpose, untar};

const MAX_LINK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Tar(Compression),
    Zip,
    /// One file.
    Compressed(Compression),
}

/// An ending comes before any that it ends with.
const ENDINGS: [(&str, Format); 14] = [
    ("tar", Format::Tar(Compression::None)),
    ("tar.gz", Format::Tar(Gzip)),
    ("tgz", Format::Tar(Gzip)),
    ("tar.bz2", Format::Tar(Bzip2)),
    ("tbz2", Format::Tar(Bzip2)),
    ("tar.xz", Format::Tar(Xz)),
    ("txz", Format::Tar(Xz)),
    ("tar.zst", Format::Tar(Zstd)),
    ("tzst", Format::Tar(Zstd)),
    ("zip", Format::Zip),
    ("gz", Format::Compressed(Gzip)),
    ("bz2", Format::Compressed(Bzip2)),
    ("xz", Format::Compressed(Xz)),
    ("zst", Format::Compressed(Zstd)),
];

impl Format {
    /// By the option `archive`, or else by the file's name.
    pub fn of(option: Option<&str>, name: &str) -> Result<Option<Self>, Error> {
        match option {
            Some("false" | "0") => Ok(None),
            None | Some("true" | "1") => Ok(split(name).map(|(_, format)| format)),
            Some(option) => match ENDINGS.iter().find(|(ending, _)| *ending == option) {
                Some((_, format)) => Ok(Some(*format)),
                None => Err(Error::permanent(format_args!("{option:?} is no format of archive"))),
            },
        }
    }

    pub fn unpack(self, file: File, name: &str, into: &Tree, limits: &Limits) -> Result<(), Error> {
        let file = BufReader::new(file);
        match self {
            Self::Tar(compression) => {
                untar(compression.decoder(file), into, Purpose::Artifact, limits)
            }
            Self::Zip => unzip(file, into, limits),
            Self::Compressed(compression) => {
                let name = Path::new(split(name).map_or(name, |(stem, _)| stem));
                let mut content = limits.bytes.reader(compression.decoder(file), limits.deadline);
                into.file(name, &mut content, Attributes::FILE).map(drop)
            }
        }
    }
}

fn split(name: &str) -> Option<(&str, Format)> {
    let stem = |ending| name.strip_suffix(ending)?.strip_suffix('.');
    ENDINGS.iter().find_map(|(ending, format)| Some((stem(*ending)?, *format)))
}

fn unzip(file: BufReader<File>, into: &Tree, limits: &Limits) -> Result<(), Error> {
    let damaged = |why| Error::permanent(format_args!("cannot read the archive: {why}"));
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    limits.files.take(archive.len() as u64)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        let (path, is_directory, is_link) = (Path::new(&name), entry.is_dir(), entry.is_symlink());
        let mode = entry.unix_mode().map(|mode| mode & 0o777).filter(|mode| *mode != 0);
        let how = Attributes { mode: mode.unwrap_or(0o644), ..Attributes::FILE };
        // The size that an entry declares need not be its real one.
        let mut content = limits.bytes.reader(entry, limits.deadline);
        if is_directory {
            into.directory(path)?;
        } else if is_link {
            into.symlink(path, Path::new(&io::read_to_string(content.take(MAX_LINK_BYTES))?), how)?;
        } else {
            into.file(path, &mut content, how)?;
        }
    }
    Ok(())
}
