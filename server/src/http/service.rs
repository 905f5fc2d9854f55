//! The service registry.

use drover_rpc::Error;
use drover_rpc::methods::service::*;

use super::Routes;

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/services", async |r| r.part(List {}, |list| list.services).await);
    routes.get("/v1/service/*", async |r| {
        let lookup = GetService { service_name: r.name(), choose: r.text("choose").to_owned() };
        r.part(lookup, |list| list.services).await
    });
    routes.delete("/v1/service/*", async |r| {
        let named = r.subject.split_once('/');
        let (_, id) = named.ok_or_else(|| Error::invalid("missing service id"))?;
        r.done(Delete { id: id.into() }).await
    });
    routes.get("/v1/job/*/services", async |r| {
        r.part(OfJob { job_id: r.name() }, |list| list.services).await
    });
    routes.get("/v1/allocation/*/services", async |r| {
        r.part(OfAlloc { alloc_id: r.id()? }, |list| list.services).await
    });
}
