//! `Scaling.*`, and the `Job` methods that scale.

use std::collections::BTreeMap;

use drover_model::{
    Capability, ClientStatus, JobKey, ScalingEvent, ScalingPolicy, ScalingPolicyId,
};
use drover_rpc::methods::scaling::*;
use drover_storage::{Command, State, Topic};
use serde_json::json;

use super::job::{job_key, permit_pool, read_job, require_open_registration, submitted};
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    scaling;
    Scale: Namespace(ScaleJob), one(job_id);
    GetStatus: Namespace(ReadJobScaling), one(job_id);
    ListPolicies: AnyOf(&[
        Namespace(ListScalingPolicies),
        AllOf(&[Namespace(ListJobs), Namespace(ReadJob)]),
        AllNamespaces,
    ]), none;
    GetPolicy: Namespace(ReadScalingPolicy), one(id);
}

subject! {
    ScalingPolicyId, "ScalingPolicy",
    |id, state| Scope::Own(state.scaling_policy(*id).map(|(job, _)| &job.namespace))
}

const MAX_EVENT_BYTES: usize = 16 << 10;

impl Endpoint for Scale {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require_open_registration(call)?;
        let job = job_key(call, &self.job_id)?;
        let target =
            |part: &str| self.target.get(part).map(String::as_str).filter(|s| !s.is_empty());
        let group = required(target("Group"), "missing task group name for scaling action")?;
        require(
            target("Job").is_none_or(|id| *id == *job.id),
            "job ID in payload did not match URL",
        )?;
        require(
            target("Namespace").is_none_or(|name| *name == *job.namespace),
            "namespace in payload did not match header",
        )?;
        require(
            !(self.error && self.count.is_some()),
            "scaling action should not contain count if error is true",
        )?;
        require(
            self.count.is_none_or(|count| count >= 0),
            "scaling action count can't be negative",
        )?;
        require(
            self.message.len() + json!(self.meta).to_string().len() <= MAX_EVENT_BYTES,
            "scaling action message and meta must have at most 16 KiB together",
        )?;
        let event = ScalingEvent {
            count: self.count.map(|count| count.try_into().unwrap_or(u32::MAX)),
            message: self.message.clone(),
            error: self.error,
            meta: self.meta.clone(),
            ..ScalingEvent::default()
        };
        if let Some(current) = call.state_before_commit().version_to_scale(&job)
            && let Some((group, count)) = current.group(group).zip(event.count)
            && current.scaling_starts_work(group.count, count)
        {
            permit_pool(call, current)?;
        }
        let enforce_index = Some(self.job_modify_index).filter(|index| *index > 0);
        let command =
            Command::ScaleJob { job: job.clone(), group: group.into(), event, enforce_index };
        Ok(submitted(call, &job, call.commit(command).await?))
    }
}

impl Endpoint for GetStatus {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_job(call, &self.job_id, |state, key| OneStatus {
            job_scale_status: status(state, key),
        })
        .await
    }
}

fn status(state: &State, key: &JobKey) -> Option<Status> {
    let (job, scaling) = (state.job(key)?, state.job_scaling(key));
    let mut task_groups = BTreeMap::new();
    for group in &state.serving_version(key).unwrap_or(job).task_groups {
        let events = scaling.and_then(|scaling| scaling.events.get(&group.name)).cloned();
        let events = events.unwrap_or_default();
        let status = GroupStatus { desired: group.count, events, ..GroupStatus::default() };
        task_groups.insert(group.name.clone(), status);
    }
    for alloc in state.job_allocs(key).filter(|alloc| !alloc.is_terminal()) {
        let Some(group) = task_groups.get_mut(&alloc.task_group) else { continue };
        group.placed += 1;
        group.running += u32::from(alloc.client_status == ClientStatus::Running);
        group.healthy += u32::from(alloc.healthy() == Some(true));
        group.unhealthy += u32::from(alloc.healthy() == Some(false));
    }
    Some(Status {
        job_id: key.id.clone(),
        namespace: key.namespace.clone(),
        job_create_index: job.create_index,
        job_modify_index: job.job_modify_index,
        job_stopped: job.stop,
        task_groups,
    })
}

impl Endpoint for ListPolicies {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let asked = self.clone();
        let page = move |scan: &Scan| {
            let policies = scan.state.scaling_policies();
            scan.sorted_page(
                policies,
                |(_, policy)| policy.id.to_string(),
                |(job, policy)| {
                    let is_asked_for = scan.covers(&job.namespace)
                        && (asked.job.is_empty() || asked.job == job.id)
                        && policy.kind.starts_with(&asked.kind)
                        && scan.has_prefix(&policy.id.to_string());
                    Ok((is_asked_for && scan.passes_filter(&[policy])?).then(|| stub(policy)))
                },
            )
        };
        call.list(Topic::ScalingPolicies, page, |policies| PolicyStubs { policies }).await
    }
}

fn stub(policy: &ScalingPolicy) -> PolicyStub {
    PolicyStub {
        id: policy.id,
        enabled: policy.enabled,
        kind: policy.kind.clone(),
        target: policy.target.clone(),
        create_index: policy.create_index,
        modify_index: policy.modify_index,
    }
}

impl Endpoint for GetPolicy {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.id.get(), "ID: missing scaling policy ID")?;
        call.read(Topic::ScalingPolicies, |state| {
            Ok(OnePolicy { policy: state.scaling_policy(id).map(|(_, policy)| policy.clone()) })
        })
        .await
    }
}

fn routes(routes: &mut Routes) {
    routes.put("/v1/job/*/scale", async |r| r.reply::<Scale>(r.body_with_id("JobID").await?).await);
    routes.get("/v1/job/*/scale", async |r| {
        r.reply_or_404(GetStatus { job_id: r.name() }, "job", |one| one.job_scale_status).await
    });
    routes.get("/v1/scaling/policies", async |r| {
        let (job, kind) = (r.text("job").into(), r.text("type").to_owned());
        r.reply_with(ListPolicies { job, kind }, |list| list.policies).await
    });
    routes.get("/v1/scaling/policy/*", async |r| {
        // As in Nomad, a malformed ID is one that no policy has.
        let id = r.id().map_err(|_| Error::not_found("policy not found"))?;
        r.reply_or_404(GetPolicy { id }, "policy", |one| one.policy).await
    });
}

const FINDS_POLICIES: &[Capability] = &[Capability::ListScalingPolicies, Capability::ReadJob];
const SEARCH: Search = Search {
    context: Context::ScalingPolicy,
    is_allowed: |scan| may_search(scan, FINDS_POLICIES),
    by_prefix: |scan, found| {
        let rows = scan.state.scaling_policies();
        found.add(rows, |(job, it)| {
            is_visible(scan, &job.namespace, FINDS_POLICIES).then_some(it.id)
        })
    },
    by_name: None,
};
