//! `drover job`

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use drover_model::{EvalId, EvalStatus, GroupName, PlacementMetrics};
use drover_rpc::methods::job::{JobStub, Submitted};
use serde::Deserialize;
use serde_json::{Value, json};

use super::job_file::JobFile;
use super::{alloc, eval, explain, lookup};
use crate::api::Api;
use crate::table::{Table, date};
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a job, and show where it is placed or why it is not
    Run {
        #[command(flatten)]
        file: JobFile,
        /// Print the evaluation's ID, and do not wait for it
        #[arg(long)]
        detach: bool,
        /// Print the job as JSON, and do not submit it
        #[arg(long)]
        output: bool,
    },
    /// List the jobs, or show one
    Status {
        /// A job's ID, or the start of it
        job: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say why a job's allocations are not placed
    Explain {
        /// The job's ID, or the start of it
        job: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop a job
    Stop(Stop),
}

#[derive(clap::Args)]
pub struct Stop {
    /// The job's ID, or the start of it
    job: String,
    /// Forget the job as well
    #[arg(long)]
    purge: bool,
    /// Print the evaluation's ID, and do not wait for it
    #[arg(long)]
    detach: bool,
    /// Do not ask before stopping a job that is named by the start of its ID
    #[arg(long)]
    yes: bool,
}

impl Command {
    pub fn run(self, api: Api) -> Result<ExitCode> {
        match self {
            Self::Run { file, output: true, .. } => {
                terminal::json(&json!({ "Job": file.parse()? }))
            }
            Self::Run { file, detach, .. } => return submit(api, file.parse()?, detach),
            Self::Explain { job, json } => return explain::run(api, &job, json),
            Self::Stop(stop) => return stop.run(api),
            Self::Status { job, json } => status(api, job.as_deref(), json),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn submit(mut api: Api, job: Value, detach: bool) -> Result<ExitCode> {
    let text = |field: &str| job[field].as_str().filter(|text| !text.is_empty());
    // What the file says wins over flags, as in Nomad.
    if let Some(region) = text("Region") {
        api = api.in_region(region);
    }
    if let Some(namespace) = text("Namespace") {
        api = api.in_namespace(namespace);
    }
    let submitted: Submitted = api.at(&["jobs"]).put(Some(&json!({ "Job": job })))?.decode()?;
    if !submitted.warnings.is_empty() {
        terminal::warn(format_args!("Warning: {}", submitted.warnings));
    }
    say!("Job \"{}\" registered", text("ID").or(text("Name")).unwrap_or_default())?;
    conclude(&api, submitted.eval_id, detach.then_some("Evaluation ID: "))
}

impl Stop {
    fn run(self, api: Api) -> Result<ExitCode> {
        let job = lookup::job(&api, &self.job)?;
        if *job.id != *self.job && !self.yes {
            terminal::confirm(format_args!("Stop job {:?}?", &*job.id))?;
        }
        let api = api.in_namespace(&job.namespace);
        let request = api.at(&["job", &job.id]).switch("purge", self.purge);
        let submitted: Submitted = request.delete()?.decode()?;
        if !self.detach {
            say!("Job \"{}\" {}", job.id, if self.purge { "purged" } else { "stopped" })?;
        }
        conclude(&api, submitted.eval_id, self.detach.then_some(""))
    }
}

/// Follows the evaluation, if there is one, or prints its ID after the label in `detached`.
fn conclude(api: &Api, eval: EvalId, detached: Option<&str>) -> Result<ExitCode> {
    match (eval.get(), detached) {
        (Some(eval), None) => return eval::follow(api, eval),
        (Some(eval), Some(label)) => say!("{label}{eval}")?,
        (None, _) => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn status(api: Api, prefix: Option<&str>, json: bool) -> Result<()> {
    let jobs = match prefix {
        Some(prefix) => vec![lookup::job(&api, prefix)?],
        None => api.at(&["jobs"]).get()?,
    };
    match &jobs[..] {
        _ if json => {
            terminal::json(&jobs.iter().map(|job| report(&api, job)).collect::<Result<Vec<_>>>()?)
        }
        [] => say!("No jobs"),
        [job] if prefix.is_some() => show(&api.in_namespace(&job.namespace), job),
        _ => list(&jobs),
    }
}

/// A job in the shape of the stock CLI's `job status -json`.
fn report(api: &Api, job: &JobStub) -> Result<Value> {
    let api = api.clone().in_namespace(&job.namespace);
    let part = |name| api.at(&["job", &job.id, name]).read().map(|reply| reply.json);
    Ok(json!({
        "Summary": part("summary")?,
        "Allocations": part("allocations")?,
        "LatestDeployment": part("deployment")?,
        "Evaluations": part("evaluations")?,
    }))
}

fn list(jobs: &[JobStub]) -> Result<()> {
    let mut table = Table::new(["ID", "Namespace", "Type", "Priority", "Status", "Submit Date"]);
    for job in jobs {
        let submitted = date(job.submit_time);
        table.row([&job.id, &job.namespace, &job.kind, &job.priority, &state(job), &submitted]);
    }
    table.print()
}

fn state(job: &JobStub) -> String {
    format!("{}{}", job.status, if job.stop { " (stopped)" } else { "" })
}

fn show(api: &Api, job: &JobStub) -> Result<()> {
    let allocs = api.at(&["job", &job.id, "allocations"]).get()?;
    let attempts: Vec<Attempt> = api.at(&["job", &job.id, "evaluations"]).get()?;
    Table::fields([
        ("ID", &job.id),
        ("Name", &job.name),
        ("Submit Date", &date(job.submit_time)),
        ("Type", &job.kind),
        ("Priority", &job.priority),
        ("Datacenters", &job.datacenters.join(",")),
        ("Namespace", &job.namespace),
        ("Node Pool", &job.node_pool),
        ("Status", &state(job)),
    ])
    .print()?;

    let mut summary =
        Table::new(["Task Group", "Queued", "Starting", "Running", "Failed", "Complete", "Lost"]);
    for (group, n) in &job.job_summary.summary {
        summary.row([group, &n.queued, &n.starting, &n.running, &n.failed, &n.complete, &n.lost]);
    }
    summary.print_under("Summary")?;

    if let Some(attempt) = standing_failure(&attempts).filter(|_| !job.stop) {
        terminal::paragraph("\nPlacement Failure")?;
        eval::print_failures(&attempt.failed_groups)?;
    }
    alloc::print_list(allocs)
}

/// The part of an evaluation that tells whether a job waits for room, and why.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Attempt {
    status: EvalStatus,
    #[serde(rename = "FailedTGAllocs")]
    failed_groups: BTreeMap<GroupName, PlacementMetrics>,
    modify_index: u64,
}

/// The latest failure to place, as long as an evaluation is blocked on it.
fn standing_failure(attempts: &[Attempt]) -> Option<&Attempt> {
    attempts.iter().find(|attempt| attempt.status == EvalStatus::Blocked)?;
    let failures = attempts.iter().filter(|attempt| !attempt.failed_groups.is_empty());
    failures.max_by_key(|attempt| attempt.modify_index)
}
