//! Who may put a job in order with others, and what it waits for.

use drover_model::{AFTER_META, Capability, Job, STEP_META};
use drover_rpc::methods::job::{GetDependencies, OneDependencies};
use drover_storage::{State, Topic};

use super::write::{job_key, permit_pool};
use crate::resources::prelude::*;

/// A wait shows how another job fares, and a step runs one, so naming it takes the right to do so.
pub fn permit_order(call: &Call<'_>, state: &State, job: &Job) -> Result<(), Error> {
    let require_capability = |capability: Capability, key: &str| {
        let denial = || Error::denied_because(format_args!("meta.{key} needs {capability}"));
        call.caller().may(Some(&job.namespace), capability).then_some(()).ok_or_else(denial)
    };
    if job.dependencies().next().is_some() {
        require_capability(Capability::ReadJob, AFTER_META)?;
    }
    let Some(step) = job.step() else { return Ok(()) };
    require_capability(Capability::ReadJob, STEP_META)?;
    require_capability(Capability::DispatchJob, STEP_META)?;
    let Some(step) = state.job(&step) else { return Ok(()) };
    // Only a parameterized job was written for others to run with its author's rights.
    permit(step.is_parameterized() || call.caller().may_run(step))?;
    permit_pool(call, step)
}

pub fn step_warning(state: &State, job: &Job) -> Option<String> {
    let step = state.job(&job.step()?).filter(|step| !step.is_parent())?;
    Some(format!(
        "step {:?} also runs by itself whenever it changes; a parameterized block would prevent that",
        &*step.id
    ))
}

impl Endpoint for GetDependencies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = job_key(call, &self.job_id)?;
        // The answer also changes with the jobs that it names, and with those that name it.
        call.read(Topic::Jobs, |state| {
            Ok(OneDependencies { dependencies: state.dependencies(&key) })
        })
        .await
    }
}
