//! `Scaling.*`, and the `Job` methods that scale.

use std::collections::BTreeMap;

use drover_model::{ClientStatus, JobKey, ScalingEvent, ScalingPolicy};
use drover_rpc::methods::scaling::*;
use drover_storage::{Command, State, Topic};
use serde_json::json;

use super::job::write::submitted;
use super::{named, require};
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply};

const MAX_EVENT_BYTES: usize = 16 << 10;

impl Endpoint for Scale {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.require_open_registration()?;
        let job = call.job_key(&self.job_id)?;
        let target =
            |part: &str| self.target.get(part).map(String::as_str).filter(|s| !s.is_empty());
        let group = named(target("Group"), "missing task group name for scaling action")?;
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
        let enforce_index = Some(self.job_modify_index).filter(|index| *index > 0);
        let command =
            Command::ScaleJob { job: job.clone(), group: group.into(), event, enforce_index };
        Ok(submitted(call, &job, call.leader()?.commit(command).await?))
    }
}

impl Endpoint for GetStatus {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| OneStatus { job_scale_status: status(state, key) })
            .await
    }
}

fn status(state: &State, key: &JobKey) -> Option<Status> {
    let (job, scaling) = (state.job(key)?, state.job_scaling(key));
    let mut task_groups = BTreeMap::new();
    for group in &job.task_groups {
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
                    Ok((is_asked_for && scan.keeps(&[policy])?).then(|| stub(policy)))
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
        let id = named(self.id.get(), "ID: missing scaling policy ID")?;
        call.read(Topic::ScalingPolicies, |state| {
            Ok(OnePolicy { policy: state.scaling_policy(id).map(|(_, policy)| policy.clone()) })
        })
        .await
    }
}
