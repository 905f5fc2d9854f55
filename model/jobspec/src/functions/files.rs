//! Functions on paths and local files.

use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use super::{Call, Function, Outcome};
use crate::value::Value;
use drover_source::text;

/// What looking at one directory entry costs in the evaluator's budget.
const ENTRY_WEIGHT: usize = 256;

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
    ("fileset", 2..=2, fileset),
    ("pathexpand", 1..=1, pathexpand),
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

fn pathexpand(call: &mut Call) -> Outcome {
    let path = call.text(0)?;
    let Some(rest) = path.strip_prefix('~') else { return Ok(path.into()) };
    if !(rest.is_empty() || rest.starts_with('/')) {
        return Err("only your own home directory can be expanded".to_owned());
    }
    // A server must not tell its own.
    local(call)?;
    let home = std::env::home_dir().ok_or("there is no home directory; set HOME")?;
    Ok(clean(&home.join(rest.trim_start_matches('/'))))
}

/// The files under a directory whose relative paths match a pattern.
fn fileset(call: &mut Call) -> Outcome {
    let (root, pattern) = (local(call)?, call.text(1)?);
    let pattern = pattern.trim_start_matches("./");
    let wanted = glob(pattern)?;
    // The search starts below the pattern's literal directories, and goes no deeper than it can.
    let literal = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    let mut pending = vec![literal.trim_end_matches(|c| c != '/').to_owned()];
    let levels = if pattern.contains("**") { usize::MAX } else { pattern.matches('/').count() };
    let mut found = Vec::new();
    while let Some(dir) = pending.pop() {
        let unreadable = |error| format!("cannot read {}: {error}", root.join(&dir).display());
        if !root.join(&dir).is_dir() {
            continue;
        }
        for entry in root.join(&dir).read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let path = format!("{dir}{}", entry.file_name().to_string_lossy());
            call.budget.spend(ENTRY_WEIGHT + path.len())?;
            if entry.path().is_file() && wanted.is_match(&path) {
                found.push(path.into());
            } else if path.matches('/').count() < levels {
                pending.push(path + "/");
            }
        }
    }
    Ok(Value::set(found))
}

/// Compiles a pattern with `*`, `**`, `?`, `[a-z]` and `{one,other}`.
fn glob(pattern: &str) -> Result<Regex, String> {
    let (mut regex, mut rest) = (String::new(), pattern);
    let (mut in_braces, mut in_brackets) = (false, false);
    while let Some(c) = rest.chars().next() {
        let (taken, meaning) = match c {
            '*' if rest.starts_with("**/") => (3, "(?:.*/)?".to_owned()),
            '*' if rest == "**" => (2, ".*".to_owned()),
            '*' => (1, "[^/]*".to_owned()),
            '?' => (1, "[^/]".to_owned()),
            '{' => (1, "(?:".to_owned()),
            ',' if in_braces => (1, "|".to_owned()),
            '}' => (1, ")".to_owned()),
            '[' if rest.starts_with("[!") => (2, "[^".to_owned()),
            '[' | ']' => (1, c.to_string()),
            '-' | '^' if in_brackets => (1, c.to_string()),
            _ => (c.len_utf8(), regex::escape(&c.to_string())),
        };
        in_braces = c == '{' || in_braces && c != '}';
        in_brackets = c == '[' || in_brackets && c != ']';
        regex.push_str(&meaning);
        rest = &rest[taken..];
    }
    Regex::new(&format!("^(?:{regex})$")).map_err(|_| format!("{pattern:?} is not a valid pattern"))
}
