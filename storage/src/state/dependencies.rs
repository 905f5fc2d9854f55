//! Which jobs name which, whether a job is ready for those that wait for it, and how to say so.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use drover_model::{
    ClientStatus, Dependencies, Dependency, DeploymentStatus, DesiredStatus, EvalStatus, GroupName,
    Index, Job, JobId, JobKey, JobStatus, RUN_JOB_META, ReleaseStatus, RolloutStep, Slot,
    StepStatus,
};
use imbl::OrdSet;

use super::{GateStage, RowChange, State};
use crate::{EntryVersion, Refusal};

const MAX_LISTED_DEPENDENTS: usize = 100;

/// A job, and a version that names it.
pub(super) type Named = OrdSet<(JobKey, JobId, Index)>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Readiness {
    Missing,
    Stopped,
    Parent,
    Waiting,
    Deploying,
    DeploymentFailed,
    Unhealthy,
    Healthy,
    Unfinished,
    Failed,
    Complete,
}

impl Readiness {
    pub fn is_met(self) -> bool {
        matches!(self, Self::Healthy | Self::Complete)
    }

    /// Whether batch work may still complete.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Waiting | Self::Unfinished)
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "does not exist",
            Self::Stopped => "is stopped",
            Self::Parent => "is periodic or parameterized, and so never completes",
            Self::Waiting => "is waiting itself",
            Self::Deploying => "is being deployed",
            Self::DeploymentFailed => "has a failed deployment",
            Self::Unhealthy => "is not healthy",
            Self::Healthy => "is healthy",
            Self::Unfinished => "has not completed yet",
            Self::Failed => "has failed",
            Self::Complete => "has completed",
        })
    }
}

pub(super) fn index_named_jobs(named: &mut Named, change: &RowChange<Arc<Job>>) {
    let job = change.row;
    for entry in job.named_jobs().map(|key| (key, job.id.clone(), job.job_modify_index)) {
        match change.new {
            Some(_) => named.insert(entry),
            None => named.remove(&entry),
        };
    }
}

impl State {
    pub(crate) fn readiness(&self, key: &JobKey) -> Readiness {
        let Some((job, record)) = self.job(key).zip(self.job_record(key)) else {
            return Readiness::Missing;
        };
        let deployment = self.current_deployment(key);
        match self.closed_gate(key) {
            _ if job.stop => Readiness::Stopped,
            _ if job.is_parent() => Readiness::Parent,
            Some(gate) if gate.stage == GateStage::Failed => Readiness::Failed,
            Some(_) => Readiness::Waiting,
            None if job.kind.runs_to_completion() => match record.status {
                JobStatus::Dead if self.has_completed(job) => Readiness::Complete,
                JobStatus::Dead => Readiness::Failed,
                JobStatus::Pending | JobStatus::Running => Readiness::Unfinished,
            },
            None if deployment.is_some_and(|it| it.is_active()) => Readiness::Deploying,
            None if self.is_healthy(job) => Readiness::Healthy,
            None if deployment.is_some_and(|it| it.status == DeploymentStatus::Failed) => {
                Readiness::DeploymentFailed
            }
            None => Readiness::Unhealthy,
        }
    }

    fn has_completed(&self, job: &Job) -> bool {
        let mut done = FilledSlots::default();
        for alloc in self.job_allocs(&job.key()) {
            let is_final = alloc.job_modify_index == job.job_modify_index
                && alloc.desired_status == DesiredStatus::Run
                && alloc.next_allocation.is_unset();
            match alloc.client_status {
                _ if is_final && alloc.ran_out_of_time() => return false,
                ClientStatus::Complete if is_final => done.add(&alloc.task_group, alloc.slot()),
                ClientStatus::Failed if is_final => return false,
                _ => {}
            }
        }
        job.total_count() == 0 || done.suffice_for(job)
    }

    fn is_healthy(&self, job: &Job) -> bool {
        let mut healthy = FilledSlots::default();
        let live = self.job_allocs(&job.key()).filter(|alloc| !alloc.is_terminal());
        for alloc in live.filter(|alloc| !self.is_cut_off(alloc)) {
            if alloc.job_modify_index != job.job_modify_index || !alloc.is_available(job.kind) {
                return false;
            }
            healthy.add(&alloc.task_group, alloc.slot());
        }
        healthy.suffice_for(job)
    }

