//! Describes an allocation's files.

use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use drover_model::{Span, Time, Timestamp};
use drover_rpc::methods::client::{FileInfo, Files, OneFile};
use drover_rpc::{Error, ErrorKind};

use crate::alloc_dir::AllocDir;
use crate::files::{entry_names, open_path};

/// As many as fit in a reply that a server takes.
const MAX_ENTRIES: usize = 10_000;
/// How much of a file decides whether it is text.
const SNIFFED_BYTES: u64 = 512;

pub fn list(dir: &AllocDir, path: &str) -> Result<Files, Error> {
    let failed = |error| failure(path, error);
    let opened = dir.open(path).map_err(failed)?;
    let mut names: Vec<_> = entry_names(&opened).map_err(failed)?.take(MAX_ENTRIES + 1).collect();
    if names.len() > MAX_ENTRIES {
        return Err(Error::invalid(format_args!("{path} has more than {MAX_ENTRIES} entries")));
    }
    names.sort();
    let files = names.iter().filter_map(|name| {
        let metadata = open_path(&opened).join(name).symlink_metadata().ok()?;
        Some(describe(&name.to_string_lossy(), &metadata))
    });
    Ok(Files { files: files.collect() })
}

pub fn stat(dir: &AllocDir, path: &str) -> Result<OneFile, Error> {
    let described = dir.open(path).and_then(|file| {
        let metadata = file.metadata()?;
        let mut start = Vec::new();
        if metadata.is_file() {
            file.take(SNIFFED_BYTES).read_to_end(&mut start)?;
        }
        let is_text = metadata.is_file() && !start.contains(&0);
        let kind = if is_text { "text/plain; charset=utf-8" } else { "application/octet-stream" };
        let name = Path::new(path).file_name().map_or("/".into(), |name| name.to_string_lossy());
        Ok(FileInfo { content_type: kind.to_owned(), ..describe(&name, &metadata) })
    });
    described.map(|info| OneFile { info }).map_err(|error| failure(path, error))
}

pub fn failure(path: &str, error: io::Error) -> Error {
    match error.kind() {
        // Stock servers turn exactly these words into a 404.
        io::ErrorKind::NotFound => {
            Error::not_found(format_args!("{path}: no such file or directory"))
        }
        io::ErrorKind::PermissionDenied => Error::new(ErrorKind::Denied, error),
        _ => Error::failed(format_args!("{path}: {error}")),
    }
}

fn describe(name: &str, metadata: &Metadata) -> FileInfo {
    let kind = match metadata.file_type() {
        kind if kind.is_dir() => 'd',
        kind if kind.is_symlink() => 'L',
        kind if kind.is_fifo() => 'p',
        kind if kind.is_socket() => 'S',
        _ => '-',
    };
    let permissions = ("rwxrwxrwx".chars().zip((0..9).rev()))
        .map(|(letter, bit)| if metadata.mode() >> bit & 1 == 1 { letter } else { '-' });
    FileInfo {
        name: name.to_owned(),
        is_dir: metadata.is_dir(),
        size: metadata.len(),
        file_mode: std::iter::once(kind).chain(permissions).collect(),
        mod_time: Time(Timestamp::from_unix_secs(metadata.mtime()) + Span(metadata.mtime_nsec())),
        content_type: String::new(),
    }
}
