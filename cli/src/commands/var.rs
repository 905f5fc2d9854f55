//! `drover var`

mod lock;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use drover_model::{Index, Variable, VariableMeta};
use serde_json::json;
use ureq::http::StatusCode;

use super::sample::{Init, Sample};
use super::spec::Spec;
use crate::api::{Api, Reply, has_status};
use crate::format::{Format, Page};
use crate::input;
use crate::table::{Table, date};
use crate::terminal::{self, say};

const SAMPLE: Sample = Sample { stem: "spec.nv", hcl: HCL, json: JSON };

const HCL: &str = r#"# Store it with: drover var put @spec.nv.hcl
# A job's tasks may read what is under nomad/jobs/JOB.
path = "nomad/jobs/example"

items {
  password = "change me"
}
"#;

const JSON: &str = r#"{
  "Path": "nomad/jobs/example",
  "Items": { "password": "change me" }
}
"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List variables, without their items
    List {
        /// Only those whose path starts with this
        prefix: Option<String>,
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        output: Output,
    },
    /// Print a variable
    Get {
        /// Its path
        path: String,
        /// Print nothing but this item's value
        #[arg(long, value_name = "KEY")]
        item: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Create a variable, or replace all its items
    Put(Put),
    /// Delete a variable
    Purge {
        /// Its path
        path: String,
        /// Delete it only if this is its modify index
        #[arg(long, value_name = "INDEX")]
        check_index: Option<Index>,
    },
    /// Run a command while holding a variable's lock
    Lock(lock::Locked),
    /// Write a sample file for `put`, as spec.nv.hcl or spec.nv.json
    Init(Init),
}

#[derive(clap::Args)]
pub struct Output {
    /// The form to print. It is JSON in a pipe, unless this says otherwise
    #[arg(long, value_name = "FORM")]
    out: Option<OutputFormat>,
    /// Short for -out json
    #[arg(long, conflicts_with = "out")]
    json: bool,
    /// A Go template, which is given the JSON
    #[arg(long, required_if_eq("out", "go-template"), conflicts_with = "json")]
    template: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Table,
    Json,
    Hcl,
    GoTemplate,
    Terse,
    None,
}

impl Output {
    /// `on_terminal` is the form for a terminal, if no flag names one.
    fn resolve(self, on_terminal: OutputFormat) -> (OutputFormat, Format) {
        let is_plain = io::stdout().is_terminal() && !self.json;
        let form = self.out.unwrap_or(if is_plain { on_terminal } else { OutputFormat::Json });
        (form, Format { json: form == OutputFormat::Json, template: self.template })
    }

    fn print(self, reply: Reply, on_terminal: OutputFormat) -> Result<()> {
        let (form, format) = self.resolve(on_terminal);
        format.show(reply, |variable: Variable| match form {
            OutputFormat::None => Ok(()),
            OutputFormat::Terse => terminal::line(&variable.meta.path),
            OutputFormat::Hcl => terminal::paragraph(as_hcl(&variable)),
            _ => print_table(&variable),
        })
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::List { prefix, page, output } => {
                let (form, format) = output.resolve(OutputFormat::Table);
                let listed = page.read(api.at(&["vars"]).optional("prefix", prefix))?;
                format.show(listed, |all: Vec<VariableMeta>| match form {
                    OutputFormat::None => Ok(()),
                    OutputFormat::Terse => {
                        all.iter().try_for_each(|meta| terminal::line(&meta.path))
                    }
                    OutputFormat::Hcl => bail!("a list has no HCL form; use table, terse or json"),
                    _ => print_list(&all),
                })
            }
            Self::Get { path, item, output } => {
                let found = api.at(&["var", trimmed(&path)]).find()?.with_context(|| {
                    format!("there is no variable {path:?}; `drover var list` lists them")
                })?;
                let Some(key) = item else { return output.print(found, OutputFormat::Table) };
                terminal::data(found.json["Items"][&key].as_str().with_context(|| {
                    format!("it has no item {key:?}; without -item, this prints them all")
                })?)
            }
            Self::Put(put) => put.run(api),
            Self::Purge { path, check_index } => {
                let request = api.at(&["var", trimmed(&path)]).optional("cas", check_index);
                explain_conflict(request.delete(), "Leave out -check-index to delete it anyway")?;
                say!("Variable \"{path}\" deleted")
            }
            Self::Lock(lock) => lock.run(api),
            Self::Init(init) => init.write(&SAMPLE),
        }
    }
}

