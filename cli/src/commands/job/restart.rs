//! `drover job restart`

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::thread;

use anyhow::{Result, anyhow, bail, ensure};
use drover_model::{ClientStatus, DesiredStatus, InvalidSpan, Job, JobType, Span};
use drover_rpc::methods::alloc::AllocStub;

use super::Selector;
use crate::api::Api;
use crate::commands::lookup::FoundJob;
use crate::commands::{alloc, eval, follow};
use crate::table::short;
use crate::terminal::{self, Count, say};

/// Each allocation of a batch takes a thread and a connection.
const MAX_AT_ONCE: usize = 256;

#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    job: Selector,
    /// How many allocations to restart at once: a number, or a share such as 25%
    #[arg(long, default_value = "1", value_name = "N")]
    batch_size: BatchSize,
    /// How long to wait between batches, or `ask`
    #[arg(long, default_value = "0s", value_name = "DURATION")]
    batch_wait: BatchWait,
    /// Only this group; repeatable
    #[arg(long)]
    group: Vec<String>,
    /// Only this task; repeatable
    #[arg(long, conflicts_with_all = ["all_tasks", "reschedule"])]
    task: Vec<String>,
    /// Tasks that have finished too, in the order of their lifecycle
    #[arg(long)]
    all_tasks: bool,
    /// Replace each allocation, and wait until its replacement runs
    #[arg(long)]
    reschedule: bool,
    /// With -reschedule, do not wait for the shutdown_delay of groups and tasks
    #[arg(long, requires = "reschedule")]
    no_shutdown_delay: bool,
    /// What to do after a batch that had an error
    #[arg(long, default_value = "ask")]
    on_error: OnError,
    /// Answer yes to every question
    #[arg(long)]
    yes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum BatchSize {
    Count(NonZeroUsize),
    Percent(NonZeroUsize),
}

impl FromStr for BatchSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%') {
            Some(share) => share.parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        }
        .map_err(|_| "write a number above 0, or a share such as 25%")
    }
}

impl BatchSize {
    fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count.get(),
            Self::Percent(share) => total.saturating_mul(share.get()).div_ceil(100).max(1),
        }
    }
}

#[derive(Clone, Copy)]
enum BatchWait {
    Ask,
    For(Span),
}

impl FromStr for BatchWait {
    type Err = InvalidSpan;

