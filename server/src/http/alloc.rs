//! Allocations.

use drover_rpc::methods::alloc::*;

use super::Routes;

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/allocations", async |r| {
        let fields = StubFields {
            resources: r.is_set("resources")?,
            task_states: r.flag("task_states")?.unwrap_or(true),
        };
        r.part(List { fields: Some(fields) }, |list| list.allocations).await
    });
    routes.get("/v1/allocation/*", async |r| {
        r.found(GetAlloc { alloc_id: r.id()? }, "alloc", |one| one.alloc).await
    });
    routes.put("/v1/allocation/*/stop", async |r| {
        let no_shutdown_delay = r.is_set("no_shutdown_delay")?;
        r.whole(Stop { alloc_id: r.id()?, no_shutdown_delay }).await
    });
}
