//! Job versions and the status that follows from a job's allocations.

use std::sync::Arc;

use drover_model::{
    Allocation, ClientStatus, Index, Job, JobKey, JobSource, JobStatus, JobType, Trigger,
};

use super::Txn;
use super::children::check_role_unchanged;
use crate::{EntryVersion, EventTopic, GateStage, JobRecord, Key, Refusal, Row, Submission};

/// How many versions of a job are kept, beside those in use, tagged, or latest stable.
const KEPT_VERSIONS: usize = 6;

impl Txn<'_> {
    /// Registers a submitted job. Its index is cleared, so it inherits no stored version's source.
    pub(super) fn submit_job(
        &mut self,
        job: Job,
        source: Option<Arc<JobSource>>,
        enforce_index: Option<Index>,
        eval_priority: Option<i32>,
    ) -> Result<(), Refusal> {
        self.state.check_namespace_limits(&job)?;
        self.state.check_order(&job)?;
        let key = job.key();
        self.register_job(Job { job_modify_index: 0, ..job }, enforce_index, eval_priority)?;
        if let Some((job, source)) = self.state.job(&key).cloned().zip(source) {
            self.put_source(&job, source);
        }
        Ok(())
    }

    fn put_source(&mut self, job: &Job, source: Arc<JobSource>) {
        if self.state.job_source(job) != Some(&source) {
            let (job, job_modify_index) = (job.key(), job.job_modify_index);
            self.put(Row::Submission(Submission { job, job_modify_index, source }));
        }
    }

    pub(super) fn register_job(
        &mut self,
        job: Job,
        enforce_index: Option<Index>,
        eval_priority: Option<i32>,
    ) -> Result<(), Refusal> {
        self.check_namespace_and_pool(&job)?;
        let current = self.state.job(&job.key()).cloned();
        current.as_ref().map_or(Ok(()), |current| check_role_unchanged(current, &job))?;
        match (enforce_index, current.as_ref().map(|job| job.job_modify_index)) {
            (Some(0), Some(_)) => return Err(Refusal::JobExists),
            (Some(asked @ 1..), None) => return Err(Refusal::JobMissing(asked)),
            (Some(asked), Some(found)) if asked != found => {
                return Err(Refusal::JobChanged { asked, found });
            }
            _ => {}
        }
        // Submitting the job again is how a step that has failed is retried.
        let is_retry = self.state.gate(&job.key()).is_some_and(|it| it.stage == GateStage::Failed);
        let job = match current {
            Some(current) if current.kind != job.kind => {
                let [from, to] = [current.kind, job.kind].map(|kind| kind.to_string());
                return Err(Refusal::JobTypeChanged { from, to });
            }
            Some(current) if current.same_spec(&job) && !is_retry => current,
            _ => self.add_version(job),
        };
        self.evaluate(&job, Trigger::JobRegister).priority = eval_priority.unwrap_or(job.priority);
        Ok(())
    }

    /// A namespace or a pool can be deleted while it has only dead jobs and old versions.
    pub(super) fn check_namespace_and_pool(&self, job: &Job) -> Result<(), Refusal> {
        if self.state.namespace(&job.namespace).is_none() {
            return Err(Refusal::JobOutsideNamespaces(job.key()));
        }
        self.state.check_node_pool(job)
    }

    pub(super) fn add_version(&mut self, mut job: Job) -> Arc<Job> {
        let key = job.key();
        let (takes_over, mut gate) = (self.takes_over(&job), None);
        if !takes_over {
            gate = self.next_gate(&job);
            self.cancel_deployment(&key, job.stop);
        }
        self.sync_scaling_policies(&job);
        // A stop, a scaling or a revert keeps the source of the version that it copies.
        let source = self.state.job_source(&job).cloned();
        let current = self.state.job(&key);
        job.version = current.map_or(0, |current| current.version + 1);
        job.create_index = current.map_or(self.index, |current| current.create_index);
        job.modify_index = self.index;
        job.job_modify_index = self.index;
        job.submit_time = self.now;
        job.stable = false;
        job.version_tag = None;
        let is_rescheduled = current.and_then(|current| current.schedule()) != job.schedule();
        let job = Arc::new(job);
        self.put(Row::JobVersion(job.clone()));
        if let Some(source) = source {
            self.put_source(&job, source);
        }
        if takes_over {
            self.take_over(&job);
        }

        let record = self.state.job_record(&key).map(|record| JobRecord::clone(record));
        let mut record = record.unwrap_or_else(|| JobRecord {
            key,
            parent: job.parent_id.clone(),
            idempotency_token: job.dispatch_idempotency_token.clone(),
            ..JobRecord::default()
        });
        record.job_modify_index = self.index;
        record.gate = gate.map(Box::new);
        if is_rescheduled {
            record.launched_until = record.launched_until.max(self.now);
        }
        self.put_job_record(record);
        job
    }

    pub(super) fn put_job_record(&mut self, mut record: JobRecord) {
        record.modify_index = self.index;
        record.modify_time = self.now;
        self.touched.insert(record.key.clone());
        self.put(Row::Job(Arc::new(record)));
    }

    pub(super) fn stop_job(
        &mut self,
        key: &JobKey,
        purge: bool,
        no_shutdown_delay: bool,
        eval_priority: Option<i32>,
    ) -> Result<(), Refusal> {
        let mut job = self.state.job(key).cloned().ok_or(Refusal::JobNotFound)?;
        if purge {
            self.purge_job(key);
        } else if !job.stop {
            job = self.add_version(Job { stop: true, ..Job::clone(&job) });
        }
        if no_shutdown_delay {
            for mut alloc in self.job_allocs_where(key, |it| !it.is_terminal() || it.stop_held) {
                alloc.desired_transition.no_shutdown_delay = true;
                self.put_alloc(alloc);
            }
        }
        if job.is_parent() {
            self.touched.insert(key.clone());
        } else {
            self.evaluate(&job, Trigger::JobDeregister).priority =
                eval_priority.unwrap_or(job.priority);
        }
        Ok(())
    }

    /// Removes the job with its deployments and scaling record. Its allocations are stopped later.
    pub(super) fn purge_job(&mut self, key: &JobKey) {
        let deployments = self.state.job_deployments(key).map(|found| Key::Deployment(found.id));
        let scaling = self.state.job_scaling(key).map(|_| Key::Scaling(key.clone()));
        for row in deployments.chain(scaling).collect::<Vec<_>>() {
            self.remove(row);
        }
        self.drop_volume_claims(key);
        self.abandon_run(key);
        // It may be what keeps others from running its parent as their step.
        let parent = self.state.job_record(key).and_then(|record| record.parent_key());
        self.touched.extend(parent.filter(|_| self.state.has_waiting_jobs()));
        // The event of the removal shows the last version, which may be gone when it is read.
        if let Some((job, cause)) = self.state.job(key).zip(self.cause) {
            self.changes.removed.push(((EventTopic::Job, cause), Row::JobVersion(job.clone())));
        }
        self.remove(Key::Job(key.clone()));
    }

    pub(super) fn evaluate_job(
        &mut self,
        key: &JobKey,
        force_reschedule: bool,
    ) -> Result<(), Refusal> {
        let job = self.state.job(key).cloned().ok_or(Refusal::JobNotFound)?;
        if job.is_parent() {
            let role = if job.periodic.is_some() { "periodic" } else { "parameterized" };
            return Err(Refusal::JobIsParent(role.to_owned()));
        }
        if self.version >= EntryVersion::V2 && !job.stop {
            self.check_namespace_and_pool(&job)?;
            self.state.check_namespace_limits(&job)?;
        }
        if force_reschedule {
            let unreplaced = |alloc: &Allocation| {
                alloc.client_status == ClientStatus::Failed && alloc.next_allocation.is_unset()
            };
            for mut alloc in self.job_allocs_where(key, unreplaced) {
                alloc.desired_transition.force_reschedule = true;
                self.put_alloc(alloc);
            }
        }
        self.evaluate(&job, Trigger::JobRegister);
        Ok(())
    }

    pub(super) fn job_allocs_where(
        &self,
        key: &JobKey,
        wanted: impl Fn(&Allocation) -> bool,
    ) -> Vec<Allocation> {
        self.state.job_allocs(key).filter(|a| wanted(a)).map(|a| Allocation::clone(a)).collect()
    }

    /// Brings the job's status up to date, and drops the versions that nothing needs.
    pub(super) fn finalize_job(&mut self, key: &JobKey) {
        let current = self.state.job(key).cloned();
        if let (Some(job), Some(record)) = (&current, self.state.job_record(key)) {
            let status = self.status_of(job);
            if status != record.status {
                self.put_job_record(JobRecord { status, ..JobRecord::clone(record) });
            }
        }
        let created = current.map_or(Index::MAX, |job| job.create_index);
        let is_marked = |job: &Job| {
            let stable = || self.state.stable_version(key).map(|stable| stable.version);
            let serves =
                || self.state.gate(key).is_some_and(|it| it.serving == job.job_modify_index);
            job.version_tag.is_some() || stable() == Some(job.version) || serves()
        };
        let unneeded: Vec<_> = (self.state.job_versions(key).enumerate())
            .filter(|(age, job)| {
                job.job_modify_index < created || (*age >= KEPT_VERSIONS && !is_marked(job))
            })
            .filter(|(_, job)| !self.state.version_is_in_use(job))
            .map(|(_, job)| job.clone())
            .collect();
        for job in unneeded {
            self.remove(Key::JobVersion((key.clone(), job.job_modify_index)));
            if self.state.job_source(&job).is_some() {
                self.remove(Key::Submission((key.clone(), job.job_modify_index)));
            }
        }
    }

    fn status_of(&self, job: &Job) -> JobStatus {
        let key = job.key();
        let stands_by = job.kind == JobType::System || job.is_parent();
        let waits = || self.state.closed_gate(&key).is_some_and(|it| it.stage != GateStage::Failed);
        if self.state.has_live_allocs(&key)
            || (stands_by && self.state.serving_version(&key).is_some())
        {
            JobStatus::Running
        } else if !job.stop && (self.state.open_job_evals(&key).next().is_some() || waits()) {
            JobStatus::Pending
        } else {
            JobStatus::Dead
        }
    }
}
