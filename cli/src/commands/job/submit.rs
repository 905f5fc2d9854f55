//! `drover job run`, `validate`, `stop` and `start`

use anyhow::{Result, bail, ensure};
use drover_model::{Index, Job, Timestamp};
use drover_rpc::methods::job::{Submitted, Validation};
use serde_json::{Value, json};

use super::Selector;
use super::file::{JobFile, Parsed};
use crate::api::{Api, Failure};
use crate::commands::follow::Follow;
use crate::commands::lookup::{self, FoundJob};
use crate::table::date;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    file: JobFile,
    #[command(flatten)]
    follow: Follow,
    /// Print the job as JSON, and do not submit it
    #[arg(long)]
    output: bool,
    /// Submit only if the job is as `job plan` saw it. 0 stands for no job
    #[arg(long, value_name = "INDEX")]
    check_index: Option<Index>,
    /// Keep the counts that the groups have now
    #[arg(long)]
    preserve_counts: bool,
    /// Keep the resources that the tasks have now
    #[arg(long)]
    preserve_resources: bool,
    /// The evaluation's priority, if not the job's
    #[arg(long, value_name = "N")]
    eval_priority: Option<i32>,
    #[command(flatten)]
    vault: VaultToken,
}

#[derive(clap::Args)]
pub struct VaultToken {
    /// Proves the right to the job's vault.policies, where the servers ask for that
    #[arg(long, env = "VAULT_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    vault_token: Option<String>,
}

impl VaultToken {
    /// The token, if `job` has a use for it. Otherwise it does not leave this machine.
    pub fn needed_by(self, job: &Value) -> Option<String> {
        fn items(list: &Value) -> impl Iterator<Item = &Value> {
            list.as_array().into_iter().flatten()
        }
        let mut tasks = items(&job["TaskGroups"]).flat_map(|group| items(&group["Tasks"]));
        self.vault_token.filter(|_| tasks.any(|task| items(&task["Vault"]["Policies"]).count() > 0))
    }

    fn add_to(self, job: &mut Value) {
        if let Some(token) = self.needed_by(job) {
            job[Job::VAULT_TOKEN] = token.into();
        }
    }
}

impl Run {
    pub fn run(self, api: &Api) -> Result<()> {
        let mut parsed = self.file.parse()?;
        if self.output {
            return terminal::json(&json!({ "Job": parsed.job }));
        }
        self.vault.add_to(&mut parsed.job);
        let api = parsed.scope(api);
        let submitted = register(
            &api,
            &json!({
                "Job": parsed.job,
                "Submission": parsed.submission,
                "EnforceIndex": self.check_index.is_some(),
                "JobModifyIndex": self.check_index,
                "PreserveCounts": self.preserve_counts,
                "PreserveResources": self.preserve_resources,
                "EvalPriority": self.eval_priority,
            }),
        )?;
        say!("Job \"{}\" registered", parsed.id())?;
        if parsed.job["Periodic"].is_object()
            && let Ok(job) = (FoundJob { api: api.clone(), id: parsed.id().into() }).get()
            && let Some(at) = super::children::next_launch(&job, Timestamp::now())
        {
            say!("It is next launched at {}", date(at))?;
        }
        self.follow.rollout(&api, submitted.eval_id)
    }
}

fn register(api: &Api, request: &Value) -> Result<Submitted> {
    let submitted: Submitted = api.at(&["jobs"]).put(Some(request))?.decode()?;
    terminal::warnings(&submitted.warnings);
    Ok(submitted)
}

#[derive(clap::Args)]
pub struct Validate {
    #[command(flatten)]
    file: JobFile,
}

impl Validate {
    pub fn run(self, api: &Api) -> Result<()> {
        let parsed = self.file.parse()?;
        let api = parsed.scope(api);
        let asked = api.at(&["validate", "job"]).put(Some(&json!({ "Job": parsed.job })));
        let Validation { error, warnings, .. } = match asked {
            Err(error)
                if matches!(
                    error.downcast_ref(),
                    Some(Failure::Unreachable(_) | Failure::Interrupted(_))
                ) =>
            {
                terminal::warnings("no agent answers, so nothing is checked against a cluster");
                validate_alone(parsed, api.namespace())
            }
            answer => answer?.decode()?,
        };
        terminal::warnings(&warnings);
        if !error.is_empty() {
            bail!("the job is not valid: {error}");
        }
        say!("The job is valid")
    }
}

fn validate_alone(parsed: Parsed, namespace: &str) -> Validation {
    let job = Job::from_api(parsed.job, &"global".into(), &namespace.into());
    match job.and_then(|mut job| job.admit()) {
        Ok(warnings) => Validation::passed(warnings.join("\n")),
        Err(problems) => Validation::from(&problems),
    }
}

#[derive(clap::Args)]
pub struct Stop {
    /// Each job's ID, or the start of it
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Forget the job as well
    #[arg(long)]
    purge: bool,
    /// Do not wait for the shutdown_delay of groups and tasks
    #[arg(long)]
    no_shutdown_delay: bool,
    /// The evaluation's priority, if not the job's
    #[arg(long, value_name = "N")]
    eval_priority: Option<i32>,
    /// Do not ask before stopping a job that is named by the start of its ID
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    follow: Follow,
}

impl Stop {
    pub fn run(self, api: &Api) -> Result<()> {
        // A slip in the last name must not leave the first job stopped.
        let confirmed = |prefix: &String| {
            let job = lookup::job(api, prefix)?;
            if *job.id != **prefix && !self.yes {
                terminal::confirm(format_args!("Stop job {:?}?", &*job.id))?;
            }
            Ok(job)
        };
        let jobs: Vec<_> = self.jobs.iter().map(confirmed).collect::<Result<_>>()?;
        jobs.iter().try_for_each(|job| self.stop(job))
    }

    fn stop(&self, job: &FoundJob) -> Result<()> {
        let request = (job.at(&[]).switch("purge", self.purge))
            .switch("no_shutdown_delay", self.no_shutdown_delay)
            .optional("eval_priority", self.eval_priority);
        let Submitted { eval_id, .. } = request.delete()?.decode()?;
        if self.follow.detach {
            // The stock CLI prints it bare here.
            return eval_id.get().map_or(Ok(()), |id| say!("{id}"));
        }
        say!("Job \"{}\" {}", job.id, if self.purge { "purged" } else { "stopped" })?;
        self.follow.placement(&job.api, eval_id)
    }
}

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    job: Selector,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    vault: VaultToken,
}

impl Start {
    pub fn run(self, api: &Api) -> Result<()> {
        let found = self.job.find(api)?;
        let mut job = found.at(&[]).read()?.json;
        ensure!(
            job["Stop"] == true,
            "job \"{}\" is not stopped; `drover job restart` restarts its tasks",
            found.id
        );
        job["Stop"] = false.into();
        self.vault.add_to(&mut job);
        let submission = found.at(&["submission"]).with("version", &job["Version"]).find()?;
        let request = json!({
            "Job": job,
            "Submission": submission.map(|reply| reply.json),
            "EnforceIndex": true,
            "JobModifyIndex": job["JobModifyIndex"],
        });
        let submitted = register(&found.api, &request)?;
        say!("Job \"{}\" started", found.id)?;
        self.follow.rollout(&found.api, submitted.eval_id)
    }
}
