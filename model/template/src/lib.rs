//! The language of `template` blocks: Go's text templates, with the functions that read Nomad's
//! variables and services, Consul and Vault. No I/O: a rendering says what it wanted to know, and the caller finds out.
//! The address templates of an agent's configuration are the same language, with other functions.
//!
//! This crate is internal to Drover and has no stable interface.

mod cluster;
mod consul;
mod eval;
mod functions;
mod parse;
mod sockaddr;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
mod vault;

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{Timestamp, WorkerFeature};
use regex::Regex;

pub use self::cluster::{Answer, Query};
pub use self::consul::{ConsulQuery, ConsulTable};
use self::functions::Finder;
pub use self::sockaddr::{AddressTemplate, InterfaceAddress, InterfaceFlag};
use self::syntax::Node;
use self::value::Value;

/// How deep blocks, brackets and calls of named templates may nest.
const MAX_DEPTH: usize = 64;
/// The longest output, and the longest text on the way to it.
const MAX_TEXT: usize = 8 << 20;
/// Bounds a rendering's time and memory. Each byte that a function is given or makes costs one.
const MAX_WORK: usize = 256 << 20;
/// The cost of a step, and of a value that is made.
const WORK_PER_STEP: usize = 64;

#[derive(Debug)]
pub struct Template {
    body: Vec<Node>,
    /// What `define` has named.
    named: BTreeMap<String, Vec<Node>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It may be one that only a stock client has, or a slip of the pen.
    #[error("line {line}: the function {name:?} is not supported by the built-in worker")]
    UnknownFunction { line: usize, name: String },
    #[error("line {line}: {reason}")]
    Invalid { line: usize, reason: String },
}

/// What a template can see.
pub struct Inputs<'a> {
    pub env: &'a dyn Fn(&str) -> Option<String>,
    pub answers: &'a BTreeMap<Query, Answer>,
    pub error_on_missing_key: bool,
    /// What `timestamp` gives.
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub struct Rendering {
    pub output: Output,
    /// A different answer to any of these may change the output.
    pub asked: BTreeSet<Query>,
}

#[derive(Debug, PartialEq)]
pub enum Output {
    Text(String),
    /// These have no answer yet, or name a variable that does not exist.
    Missing(BTreeSet<Query>),
    Failed(Error),
}

impl Template {
    /// An empty delimiter stands for the usual one.
    pub fn parse(source: &str, left: &str, right: &str) -> Result<Self, Error> {
        Self::parse_with(source, left, right, |name| functions::find_unless(None, name))
    }

    /// The features that a worker needs for this template, each with a function that needs it.
    pub fn needs(source: &str, left: &str, right: &str) -> Vec<(WorkerFeature, String)> {
        use WorkerFeature::{AllTemplateFunctions, CommonTemplateFunctions, Consul, Vault};
        use functions::find_unless;
        let unknown = |find: Finder| match Self::parse_with(source, left, right, find) {
            Err(Error::UnknownFunction { name, .. }) => Some(name),
            _ => None,
        };
        if unknown(functions::find).is_none() {
            return Vec::new();
        }
        if let Some(name) = unknown(|name| find_unless(None, name)) {
            return vec![(AllTemplateFunctions, name)];
        }
        let without: [(_, Finder); 3] = [
            (Consul, |name| find_unless(Some(Consul), name)),
            (Vault, |name| find_unless(Some(Vault), name)),
            (CommonTemplateFunctions, |name| find_unless(Some(CommonTemplateFunctions), name)),
        ];
        without.into_iter().filter_map(|(feature, find)| Some((feature, unknown(find)?))).collect()
    }

    fn parse_with(source: &str, left: &str, right: &str, find: Finder) -> Result<Self, Error> {
        let or = |given, usual| if str::is_empty(given) { usual } else { given };
        parse::template(source, or(left, "{{"), or(right, "}}"), find)
    }

    pub fn render(&self, inputs: &Inputs) -> Rendering {
        let mut context = Context::new(inputs);
        let output = match eval::run(self, &mut context, &Value::Nil) {
            // An error may be no more than a result of what is missing.
            _ if !context.missing.is_empty() => Output::Missing(context.missing),
            Ok(text) => Output::Text(text),
            Err(error) => Output::Failed(error),
        };
        Rendering { output, asked: context.asked }
    }

    /// Renders it with `data` for the dot, and with no environment and no cluster to ask.
    pub fn apply(&self, data: serde_json::Value) -> Result<String, Error> {
        let (answers, now) = (&BTreeMap::new(), Timestamp::now());
        let inputs = &Inputs { env: &|_| None, answers, error_on_missing_key: false, now };
        let mut context = Context::new(inputs);
        eval::run(self, &mut context, &data.into())
    }
}

/// What one rendering's functions share.
struct Context<'a> {
    inputs: &'a Inputs<'a>,
    /// Only the functions of an [`AddressTemplate`] read them.
    interfaces: &'a [InterfaceAddress],
    asked: BTreeSet<Query>,
    missing: BTreeSet<Query>,
    /// The latest to be compiled.
    patterns: BTreeMap<String, Regex>,
    work: usize,
}

impl<'a> Context<'a> {
    fn new(inputs: &'a Inputs<'a>) -> Self {
        let (asked, missing, patterns) = Default::default();
        Self { inputs, interfaces: &[], asked, missing, patterns, work: 0 }
    }

    fn spend(&mut self, work: usize) -> Result<(), String> {
        self.work += work;
        (self.work <= MAX_WORK)
            .then_some(())
            .ok_or_else(|| "the template does too much work".into())
    }
}

fn within_bounds(length: usize) -> Result<(), String> {
    if length > MAX_TEXT { Err(format!("text is longer than {MAX_TEXT} bytes")) } else { Ok(()) }
}
