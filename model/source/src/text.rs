//! Reading files as editors save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest file that this crate reads or parses.
pub const MAX_FILE_BYTES: usize = 4 << 20;

/// Reads a whole file. A pipe or device that never ends is an error, like a large file.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(too_large()));
    }
    Ok(bytes)
}

pub fn read(path: &Path) -> io::Result<String> {
    String::from_utf8(read_bytes(path)?)
        .map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

pub fn too_large() -> String {
    format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)
}

/// Drops a byte-order mark and makes every line end in LF.
pub fn normalize(source: &str) -> String {
    // In a file that has no LF, CR ends lines. Otherwise a comment would swallow the rest.
    let ending = if source.contains('\n') { "\r\n" } else { "\r" };
    source.trim_start_matches('\u{feff}').replace(ending, "\n")
}
