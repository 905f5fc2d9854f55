//! Job files: HCL or JSON in, and out the job as the stock CLI submits it.
//!
//! `source` parses, `eval` computes values, and `decode` arranges them as the model's schema directs.
//!
//! This crate is internal to Drover and has no stable interface.

mod budget;
mod convert;
mod decode;
mod eval;
mod finish;
mod functions;
mod json;
mod layout;
mod number;
mod source;
#[cfg(test)]
mod tests;
mod types;
mod value;
mod variables;
mod whitespace;

use std::path::PathBuf;
use std::{panic, thread};

use self::eval::Evaluator;
use self::source::{Fault, Source};
pub use drover_source::Error;
use drover_source::suggestion;

type Object = serde_json::Map<String, serde_json::Value>;

/// Parsing gets a thread with this stack, since the deepest input that the parser allows needs
/// more than an ordinary thread's 2 MiB in an unoptimized build.
const STACK_BYTES: usize = 16 << 20;

/// What a job file may draw on. The default gives it no variables and no files.
#[derive(Clone, Default)]
pub struct Options {
    /// The name that errors give the job file.
    pub file: String,
    /// The environment, of which only `NOMAD_VAR_*` is used.
    pub env: Vec<(String, String)>,
    /// From `-var-file`. These override `env`, and later ones override earlier ones.
    pub var_files: Vec<VarFile>,
    /// Names and values from `-var`. These override `var_files`.
    pub vars: Vec<(String, String)>,
    /// Lets `var_files` set variables that the job does not declare.
    pub lenient: bool,
    /// Where relative paths in `file()` start: the working directory, for the stock CLI.
    /// `None` forbids reading files.
    pub base_dir: Option<PathBuf>,
}

/// Values for variables, as HCL attributes or a JSON object.
#[derive(Clone)]
pub struct VarFile {
    pub name: String,
    pub source: String,
}

/// Whether `source` is for [`parse_json`] and not [`parse`].
pub fn is_json(source: &str) -> bool {
    source.trim_start_matches('\u{feff}').trim_start().starts_with('{')
}

/// Turns an HCL job file into the API's `Job` object, with null for what is unset.
///
/// This blocks, for seconds on the largest input.
pub fn parse(source: &str, options: &Options) -> Result<serde_json::Value, Error> {
    evaluate(source, options).map(|evaluated| evaluated.job)
}

pub struct Evaluated {
    pub job: serde_json::Value,
    /// The names of the variables that the file declares.
    pub variables: Vec<String>,
}

/// Like [`parse`], and tells more.
pub fn evaluate(source: &str, options: &Options) -> Result<Evaluated, Error> {
    on_deep_stack(|| parse_hcl(source, options))
}

/// Lays out any file in HCL2 as `nomad fmt` does. Only the spaces between its tokens change.
pub fn format(text: &str, file: &str) -> Result<String, Error> {
    on_deep_stack(|| {
        let source = Source::new(file, text)?;
        let texts = source.texts()?;
        // The layout keeps the tokens that it sees, so it is safe if the parser sees the same strings.
        let is_safe = |new: &String| {
            Source::new(file, new).and_then(|new| new.texts()).is_ok_and(|new| new == texts)
        };
        layout::arrange(text).filter(is_safe).ok_or_else(|| {
            Error::new(format!("{}: a new layout might change its meaning", source.name))
        })
    })
}

fn on_deep_stack<T: Send>(parse: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().name("job-file".to_owned()).stack_size(STACK_BYTES);
        let parser = parser.spawn_scoped(scope, parse);
        let parser =
            parser.map_err(|error| Error::new(format!("cannot start a thread: {error}")))?;
        parser.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn parse_hcl(source: &str, options: &Options) -> Result<Evaluated, Error> {
    let source = Source::new(&options.file, source)?;
    let body = source.body()?;
    let located = |fault| source.locate(fault);

    const BLOCKS: [&str; 4] = ["job", "variable", "variables", "locals"];
    if let Some(attribute) = body.attributes().next() {
        let message = format!("{:?} must be inside a block", attribute.key.as_str());
        return Err(located(Fault::new(attribute, message)));
    }
    if let Some(block) = body.blocks().find(|block| !BLOCKS.contains(&block.ident.as_str())) {
        let name = block.ident.as_str();
        let message = format!("unknown top-level block {name:?}{}", suggestion(name, BLOCKS));
        return Err(located(Fault::new(block, message)));
    }
    let mut jobs = body.get_blocks("job");
    let job = jobs.next().ok_or_else(|| Error::at(source.name, 1, "the file has no job block"))?;
    if let Some(second) = jobs.next() {
        return Err(located(Fault::new(second, "a file holds one job; move this one to its own")));
    }

    let mut evaluator = Evaluator::new(&source.text, options.base_dir.as_deref());
    let variables = variables::define(&mut evaluator, &source, &body, options)?;
    evaluator.define_locals(&body).map_err(located)?;
    Ok(Evaluated { job: decode::job(&mut evaluator, job).map_err(located)?, variables })
}

/// Like [`parse`], for a job in the API's JSON, with or without the `Job` wrapper.
pub fn parse_json(source: &str, options: &Options) -> Result<serde_json::Value, Error> {
    json::job(&Source::new(&options.file, source)?)
}
