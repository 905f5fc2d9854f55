//! `drover job runs`

use anyhow::{Result, ensure};
use drover_model::{AllocId, Job, Run, RunOutcome, Span, TaskRun, Time, Timestamp};
use ureq::http::StatusCode;

use crate::api::{Api, has_status};
use crate::commands::lookup::{self, FoundJob, Kind};
use crate::format::Listing;
use crate::moment;
use crate::table::{Table, date, date_if_set, joined, optional, short};
use crate::terminal::{self, say};

/// How many `job status` shows.
const RECENT_RUNS: usize = 10;

const RUNS: Kind =
    Kind { noun: "run", list: &[], key: "AllocID", label: "JobID", lister: "job runs JOB" };

#[derive(clap::Args)]
pub struct Runs {
    /// The job's ID. While the job is there, the start of it will do
    job: String,
    /// Show this allocation's run in full, by its ID or the start of it
    alloc: Option<String>,
    /// Keep those that failed or were lost, and show the latest in full
    #[arg(long)]
    failed: bool,
    /// Keep those that ended since this time, such as 2027-01-02T15:04:05Z, or this long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// With -json or -t, include the end of each failed task's standard error
    #[arg(long)]
    stderr: bool,
    #[command(flatten)]
    listing: Listing,
}

impl Runs {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = find(api, &self.job)?;
        let list = job.at(&["runs"]).switch("failed", self.failed).switch("stderr", self.stderr);
        let list = list.optional("since", self.since).optional("prefix", self.alloc.as_ref());
        self.listing.show(list, |runs: Vec<Run>| {
            if let Some(prefix) = &self.alloc {
                let run =
                    RUNS.only(runs, prefix, |run| format!("{}  {}", run.alloc_id, run.job_id));
                return print_whole(&job, run?);
            }
            table(&runs).print_or("No runs")?;
            match runs.into_iter().next().filter(|_| self.failed) {
                Some(latest) => {
                    terminal::heading("Latest Failure").and_then(|()| print_whole(&job, latest))
                }
                None => Ok(()),
            }
        })
    }
}

/// A whole ID that has runs wins, since its job may have been collected.
fn find(api: &Api, name: &str) -> Result<FoundJob> {
    ensure!(!name.is_empty(), "the job ID is empty");
    let named = FoundJob { api: api.clone(), id: name.into() };
    if has_runs(&named)? { Ok(named) } else { lookup::job(api, name) }
}

pub fn has_runs(job: &FoundJob) -> Result<bool> {
    Ok(!job.at(&["runs"]).with("per_page", 1).get::<Vec<Run>>()?.is_empty())
}

/// The latest runs of this job, without those of an earlier job with its ID. Servers that keep no
/// history yet have none.
pub fn recent(found: &FoundJob, job: &Job) -> Result<Vec<Run>> {
    let lacks_history = [StatusCode::NOT_FOUND, StatusCode::NOT_IMPLEMENTED];
    let mut runs = match found.at(&["runs"]).with("per_page", RECENT_RUNS).get::<Vec<Run>>() {
        Err(error) if lacks_history.iter().any(|status| has_status(&error, *status)) => Vec::new(),
        listed => listed?,
    };
    runs.retain(|run| run.job_create_index >= job.create_index);
    Ok(runs)
}

/// What is kept of the standard error of a job's latest run. Only a run that failed has any.
pub fn last_stderr(
    api: &Api,
    job: &str,
    group: Option<&str>,
    task: Option<&str>,
) -> Result<Option<(AllocId, String)>> {
    let runs: Vec<Run> = find(api, job)?.at(&["runs"]).switch("stderr", true).get()?;
    let latest = runs.into_iter().find(|run| group.is_none_or(|name| *run.task_group == *name));
    Ok(latest.and_then(|Run { alloc_id, tasks, .. }| {
        let mut tasks = tasks.into_iter().filter(|(name, _)| task.is_none_or(|task| task == name));
        Some((alloc_id, tasks.find_map(|(_, task)| task.stderr)?))
    }))
}

pub fn table(runs: &[Run]) -> Table<9> {
    let mut table = Table::new([
        "Alloc", "Job", "Group", "Version", "Node", "Outcome", "Exit", "Ended", "Duration",
    ]);
    for run in runs {
        // Beside a task that failed, the exit codes of those that were killed for it say nothing.
        let has_failed_task = run.tasks.values().any(|task| task.failed);
        let telling = run.tasks.values().filter(|task| task.failed || !has_failed_task);
        table.row([
            &short(run.alloc_id),
            &run.job_id,
            &run.task_group,
            &optional(version(run)),
            &run.node_name,
            &run.outcome,
            &joined(telling.filter_map(|task| task.exit_code)),
            &date(run.end_time),
            &optional(duration(run)),
        ]);
    }
    table
}

/// A child has its parent's, since its own is 0 whatever it ran.
fn version(run: &Run) -> Option<u64> {
    if run.parent_id.is_empty() { Some(run.job_version) } else { run.parent_version }
}

/// From its first task's start to its last task's end, to the second.
fn duration(run: &Run) -> Option<Span> {
    let start = run.tasks.values().filter_map(|task| Time(task.start_time).get()).min()?;
    let end = run.tasks.values().filter_map(|task| Time(task.end_time).get()).max()?;
    (start <= end).then(|| Span::secs((end - start).0 / Span::secs(1).0))
}

fn print_whole(job: &FoundJob, mut run: Run) -> Result<()> {
    if run.outcome == RunOutcome::Failed {
        let request = job.at(&["runs"]).with("prefix", run.alloc_id).with("since", run.end_time);
        match request.switch("stderr", true).get::<Vec<Run>>() {
            Err(error) if has_status(&error, StatusCode::FORBIDDEN) => {
                "the token lacks read-logs".clone_into(&mut run.stderr_error);
            }
            found => run = found?.pop().unwrap_or(run),
        }
    }
    Table::fields([
        ("Alloc ID", &run.alloc_id),
        ("Name", &run.alloc_name),
        ("Job", &run.job_id),
        ("Version", &optional(version(&run))),
        ("Node", &format!("{} ({})", run.node_name, short(run.node_id))),
        ("Outcome", &run.outcome),
        ("Description", &run.description),
        ("Created", &date(run.create_time)),
        ("Ended", &date(run.end_time)),
    ])
    .print()?;
    run.tasks.iter().try_for_each(|(name, task)| print_task(name, task))?;
    if !run.stderr_error.is_empty() {
        terminal::line("")?;
        say!("Standard error is missing: {}", run.stderr_error)?;
    }
    Ok(())
}

fn print_task(name: &str, task: &TaskRun) -> Result<()> {
    terminal::heading(&format!("Task {name:?}{}", if task.failed { " failed" } else { "" }))?;
    Table::fields([
        ("Exit Code", &optional(task.exit_code)),
        ("Signal", &optional(Some(task.signal).filter(|signal| *signal != 0))),
        ("Restarts", &task.restarts),
        ("Started", &date_if_set(Time(task.start_time))),
        ("Finished", &date_if_set(Time(task.end_time))),
    ])
    .print()?;
    let mut events = Table::new(["Time", "Type", "Description"]);
    task.events.iter().for_each(|it| events.row([&date(it.time), &it.kind, &it.message]));
    events.print_under("Last Events")?;
    if let Some(text) = task.stderr.as_ref().filter(|text| !text.is_empty()) {
        terminal::heading("End of Standard Error")?;
        terminal::paragraph(text.trim_end_matches('\n'))?;
    }
    Ok(())
}
