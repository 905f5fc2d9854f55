//! The gate that holds a job's version back until its dependencies are met and its step has run.

use std::sync::Arc;

use drover_model::{Deployment, DeploymentStatus, Index, Job, JobId, JobKey};
use imbl::OrdSet;
use serde::{Deserialize, Serialize};

use super::{Key, Row, State, Topics};
use crate::JobRecord;

/// It belongs to the job's current version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub stage: GateStage,
    /// The one job whose change could take it to its next stage.
    pub awaits: JobId,
    /// The version that is kept running meanwhile, or zero.
    pub serving: Index,
    pub needs_step: bool,
    /// The step's child, once it is launched.
    pub run: JobId,
    pub failure: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GateStage {
    #[default]
    Dependency,
    /// A step has one run at a time.
    Turn,
    Run,
    Passed,
    Failed,
    /// The job was stopped before its step was done, which a start has to know.
    Stopped,
}

/// Jobs by what they await, and then by submission.
pub(super) type Waiters = OrdSet<(JobKey, GateStage, Index, JobId)>;

impl Gate {
    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, GateStage::Dependency | GateStage::Turn | GateStage::Run)
    }

    /// The words after "waiting for".
    pub(crate) fn awaited(&self) -> Option<String> {
        let id = &*self.awaits;
        match self.stage {
            GateStage::Dependency => Some(format!("job {id:?}")),
            GateStage::Turn => Some(format!("its turn to run step {id:?}")),
            GateStage::Run => Some(format!("step {id:?} to complete")),
            GateStage::Passed | GateStage::Failed | GateStage::Stopped => None,
        }
    }
}

impl JobRecord {
    pub(super) fn as_waiter(&self) -> Option<(JobKey, GateStage, Index, JobId)> {
        let gate = self.gate.as_ref().filter(|gate| gate.is_waiting())?;
        let awaited = JobKey::new(self.key.namespace.clone(), gate.awaits.clone());
        Some((awaited, gate.stage, self.job_modify_index, self.key.id.clone()))
    }
}

impl State {
    pub fn gate(&self, key: &JobKey) -> Option<&Gate> {
        self.job_record(key)?.gate.as_deref()
    }

    /// Whether nothing of the job's current version may be placed.
    pub fn is_held(&self, key: &JobKey) -> bool {
        self.closed_gate(key).is_some()
    }

    pub(crate) fn closed_gate(&self, key: &JobKey) -> Option<&Gate> {
        self.gate(key).filter(|gate| match gate.stage {
            GateStage::Stopped => false,
            GateStage::Passed => self.is_paused_at_gate(key),
            _ => true,
        })
    }

    /// The version whose allocations the job should have: the current one or, while that is held
    /// back, the one before.
    pub fn serving_version(&self, key: &JobKey) -> Option<&Arc<Job>> {
        let record = self.job_record(key)?;
        let closed = record.gate.as_ref().and_then(|_| self.closed_gate(key));
        let version = closed.map_or(record.job_modify_index, |gate| gate.serving);
        self.job_at(key, version).filter(|job| !job.stop)
    }

    /// The version that a scaling copies. One that has failed at its gate will never run, so it must
    /// not keep an autoscaler from the one that does. A batch job's old version would run again.
    pub fn version_to_scale(&self, key: &JobKey) -> Option<&Arc<Job>> {
        let has_failed = self.gate(key).is_some_and(|gate| gate.stage == GateStage::Failed);
        let serving = self.serving_version(key).filter(|job| !job.kind.runs_to_completion());
        serving.filter(|_| has_failed).or_else(|| self.job(key))
    }

    /// The deployment that was made for the wait. It has no groups, and so no deadline, until the
    /// scheduler plans the rollout.
    pub fn unplanned_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        self.gate(key)?;
        self.current_deployment(key).filter(|it| it.is_active() && it.task_groups.is_empty())
    }

    pub(crate) fn is_paused_at_gate(&self, key: &JobKey) -> bool {
        self.unplanned_deployment(key).is_some_and(|it| it.status == DeploymentStatus::Paused)
    }

    pub(crate) fn waiting_jobs(&self) -> impl Iterator<Item = JobKey> {
        let waiters = self.jobs.indexes.waiters.iter();
        waiters.map(|(awaited, .., id)| JobKey::new(awaited.namespace.clone(), id.clone()))
    }

    pub(crate) fn has_waiting_jobs(&self) -> bool {
        !self.jobs.indexes.waiters.is_empty()
    }

    /// The jobs that await this one, each after the index of its version.
    pub(crate) fn waiters(
        &self,
        awaited: &JobKey,
        stage: GateStage,
    ) -> impl Iterator<Item = (Index, JobKey)> + use<'_> {
        let at = |index| (awaited.clone(), stage, index, JobId::default());
        (self.jobs.indexes.waiters.range(at(0)..at(Index::MAX)))
            .map(|(key, _, index, id)| (*index, JobKey::new(key.namespace.clone(), id.clone())))
    }

    /// For a what-if run: makes it as though the job's version had nothing to wait for.
    pub fn remove_gate(&mut self, key: &JobKey) {
        let topics = &mut Topics::new();
        if let Some(id) = self.unplanned_deployment(key).map(|deployment| deployment.id) {
            self.remove(&Key::Deployment(id), topics);
        }
        if let Some(record) = self.job_record(key).filter(|record| record.gate.is_some()) {
            let record = JobRecord { gate: None, ..JobRecord::clone(record) };
            self.put(&Row::Job(Arc::new(record)), topics);
        }
    }
}
