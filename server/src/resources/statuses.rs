//! `Job.Statuses`

use std::collections::HashSet;
use std::iter::repeat_n;

use drover_model::{Allocation, Index, Job, JobKey, JobStatus};
use drover_rpc::methods::statuses::*;
use drover_storage::{JobRecord, State, Topic};

use super::job::is_listed;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    statuses;
    List: Namespace(ReadJob), none;
}

/// Of each status. The count of dead children includes those collected, and so only grows.
const MAX_CHILDREN: u64 = 1000;

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let key = |job: &JobRef| {
            let namespace = Some(&job.namespace).filter(|name| !name.is_empty());
            JobKey::new(namespace.unwrap_or(&call.options.namespace).clone(), job.id.clone())
        };
        let named: HashSet<_> = self.jobs.iter().map(key).collect();
        let include_children = self.include_children;
        let page = move |scan: &Scan| {
            let is_wanted = |job: &Job| {
                let parent = || JobKey::new(job.namespace.clone(), job.parent_id.clone());
                let is_named = |key| named.is_empty() || named.contains(&key);
                match job.parent_id.is_empty() {
                    true => is_named(job.key()),
                    false => named.contains(&job.key()) || (include_children && is_named(parent())),
                }
            };
            let records = scan.state.job_records(..).map(|record| &**record);
            scan.sorted_page(records, latest_first, |record| {
                Ok(is_listed(scan, record, is_wanted)?
                    .then(|| status(&scan.state, record))
                    .flatten())
            })
        };
        call.list(Topic::Jobs, page, |jobs| Statuses { jobs }).await
    }

    fn row_count(reply: &Statuses) -> usize {
        reply.jobs.iter().map(|job| 1 + job.allocs.len()).sum()
    }
}

fn latest_first(record: &JobRecord) -> String {
    let name = name_token(&record.key.namespace, &record.key.id);
    format!("{:020}.{name}", Index::MAX - record.modify_index)
}

fn status(state: &State, record: &JobRecord) -> Option<Status> {
    let (key, job) = (&record.key, state.job(&record.key)?);
    let allocs = state.job_allocs(key).filter(|alloc| alloc.job_modify_index >= job.create_index);
    Some(Status {
        id: key.id.clone(),
        namespace: key.namespace.clone(),
        name: job.name.clone(),
        kind: job.kind,
        node_pool: job.node_pool.clone(),
        datacenters: job.datacenters.clone(),
        priority: job.priority,
        version: job.version,
        submit_time: job.submit_time,
        modify_index: record.modify_index,
        allocs: allocs.filter_map(|alloc| brief_alloc(state, alloc)).collect(),
        group_count_sum: job.total_count(),
        child_statuses: job.is_parent().then(|| child_statuses(state, key)),
        parent_id: job.parent_id.clone(),
        latest_deployment: state.job_deployments(key).next().map(|it| brief_deployment(it)),
        stop: job.stop,
        is_pack: job.meta.contains_key("pack.name"),
        status: record.status,
    })
}

fn child_statuses(state: &State, parent: &JobKey) -> Vec<JobStatus> {
    let children = state.child_summary(parent);
    let counts = [
        (JobStatus::Pending, children.pending),
        (JobStatus::Running, children.running),
        (JobStatus::Dead, children.dead),
    ];
    let each =
        |(status, count): (JobStatus, u64)| repeat_n(status, count.min(MAX_CHILDREN) as usize);
    counts.into_iter().flat_map(each).collect()
}

fn brief_alloc(state: &State, alloc: &Allocation) -> Option<Alloc> {
    Some(Alloc {
        id: alloc.id,
        group: alloc.task_group.clone(),
        client_status: alloc.client_status,
        node_id: alloc.node_id,
        deployment_status: Health { canary: alloc.is_canary(), healthy: alloc.healthy() },
        job_version: state.job_of(alloc)?.version,
        followup_eval_id: alloc.followup_eval_id,
    })
}

fn brief_deployment(deployment: &drover_model::Deployment) -> Deployment {
    let groups = || deployment.task_groups.values();
    Deployment {
        id: deployment.id,
        is_active: deployment.is_active(),
        job_version: deployment.job_version,
        status: deployment.status,
        status_description: deployment.status_description.clone(),
        all_auto_promote: groups().all(|group| group.auto_promote),
        requires_promotion: deployment.is_active()
            && groups().any(|group| group.awaits_promotion()),
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/jobs/statuses", async |r| list(&r, Vec::new()).await);
    routes.put("/v1/jobs/statuses", async |r| list(&r, r.body::<List>().await?.jobs).await);
}

async fn list(request: &Request, jobs: Vec<JobRef>) -> Response {
    let include_children = request.is_set("include_children")?;
    request.reply_with(List { jobs, include_children }, |list| list.jobs).await
}
