//! A version that is held back has failed, or waits for something that has yet to happen.

use drover_model::{ClientStatus, DeploymentStatus, Job, JobKey};
use drover_storage::{GateStage, State};

use super::{Breach, Check};
use crate::workload::{DEPENDENCY, STEP, group};

pub fn has_to_wait(state: &State, job: &Job) -> Result<(), Breach> {
    let key = job.key();
    let Some(gate) = state.gate(&key).filter(|_| state.is_held(&key)) else { return Ok(()) };
    let status = state.current_deployment(&key).map(|deployment| deployment.status);
    let has_cause = match gate.stage {
        GateStage::Failed => status.is_none_or(|status| status == DeploymentStatus::Failed),
        _ if status == Some(DeploymentStatus::Paused) => true,
        GateStage::Dependency => !is_up(state, &job.sibling(DEPENDENCY)),
        GateStage::Turn => {
            let mut runs = state.job_records(..).filter(|record| *record.parent == *STEP);
            runs.any(|run| is_unfinished(state, &run.key))
        }
        GateStage::Run => is_unfinished(state, &job.sibling(&gate.run)),
        GateStage::Passed | GateStage::Stopped => false,
    };
    awaited!(has_cause, Check::NothingIsStuck, "{} is held without cause: {gate:?}", job.id);
    Ok(())
}

fn is_up(state: &State, key: &JobKey) -> bool {
    let live = Vec::from_iter(state.job_allocs(key).filter(|alloc| !alloc.is_terminal()));
    state.job(key).is_some_and(|job| live.len() == group(job).count as usize)
        && live.iter().all(|it| it.client_status == ClientStatus::Running && it.is_proven())
        && state.current_deployment(key).is_none_or(|deployment| !deployment.is_active())
}

/// Whether it is right that it has not finished is checked as for any job.
fn is_unfinished(state: &State, run: &JobKey) -> bool {
    state.open_job_evals(run).next().is_some() || state.job_allocs(run).any(|it| !it.is_terminal())
}
