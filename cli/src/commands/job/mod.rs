//! `drover job`

mod action;
mod children;
mod dependencies;
mod diff;
mod explain;
mod file;
mod plan;
mod rebalance;
mod restart;
mod runs;
mod scale;
mod status;
mod submit;
mod versions;

use anyhow::{Context, Result};
use drover_model::Deployment;
use drover_rpc::methods::job::Submitted;
use serde_json::json;

pub use self::action::Action;
pub use self::file::Init;
pub use self::plan::Plan;
pub(super) use self::runs::{has_runs, last_stderr};
pub(super) use self::status::{Status, print_list};
pub use self::submit::{Run, Start, Stop, Validate};
pub use self::versions::Inspect;
use super::alloc;
use super::deployment::{self, Promotion};
use super::follow::Follow;
use super::lookup::{self, FoundJob};
use crate::api::Api;
use crate::format::Format;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a job, and follow its placement and its deployment
    Run(Run),
    /// Show what running a job file would change
    Plan(Plan),
    /// Check a job file
    Validate(Validate),
    /// Write a sample job file
    Init(Init),
    /// List the jobs, or show one
    Status(Status),
    /// Say why a job's allocations are not placed
    Explain(Read),
    /// Print a job as it is stored
    Inspect(Inspect),
    /// List a job's allocations
    Allocs {
        #[command(flatten)]
        read: Read,
        /// Include those of an earlier job with the same ID
        #[arg(long)]
        all: bool,
    },
    /// List a job's finished allocations, even after they are collected
    Runs(runs::Runs),
    /// List a job's deployments
    Deployments {
        #[command(flatten)]
        read: Read,
        /// Show the latest one
        #[arg(long)]
        latest: bool,
        /// Include those of an earlier job with the same ID
        #[arg(long)]
        all: bool,
    },
    /// Stop jobs
    Stop(Stop),
    /// Start a stopped job again
    Start(Start),
    /// Restart a job's allocations, a batch at a time
    Restart(restart::Restart),
    /// Show or make the moves that put running work where the scheduler would now
    Rebalance(rebalance::Command),
    /// List a job's versions
    History(versions::History),
    /// Return to an earlier version
    Revert(versions::Revert),
    /// Name a version, which also keeps it
    #[command(subcommand)]
    Tag(versions::Tag),
    /// Accept the canaries of a job's deployment, and roll out the rest
    Promote {
        #[command(flatten)]
        job: Selector,
        #[command(flatten)]
        promotion: Promotion,
    },
    /// Change the count of a group
    Scale(scale::Scale),
    /// List the changes to a job's counts
    ScalingEvents(Read),
    /// Run a parameterized job once
    Dispatch(children::Dispatch),
    /// Work with jobs that run on a schedule
    #[command(subcommand)]
    Periodic(children::Periodic),
    /// Have the scheduler look at a job again
    Eval {
        #[command(flatten)]
        job: Selector,
        /// Replace failed allocations now, whatever their reschedule policy says
        #[arg(long)]
        force_reschedule: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// Run one of a task's actions
    Action(Action),
}

#[derive(clap::Args)]
pub struct Selector {
    /// The job's ID, or the start of it
    job: String,
}

impl Selector {
    fn find(&self, api: &Api) -> Result<FoundJob> {
        lookup::job(api, &self.job)
    }
}

#[derive(clap::Args)]
pub struct Read {
    #[command(flatten)]
    job: Selector,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Run(run) => run.run(api),
            Self::Plan(plan) => plan.run(api),
            Self::Validate(validate) => validate.run(api),
            Self::Init(init) => init.run(api),
            Self::Status(status) => status.run(api),
            Self::Explain(Read { job, format }) => explain::run(&job.find(api)?, &format),
            Self::Inspect(inspect) => inspect.run(api),
            Self::Allocs { read: Read { job, format }, all } => {
                let allocs = job.find(api)?.at(&["allocations"]).switch("all", all).read()?;
                format.show(allocs, |allocs| alloc::table(allocs).print_or("No allocations"))
            }
            Self::Deployments { read: Read { job, format }, latest: true, .. } => {
                format.show(job.find(api)?.at(&["deployment"]).read()?, |latest| match latest {
                    Some(latest) => deployment::print(&latest),
                    None => say!("No deployments"),
                })
            }
            Self::Deployments { read: Read { job, format }, all, .. } => {
                let listed = job.find(api)?.at(&["deployments"]).switch("all", all).read()?;
                format.show(listed, deployment::print_list)
            }
            Self::Runs(runs) => runs.run(api),
            Self::Stop(stop) => stop.run(api),
            Self::Start(start) => start.run(api),
            Self::Restart(restart) => restart.run(api),
            Self::Rebalance(rebalance) => rebalance.run(api),
            Self::History(history) => history.run(api),
            Self::Revert(revert) => revert.run(api),
            Self::Tag(tag) => tag.run(api),
            Self::Promote { job, promotion } => promote(&job.find(api)?, promotion),
            Self::Scale(scale) => scale.run(api),
            Self::ScalingEvents(Read { job, format }) => scale::events(&job.find(api)?, &format),
            Self::Dispatch(dispatch) => dispatch.run(api),
            Self::Periodic(periodic) => periodic.run(api),
            Self::Eval { job, force_reschedule, follow } => {
                let job = job.find(api)?;
                let order = json!({ "EvalOptions": { "ForceReschedule": force_reschedule } });
                let Submitted { eval_id, .. } =
                    job.at(&["evaluate"]).put(Some(&order))?.decode()?;
                follow.placement(&job.api, eval_id)
            }
            Self::Action(action) => action.run(api),
        }
    }
}

fn promote(job: &FoundJob, promotion: Promotion) -> Result<()> {
    let latest: Option<Deployment> = job.at(&["deployment"]).get()?;
    let latest = latest.with_context(|| {
        format!("job \"{}\" has no deployment; `update {{ canary = 1 }}` gives it canaries", job.id)
    })?;
    promotion.run(&job.api, &latest.id.to_string())
}
