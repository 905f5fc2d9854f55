//! The job file that a command names, with its variables.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use drover_jobspec::{self as job, Evaluated, Options, VarFile};
use drover_model::VariableMeta;
use serde_json::{Value, json};

use crate::api::Api;
use crate::commands::sample;
use crate::flags::{Toggle, key_value};
use crate::input;
use crate::terminal::say;

const SAMPLE: &str = include_str!("../../../../examples/hello.nomad.hcl");
const TEMPLATES: &str = "nomad/job-templates/";

#[derive(clap::Args)]
pub struct Init {
    /// The file to write
    #[arg(default_value = "example.nomad.hcl")]
    file: PathBuf,
    /// Write this template, from the variable nomad/job-templates/NAME, and not the sample
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// List the templates, and write nothing
    #[arg(long, conflicts_with = "template")]
    list_templates: bool,
    /// The sample is always short, but scripts pass this
    #[arg(long = "short", hide = true)]
    _short: bool,
}

impl Init {
    pub fn run(self, api: &Api) -> Result<()> {
        if self.list_templates {
            let all: Vec<VariableMeta> = api.at(&["vars"]).with("prefix", TEMPLATES).get()?;
            return all.iter().try_for_each(|it| say!("{}", it.path.trim_start_matches(TEMPLATES)));
        }
        let Some(name) = self.template else { return sample::write(&self.file, SAMPLE) };
        let found = api.at(&["var", &format!("{TEMPLATES}{name}")]).find()?;
        let text = found.as_ref().and_then(|variable| variable.json["Items"]["template"].as_str());
        let missing = || format!("there is no template {name:?}; -list-templates lists them");
        sample::write(&self.file, text.with_context(missing)?)
    }
}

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
    /// With =false, such a file may set variables that the job does not declare
    #[arg(long, toggle())]
    hcl2_strict: Option<bool>,
    /// Read the job as JSON, which is assumed when it starts with {
    #[arg(long)]
    json: bool,
    /// The Vault namespace of the job's tasks
    #[arg(long, value_name = "NAME")]
    vault_namespace: Option<String>,
}

pub struct Parsed {
    /// In the API's JSON.
    pub job: Value,
    /// What it was made from, which the servers keep for `job inspect -hcl`.
    pub submission: Value,
}

impl JobFile {
    pub fn parse(self) -> Result<Parsed> {
        let source = input::text(&self.file)?;
        let var_file =
            |path: &PathBuf| Ok(VarFile { name: input::name(path), source: input::text(path)? });
        let options = Options {
            file: input::name(&self.file),
            env: env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
            var_files: self.var_files.iter().map(var_file).collect::<Result<_>>()?,
            vars: self.vars,
            lenient: self.hcl2_strict == Some(false),
            base_dir: Some(env::current_dir().context("cannot find the working directory")?),
        };
        let (mut job, submission) = if self.json || job::is_json(&source) {
            (job::parse_json(&source, &options)?, json!({ "Source": source, "Format": "json" }))
        } else {
            let Evaluated { job, variables } = job::evaluate(&source, &options)?;
            (job, hcl_submission(&source, options, variables))
        };
        if let Some(namespace) = self.vault_namespace {
            job["VaultNamespace"] = namespace.into();
        }
        Ok(Parsed { job, submission })
    }
}

fn hcl_submission(source: &str, options: Options, declared: Vec<String>) -> Value {
    // The environment may hold other jobs' secrets, which this job's readers are not to see.
    let from_env = |name| env::var(format!("NOMAD_VAR_{name}")).ok().map(|value| (name, value));
    let flags: BTreeMap<_, _> =
        declared.into_iter().filter_map(from_env).chain(options.vars).collect();
    let files: String = options.var_files.into_iter().map(|file| file.source + "\n").collect();
    json!({ "Source": source, "Format": "hcl2", "VariableFlags": flags, "Variables": files })
}

impl Parsed {
    pub fn id(&self) -> &str {
        self.text("ID").or(self.text("Name")).unwrap_or_default()
    }

    /// A client for the job's region and namespace. The file wins over flags, as in Nomad.
    pub fn scope(&self, api: &Api) -> Api {
        let api = self.text("Region").into_iter().fold(api.clone(), Api::in_region);
        self.text("Namespace").into_iter().fold(api, Api::in_namespace)
    }

    fn text(&self, field: &str) -> Option<&str> {
        self.job[field].as_str().filter(|text| !text.is_empty())
    }
}
