//! Which allocation and which task a command is about.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use drover_model::{AllocId, ClientStatus};
use drover_rpc::methods::alloc::{AllocStub, AllocView};

use crate::api::Api;
use crate::commands::job::has_runs;
use crate::commands::lookup::{self, FoundJob, Kind};

pub const ALLOCS: Kind = Kind {
    noun: "allocation",
    list: &["allocations"],
    key: "ID",
    label: "Name",
    lister: "job allocs JOB",
};

#[derive(clap::Args)]
pub struct AllocSelector {
    /// The allocation's ID, or the start of it
    alloc: String,
    /// Take that for a job's ID, and use one of its allocations
    #[arg(long)]
    job: bool,
    /// With -job, use one of this group
    #[arg(long, requires = "job")]
    group: Option<String>,
}

impl AllocSelector {
    pub fn find(&self, api: &Api) -> Result<ChosenAlloc> {
        match self.job {
            true => ChosenAlloc::of_job(&find_job(api, &self.alloc)?, self.group.as_deref()),
            false => ChosenAlloc::by_id(api, &self.alloc),
        }
    }

    /// With `-job`, the job and the group as they were given.
    pub fn job(&self) -> Option<(&str, Option<&str>)> {
        self.job.then_some((&self.alloc, self.group.as_deref()))
    }
}

#[derive(clap::Args)]
pub struct Task {
    /// One of its tasks
    task: Option<String>,
    /// The task, as a flag
    #[arg(long = "task", value_name = "TASK")]
    task_flag: Option<String>,
}

impl Task {
    pub fn name(&self) -> Option<&str> {
        self.task_flag.as_deref().or(self.task.as_deref())
    }
}

pub struct ChosenAlloc {
    pub view: AllocView,
    pub id: String,
}

impl ChosenAlloc {
    pub fn by_id(api: &Api, prefix: &str) -> Result<Self> {
        let view: AllocView = ALLOCS.read(api, prefix)?.decode()?;
        Ok(Self { id: view.alloc.id.to_string(), view })
    }

    pub fn of_job(job: &FoundJob, group: Option<&str>) -> Result<Self> {
        let best = best_alloc(job, group)?.with_context(|| {
            format!("job \"{0}\" has no such allocation; see `drover job status {0}` and `drover job runs {0}`", job.id)
        })?;
        Self::by_id(&job.api, &best.to_string())
    }

    pub fn task<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str> {
        let group = self.view.job.group(&self.view.alloc.task_group);
        let tasks = group.into_iter().flat_map(|group| &group.tasks);
        choose_task(&Vec::from_iter(tasks.map(|task| task.name.as_str())), named)
    }
}

/// The whole ID of a job that is collected is not taken for the start of another job's.
fn find_job(api: &Api, name: &str) -> Result<FoundJob> {
    let found = lookup::job(api, name)?;
    let named = FoundJob { api: found.api.clone(), id: name.into() };
    // Where the history cannot be read, the start of an ID still has to work.
    let is_collected = found.id != named.id && has_runs(&named).unwrap_or(false);
    ensure!(!is_collected, "job \"{name}\" is collected; see `drover job runs {name}`");
    Ok(found)
}

/// The newest that runs, or else the newest. A parent has that of its newest child with any.
fn best_alloc(job: &FoundJob, group: Option<&str>) -> Result<Option<AllocId>> {
    let all: Vec<AllocStub> = job.at(&["allocations"]).get()?;
    let fitting = all.iter().filter(|alloc| group.is_none_or(|name| *alloc.task_group == *name));
    let rank = |it: &&AllocStub| (it.client_status == ClientStatus::Running, it.create_index);
    if let Some(best) = fitting.max_by_key(rank) {
        return Ok(Some(best.id));
    }
    if !job.get()?.is_parent() {
        return Ok(None);
    }
    let mut children = job.children()?;
    children.sort_by_key(|child| Reverse(child.create_index));
    let mut found = children.iter().map(|it| best_alloc(&FoundJob::new(&job.api, it), group));
    found.find_map(Result::transpose).transpose()
}

fn choose_task<'a>(tasks: &[&'a str], named: Option<&'a str>) -> Result<&'a str> {
    match (named, tasks) {
        (Some(task), _) if tasks.contains(&task) => Ok(task),
        (Some(task), _) => bail!("the allocation has no task {task:?}; name one of {tasks:?}"),
        (None, [task]) => Ok(task),
        (None, _) => bail!("the allocation has several tasks; name one of {tasks:?} with -task"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_task_may_go_unnamed() {
        assert_eq!(choose_task(&["a"], None).unwrap(), "a");
        assert_eq!(choose_task(&["a", "b"], Some("b")).unwrap(), "b");
        assert!(choose_task(&["a", "b"], None).is_err());
        assert!(choose_task(&["a"], Some("b")).is_err());
    }
}
