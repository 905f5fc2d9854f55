//! The sample files that the `init` commands write.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::terminal::say;

/// One thing in both forms.
pub struct Sample {
    /// The file's usual name, without `.hcl` or `.json`.
    pub stem: &'static str,
    pub hcl: &'static str,
    pub json: &'static str,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Init {
    /// The file to write, if not one of the usual name
    file: Option<PathBuf>,
    /// Its form
    #[arg(long, value_name = "FORM", default_value = "hcl")]
    out: Form,
    /// Short for -out json
    #[arg(long, conflicts_with = "out")]
    json: bool,
    /// Print nothing
    #[arg(long)]
    quiet: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Hcl,
    Json,
}

impl Init {
    pub fn write(self, sample: &Sample) -> Result<()> {
        let (extension, text) = match self.out {
            Form::Hcl if !self.json => ("hcl", sample.hcl),
            _ => ("json", sample.json),
        };
        let path = self.file.unwrap_or_else(|| format!("{}.{extension}", sample.stem).into());
        if self.quiet { create(&path, text) } else { write(&path, text) }
    }
}

/// Never writes over a file that exists.
pub fn write(path: &Path, text: &str) -> Result<()> {
    create(path, text)?;
    say!("Wrote {}", path.display())
}

fn create(path: &Path, text: &str) -> Result<()> {
    (File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())))
        .with_context(|| format!("cannot create {}; name another file", path.display()))
}
