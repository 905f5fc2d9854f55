//! Deployments.

use drover_rpc::methods::deployment::*;

use super::{Request, Response, Routes};
use crate::pipeline::Endpoint;

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/deployments", async |r| r.part(List {}, |list| list.deployments).await);
    routes.get("/v1/deployment/*", async |r| {
        r.found(GetDeployment { deployment_id: r.id()? }, "deployment", |one| one.deployment).await
    });
    routes.get("/v1/deployment/allocations/*", async |r| {
        r.part(Allocations { deployment_id: r.id()? }, |list| list.allocations).await
    });
    routes.put("/v1/deployment/promote/*", steer::<Promote>);
    routes.put("/v1/deployment/pause/*", steer::<Pause>);
    routes.put("/v1/deployment/fail/*", steer::<Fail>);
    routes.put("/v1/deployment/allocation-health/*", steer::<SetAllocHealth>);
    routes.put("/v1/deployment/unblock/*", steer::<Unblock>);

    routes.get("/v1/job/*/deployments", async |r| {
        r.part(OfJob { job_id: r.name() }, |list| list.deployments).await
    });
    routes.get("/v1/job/*/deployment", async |r| {
        r.part(LatestOfJob { job_id: r.name() }, |one| one.deployment).await
    });
}

async fn steer<E: Endpoint>(request: Request) -> Response {
    request.whole::<E>(request.body_about("DeploymentID").await?).await
}
