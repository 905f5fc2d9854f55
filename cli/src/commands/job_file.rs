//! Reading the job file that a command names, with its variables.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_jobspec::job::{self, Options, VarFile};
use serde_json::Value;

use crate::flags::key_value;

/// The most that the parser accepts.
const MAX_FILE_MIB: u64 = 4;

#[derive(clap::Args)]
pub struct JobFile {
    /// A job in HCL or JSON, or - for the standard input
    file: PathBuf,
    /// Set a variable of the job file; repeatable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = key_value)]
    vars: Vec<(String, String)>,
    /// Read variables from a file; repeatable
    #[arg(long = "var-file", value_name = "FILE")]
    var_files: Vec<PathBuf>,
    /// Read the job as JSON, which is assumed when it starts with {
    #[arg(long)]
    json: bool,
}

impl JobFile {
    /// The job in the API's JSON.
    pub fn parse(self) -> Result<Value> {
        let (file, source) = if self.file == Path::new("-") {
            ("<stdin>".to_owned(), read(io::stdin()).context("cannot read the standard input")?)
        } else {
            read_file(&self.file)?
        };
        let var_file =
            |path: &PathBuf| read_file(path).map(|(name, source)| VarFile { name, source });
        let options = Options {
            file,
            env: env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
            var_files: self.var_files.iter().map(var_file).collect::<Result<_>>()?,
            vars: self.vars,
            base_dir: Some(env::current_dir().context("cannot find the working directory")?),
        };
        let parse = if self.json || job::is_json(&source) { job::parse_json } else { job::parse };
        Ok(parse(&source, &options)?)
    }
}

/// The file's name for messages, and its text.
fn read_file(path: &Path) -> Result<(String, String)> {
    let name = path.display().to_string();
    let text = File::open(path).map_err(Into::into).and_then(read);
    text.with_context(|| format!("cannot read {name}")).map(|text| (name, text))
}

fn read(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let size = source.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(size as u64 <= MAX_FILE_MIB << 20, "it is larger than {MAX_FILE_MIB} MiB");
    String::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as UTF-8")
}
