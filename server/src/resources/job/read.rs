//! The `Job` methods that read.

use std::sync::Arc;

use drover_filter::Lazy;
use drover_model::{Capability, Index, Job, JobId, JobKey, JobStatus};
use drover_rpc::methods::alloc;
use drover_rpc::methods::alloc::AllocStubs;
use drover_rpc::methods::eval::Evals;
use drover_rpc::methods::job::*;
use drover_storage::{JobRecord, Refusal, State, Topic};
use serde::Serialize;
use serde_json::json;

use super::write::job_key;
use crate::resources::alloc::listed;
use crate::resources::prelude::*;

/// A blocking read of what belongs to one job.
pub async fn read_job<T>(
    call: &Call<'_>,
    id: &JobId,
    query: impl FnOnce(&State, &JobKey) -> T,
) -> Result<Answer<T>, Error> {
    let key = job_key(call, id)?;
    call.read(Topic::Job(key.clone()), |state| Ok(query(state, &key))).await
}

impl Endpoint for GetJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_job(call, &self.job_id, |state, key| OneJob {
            job: state.job(key).zip(state.job_record(key)).map(|(job, record)| shown(job, record)),
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let fields = self.fields.clone();
        let page = move |scan: &Scan| page(scan, &fields, |_| true);
        call.list(Topic::Jobs, page, |jobs| JobStubs { jobs }).await
    }

    fn row_count(reply: &JobStubs) -> usize {
        reply.jobs.len()
    }
}

/// The jobs that the request's namespace, prefix and page token leave.
pub fn in_range(scan: &Scan) -> Result<impl DoubleEndedIterator<Item = &Arc<JobRecord>>, Error> {
    Ok(scan.name_range(JobKey::new)?.into_iter().flat_map(|keys| scan.state.job_records(keys)))
}

pub fn page(
    scan: &Scan,
    fields: &StubFields,
    wanted: impl Fn(&Job) -> bool,
) -> Result<Page<JobStub>, Error> {
    scan.page(
        in_range(scan)?,
        |record| name_token(&record.key.namespace, &record.key.id),
        |record| {
            let is_listed = is_listed(scan, record, &wanted)?;
            Ok(is_listed.then(|| stub(&scan.state, record, fields)).flatten())
        },
    )
}

/// The filter sees the whole job only if the caller could read it.
pub fn is_listed(
    scan: &Scan,
    record: &JobRecord,
    wanted: impl Fn(&Job) -> bool,
) -> Result<bool, Error> {
    let key = &record.key;
    if !scan.covers(&key.namespace) || !scan.has_prefix(&key.id) {
        return Ok(false);
    }
    let Some(job) = scan.state.job(key).filter(|job| wanted(job)) else { return Ok(false) };
    let stub = Lazy(|| stub(&scan.state, record, &StubFields { meta: true }));
    if !scan.caller().may(Some(&key.namespace), Capability::ReadJob) {
        // The stock CLI asks whether these are nil.
        let roles = Lazy(|| {
            let (periodic, parameterized) =
                (job.periodic.is_some(), job.parameterized_job.is_some());
            json!({"Periodic": periodic.then_some(true), "ParameterizedJob": parameterized.then_some(true)})
        });
        return scan.passes_filter(&[&roles, &stub]);
    }
    let current = Current { status: record.status, modify_index: record.modify_index };
    let left_out = Lazy(|| {
        json!({
            "Multiregion": null, "Payload": null, "UI": null, "Update": null,
            "ConsulNamespace": "", "StatusDescription": "", "VaultNamespace": "",
        })
    });
    scan.passes_filter(&[&current, job, &stub, &left_out])
}

/// The fields that a stored version lacks, since they change after it is stored.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Current {
    status: JobStatus,
    modify_index: Index,
}

