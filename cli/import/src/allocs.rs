//! Allocations, and the services that belong to them.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use drover_model::{
    Allocation, ClientStatus, Deployment, DeploymentStatus, Index, Job, ServiceRegistration, Time,
};
use drover_rpc::Body;
use drover_storage::Row;
use serde::Deserialize;

use crate::Import;
use crate::jobs::JobRecords;

/// What Nomad keeps in an allocation, and Drover in another way. Each has a whole copy of its job.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NomadAllocFields<J> {
    job: J,
    /// Each time that the servers, and not its client, changed its client status.
    #[serde(default)]
    alloc_states: Vec<StatusChange>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Version {
    job_modify_index: Index,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StatusChange {
    value: ClientStatus,
    time: Time,
}

impl JobRecords {
    pub fn add_alloc(&mut self, body: &Body) -> Result<()> {
        let NomadAllocFields { job: Version { job_modify_index }, alloc_states } = body.decode()?;
        if let Entry::Vacant(version) = self.versions.entry(job_modify_index) {
            version.insert(body.decode::<NomadAllocFields<Job>>()?.job);
        }
        let alloc: Allocation = body.decode()?;
        let cut_off = (alloc_states.last())
            .filter(|change| matches!(change.value, ClientStatus::Unknown | ClientStatus::Lost));
        let is_unknown = alloc.client_status == ClientStatus::Unknown;
        let disconnected_at = cut_off
            .and_then(|change| change.time.get())
            .or(is_unknown.then_some(alloc.modify_time));
        self.allocs.push(Allocation { job_modify_index, disconnected_at, ..alloc });
        Ok(())
    }
}

impl Import<'_> {
    pub(crate) fn add_allocs(&mut self, allocs: Vec<Allocation>, deployments: &[Deployment]) {
        for mut alloc in allocs {
            // The scheduler stops a canary that can no longer be promoted, so the mark must be true.
            let deployment = deployments.iter().find(|found| found.id == alloc.deployment_id);
            let is_unpromoted = deployment.is_some_and(|deployment| {
                let group = deployment.task_groups.get(&alloc.task_group);
                deployment.status != DeploymentStatus::Successful
                    && group.is_some_and(|group| group.awaits_promotion())
            });
            if !is_unpromoted && !alloc.is_terminal() {
                alloc.deployment_status.iter_mut().for_each(|health| health.canary = false);
            }
            self.state.load(Row::Alloc(Arc::new(alloc)));
        }
    }

    pub(crate) fn add_services(&mut self, services: Vec<ServiceRegistration>) {
        let is_live = |service: &ServiceRegistration| {
            self.state.alloc(service.alloc_id).is_some_and(|alloc| !alloc.is_terminal())
        };
        let (live, stale): (Vec<_>, Vec<_>) = services.into_iter().partition(is_live);
        live.into_iter().for_each(|service| self.state.load(Row::Service(Arc::new(service))));
        if !stale.is_empty() {
            self.report.note(format_args!(
                "Service registrations end with their allocations. Left out for that: {}.",
                stale.len()
            ));
        }
    }
}
