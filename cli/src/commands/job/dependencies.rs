//! The part of `drover job status` that says what a job waits for.

use anyhow::Result;
use drover_model::{Dependencies, ReleaseStatus, RolloutStep, StepStatus};

use crate::commands::lookup::FoundJob;
use crate::table::Table;
use crate::terminal::{self, say};

/// A stock client's port does not have the route.
pub fn read(job: &FoundJob) -> Result<Option<Dependencies>> {
    job.at(&["dependencies"]).find()?.map(|reply| reply.decode()).transpose()
}

pub fn print(found: &Dependencies) -> Result<()> {
    let mut table = Table::new(["Job", "Role", "State"]);
    for dependency in &found.after {
        table.row([&dependency.job_id, &"dependency", &dependency.description]);
    }
    if let Some(step) = &found.step {
        table.row([&step.job_id, &"step", &describe(step)]);
    }
    terminal::heading("Dependencies")?;
    table.print()?;
    if found.status == ReleaseStatus::Failed {
        say!("Submit the job again to retry, or go back with `drover job revert`.")?;
    }
    Ok(())
}

fn describe(RolloutStep { run_id, status, .. }: &RolloutStep) -> String {
    match status {
        StepStatus::Skipped => "not needed for this version".to_owned(),
        _ if run_id.is_empty() => status.to_string(),
        _ => format!("{status}, as job {run_id}"),
    }
}
