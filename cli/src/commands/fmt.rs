//! `drover fmt`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::exit::Exit;
use crate::flags::Toggle;
use crate::terminal::{self, say};
use crate::{input, output};

const EXTENSIONS: [&str; 2] = ["hcl", "nomad"];

#[derive(clap::Args)]
pub struct Fmt {
    /// Files, directories of .hcl and .nomad files, or - to print the standard input tidied
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change nothing, and exit with 1 if a file is not tidy
    #[arg(long)]
    check: bool,
    /// Go into the directories within a directory too
    #[arg(long)]
    recursive: bool,
    /// With =false, do not name the files that are not tidy
    #[arg(long, toggle())]
    list: Option<bool>,
    /// With =false, change no file. With -list=false too, print them tidied
    #[arg(long, toggle())]
    write: Option<bool>,
}

impl Fmt {
    /// One bad file does not keep the others from being tidied.
    pub fn run(self) -> Result<()> {
        let mut files = Vec::new();
        for path in &self.paths {
            match !input::is_stdin(path) && path.is_dir() {
                true => self.gather(path, &mut files)?,
                false => files.push(path.clone()),
            }
        }
        let mut has_failed = false;
        for file in files {
            match self.tidy(&file) {
                Ok(differs) => has_failed |= differs && self.check,
                Err(error) if error.is::<Exit>() => return Err(error),
                Err(error) => {
                    terminal::warn(format_args!("Error: {error:#}"));
                    has_failed = true;
                }
            }
        }
        if has_failed { Err(Exit::FAILED.into()) } else { Ok(()) }
    }

    /// It follows no link to a directory, which could lead in a circle.
    fn gather(&self, directory: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
        let entries = fs::read_dir(directory).and_then(Iterator::collect);
        let mut entries: Vec<fs::DirEntry> =
            entries.with_context(|| format!("cannot list {}", directory.display()))?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let is_hcl = path.extension().is_some_and(|it| EXTENSIONS.iter().any(|one| it == *one));
            if self.recursive && entry.file_type()?.is_dir() {
                self.gather(&path, files)?;
            } else if is_hcl && path.is_file() {
                files.push(path);
            }
        }
        Ok(())
    }

    /// Returns whether the file differs from its tidy form.
    fn tidy(&self, path: &Path) -> Result<bool> {
        let (old, name) = (input::text(path)?, input::name(path));
        let name = name.strip_prefix("./").unwrap_or(&name);
        let new = drover_jobspec::format(&old, name)?;
        let (lists, writes) = (self.list != Some(false), self.write != Some(false));
        if input::is_stdin(path) || !(lists || writes) {
            terminal::data(&new)?;
        } else if new != old {
            if writes && !self.check {
                output::rewrite(path, &new)?;
            }
            if lists {
                say!("{name}")?;
            }
        }
        Ok(new != old)
    }
}
