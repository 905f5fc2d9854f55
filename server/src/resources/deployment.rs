//! `Deployment.*`, and a job's deployments.

use drover_model::{Deployment, DeploymentId};
use drover_rpc::methods::deployment::*;
use drover_rpc::{Answer, Error};
use drover_storage::{Command, DeploymentAction, State, Topic};

use super::alloc::stubs;
use super::{named, require};
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply};

const MISSING_ID: &str = "DeploymentID: missing deployment ID";

impl Endpoint for GetDeployment {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.deployment_id.get(), MISSING_ID)?;
        let look = |state: &State| Ok(OneDeployment { deployment: state.deployment(id).cloned() });
        call.read(Topic::Deployment(id), look).await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            scan.page_by_age(
                |ages| scan.state.deployments_by_age(ages),
                |ids| scan.state.deployments(ids),
                |row: &Deployment| (row.create_index, row.id),
                |row| Ok((scan.covers(&row.namespace) && scan.keeps(&[row])?).then(|| row.clone())),
            )
        };
        call.list(Topic::Deployments, page, |deployments| Deployments { deployments }).await
    }

    fn length(reply: &Deployments) -> usize {
        reply.deployments.len()
    }
}

impl Endpoint for Allocations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = named(self.deployment_id.get(), MISSING_ID)?;
        call.read(Topic::Allocs, |state| {
            let deployment = state.deployment(id).into_iter();
            Ok(stubs(state, deployment.flat_map(|found| state.deployment_allocs(found))))
        })
        .await
    }
}

impl Endpoint for OfJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| Deployments {
            deployments: state.job_deployments(key).cloned().collect(),
        })
        .await
    }
}

impl Endpoint for LatestOfJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read_job(&self.job_id, |state, key| OneDeployment {
            deployment: state.job_deployments(key).next().cloned(),
        })
        .await
    }
}

impl Endpoint for Promote {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(self.all || !self.groups.is_empty(), "must specify All or at least one group")?;
        let groups = (!self.all).then(|| self.groups.clone());
        steer(call, self.deployment_id, DeploymentAction::Promote(groups)).await
    }
}

impl Endpoint for Pause {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let action = if self.pause { DeploymentAction::Pause } else { DeploymentAction::Resume };
        steer(call, self.deployment_id, action).await
    }
}

impl Endpoint for Fail {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        steer(call, self.deployment_id, DeploymentAction::Fail).await
    }
}

impl Endpoint for SetAllocHealth {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { deployment_id, healthy, unhealthy } = self.clone();
        require(
            !healthy.is_empty() || !unhealthy.is_empty(),
            "must specify at least one healthy/unhealthy allocation ID",
        )?;
        steer(call, deployment_id, DeploymentAction::SetHealth { healthy, unhealthy }).await
    }
}

impl Endpoint for Unblock {
    async fn answer(&self, _: &Call<'_>) -> Reply<Self> {
        Err(Error::unsupported("only multiregion deployments block, and Drover has none"))
    }
}

async fn steer(call: &Call<'_>, id: DeploymentId, action: DeploymentAction) -> Reply<Fail> {
    let command = Command::SteerDeployment(named(id.get(), MISSING_ID)?, action);
    let applied = call.leader()?.commit(command).await?;
    let eval = applied.evals.first();
    let steered = Steered {
        eval_id: eval.copied().unwrap_or_default(),
        eval_create_index: eval.map_or(0, |_| applied.index),
        deployment_modify_index: applied.index,
        reverted_job_version: applied.reverted_to,
    };
    Ok(Answer::at(applied.index, steered))
}
