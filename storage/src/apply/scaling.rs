//! Scaling a group, and the policies and events that go with it.

use std::sync::Arc;

use drover_model::{
    GroupName, Index, Job, JobKey, JobScaling, JobType, MAX_JOB_COUNT, MAX_SCALING_EVENTS,
    MAX_SYSBATCH_COUNT, ScalingEvent, ScalingPolicy, Trigger,
};

use super::Txn;
use crate::{EntryVersion, Key, Preserve, Refusal, Row};

impl Txn<'_> {
    pub(super) fn scale_job(
        &mut self,
        key: &JobKey,
        name: GroupName,
        mut event: ScalingEvent,
        enforce_index: Option<Index>,
    ) -> Result<(), Refusal> {
        let mut job = Job::clone(self.state.version_to_scale(key).ok_or(Refusal::JobNotFound)?);
        let group = job.task_groups.iter_mut().find(|group| group.name == name);
        let group = group.ok_or_else(|| Refusal::GroupNotFound(name.clone()))?;
        event.previous_count = group.count;
        if let Some(count) = event.count {
            Arc::make_mut(group).count = count;
            check_count(&job, &name, count, self.version)?;
            if job.scaling_starts_work(event.previous_count, count) {
                self.state.check_namespace_limits(&job)?;
            }
            if self.state.current_deployment(key).is_some_and(|current| current.is_active()) {
                return Err(Refusal::ScalingBlocked);
            }
            if self.state.closed_gate(key).is_some_and(|it| it.serving != job.job_modify_index) {
                return Err(Refusal::ScalingHeld);
            }
            let is_evaluated = !job.is_parent();
            self.register_job(job, enforce_index, None)?;
            event.eval_id = self.evals.get_mut(key).filter(|_| is_evaluated).map(|eval| {
                eval.triggered_by = Trigger::JobScaling;
                eval.id
            });
        }

        let mut scaling = self.scaling_of(key);
        let events = scaling.events.entry(name).or_default();
        events.insert(0, ScalingEvent { time: self.now, create_index: self.index, ..event });
        events.truncate(MAX_SCALING_EVENTS);
        self.put(Row::Scaling(Arc::new(scaling)));
        Ok(())
    }

    /// Keeps what an operator or an autoscaler has changed since the job's file was written.
    pub(super) fn with_preserved(
        &self,
        mut job: Job,
        what: Option<Preserve>,
    ) -> Result<Job, Refusal> {
        let Some((what, current)) = what.zip(self.state.job(&job.key())) else { return Ok(job) };
        for group in &mut job.task_groups {
            let Some(old) = current.group(&group.name) else { continue };
            let group = Arc::make_mut(group);
            if what.counts {
                group.count = old.count;
            }
            for task in group.tasks.iter_mut().filter(|_| what.resources) {
                if let Some(old) = old.tasks.iter().find(|old| old.name == task.name) {
                    task.resources = old.resources.clone();
                }
            }
        }
        for group in
            job.task_groups.iter().filter(|it| what.counts && current.group(&it.name).is_some())
        {
            check_count(&job, &group.name, group.count, self.version).map_err(|why| {
                Refusal::CountNotPreserved { group: group.name.clone(), why: why.into() }
            })?;
        }
        Ok(job)
    }

    fn scaling_of(&self, key: &JobKey) -> JobScaling {
        let none = || JobScaling { job: key.clone(), ..JobScaling::default() };
        self.state.job_scaling(key).map_or_else(none, |scaling| JobScaling::clone(scaling))
    }

    /// Takes the policies from a new version. A policy keeps its ID as long as its target has one.
    pub(super) fn sync_scaling_policies(&mut self, job: &Job) {
        let old = self.scaling_of(&job.key());
        let stamp = |(position, mut policy): (usize, ScalingPolicy)| {
            let mut known = old.policies.iter();
            let known =
                known.find(|old| (&old.kind, &old.target) == (&policy.kind, &policy.target));
            (policy.id, policy.create_index, policy.modify_index) = match known {
                Some(known) => (known.id, known.create_index, known.modify_index),
                None => (self.derive_id(!(position as u128)), self.index, self.index),
            };
            if known.is_some_and(|known| *known != policy) {
                policy.modify_index = self.index;
            }
            policy
        };
        let policies = job.scaling_policies().enumerate().map(stamp).collect();
        let mut new = JobScaling { policies, ..old.clone() };
        new.events.retain(|group, _| job.group(group).is_some());
        if new == old {
            return;
        }
        if new.policies.is_empty() && new.events.is_empty() {
            self.remove(Key::Scaling(new.job));
        } else {
            self.put(Row::Scaling(Arc::new(new)));
        }
    }
}

/// `job` already has the new count.
fn check_count(job: &Job, group: &str, count: u32, version: EntryVersion) -> Result<(), Refusal> {
    if let Some(policy) = job.scaling_policies().find(|policy| policy.counts(group)) {
        if i64::from(count) < policy.min {
            return Err(Refusal::CountBelowPolicy { count, min: policy.min });
        } else if i64::from(count) > policy.max {
            return Err(Refusal::CountAbovePolicy { count, max: policy.max });
        }
    }
    if job.kind == JobType::System && count > 1 {
        Err(Refusal::SystemCount)
    } else if job.kind == JobType::SysBatch
        && count > MAX_SYSBATCH_COUNT
        && version >= EntryVersion::V2
    {
        Err(Refusal::SysBatchCount)
    } else if job.total_count() > MAX_JOB_COUNT {
        Err(Refusal::JobTooLarge(job.total_count()))
    } else {
        Ok(())
    }
}
