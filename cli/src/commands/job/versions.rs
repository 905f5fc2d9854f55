//! `drover job inspect`, `history`, `revert` and `tag`

use anyhow::{Context, Result};
use drover_model::{Job, JobDiff};
use drover_rpc::methods::job::Submitted;
use serde_json::{Value, json};

use super::submit::VaultToken;
use super::{Selector, diff, print_list};
use crate::api::{Api, Reply};
use crate::commands::follow::Follow;
use crate::commands::lookup::{self, FoundJob};
use crate::format::Format;
use crate::table::{Table, date};
use crate::terminal::{self, say};

/// The version that a number or a tag names, in the API's JSON.
fn version(job: &FoundJob, name: &str) -> Result<Value> {
    let all = job.at(&["versions"]).read()?.json;
    let is_named = |version: &&Value| match name.parse::<u64>() {
        Ok(number) => version["Version"] == number,
        Err(_) => version["VersionTag"]["Name"] == name,
    };
    let found = all["Versions"].as_array().and_then(|versions| versions.iter().find(is_named));
    found.cloned().with_context(|| no_version(job, name))
}

fn no_version(job: &FoundJob, name: &str) -> String {
    format!("job \"{0}\" has no version {name}; `drover job history {0}` lists them", job.id)
}

#[derive(clap::Args)]
pub struct Inspect {
    /// The job's ID, or the start of it. Without one, it lists the jobs
    job: Option<String>,
    /// This version, by number or tag, and not the latest
    #[arg(long, requires = "job")]
    version: Option<String>,
    /// Print the file that was submitted
    #[arg(long, requires = "job", conflicts_with_all = ["json", "template"])]
    hcl: bool,
    /// With -hcl, print its variables to the standard error
    #[arg(long, requires = "hcl")]
    with_vars: bool,
    #[command(flatten)]
    format: Format,
}

impl Inspect {
    pub fn run(self, api: &Api) -> Result<()> {
        let Some(prefix) = &self.job else {
            return self.format.show(api.at(&["jobs"]).read()?, print_list);
        };
        let found = lookup::job(api, prefix)?;
        let job = match &self.version {
            Some(name) => version(&found, name)?,
            None => found.at(&[]).read()?.json,
        };
        if self.hcl {
            self.print_source(&found, &job["Version"])
        } else if self.format.wants_data() {
            self.format.print(&job)
        } else {
            terminal::json(&json!({ "Job": job }))
        }
    }

    fn print_source(&self, job: &FoundJob, version: &Value) -> Result<()> {
        let kept = job.at(&["submission"]).with("version", version).find()?;
        let kept = kept.context("this version came without its file; leave out -hcl for JSON")?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        terminal::data(text(&kept.json["Source"]))?;
        if self.with_vars {
            for (name, value) in kept.json["VariableFlags"].as_object().into_iter().flatten() {
                terminal::warn(format_args!("-var {name}={}", text(value)));
            }
            let files = text(&kept.json["Variables"]);
            if !files.is_empty() {
                terminal::warn(format_args!("From -var-file:\n{files}"));
            }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    job: Selector,
    /// Show how each version differs from the one before it
    #[arg(short = 'p')]
    diffs: bool,
    /// With -p, compare with this version instead
    #[arg(long, requires = "diffs", value_name = "N")]
    diff_version: Option<u64>,
    /// With -p, compare with the version that has this tag instead
    #[arg(long, requires = "diffs", conflicts_with = "diff_version", value_name = "TAG")]
    diff_tag: Option<String>,
    /// Print each version in full
    #[arg(long, conflicts_with = "diffs")]
    full: bool,
    /// Show this version alone
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    #[command(flatten)]
    format: Format,
}

impl History {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = self.job.find(api)?;
        let request = (job.at(&["versions"]).switch("diffs", self.diffs))
            .optional("diff_version", self.diff_version)
            .optional("diff_tag", self.diff_tag.as_ref());
        let all = request.read()?.json;
        let versions = all["Versions"].as_array().into_iter().flatten().enumerate();
        let shown: Vec<_> = versions
            .filter(|(_, job)| self.version.is_none_or(|number| job["Version"] == number))
            .collect();
        match self.version {
            Some(number) => {
                let (_, one) =
                    shown.first().with_context(|| no_version(&job, &number.to_string()))?;
                if self.format.wants_data() {
                    return self.format.print(one);
                }
            }
            None if self.format.wants_data() => return self.format.print(&all["Versions"]),
            None => {}
        }
        for (position, version) in shown {
            print_version(&Reply::from(version.clone()).decode()?)?;
            if self.full {
                terminal::json(version)?;
            }
            let changes: Option<JobDiff> = Reply::from(all["Diffs"][position].clone()).decode()?;
            changes.iter().try_for_each(diff::print)?;
            terminal::line("")?;
        }
        Ok(())
    }
}

fn print_version(job: &Job) -> Result<()> {
    let mut fields = Table::fields([
        ("Version", &job.version),
        ("Stable", &job.stable),
        ("Submit Date", &date(job.submit_time)),
    ]);
    if let Some(tag) = &job.version_tag {
        fields.row([&"Tag Name", &tag.name]);
        fields.row([&"Tag Description", &tag.description]);
    }
    fields.print()
}

#[derive(clap::Args)]
pub struct Revert {
    #[command(flatten)]
    job: Selector,
    /// The version's number or tag
    version: String,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    vault: VaultToken,
}

impl Revert {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = self.job.find(api)?;
        let earlier = version(&job, &self.version)?;
        let (number, token) = (&earlier["Version"], self.vault.needed_by(&earlier));
        let order = json!({ "JobID": job.id, "JobVersion": number, "VaultToken": token });
        let submitted: Submitted = job.at(&["revert"]).put(Some(&order))?.decode()?;
        terminal::warnings(&submitted.warnings);
        say!("Job \"{}\" reverted to version {number}", job.id)?;
        self.follow.rollout(&job.api, submitted.eval_id)
    }
}

#[derive(clap::Subcommand)]
pub enum Tag {
    /// Give a version a tag
    Apply {
        #[command(flatten)]
        job: Selector,
        /// The tag
        #[arg(long)]
        name: String,
        /// A note to keep with it
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The version, if not the latest
        #[arg(long, value_name = "N")]
        version: Option<u64>,
    },
    /// Take a tag off its version
    Unset {
        #[command(flatten)]
        job: Selector,
        /// The tag
        #[arg(long)]
        name: String,
    },
}

impl Tag {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Apply { job, name, description, version } => {
                let job = job.find(api)?;
                let version = version.map_or_else(|| job.get().map(|job| job.version), Ok)?;
                let tag = json!({ "Version": version, "Description": description });
                job.at(&["versions", &name, "tag"]).put(Some(&tag))?;
                say!("Version {version} of job \"{}\" tagged \"{name}\"", job.id)
            }
            Self::Unset { job, name } => {
                let job = job.find(api)?;
                job.at(&["versions", &name, "tag"]).delete()?;
                say!("Tag \"{name}\" taken off job \"{}\"", job.id)
            }
        }
    }
}
