//! Jobs, their versions and their sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, ClientStatus, EvalId, GroupName, GroupSummary, Index, Job, JobId, JobKey,
    JobSource, JobStatus, JobType, Namespace, Timestamp,
};
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::children::Children;
use super::dependencies::{Named, index_named_jobs};
use super::gate::{Gate, Waiters};
use super::job_health::Tallies;
use super::{EventTopic, EventType, RowChange, State, Topic, Topics, adjust};
use crate::event::{EventName, Events, job_event};
use crate::{EventPayload, EventSubject};

/// What changes about a job between its versions, kept apart so that a version is written once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub key: JobKey,
    /// The current version.
    pub job_modify_index: Index,
    pub status: JobStatus,
    /// Counts of the allocations that have no row: those waiting for room, and those collected.
    pub absent: BTreeMap<GroupName, GroupSummary>,
    /// Copies from the job, since rows load in any order and the state indexes these.
    pub parent: JobId,
    pub idempotency_token: String,
    /// How many jobs it has launched or dispatched.
    pub children: u64,
    /// Periodic launches that were due up to this time have been handled.
    pub launched_until: Timestamp,
    /// Set if the current version has or had to wait for other jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Box<Gate>>,
    pub modify_index: Index,
    pub modify_time: Timestamp,
}

/// A job version's source, kept apart so that it is not sent to nodes. It goes with its version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    pub job: JobKey,
    pub job_modify_index: Index,
    pub source: Arc<JobSource>,
}

pub(super) const EVENTS: Events<Arc<JobRecord>> = Events {
    // In Nomad a job dies with its last evaluation, and not with that one's plan.
    written: |job, cause| {
        let ends = job.status == JobStatus::Dead && cause == Some(EventType::PlanResult);
        written(job, if ends { Some(EventType::EvaluationUpdated) } else { cause })
    },
    removed: |_, cause| Some((EventTopic::Job, cause?)),
    subject: |job| {
        let subject = EventSubject::new(&job.key.id, EventPayload::Job(job.clone()));
        Some(subject.within(&job.key.namespace))
    },
};

/// A version is no event by itself. It goes in the journal to complete its record's event.
pub(super) const VERSION_EVENTS: Events<Arc<Job>> = Events { written, ..Events::NONE };

fn written<R>(_: &R, cause: Option<EventType>) -> Option<EventName> {
    job_event(EventTopic::Job, cause, EventType::EvaluationUpdated, |_| true)
}

#[derive(Clone, Default)]
pub(super) struct Indexes {
    /// An entry lasts while there is the job, or an allocation or evaluation of it.
    pub work: OrdMap<JobKey, JobWork>,
    pub children: Children,
    pub waiters: Waiters,
}

#[derive(Clone, Default)]
pub(super) struct VersionIndexes {
    system: OrdSet<(JobKey, Index)>,
    scheduled: OrdSet<(JobKey, Index)>,
    pub named: Named,
}

#[derive(Clone, Default)]
pub(super) struct JobWork {
    pub allocs: OrdSet<AllocId>,
    live_allocs: u32,
    /// Allocations by job version and group. A version with an entry is in use.
    counts: OrdMap<(Index, GroupName), GroupSummary>,
    /// Shared, since a change to one job copies its neighbours in the map.
    pub tallies: Arc<Tallies>,
    pub evals: OrdSet<EvalId>,
    pub open_evals: OrdSet<EvalId>,
    pub changed: Index,
}

impl JobWork {
    pub fn tally(&mut self, alloc: &Allocation, step: i32) {
        if !alloc.is_terminal() {
            adjust(&mut self.live_allocs, step);
        }
        let key = (alloc.job_modify_index, alloc.task_group.clone());
        let counts = self.counts.entry(key.clone()).or_default();
        adjust(counter_for(counts, alloc.client_status), step);
        if *counts == GroupSummary::default() {
            self.counts.remove(&key);
        }
    }
}

/// The counter in `summary` for allocations with this status.
pub(crate) fn counter_for(summary: &mut GroupSummary, status: ClientStatus) -> &mut u32 {
    match status {
        ClientStatus::Pending => &mut summary.starting,
        ClientStatus::Running => &mut summary.running,
        ClientStatus::Complete => &mut summary.complete,
        ClientStatus::Failed => &mut summary.failed,
        ClientStatus::Lost => &mut summary.lost,
        ClientStatus::Unknown => &mut summary.unknown,
    }
}

impl State {
    /// The current version of a job. Its status is in its [`JobRecord`].
    pub fn job(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.job_at(key, self.job_record(key)?.job_modify_index)
    }

    pub fn job_record(&self, key: &JobKey) -> Option<&Arc<JobRecord>> {
        self.jobs.get(key)
    }

    /// The version that an allocation runs. It is kept while the allocation is, past a purge too.
    pub fn job_of(&self, alloc: &Allocation) -> Option<&Arc<Job>> {
        self.job_at(&alloc.job_key(), alloc.job_modify_index)
    }

    pub fn job_at(&self, key: &JobKey, job_modify_index: Index) -> Option<&Arc<Job>> {
        self.job_versions.get(&(key.clone(), job_modify_index))
    }

    pub fn job_source(&self, version: &Job) -> Option<&Arc<JobSource>> {
        Some(&self.submissions.get(&(version.key(), version.job_modify_index))?.source)
    }

    /// The stored versions under this key, newest first, those from before a purge included.
    pub fn job_versions(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Job>> + use<'_> {
        self.job_versions
            .range((key.clone(), 0)..=(key.clone(), Index::MAX))
            .rev()
            .map(|(_, job)| job)
    }

