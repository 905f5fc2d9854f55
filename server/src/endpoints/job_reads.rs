//! The `Job` methods that read.

use std::sync::Arc;

use drover_model::{Job, JobId, JobKey};
use drover_rpc::methods::eval::Evals;
use drover_rpc::methods::job::*;
use drover_rpc::{Answer, Error};
use drover_storage::{JobRecord, State, Topic};

use super::alloc::stubs;
use super::list::Page;
use crate::pipeline::{Call, Endpoint, Reply};

impl Call<'_> {
    /// A blocking read of what belongs to one job.
    pub(super) async fn read_job<T>(
        &self,
        id: &JobId,
        look: impl FnOnce(&State, &JobKey) -> T,
    ) -> Result<Answer<T>, Error> {
        let key = self.job_key(id)?;
        self.read(Topic::Job(key.clone()), |state| Ok(look(state, &key))).await
    }

    pub(super) fn job_page(
        &self,
        state: &State,
        fields: &StubFields,
        wanted: impl Fn(&Job) -> bool,
    ) -> Page<JobStub> {
        let records = state.job_records(..).filter(|record| {
            let key = &record.key;
            self.covers(&key.namespace)
                && key.id.starts_with(&self.options.prefix)
                && state.job(key).is_some_and(|job| wanted(job))
        });
        let token =
            |record: &&Arc<JobRecord>| format!("{}.{}", record.key.namespace, record.key.id);
        Page::of(records, token, &self.options).show(|record| stub(state, record, fields))
    }
}

impl Endpoint for GetJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| OneJob {
            job: state.job(key).zip(state.job_record(key)).map(|(job, record)| shown(job, record)),
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |wanted: fn(&Job) -> bool| {
            move |state: &State| call.job_page(state, &self.fields, wanted)
        };
        let wrap = |jobs| JobStubs { jobs };
        // The stock CLI looks up the job to dispatch or to force with one of these filters.
        let wanted: fn(&Job) -> bool = match call.options.filter.as_str() {
            r#"ParentID == "" and ParameterizedJob is not nil"# => Job::is_parameterized,
            "Periodic is not nil" => |job| job.periodic.is_some(),
            _ => return call.list(Topic::Jobs, page(|_| true), wrap).await,
        };
        call.filtered_list(Topic::Jobs, page(wanted), wrap).await
    }
}

impl Endpoint for Explain {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Answer { meta, value: (state, job) } = call
            .read_job(&self.job_id, |state, key| (state.clone(), state.job(key).cloned()))
            .await?;
        // It asks every node, which would hold up the heartbeats that share this thread.
        let explain = move || job.map(|job| drover_scheduler::explain(&state, &job));
        let explanation = tokio::task::spawn_blocking(explain).await.map_err(Error::failed)?;
        Ok(Answer { meta, value: OneExplanation { explanation } })
    }
}

impl Endpoint for GetSummary {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| OneSummary { job_summary: summary(state, key) })
            .await
    }
}

impl Endpoint for Allocations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| {
            let since = state.job(key).filter(|_| !self.all).map_or(0, |job| job.create_index);
            stubs(state, state.job_allocs(key).filter(|alloc| alloc.job_modify_index >= since))
        })
        .await
    }
}

impl Endpoint for Evaluations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| Evals {
            evaluations: state.job_evals(key).cloned().collect(),
        })
        .await
    }
}

/// A stored version, with the status of its job and the fields that the stock CLI cannot do without.
pub(super) fn shown(job: &Job, record: &JobRecord) -> Job {
    let mut job = Job { status: record.status, ..job.clone() };
    if job.job_modify_index == record.job_modify_index {
        job.modify_index = record.modify_index;
    }
    job.extra.entry("StatusDescription").or_insert("".into());
    job
}

fn summary(state: &State, key: &JobKey) -> Option<Summary> {
    Some(Summary {
        job_id: key.id.clone(),
        namespace: key.namespace.clone(),
        summary: state.job_summary(key)?,
        children: state.child_summary(key),
        create_index: state.job(key)?.create_index,
        modify_index: state.index_of(&Topic::Job(key.clone())),
    })
}

pub(super) fn stub(state: &State, record: &JobRecord, fields: &StubFields) -> Option<JobStub> {
    let job = state.job(&record.key)?;
    Some(JobStub {
        id: job.id.clone(),
        parent_id: job.parent_id.clone(),
        name: job.name.clone(),
        namespace: job.namespace.clone(),
        datacenters: job.datacenters.clone(),
        node_pool: job.node_pool.clone(),
        kind: job.kind,
        priority: job.priority,
        periodic: job.periodic.is_some(),
        parameterized_job: job.is_parameterized(),
        stop: job.stop,
        status: record.status,
        job_summary: summary(state, &record.key)?,
        meta: fields.meta.then(|| job.meta.clone()),
        create_index: job.create_index,
        modify_index: record.modify_index,
        job_modify_index: job.job_modify_index,
        submit_time: job.submit_time,
    })
}
