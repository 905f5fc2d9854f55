//! `Deployment.*`, and a job's deployments.

use drover_model::{Deployment, DeploymentId};
use drover_rpc::methods::deployment::*;
use drover_storage::{Command, DeploymentAction, State, Topic};

use super::alloc::stubs;
use super::job::read_job;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    deployment;
    GetDeployment: Namespace(ReadJob), one(deployment_id);
    List: Namespace(ReadJob), none;
    Allocations: Namespace(ReadJob), one(deployment_id);
    OfJob: Namespace(ReadJob), one(job_id);
    LatestOfJob: Namespace(ReadJob), one(job_id);
    Promote: Namespace(PromoteDeployment), one(deployment_id);
    Pause: Namespace(PauseDeployment), one(deployment_id);
    Fail: Namespace(FailDeployment), one(deployment_id);
    SetAllocHealth: Namespace(SetAllocHealth), one(deployment_id);
    Unblock: Namespace(UnblockDeployment), one(deployment_id);
}

subject! {
    DeploymentId, "Deployment", |id, state| Scope::Own(state.deployment(*id).map(|it| &it.namespace))
}

const MISSING_ID: &str = "DeploymentID: missing deployment ID";

impl Endpoint for GetDeployment {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.deployment_id.get(), MISSING_ID)?;
        let query = |state: &State| Ok(OneDeployment { deployment: state.deployment(id).cloned() });
        call.read(Topic::Deployment(id), query).await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            scan.page_by_age(
                |ages| scan.state.deployments_by_age(ages),
                |ids| scan.state.deployments(ids),
                |row: &Deployment| (row.create_index, row.id),
                |row| scan.listed(&row.namespace, row),
            )
        };
        call.list(Topic::Deployments, page, |deployments| Deployments { deployments }).await
    }

    fn row_count(reply: &Deployments) -> usize {
        reply.deployments.len()
    }
}

impl Endpoint for Allocations {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.deployment_id.get(), MISSING_ID)?;
        call.read(Topic::Allocs, |state| {
            let deployment = state.deployment(id).into_iter();
            Ok(stubs(state, deployment.flat_map(|found| state.deployment_allocs(found))))
        })
        .await
    }
}

impl Endpoint for OfJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_job(call, &self.job_id, |state, key| Deployments {
            deployments: state.job_deployments(key).cloned().collect(),
        })
        .await
    }
}

impl Endpoint for LatestOfJob {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        read_job(call, &self.job_id, |state, key| OneDeployment {
            deployment: state.job_deployments(key).next().cloned(),
        })
        .await
    }
}

impl Endpoint for Promote {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(self.all || !self.groups.is_empty(), "must specify All or at least one group")?;
        let groups = (!self.all).then(|| self.groups.clone());
        update(call, self.deployment_id, DeploymentAction::Promote(groups)).await
    }
}

impl Endpoint for Pause {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let action = if self.pause { DeploymentAction::Pause } else { DeploymentAction::Resume };
        update(call, self.deployment_id, action).await
    }
}

impl Endpoint for Fail {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        update(call, self.deployment_id, DeploymentAction::Fail).await
    }
}

impl Endpoint for SetAllocHealth {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { deployment_id, healthy, unhealthy } = self.clone();
        require(
            !healthy.is_empty() || !unhealthy.is_empty(),
            "must specify at least one healthy/unhealthy allocation ID",
        )?;
        update(call, deployment_id, DeploymentAction::SetHealth { healthy, unhealthy }).await
    }
}

impl Endpoint for Unblock {
    async fn answer(&self, _: &Call<'_>) -> Reply<Self> {
        Err(Error::unsupported("only multiregion deployments block, and Drover has none"))
    }
}

async fn update(call: &Call<'_>, id: DeploymentId, action: DeploymentAction) -> Reply<Fail> {
    let command = Command::SteerDeployment(required(id.get(), MISSING_ID)?, action);
    let applied = call.commit(command).await?;
    let eval = applied.evals.first();
    let update = DeploymentUpdate {
        eval_id: eval.copied().unwrap_or_default(),
        eval_create_index: eval.map_or(0, |_| applied.index),
        deployment_modify_index: applied.index,
        reverted_job_version: applied.reverted_to,
    };
    Ok(Answer::at(applied.index, update))
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/deployments", async |r| r.reply_with(List {}, |list| list.deployments).await);
    routes.get("/v1/deployment/*", async |r| {
        r.reply_or_404(GetDeployment { deployment_id: r.id()? }, "deployment", |one| one.deployment)
            .await
    });
    routes.get("/v1/deployment/allocations/*", async |r| {
        r.reply_with(Allocations { deployment_id: r.id()? }, |list| list.allocations).await
    });
    routes.put("/v1/deployment/promote/*", update_route::<Promote>);
    routes.put("/v1/deployment/pause/*", update_route::<Pause>);
    routes.put("/v1/deployment/fail/*", update_route::<Fail>);
    routes.put("/v1/deployment/allocation-health/*", update_route::<SetAllocHealth>);
    routes.put("/v1/deployment/unblock/*", update_route::<Unblock>);

    routes.get("/v1/job/*/deployments", async |r| {
        r.reply_with(OfJob { job_id: r.name() }, |list| list.deployments).await
    });
    routes.get("/v1/job/*/deployment", async |r| {
        r.reply_with(LatestOfJob { job_id: r.name() }, |one| one.deployment).await
    });
}

async fn update_route<E: Endpoint>(request: Request) -> Response {
    request.reply::<E>(request.body_with_id("DeploymentID").await?).await
}

const SEARCH: Search = Search {
    context: Context::Deployment,
    is_allowed: |scan| may_search(scan, READ_JOB),
    by_prefix: |scan, found| {
        let rows = found.id_range::<DeploymentId>().flat_map(|ids| scan.state.deployments(ids));
        found.add(rows, |it| is_visible(scan, &it.namespace, READ_JOB).then_some(it.id))
    },
    by_name: None,
};