impl Endpoint for Explain {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Answer { meta, value: (state, job) } =
            read_job(call, &self.job_id, |state, key| (state.clone(), state.job(key).cloned()))
                .await?;
        // It asks every node, which would hold up the heartbeats that share this thread.
        let explain = move || job.map(|job| drover_scheduler::explain(&state, &job));
        let explanation = tokio::task::spawn_blocking(explain).await.map_err(Error::failed)?;
        Ok(Answer { meta, value: OneExplanation { explanation } })
    }
}

impl Endpoint for GetSummary {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_job(call, &self.job_id, |state, key| OneSummary { job_summary: summary(state, key) })
            .await
    }
}

impl Endpoint for Allocations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (key, all) = (job_key(call, &self.job_id)?, self.all);
        let topic = Topic::Job(key.clone());
        let page = move |scan: &Scan| {
            let since = scan.state.job(&key).filter(|_| !all).map_or(0, |job| job.create_index);
            let allocs =
                scan.state.job_allocs(&key).filter(|alloc| alloc.job_modify_index >= since);
            scan.sorted_page(
                allocs,
                |alloc| alloc.id.to_string(),
                |alloc| listed(scan, alloc, &alloc::StubFields::USUAL),
            )
        };
        call.list(topic, page, |allocations| AllocStubs { allocations }).await
    }

    fn row_count(reply: &AllocStubs) -> usize {
        reply.allocations.len()
    }
}

impl Endpoint for Evaluations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = job_key(call, &self.job_id)?;
        let topic = Topic::Job(key.clone());
        let page = move |scan: &Scan| {
            let evals = scan.state.job_evals(&key);
            scan.sorted_page(
                evals,
                |eval| eval.id.to_string(),
                |eval| scan.listed(&eval.namespace, eval),
            )
        };
        call.list(topic, page, |evaluations| Evals { evaluations }).await
    }

    fn row_count(reply: &Evals) -> usize {
        reply.evaluations.len()
    }
}

impl Endpoint for GetSubmission {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let find = |state: &State, key: &JobKey| {
            let job = state.job_history(key).find(|job| job.version == self.version)?;
            Some(Submission {
                source: state.job_source(job)?.clone(),
                job_id: key.id.clone(),
                namespace: key.namespace.clone(),
                version: job.version,
                job_modify_index: job.job_modify_index,
            })
        };
        read_job(call, &self.job_id, |state, key| OneSubmission { submission: find(state, key) })
            .await
    }
}

impl Endpoint for GetActions {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let read = read_job(call, &self.job_id, |state, key| state.job(key).cloned());
        let Answer { meta, value: job } = read.await?;
        let job = job.ok_or_else(|| Error::not_found(Refusal::JobNotFound))?;
        let mut actions = Vec::new();
        for group in &job.task_groups {
            for task in &group.tasks {
                actions.extend(task.actions.iter().map(|action| Action {
                    name: action.name.clone(),
                    command: action.command.clone(),
                    args: action.args.clone(),
                    task_group_name: group.name.clone(),
                    task_name: task.name.clone(),
                }));
            }
        }
        Ok(Answer { meta, value: Actions { actions } })
    }
}

/// A stored version, with the status of its job and the fields that the stock CLI cannot do without.
pub fn shown(job: &Job, record: &JobRecord) -> Job {
    let mut job = Job { status: record.status, ..job.clone() };
    if job.job_modify_index == record.job_modify_index {
        job.modify_index = record.modify_index;
    }
    job.status_description.get_or_insert_default();
    job
}

fn summary(state: &State, key: &JobKey) -> Option<Summary> {
    Some(Summary {
        job_id: key.id.clone(),
        namespace: key.namespace.clone(),
        summary: state.job_summary(key)?,
        children: state.child_summary(key),
        outcome: state.job_outcome(key),
        create_index: state.job(key)?.create_index,
        modify_index: state.index_of(&Topic::Job(key.clone())),
    })
}

pub fn stub(state: &State, record: &JobRecord, fields: &StubFields) -> Option<JobStub> {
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
