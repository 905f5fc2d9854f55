//! Files that a command names. `-` is the standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The most that the parser of job files accepts, and more than any other input needs.
const MAX_MIB: u64 = 4;

/// What messages call it.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        let size = source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
        ensure!(size as u64 <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB");
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", name(path)))
}

pub fn text(path: &Path) -> Result<String> {
    let text = String::from_utf8(bytes(path)?).ok();
    text.with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", name(path)))
}

/// A file of one word, without what an editor has put around it.
pub fn secret(path: &Path) -> Result<String> {
    Ok(text(path)?.trim_start_matches('\u{feff}').trim().to_owned())
}

/// For a flag that takes its text itself, or `@FILE`, or `-`.
pub fn flag_value(flag: &str) -> Result<String> {
    let path = flag.strip_prefix('@').or((flag == "-").then_some(flag));
    path.map_or_else(|| Ok(flag.to_owned()), |path| secret(Path::new(path)))
}
