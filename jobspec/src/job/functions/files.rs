//! Functions on paths and local files.

use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Call, Function};
use crate::job::value::Value;
use crate::text;

pub(super) const FUNCTIONS: &[Function] = &[
    ("abspath", 1..=1, |call| {
        Ok(clean(&std::path::absolute(local(call)?).map_err(|error| error.to_string())?))
    }),
    ("basename", 1..=1, |call| {
        let path = call.text(0)?;
        let fallback = if path.is_empty() { "." } else { "/" };
        Ok(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(fallback).into())
    }),
    ("dirname", 1..=1, |call| Ok(clean(Path::new(call.text(0)?.trim_end_matches(|c| c != '/'))))),
    ("file", 1..=1, |call| read(call, text::read).map(Value::Text)),
    ("filebase64", 1..=1, |call| Ok(BASE64_STANDARD.encode(read(call, text::read_bytes)?).into())),
    ("fileexists", 1..=1, |call| Ok(local(call)?.is_file().into())),
];

/// The only way from an argument to this machine's files.
fn local(call: &Call) -> Result<PathBuf, String> {
    let base = call.base_dir.ok_or("local files cannot be used here")?;
    Ok(base.join(call.text(0)?))
}

fn read<T>(call: &Call, reader: fn(&Path) -> std::io::Result<T>) -> Result<T, String> {
    let path = local(call)?;
    reader(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The path without `.` and, where it can do without them, `..`.
fn clean(path: &Path) -> Value {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() {
        parts.push(Component::CurDir);
    }
    PathBuf::from_iter(parts).to_string_lossy().as_ref().into()
}