#[derive(clap::Args)]
pub struct Put {
    /// The path; a file of it all as @FILE or -; and items as KEY=VALUE, KEY=@FILE or KEY=-
    #[arg(required = true, value_name = "PATH|@FILE|KEY=VALUE")]
    args: Vec<String>,
    /// Replace it only if this is its modify index
    #[arg(long, value_name = "INDEX")]
    check_index: Option<Index>,
    /// Replace it, whatever it holds now
    #[arg(long, conflicts_with = "check_index")]
    force: bool,
    /// HCL and JSON are told apart by the text, but scripts pass this
    #[arg(long = "in", hide = true, value_parser = ["hcl", "json"])]
    _in: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// What the arguments of `put` add up to.
#[derive(Default)]
struct PutArgs {
    path: Option<String>,
    namespace: Option<String>,
    index: Option<Index>,
    items: BTreeMap<String, String>,
}

impl PutArgs {
    fn gather(args: &[String]) -> Result<Self> {
        let from_stdin =
            args.iter().filter(|arg| arg.split_once('=').map_or(&***arg, |it| it.1) == "-");
        ensure!(from_stdin.count() <= 1, "only one argument can read the standard input");
        let mut draft = Self::default();
        for (position, arg) in args.iter().enumerate() {
            match (source(arg), arg.split_once('=')) {
                (Some(file), _) => draft.add_file(file)?,
                (None, Some((key, value))) if !key.is_empty() => {
                    let value = source(value).map_or_else(|| Ok(unescaped(value)), input::text)?;
                    draft.items.insert(key.to_owned(), value);
                }
                (None, None) if position == 0 => draft.path = Some(arg.clone()),
                // It may be a secret, so it is not quoted.
                _ => bail!("argument {} is not an item; write it as KEY=VALUE", position + 1),
            }
        }
        Ok(draft)
    }

    /// Arguments win over it, wherever they stand.
    fn add_file(&mut self, file: &Path) -> Result<()> {
        let mut spec = Spec::read(file)?;
        let (path, namespace) = (spec.text("path")?, spec.text("namespace")?);
        let index = spec.number("modify_index")?;
        // The index of a file that is copied to another path says nothing of that one.
        if self.path.is_none() || self.path == path {
            (self.path, self.index) = (path, index);
        }
        self.namespace = namespace.filter(|name| !name.is_empty());
        for (key, value) in spec.map("items")? {
            self.items.entry(key).or_insert(value);
        }
        spec.finish()
    }
}

/// The file that `@FILE` or `-` names.
fn source(text: &str) -> Option<&Path> {
    text.strip_prefix('@').or((text == "-").then_some(text)).map(Path::new)
}

/// `\@` starts a value with an `@` of its own.
fn unescaped(value: &str) -> String {
    value.strip_prefix("\\@").map_or_else(|| value.to_owned(), |rest| format!("@{rest}"))
}

impl Put {
    fn run(self, api: &Api) -> Result<()> {
        let PutArgs { path, namespace, index, items } = PutArgs::gather(&self.args)?;
        let path = path.context("give the variable's path first, or set `path` in its file")?;
        ensure!(!items.is_empty(), "give at least one item, as KEY=VALUE");
        let api = api.or_namespace(namespace.as_deref().unwrap_or(api.namespace()));
        let index = (!self.force).then(|| self.check_index.or(index).unwrap_or(0));
        let request = api.at(&["var", trimmed(&path)]).optional("cas", index);
        let stored = request.put(Some(&json!({ "Items": items })));
        let advice = "Pass -force to replace all its items, or -check-index with its modify index";
        let stored = explain_conflict(stored, advice)?;
        if io::stdout().is_terminal() {
            say!("Variable \"{path}\" stored")?;
        }
        self.output.print(stored, OutputFormat::None)
    }
}

/// The server answers a conflict with the stored variable, whose secrets belong in no error.
fn explain_conflict(outcome: Result<Reply>, advice: &str) -> Result<Reply> {
    match outcome {
        Err(error) if has_status(&error, StatusCode::CONFLICT) => bail!(
            "nothing was changed, since the variable exists, has changed or is locked\n\
             {advice}. `drover var get` shows it."
        ),
        outcome => outcome,
    }
}

fn trimmed(path: &str) -> &str {
    path.trim_matches('/')
}

fn print_list(all: &[VariableMeta]) -> Result<()> {
    let mut table = Table::new(["Namespace", "Path", "Last Updated"]);
    all.iter().for_each(|meta| table.row([&meta.namespace, &meta.path, &date(meta.modify_time)]));
    table.print_or("No variables")
}

fn print_table(Variable { meta, items }: &Variable) -> Result<()> {
    Table::fields([
        ("Namespace", &meta.namespace),
        ("Path", &meta.path),
        ("Create Time", &date(meta.create_time)),
        ("Modify Time", &date(meta.modify_time)),
        ("Check Index", &meta.modify_index),
        ("Locked", &meta.lock.is_some()),
    ])
    .print()?;
    Table::pairs(&items.0).print_under("Items")
}

fn as_hcl(Variable { meta, items }: &Variable) -> String {
    // HCL would keep whatever follows `${` as it is written.
    let quoted = |text: &str| json!(text).to_string().replace("${", "\\u0024{");
    let item =
        |(key, value): (&String, &String)| format!("  {} = {}\n", quoted(key), quoted(value));
    format!(
        "namespace    = {}\npath         = {}\nmodify_index = {}\n\nitems {{\n{}}}",
        quoted(&meta.namespace),
        quoted(&meta.path),
        meta.modify_index,
        items.0.iter().map(item).collect::<String>()
    )
}
