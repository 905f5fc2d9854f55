//! The jobs that a job waits for, and the step that runs before each of its rollouts.

use std::sync::Arc;

use super::{Arguments, ChangeMode, Job, JobType, RestartMode, TaskGroup};
use crate::{JobKey, MaybeKeyword};

/// The `meta` key that lists the jobs to wait for.
pub const AFTER_META: &str = "drover_after";
/// The `meta` key that names the step.
pub const STEP_META: &str = "drover_before_rollout";
/// The `meta` keys that tell a step's run which job and version it is for.
pub const RUN_JOB_META: &str = "drover_rollout_job";
pub const RUN_VERSION_META: &str = "drover_rollout_version";
pub(crate) const MAX_DEPENDENCIES: usize = 32;

/// Why a job cannot serve as another's step. Each text follows the step's name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UnfitStep {
    #[error("is not a batch job")]
    NotBatch,
    #[error("is periodic")]
    Periodic,
    #[error("is stopped")]
    Stopped,
    #[error("is a child of another job")]
    Child,
    #[error("has a step of its own")]
    Nested,
    #[error("cannot be dispatched with this job's meta: {0}")]
    BadDispatch(String),
}

impl Job {
    /// The jobs that have to be healthy, or to have completed, before a version of this one starts.
    pub fn dependencies(&self) -> impl Iterator<Item = JobKey> {
        self.listed_in(AFTER_META).take(MAX_DEPENDENCIES).map(|id| self.sibling(id))
    }

    /// The batch job that runs once before each rollout.
    pub fn step(&self) -> Option<JobKey> {
        self.listed_in(STEP_META).next().map(|id| self.sibling(id))
    }

    /// Its dependencies and its step.
    pub fn named_jobs(&self) -> impl Iterator<Item = JobKey> {
        self.dependencies().chain(self.step())
    }

    pub fn names_jobs(&self) -> bool {
        self.named_jobs().next().is_some()
    }

    pub(crate) fn listed_in(&self, meta_key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let list = self.meta.get(meta_key).map_or("", String::as_str);
        list.split(|c: char| c == ',' || c.is_whitespace()).filter(|id| !id.is_empty())
    }

    /// The key of another job in the same namespace.
    pub fn sibling(&self, id: &str) -> JobKey {
        JobKey::new(self.namespace.clone(), id)
    }

    /// Whether one run of the step serves both versions: they differ at most in their size, in being
    /// stopped, and in options other than the step.
    pub fn same_release(&self, other: &Self) -> bool {
        let release = |job: &Self| {
            let mut job = Self { stop: false, ..job.without_options() };
            for group in job.task_groups.iter_mut().map(Arc::make_mut) {
                (group.count, group.scaling) = (0, None);
            }
            job
        };
        self.step() == other.step() && release(self).same_spec(&release(other))
    }

    /// The child that this step runs as, before the rollout of `version`. It is tried only once.
    pub fn run_before(&self, version: &Self) -> Result<Self, UnfitStep> {
        let faults = [
            (self.kind != JobType::Batch, UnfitStep::NotBatch),
            (self.periodic.is_some(), UnfitStep::Periodic),
            (self.stop, UnfitStep::Stopped),
            (!self.parent_id.is_empty(), UnfitStep::Child),
            (self.step().is_some(), UnfitStep::Nested),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(fault);
        }
        // The index tells it from the same version of a purged job.
        let suffix = format!("{}-v{}-{}", version.id, version.version, version.job_modify_index);
        let mut run = match &self.parameterized_job {
            Some(parameters) => {
                let keys = parameters.meta_required.iter().chain(&parameters.meta_optional);
                let meta =
                    keys.filter_map(|key| Some((key.clone(), version.meta.get(key)?.clone())));
                let arguments = Arguments { meta: meta.collect(), ..Arguments::default() };
                self.dispatch(arguments, &suffix).map_err(UnfitStep::BadDispatch)?
            }
            None => self.child(format!("{}/dispatch-{suffix}", self.id).into()),
        };
        run.meta.insert(RUN_JOB_META.to_owned(), version.id.to_string());
        run.meta.insert(RUN_VERSION_META.to_owned(), version.version.to_string());
        run.task_groups.iter_mut().map(Arc::make_mut).for_each(forbid_second_tries);
        Ok(run)
    }

    pub fn is_step_run(&self) -> bool {
        !self.parent_id.is_empty() && self.meta.contains_key(RUN_JOB_META)
    }
}

/// Turns off each setting by which a scheduler or a client would start a task again.
fn forbid_second_tries(group: &mut TaskGroup) {
    if let Some(policy) = &mut group.reschedule_policy {
        (policy.attempts, policy.unlimited) = (0, false);
    }
    let in_tasks = group.tasks.iter_mut().map(|task| &mut task.restart_policy);
    for policy in in_tasks.chain([&mut group.restart_policy]) {
        (policy.attempts, policy.mode) = (0, RestartMode::Fail);
    }
    // A restart for a changed file or token is not counted against the policy.
    for task in &mut group.tasks {
        let identities = task.identities.iter_mut().chain(&mut task.default_identity);
        let modes = (task.templates.iter_mut().map(|template| &mut template.change_mode))
            .chain(task.vault.iter_mut().map(|vault| &mut vault.change_mode))
            .chain(identities.map(|identity| &mut identity.change_mode));
        for mode in modes.filter(|mode| mode.known() == Some(ChangeMode::Restart)) {
            *mode = MaybeKeyword::Known(ChangeMode::Noop);
        }
    }
}
