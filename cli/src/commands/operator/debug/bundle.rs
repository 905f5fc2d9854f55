//! The files of a capture, which several threads add to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::{NamedTempFile, TempDir};

use super::redact;
use crate::api::Reply;

const MAX_STREAM_MIB: u64 = 64;

pub struct Bundle {
    name: String,
    directory: PathBuf,
    /// What holds the directory, if that is to become an archive.
    scratch: Mutex<Option<TempDir>>,
    /// Why each part is missing, or has gaps. `None` once the bundle is finished.
    errors: Mutex<Option<BTreeMap<String, BTreeSet<String>>>>,
}

impl Bundle {
    /// Without a `parent`, it becomes an archive in the working directory.
    pub fn create(name: String, parent: Option<&Path>) -> Result<Self> {
        let scratch = parent.is_none().then(|| TempDir::with_prefix_in(".drover-debug-", "."));
        let scratch =
            scratch.transpose().context("cannot write here; name a place with -output")?;
        let parent = parent.or(scratch.as_ref().map(TempDir::path)).unwrap_or(Path::new("."));
        let directory = parent.join(&name);
        (fs::create_dir_all(parent)
            .and_then(|()| DirBuilder::new().mode(0o700).create(&directory)))
        .with_context(|| format!("cannot create {}", directory.display()))?;
        let errors = Mutex::new(Some(BTreeMap::new()));
        Ok(Self { name, directory, scratch: Mutex::new(scratch), errors })
    }

    /// Adds an answer without its secrets, or the reason why there is none.
    pub fn add_answer(&self, file: &str, answer: Result<Reply>) -> Result<()> {
        match answer {
            Ok(Reply { mut json, .. }) => {
                redact::json(&mut json);
                self.append(file, &serde_json::to_string_pretty(&json)?)
            }
            Err(error) => {
                self.note_error(file, &error);
                Ok(())
            }
        }
    }

    pub fn append(&self, file: &str, line: &str) -> Result<()> {
        let (errors, path) = (lock(&self.errors), self.directory.join(file));
        ensure!(errors.is_some(), "the capture is over");
        let open = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.directory))?;
            File::options().create(true).append(true).open(&path)
        };
        let mut output = open().with_context(|| format!("cannot write {}", path.display()))?;
        ensure!(
            output.metadata()?.len() < MAX_STREAM_MIB << 20,
            "it is cut off at {MAX_STREAM_MIB} MiB"
        );
        writeln!(output, "{line}").with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn note_error(&self, file: &str, error: &anyhow::Error) {
        let cause = redact::text(format!("{error:#}").lines().next().unwrap_or_default());
        if let Some(errors) = lock(&self.errors).as_mut() {
            errors.entry(file.to_owned()).or_default().insert(cause);
        }
    }

    /// Returns where it is, and how many parts it lacks.
    pub fn finish(&self) -> Result<(PathBuf, usize)> {
        let errors = lock(&self.errors).take().unwrap_or_default();
        if !errors.is_empty() {
            let causes = errors.iter().flat_map(|(file, all)| all.iter().map(move |it| (file, it)));
            let lines: String = causes.map(|(file, why)| format!("{file}: {why}\n")).collect();
            fs::write(self.directory.join("errors.txt"), lines)?;
        }
        let Some(_scratch) = lock(&self.scratch).take() else {
            return Ok((self.directory.clone(), errors.len()));
        };
        let path = PathBuf::from(format!("{}.tar.gz", self.name));
        self.pack(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok((path, errors.len()))
    }

    fn pack(&self, path: &Path) -> Result<()> {
        let file = NamedTempFile::new_in(".")?;
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
        archive.append_dir_all(&self.name, &self.directory)?;
        archive.into_inner()?.finish()?.persist_noclobber(path)?;
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
