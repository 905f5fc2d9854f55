//! Scaling a job, and its scaling policies.

use drover_rpc::methods::scaling::*;

use super::Routes;

pub fn routes(routes: &mut Routes) {
    routes.put("/v1/job/*/scale", async |r| r.whole::<Scale>(r.body_about("JobID").await?).await);
    routes.get("/v1/job/*/scale", async |r| {
        r.found(GetStatus { job_id: r.name() }, "job", |one| one.job_scale_status).await
    });
    routes.get("/v1/scaling/policies", async |r| {
        let (job, kind) = (r.text("job").into(), r.text("type").to_owned());
        r.part(ListPolicies { job, kind }, |list| list.policies).await
    });
    routes.get("/v1/scaling/policy/*", async |r| {
        r.found(GetPolicy { id: r.id()? }, "policy", |one| one.policy).await
    });
}
