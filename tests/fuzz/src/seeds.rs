//! The repository's own test data.

use std::fs;
use std::path::{Path, PathBuf};

fn path(of: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(of)
}

pub fn file(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The files in these folders whose names have `part`.
pub fn files(folders: &[&str], part: &str) -> Vec<Vec<u8>> {
    let entries = folders.iter().flat_map(|folder| path(folder).read_dir().expect(folder));
    let chosen = entries.flatten().filter(|it| it.file_name().to_string_lossy().contains(part));
    chosen.map(|entry| fs::read(entry.path()).expect("a file")).collect()
}

/// The raw string literals of a file of tests, which is how they quote another language.
pub fn quoted_in(tests: &str) -> Vec<Vec<u8>> {
    let source = String::from_utf8(file(tests)).expect("text");
    source.split("r#\"").skip(1).filter_map(|rest| Some(rest.split_once("\"#")?.0.into())).collect()
}
