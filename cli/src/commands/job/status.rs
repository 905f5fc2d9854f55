//! `drover job status`

use anyhow::Result;
use drover_model::{Deployment, EvalStatus, Evaluation, Job, JobStatus, RunOutcome, Timestamp};
use drover_rpc::methods::job::{JobStub, Summary};
use serde_json::{Value, json};

use super::{children, dependencies, runs};
use crate::api::Api;
use crate::commands::lookup::{self, FoundJob};
use crate::commands::{alloc, deployment, eval, service};
use crate::format::Format;
use crate::table::{Table, date, is_verbose, joined};
use crate::terminal::{self, say};

#[derive(clap::Args, Default)]
pub struct Status {
    /// A job's ID, or the start of it
    job: Option<String>,
    /// Leave out all but the job's own fields
    #[arg(long)]
    short: bool,
    /// List its evaluations too
    #[arg(long)]
    evals: bool,
    /// Include the allocations of an earlier job with the same ID
    #[arg(long)]
    all_allocs: bool,
    #[command(flatten)]
    format: Format,
}

impl Status {
    pub fn of(job: Option<String>, format: Format) -> Self {
        Self { job, format, ..Self::default() }
    }

    pub fn run(self, api: &Api) -> Result<()> {
        let jobs = match (&self.job, self.format.wants_data()) {
            (Some(prefix), false) => return self.show(&lookup::job(api, prefix)?),
            (None, false) => return print_list(api.at(&["jobs"]).get()?),
            (Some(prefix), true) => vec![lookup::job(api, prefix)?],
            (None, true) => {
                let all: Vec<JobStub> = api.at(&["jobs"]).get()?;
                all.iter().map(|job| FoundJob::new(api, job)).collect()
            }
        };
        self.format.print(&jobs.iter().map(report).collect::<Result<Vec<_>>>()?)
    }

    fn show(&self, found: &FoundJob) -> Result<()> {
        let job = found.get()?;
        let summary: Summary = found.at(&["summary"]).get()?;
        let order = if job.names_jobs() { dependencies::read(found)? } else { None };
        print_fields(&job, summary.outcome, order.as_ref().map_or("", |order| &order.description))?;
        if self.short {
            return Ok(());
        }
        order.iter().try_for_each(dependencies::print)?;
        if job.is_parent() {
            return print_children(found, &job);
        }
        print_summary(&summary)?;
        let evals: Vec<Evaluation> = found.at(&["evaluations"]).get()?;
        if self.evals || is_verbose() {
            eval::table(&evals).print_under("Evaluations")?;
        }
        if let Some(eval) = current_failure(&evals).filter(|_| !job.stop) {
            terminal::heading("Placement Failure")?;
            eval::print_failures(&eval.failed_groups)?;
            say!("`drover job explain {}` says which nodes come closest.", job.id)?;
        }
        if let Some(latest) = found.at(&["deployment"]).get::<Option<Deployment>>()? {
            terminal::heading("Latest Deployment")?;
            deployment::print(&latest)?;
        }
        let services: Option<Vec<_>> = found.at(&["services"]).get()?;
        service::print_of_job(&services.unwrap_or_default())?;
        let allocs = found.at(&["allocations"]).switch("all", self.all_allocs).get()?;
        terminal::heading("Allocations")?;
        alloc::table(allocs).print_or("No allocations")
    }
}

/// A job in the shape of the stock CLI's `job status -json`.
fn report(job: &FoundJob) -> Result<Value> {
    let part = |name| job.at(&[name]).read().map(|reply| reply.json);
    Ok(json!({
        "Summary": part("summary")?,
        "Allocations": part("allocations")?,
        "LatestDeployment": part("deployment")?,
        "Evaluations": part("evaluations")?,
    }))
}

pub fn print_list(jobs: Vec<JobStub>) -> Result<()> {
    let mut table = Table::new(["ID", "Namespace", "Type", "Priority", "Status", "Submit Date"]);
    for job in jobs {
        let periodic = if job.periodic { "/periodic" } else { "" };
        let parameterized = if job.parameterized_job { "/parameterized" } else { "" };
        table.row([
            &job.id,
            &job.namespace,
            &format!("{}{periodic}{parameterized}", job.kind),
            &job.priority,
            &state(job.status, job.stop, job.job_summary.outcome),
            &date(job.submit_time),
        ]);
    }
    table.print_or("No jobs")
}

fn state(status: JobStatus, stopped: bool, outcome: Option<RunOutcome>) -> String {
    match stopped.then_some(RunOutcome::Stopped).or(outcome) {
        Some(outcome) => format!("{status} ({outcome})"),
        None => status.to_string(),
    }
}

fn print_fields(job: &Job, outcome: Option<RunOutcome>, hold_reason: &str) -> Result<()> {
    let mut fields = Table::fields([
        ("ID", &job.id),
        ("Name", &job.name),
        ("Submit Date", &date(job.submit_time)),
        ("Version", &job.version),
        ("Type", &job.kind),
        ("Priority", &job.priority),
        ("Datacenters", &joined(&job.datacenters)),
        ("Namespace", &job.namespace),
        ("Node Pool", &job.node_pool),
        ("Status", &state(job.status, job.stop, outcome)),
    ]);
    if !hold_reason.is_empty() {
        fields.row([&"Held", &hold_reason]);
    }
    if let Some(at) = children::next_launch(job, Timestamp::now()) {
        fields.row([&"Next Launch", &date(at)]);
    }
    if let Some(parameters) = job.parameterized_job.as_ref().filter(|_| !job.dispatched) {
        fields.row([&"Payload", &parameters.payload]);
        fields.row([&"Required Meta", &joined(&parameters.meta_required)]);
        fields.row([&"Optional Meta", &joined(&parameters.meta_optional)]);
    }
    fields.print()
}

fn print_summary(summary: &Summary) -> Result<()> {
    let mut table = Table::new([
        "Task Group",
        "Queued",
        "Starting",
        "Running",
        "Failed",
        "Complete",
        "Lost",
        "Unknown",
    ]);
    for (group, n) in &summary.summary {
        table.row([
            group,
            &n.queued,
            &n.starting,
            &n.running,
            &n.failed,
            &n.complete,
            &n.lost,
            &n.unknown,
        ]);
    }
    table.print_under("Summary")
}

fn print_children(parent: &FoundJob, job: &Job) -> Result<()> {
    let (children, runs) = (parent.children()?, runs::recent(parent, job)?);
    if !children.is_empty() || runs.is_empty() {
        terminal::heading("Launched Jobs")?;
        print_list(children)?;
    }
    runs::table(&runs).print_under("Recent Runs")
}

/// The latest failure to place, as long as an evaluation is blocked on it.
fn current_failure(evals: &[Evaluation]) -> Option<&Evaluation> {
    evals.iter().find(|eval| eval.status == EvalStatus::Blocked)?;
    evals.iter().filter(|eval| !eval.failed_groups.is_empty()).max_by_key(|eval| eval.modify_index)
}
