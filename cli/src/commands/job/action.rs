//! `drover job action`

use anyhow::{Result, ensure};
use drover_model::Allocation;

use crate::api::Api;
use crate::commands::alloc::{ChosenAlloc, Session};
use crate::commands::lookup;

#[derive(clap::Args)]
pub struct Action {
    /// The name of the task's action block
    action: String,
    /// The job's ID, or the start of it
    #[arg(long)]
    job: String,
    /// The allocation, if not any that runs
    #[arg(long, value_name = "ID")]
    alloc: Option<String>,
    /// The group, if the job has several
    #[arg(long)]
    group: Option<String>,
    /// The task, if the group has several
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    session: Session,
}

impl Action {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = lookup::job(api, &self.job)?;
        let chosen = match &self.alloc {
            Some(prefix) => ChosenAlloc::by_id(&job.api, prefix)?,
            None => ChosenAlloc::of_job(&job, self.group.as_deref())?,
        };
        let Allocation { id, job_id, task_group, .. } = &*chosen.view.alloc;
        ensure!(*job_id == job.id, "the allocation is of job \"{job_id}\"; give that with -job");
        let request = (job.at(&["action"]).with("action", &self.action))
            .with("allocID", id)
            .with("group", task_group)
            .with("task", chosen.task(self.task.as_deref())?);
        self.session.run(request, &[])
    }
}