    pub(crate) fn has_started(&self, run: &JobKey) -> bool {
        self.job_allocs(run).next().is_some()
    }

    /// Whether the step runs in any way: by itself, by dispatch or for a rollout.
    pub(crate) fn is_step_busy(&self, step: &JobKey) -> bool {
        let children = self.child_summary(step);
        let runs_itself = self.job(step).is_some_and(|job| !job.is_parent())
            && self.job_record(step).is_some_and(|record| record.status != JobStatus::Dead);
        runs_itself || children.pending + children.running > 0
    }

    /// The run of `step` for this version. The error follows the step's name.
    pub(crate) fn step_run(&self, step: &JobKey, version: &Job) -> Result<Job, String> {
        let step = self.job(step).ok_or_else(|| Readiness::Missing.to_string())?;
        let run = step.run_before(version).map_err(|fault| fault.to_string())?;
        self.check_namespace_limits(&run).map_err(|why| format!("cannot run: {why}"))?;
        Ok(run)
    }

    /// Refuses a job that could never stop waiting.
    pub fn check_order(&self, job: &Job) -> Result<(), Refusal> {
        if self.version() < EntryVersion::V2 || job.stop {
            return Ok(());
        }
        self.check_cycles(job)?;
        let is_parent = |key: &JobKey| self.job(key).is_some_and(|other| other.is_parent());
        if let Some(parent) = job.dependencies().find(is_parent) {
            return Err(Refusal::WaitsForParent(parent.id));
        }
        let Some(step) = job.step() else { return Ok(()) };
        self.step_run(&step, job).map(drop).map_err(|why| Refusal::UnfitStep { step: step.id, why })
    }

    /// A stopped job waits for nothing, and is checked when it starts.
    pub(crate) fn check_cycles(&self, job: &Job) -> Result<(), Refusal> {
        if self.version() < EntryVersion::V2 || job.stop || !job.names_jobs() {
            return Ok(());
        }
        let mut named_by = BTreeMap::<JobId, JobId>::new();
        let mut queue = VecDeque::from([job]);
        while let Some(waiter) = queue.pop_front() {
            for key in waiter.named_jobs() {
                if key.id == job.id {
                    let back = std::iter::successors(Some(&waiter.id), |id| named_by.get(*id));
                    let mut cycle =
                        Vec::from_iter([&job.id].into_iter().chain(back).map(|id| &**id));
                    cycle.reverse();
                    return Err(Refusal::DependencyCycle(cycle.join(" -> ")));
                }
                let unseen = self.job(&key).filter(|it| !it.stop && !named_by.contains_key(&it.id));
                if let Some(next) = unseen {
                    named_by.insert(key.id, waiter.id.clone());
                    queue.push_back(next);
                }
            }
        }
        Ok(())
    }

    /// The jobs whose current version names this one.
    fn dependents<'a>(&'a self, key: &'a JobKey) -> impl Iterator<Item = &'a JobId> {
        let entries = self.job_versions.indexes.named.range((key.clone(), JobId::default(), 0)..);
        let is_current = |id: &JobId, version: Index| {
            let record = self.job_record(&JobKey::new(key.namespace.clone(), id.clone()));
            record.is_some_and(|record| record.job_modify_index == version)
        };
        (entries.take_while(move |(named, ..)| named == key))
            .filter_map(move |(_, id, version)| is_current(id, *version).then_some(id))
    }

    /// A finished job is not collected while another names it, or that one's next version would
    /// wait for ever.
    pub fn is_kept_for_dependents(&self, key: &JobKey) -> bool {
        self.version() >= EntryVersion::V2
            && self.job(key).is_some_and(|job| {
                !job.stop && (self.dependents(key).next().is_some() || self.is_awaited_run(job))
            })
    }

    fn is_awaited_run(&self, job: &Job) -> bool {
        let gate = job.meta.get(RUN_JOB_META).and_then(|owner| self.gate(&job.sibling(owner)));
        gate.is_some_and(|gate| gate.is_waiting() && gate.run == job.id)
    }

