//! Following a change: through the scheduler, and then through its deployment.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use drover_model::{
    Deployment, DeploymentGroup, DeploymentId, DeploymentStatus, EvalId, EvalStatus, Evaluation,
};
use drover_rpc::methods::alloc::AllocStub;

use super::alloc::Failures;
use super::eval::print_failures;
use crate::api::Api;
use crate::exit::Exit;
use crate::progress::Progress;
use crate::table::short;
use crate::terminal::{Count, say};

const LOST: &str = "it goes on, but cannot be followed (see `drover job status`)";

#[derive(clap::Args, Clone, Copy)]
pub struct Follow {
    /// Print the evaluation's ID, and do not wait
    #[arg(long)]
    pub detach: bool,
}

impl Follow {
    /// Waits for the scheduler, and then for the deployment if there is one.
    pub fn rollout(self, api: &Api, eval: EvalId) -> Result<()> {
        self.unless_detached(eval, |eval| rollout(api, eval))
    }

    /// Waits for the scheduler alone.
    pub fn placement(self, api: &Api, eval: EvalId) -> Result<()> {
        self.unless_detached(eval, |eval| placement(api, eval).map(drop))
    }

    fn unless_detached(self, eval: EvalId, follow: impl Fn(EvalId) -> Result<()>) -> Result<()> {
        match eval.get() {
            None => Ok(()),
            Some(eval) if self.detach => say!("Evaluation ID: {eval}"),
            Some(eval) => follow(eval),
        }
    }
}

pub fn rollout(api: &Api, eval: EvalId) -> Result<()> {
    placement(api, eval)?
        .deployment_id
        .get()
        .map_or(Ok(()), |id| deployment(api, id, Duration::ZERO))
}

/// Prints what the scheduler did.
fn placement(api: &Api, id: EvalId) -> Result<Evaluation> {
    let eval = outcome(api, id).context(LOST)?;
    let allocs = api.at(&["evaluation", &eval.id.to_string(), "allocations"]).read_retrying();
    let mut allocs: Vec<AllocStub> = allocs.context(LOST)?.decode()?;
    allocs.sort_by(|one, other| one.name.cmp(&other.name));
    for alloc in allocs {
        let verb = if alloc.create_index < eval.create_index { "updated" } else { "placed" };
        let (id, node) = (short(alloc.id), short(alloc.node_id));
        say!("Allocation {id} of {} {verb} on {} ({node})", alloc.name, alloc.node_name)?;
    }
    print_failures(&eval.failed_groups)?;
    match eval.status_description.as_str() {
        "" => say!("Evaluation {} {}", short(eval.id), eval.status)?,
        why => say!("Evaluation {} {}: {why}", short(eval.id), eval.status)?,
    }
    if let Some(blocked) = eval.blocked_eval.get() {
        say!("Evaluation {} places the rest once a node can take it", short(blocked))?;
    }
    let placed = eval.failed_groups.is_empty() && eval.status != EvalStatus::Failed;
    if placed { Ok(eval) } else { Err(Exit::NOT_PLACED.into()) }
}

/// Waits until an evaluation has run, or a later one has done its work.
pub fn outcome(api: &Api, mut id: EvalId) -> Result<Evaluation> {
    loop {
        let ended = |eval: Evaluation| Ok((eval.status != EvalStatus::Pending).then_some(eval));
        let eval = api.at(&["evaluation", &id.to_string()]).watch(ended)?;
        if eval.status != EvalStatus::Canceled {
            return Ok(eval);
        }
        let api = api.clone().in_namespace(&eval.namespace);
        let all: Vec<Evaluation> = api.at(&["job", &eval.job_id, "evaluations"]).get()?;
        let stands_in = |other: &&Evaluation| {
            other.modify_index >= eval.create_index
                && other.wait_until.get().is_none()
                && !matches!(other.status, EvalStatus::Canceled | EvalStatus::Blocked)
        };
        match all.iter().filter(stands_in).max_by_key(|other| other.create_index) {
            Some(other) => id = other.id,
            None => return Ok(eval),
        }
    }
}

/// Shows a deployment's progress until it ends, and fails unless it succeeds. It waits for
/// `pause` after each look.
pub fn deployment(api: &Api, id: DeploymentId, pause: Duration) -> Result<()> {
    let title = format!("Deployment {}", short(id));
    let (mut progress, mut failures) = (Progress::start(), Failures::default());
    let ended = api.at(&["deployment", &id.to_string()]).watch(|deployment: Deployment| {
        if deployment.is_active() {
            progress.note(&title, &describe_progress(&deployment))?;
        }
        for (name, group) in &deployment.task_groups {
            let (total, what) = goal(group);
            let healthy = group.healthy_allocs.into();
            progress.measure(&format!("Group \"{name}\""), healthy, total.into(), &what)?;
        }
        failures.report_new(api, &deployment, &progress);
        if !deployment.is_active() {
            return Ok(Some(deployment));
        }
        thread::sleep(pause);
        Ok(None)
    });
    drop(progress);
    match ended.context(LOST)? {
        Deployment { status: DeploymentStatus::Successful, .. } => say!("{title}: successful"),
        Deployment { status, status_description: why, job_id, .. } => bail!(
            "deployment {} {status}: {why}\n\
             `drover job status {job_id}` lists the allocations, and `drover alloc status ID` \
             says what became of one.",
            short(id)
        ),
    }
}

fn describe_progress(deployment: &Deployment) -> String {
    let id = short(deployment.id);
    let mut held = deployment.task_groups.values().filter(|g| g.awaits_promotion()).peekable();
    let is_ready = held.peek().is_some() && held.all(|g| g.healthy_allocs >= g.desired_canaries);
    match deployment.status {
        DeploymentStatus::Paused => format!("paused until `drover deployment resume {id}`"),
        _ if deployment.task_groups.is_empty() => deployment.status_description.clone(),
        _ if is_ready && !deployment.promotes_itself() => {
            format!("its canaries are healthy, and wait for `drover deployment promote {id}`")
        }
        _ => format!("rolling out version {}", deployment.job_version),
    }
}

/// How many of a group's allocations must be healthy next, and the words after that number.
fn goal(group: &DeploymentGroup) -> (u32, String) {
    let (total, what) = match group.awaits_promotion() {
        true => (group.desired_canaries, "canaries healthy"),
        false => (group.desired_total, "healthy"),
    };
    let (placed, unhealthy) = (Count(group.placed_allocs, "allocation"), group.unhealthy_allocs);
    (total, format!("{what} ({placed} placed, {unhealthy} unhealthy)"))
}