    fn from_str(text: &str) -> Result<Self, InvalidSpan> {
        if text == "ask" { Ok(Self::Ask) } else { text.parse().map(Self::For) }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OnError {
    Ask,
    Fail,
}

impl Restart {
    pub fn run(self, api: &Api) -> Result<()> {
        let found = self.job.find(api)?;
        if *found.id != *self.job.job && !self.yes {
            terminal::confirm(format_args!("Restart job {:?}?", &*found.id))?;
        }
        let job = found.get()?;
        let allocs = self.choose(&found, &job)?;
        let (total, mut tried, mut failed) = (allocs.len(), 0, 0);
        for batch in allocs.chunks(self.batch_size.of(total)) {
            let restart = |some| self.restart_all(&found, &job, some);
            let errors: usize = batch.chunks(MAX_AT_ONCE).map(restart).sum::<Result<_>>()?;
            (tried, failed) = (tried + batch.len(), failed + errors);
            if tried < total && !self.should_continue(errors > 0)? {
                break;
            }
        }
        let restarted = tried - failed;
        ensure!(
            restarted == total,
            "only {restarted} of {} restarted; `drover job status {}` shows their state",
            Count(total, "allocation"),
            job.id
        );
        say!("Restarted {}", Count(total, "allocation"))
    }

    /// The allocations that run what the flags name.
    fn choose(&self, found: &FoundJob, job: &Job) -> Result<Vec<AllocStub>> {
        ensure!(
            !(self.reschedule && job.kind == JobType::SysBatch),
            "a sysbatch job's allocations are not replaced; leave out -reschedule"
        );
        let advice = format!("`drover job inspect {}` shows what it has", job.id);
        if let Some(name) = self.group.iter().find(|name| job.group(name).is_none()) {
            bail!("the job has no group {name:?}; {advice}");
        }
        let is_named = |group: &str| self.group.is_empty() || self.group.iter().any(|g| g == group);
        let groups = || job.task_groups.iter().filter(|group| is_named(&group.name));
        let exists = |name: &str| groups().flat_map(|g| &g.tasks).any(|task| task.name == name);
        if let Some(name) = self.task.iter().find(|name| !exists(name)) {
            bail!("there is no task {name:?} in those groups; {advice}");
        }
        let mut allocs: Vec<AllocStub> = found.at(&["allocations"]).get()?;
        allocs.retain(|alloc| {
            alloc.desired_status == DesiredStatus::Run
                && alloc.client_status == ClientStatus::Running
                && is_named(&alloc.task_group)
                && (self.task.is_empty() || self.tasks_of(alloc).next().is_some())
        });
        allocs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(allocs)
    }

    fn tasks_of<'a>(&'a self, alloc: &'a AllocStub) -> impl Iterator<Item = &'a String> {
        let has = |name: &&String| alloc.task_states.iter().any(|all| all.contains_key(name));
        self.task.iter().filter(has)
    }

    /// Restarts them side by side, and counts the errors.
    fn restart_all(&self, found: &FoundJob, job: &Job, allocs: &[AllocStub]) -> Result<usize> {
        let outcomes: Vec<_> = thread::scope(|scope| {
            let start = |alloc| scope.spawn(move || self.restart(found, job, alloc));
            let threads: Vec<_> = allocs.iter().map(start).collect();
            threads.into_iter().map(|thread| thread.join()).collect()
        });
        let mut errors = 0;
        for (alloc, outcome) in allocs.iter().zip(outcomes) {
            let subject = format!("Allocation {} of {}", short(alloc.id), alloc.name);
            match outcome.unwrap_or_else(|_| Err(anyhow!("a thread failed"))) {
                Ok(done) => say!("{subject} {done}")?,
                Err(error) => {
                    terminal::warn(format_args!("{subject}: {error:#}"));
                    errors += 1;
                }
            }
        }
        Ok(errors)
    }

    /// Says what became of the allocation.
    fn restart(&self, found: &FoundJob, job: &Job, old: &AllocStub) -> Result<String> {
        if self.reschedule {
            let new = self.replace(found, job, old)?;
            return Ok(format!("replaced by {} on {}", short(new.id), new.node_name));
        }
        if self.task.is_empty() {
            alloc::restart(&found.api, old.id, None, self.all_tasks)?;
        }
        let restart = |task: &String| alloc::restart(&found.api, old.id, Some(task), false);
        self.tasks_of(old).try_for_each(restart)?;
        Ok("restarted".to_owned())
    }

    fn replace(&self, found: &FoundJob, job: &Job, old: &AllocStub) -> Result<AllocStub> {
        let eval = alloc::stop(&found.api, old.id, self.no_shutdown_delay)?;
        let eval = follow::outcome(&found.api, eval)?;
        if eval.failed_groups.contains_key(&old.task_group) {
            eval::print_failures(&eval.failed_groups)?;
            bail!("it is stopped, and its replacement waits for room");
        }
        let replaces = |new: &AllocStub| {
            new.name == old.name
                && new.create_index > old.modify_index
                && (!job.kind.on_every_node() || new.node_id == old.node_id)
        };
        found.at(&["allocations"]).watch(|all: Vec<AllocStub>| {
            let new = all.into_iter().filter(replaces).max_by_key(|new| new.create_index);
            let Some(new) = new else { bail!("it is stopped, and nothing has replaced it") };
            match new.client_status {
                ClientStatus::Pending => Ok(None),
                ClientStatus::Running | ClientStatus::Complete => Ok(Some(new)),
                status => bail!("its replacement {} is {status}", short(new.id)),
            }
        })
    }

    fn should_continue(&self, after_errors: bool) -> Result<bool> {
        let ask_yes = |question| Ok(self.yes || terminal::ask_yes(question)?);
        if after_errors {
            let can_ask = self.on_error == OnError::Ask && (self.yes || io::stdin().is_terminal());
            if !can_ask || !ask_yes("That batch had errors.")? {
                return Ok(false);
            }
        }
        match self.batch_wait {
            BatchWait::Ask => ask_yes("The next batch is ready."),
            BatchWait::For(span) => {
                thread::sleep(span.to_std());
                Ok(true)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_up() {
        let of = |size: &str, total| size.parse::<BatchSize>().ok().map(|size| size.of(total));
        assert_eq!([of("25%", 5), of("100%", 7), of("1%", 0), of("3", 9)], [2, 7, 1, 3].map(Some));
        assert_eq!([of("0", 5), of("0%", 5), of("-1", 5), of("%", 5)], [None; 4]);
    }
}