    /// Why the job's current version is held back, if it is.
    pub fn hold_reason(&self, key: &JobKey) -> Option<String> {
        let (job, gate) = self.job(key).zip(self.closed_gate(key))?;
        let why = match gate.awaited() {
            _ if gate.stage == GateStage::Failed => format!("is not rolled out ({})", gate.failure),
            Some(awaited) if gate.stage == GateStage::Dependency => {
                format!("waits for {awaited}, which {}", self.readiness(&job.sibling(&gate.awaits)))
            }
            Some(awaited) if !self.is_paused_at_gate(key) => {
                let other = job.sibling(&gate.awaits);
                let detail = match gate.stage {
                    GateStage::Turn => self.what_occupies(&other),
                    _ => self.what_delays(&other),
                };
                format!("waits for {awaited}{}", detail.unwrap_or_default())
            }
            _ => "waits for its deployment to be resumed".to_owned(),
        };
        let serving =
            self.serving_version(key).map(|old| format!("; version {} stays", old.version));
        Some(format!("version {} {why}{}", job.version, serving.unwrap_or_default()))
    }

    /// The words that name the run which has the step's turn.
    fn what_occupies(&self, step: &JobKey) -> Option<String> {
        let key = |end| JobKey::new(step.namespace.clone(), format!("{}{end}", step.id));
        // Their IDs continue the step's with a slash, which comes just before the zero.
        let mut children = self.job_records(key('/')..key('0')).filter(|it| it.parent == step.id);
        let run = &children.find(|child| child.status != JobStatus::Dead)?.key;
        Some(format!(", after {:?}{}", &*run.id, self.what_delays(run).unwrap_or_default()))
    }

    /// The words that say why a run makes no progress, if it does not.
    fn what_delays(&self, run: &JobKey) -> Option<String> {
        if let Some(awaited) = self.gate(run).and_then(|gate| gate.awaited()) {
            return Some(format!(", which waits for {awaited}"));
        }
        let is_blocked = self.open_job_evals(run).any(|eval| eval.status == EvalStatus::Blocked);
        is_blocked.then(|| ", which no node can take (`drover job explain` on it says why)".into())
    }

    pub fn dependencies(&self, key: &JobKey) -> Option<Dependencies> {
        let job = self.job(key)?;
        let dependency = |key: JobKey| {
            let readiness = self.readiness(&key);
            Dependency {
                job_id: key.id,
                met: readiness.is_met(),
                description: readiness.to_string(),
            }
        };
        Some(Dependencies {
            job_id: key.id.clone(),
            namespace: key.namespace.clone(),
            version: job.version,
            status: match self.closed_gate(key) {
                _ if job.stop => ReleaseStatus::Stopped,
                Some(gate) if gate.stage == GateStage::Failed => ReleaseStatus::Failed,
                Some(_) => ReleaseStatus::Waiting,
                None => ReleaseStatus::Released,
            },
            description: self.hold_reason(key).unwrap_or_default(),
            serving_version: self.serving_version(key).map(|serving| serving.version),
            after: job.dependencies().map(dependency).collect(),
            step: job.step().map(|step| self.step_of(job, step.id)),
            dependents: self.dependents(key).take(MAX_LISTED_DEPENDENTS).cloned().collect(),
        })
    }

    fn step_of(&self, job: &Job, job_id: JobId) -> RolloutStep {
        let Some(gate) = self.gate(&job.key()).filter(|gate| gate.needs_step) else {
            return RolloutStep { job_id, status: StepStatus::Skipped, ..RolloutStep::default() };
        };
        let run_key = job.sibling(&gate.run);
        let status = match self.readiness(&run_key) {
            _ if gate.stage == GateStage::Passed => StepStatus::Complete,
            _ if gate.run.is_empty() && gate.stage != GateStage::Failed => StepStatus::Due,
            run if run.is_met() => StepStatus::Complete,
            run if run.is_under_way() && !self.has_started(&run_key) => StepStatus::Due,
            run if run.is_under_way() => StepStatus::Running,
            _ => StepStatus::Failed,
        };
        RolloutStep { job_id, run_id: gate.run.clone(), status }
    }
}

#[derive(Default)]
struct FilledSlots<'a>(BTreeMap<&'a str, BTreeSet<Slot>>);

impl<'a> FilledSlots<'a> {
    fn add(&mut self, group: &'a GroupName, slot: Slot) {
        self.0.entry(group).or_default().insert(slot);
    }

    /// A group that is meant for every node may suit none.
    fn suffice_for(&self, job: &Job) -> bool {
        let filled = |group: &str| self.0.get(group).map_or(0, BTreeSet::len);
        let mut groups = job.task_groups.iter();
        !self.0.is_empty()
            && (job.kind.on_every_node() || groups.all(|it| filled(&it.name) >= it.count as usize))
    }
}