    /// The kept versions of the job as it is now registered, newest first.
    pub fn job_history(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Job>> + use<'_> {
        let created = self.job(key).map_or(Index::MAX, |job| job.create_index);
        self.job_versions(key).take_while(move |job| job.job_modify_index >= created)
    }

    /// The version that an automatic revert goes back to.
    pub fn stable_version(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.job_history(key).find(|job| job.stable && !job.stop)
    }

    pub fn tagged_version(&self, key: &JobKey, name: &str) -> Option<&Arc<Job>> {
        self.job_history(key).find(|job| job.is_tagged(name))
    }

    /// The system jobs that are not stopped.
    pub fn system_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.current_among(&self.job_versions.indexes.system)
    }

    /// The jobs that launch on a schedule.
    pub fn scheduled_jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.current_among(&self.job_versions.indexes.scheduled)
    }

    pub(super) fn current_among<'a>(
        &'a self,
        versions: &'a OrdSet<(JobKey, Index)>,
    ) -> impl Iterator<Item = &'a Arc<Job>> {
        (versions.iter())
            .filter_map(|(key, index)| self.job(key).filter(|job| job.job_modify_index == *index))
    }

    /// A job in the namespace that is not dead.
    pub fn job_alive_in(&self, name: &Namespace) -> Option<&Arc<JobRecord>> {
        let jobs = self.job_records(JobKey::new(name.clone(), "")..);
        jobs.take_while(|job| job.key.namespace == *name).find(|job| job.status != JobStatus::Dead)
    }

    pub fn job_summary(&self, key: &JobKey) -> Option<BTreeMap<GroupName, GroupSummary>> {
        let job = self.job(key)?;
        let mut summary = self.job_record(key)?.absent.clone();
        for group in &job.task_groups {
            summary.entry(group.name.clone()).or_default();
        }
        // Older counts belong to a purged job of the same name.
        let since = (job.create_index, GroupName::default());
        for ((_, group), counts) in self.jobs.indexes.work.get(key)?.counts.range(since..) {
            let total = summary.entry(group.clone()).or_default();
            total.starting += counts.starting;
            total.running += counts.running;
            total.complete += counts.complete;
            total.failed += counts.failed;
            total.lost += counts.lost;
            total.unknown += counts.unknown;
        }
        Some(summary)
    }

    /// Whether the job has an allocation that neither side has ended.
    pub(crate) fn has_live_allocs(&self, key: &JobKey) -> bool {
        self.jobs.indexes.work.get(key).is_some_and(|job| job.live_allocs > 0)
    }

    /// Whether any allocation, even one that has ended, is of this version.
    pub fn version_is_in_use(&self, job: &Job) -> bool {
        let version = job.job_modify_index;
        let groups = (version, GroupName::default())..(version + 1, GroupName::default());
        self.jobs
            .indexes
            .work
            .get(&job.key())
            .is_some_and(|job| job.counts.range(groups).next().is_some())
    }

    /// Whether an allocation of a version before `job` is starting or running.
    pub(crate) fn runs_older_version(&self, job: &Job) -> bool {
        self.jobs.indexes.work.get(&job.key()).is_some_and(|index| {
            let mut older = index.counts.range(..(job.job_modify_index, GroupName::default()));
            older.any(|(_, counts)| counts.starting + counts.running > 0)
        })
    }

    pub(super) fn job_changed(&mut self, change: RowChange<Arc<JobRecord>>, topics: &mut Topics) {
        if let Some(old) = change.old {
            self.jobs.indexes.children.remove(old);
        }
        if let Some(new) = change.new {
            self.jobs.indexes.children.add(new);
        }
        change.update_set(&mut self.jobs.indexes.waiters, |record| record.as_waiter());
        self.change_job(&change.row.key, topics, |_| {});
        if let Some(parent) = change.row.parent_key() {
            self.change_job(&parent, topics, |_| {});
        }
    }

    pub(super) fn job_version_changed(&mut self, change: RowChange<Arc<Job>>, topics: &mut Topics) {
        let indexes = &mut self.job_versions.indexes;
        let key = || (change.row.key(), change.row.job_modify_index);
        change.update_set(&mut indexes.scheduled, |job| job.schedule().map(|_| key()));
        change.update_set(&mut indexes.system, |job| {
            (job.kind == JobType::System && !job.stop).then(key)
        });
        index_named_jobs(&mut indexes.named, &change);
        if change.new.is_some_and(|job| job.schedule().is_some()) {
            self.touch(Topic::Schedules, topics);
        }
        self.index_csi_plugin_job(&change, topics);
        if change.old.is_none() {
            self.note_lowered_priority(change.row, topics);
        }
    }

    pub(super) fn submission_changed(
        &mut self,
        change: RowChange<Submission>,
        topics: &mut Topics,
    ) {
        if let Some(submission) = change.new {
            self.change_job(&submission.job, topics, |_| {});
        }
    }

    pub(super) fn change_job(
        &mut self,
        key: &JobKey,
        topics: &mut Topics,
        change: impl FnOnce(&mut JobWork),
    ) {
        let job = self.jobs.indexes.work.entry(key.clone()).or_default();
        change(job);
        job.changed = self.position.index();
        if job.allocs.is_empty() && job.evals.is_empty() && !self.jobs.contains_key(key) {
            self.jobs.indexes.work.remove(key);
        }
        self.note_csi_plugin_work(key, topics);
        self.touch(Topic::Jobs, topics);
        topics.insert(Topic::Job(key.clone()));
    }
}
