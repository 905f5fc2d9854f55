//! The child jobs of periodic and parameterized jobs.

use std::sync::Arc;

use drover_model::{Arguments, Job, JobKey, Timestamp, Trigger};

use super::Txn;
use crate::{JobRecord, Launch, Refusal};

impl Txn<'_> {
    pub(super) fn dispatch_job(
        &mut self,
        key: &JobKey,
        arguments: Arguments,
        suffix: &str,
    ) -> Result<(), Refusal> {
        let parent = self.state.job(key).ok_or(Refusal::ParameterizedJobNotFound)?;
        let child = parent.dispatch(arguments, suffix).map_err(Refusal::BadDispatch)?;
        let child = match self.state.dispatched_with(key, &child.dispatch_idempotency_token) {
            Some(earlier) => earlier.clone(),
            None if self.state.job(&child.key()).is_some() => return Err(Refusal::JobExists),
            None => {
                self.state.check_namespace_limits(&child)?;
                self.add_child(key, child, Trigger::JobRegister)
            }
        };
        self.dispatched = Some((child.key(), child.create_index));
        Ok(())
    }

    /// The same command advances `launched_until`, so a new leader cannot repeat the launch.
    pub(super) fn launch(&mut self, Launch { job: key, due }: Launch) {
        let (Some(job), Some(record)) = (self.state.job(&key), self.state.job_record(&key)) else {
            return;
        };
        let Some(schedule) = job.schedule().filter(|_| record.launched_until < due) else { return };
        let children = self.state.child_summary(&key);
        let overlaps = schedule.prohibit_overlap && children.pending + children.running > 0;
        let job = job.clone();
        // One launch stands for all that were missed.
        let launched_until = due.max(self.now);
        self.put_job_record(JobRecord { launched_until, ..JobRecord::clone(record) });
        if !overlaps && self.state.check_namespace_limits(&job).is_ok() {
            self.launch_at(&job, due);
        }
    }

    pub(super) fn force_launch(&mut self, key: &JobKey) -> Result<(), Refusal> {
        let job = self.state.job(key).cloned().ok_or(Refusal::JobNotFound)?;
        job.periodic.as_ref().ok_or(Refusal::NotPeriodic)?;
        job.schedule().ok_or(Refusal::NotScheduled)?;
        self.state.check_namespace_limits(&job)?;
        self.launch_at(&job, self.now);
        Ok(())
    }

    /// Launches within one second have one ID, and so are one launch.
    fn launch_at(&mut self, parent: &Job, at: Timestamp) {
        let child = parent.launched(at);
        if let Some(earlier) = self.state.job(&child.key()).cloned() {
            self.evaluate(&earlier, Trigger::PeriodicJob);
        } else {
            self.add_child(&parent.key(), child, Trigger::PeriodicJob);
        }
    }

    pub(super) fn add_child(&mut self, parent: &JobKey, child: Job, trigger: Trigger) -> Arc<Job> {
        if let Some(record) = self.state.job_record(parent) {
            let children = record.children + 1;
            self.put_job_record(JobRecord { children, ..JobRecord::clone(record) });
        }
        let child = self.add_version(child);
        self.evaluate(&child, trigger);
        child
    }
}

/// A job cannot become periodic or parameterized, or cease to be.
pub(super) fn check_role_unchanged(old: &Job, new: &Job) -> Result<(), Refusal> {
    let roles = |job: &Job| {
        [("periodic", job.periodic.is_some()), ("parameterized", job.is_parameterized())]
            .map(|(role, has)| if has { role.to_owned() } else { format!("non-{role}") })
    };
    let change = roles(old).into_iter().zip(roles(new)).find(|(from, to)| from != to);
    change.map_or(Ok(()), |(from, to)| Err(Refusal::JobRoleChanged { from, to }))
}
