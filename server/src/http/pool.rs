//! Node pools.

use drover_model::NodePool;
use drover_rpc::Error;
use drover_rpc::methods::pool::*;
use drover_rpc::methods::{job, node};

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/node/pools", async |r| r.part(List {}, |list| list.node_pools).await);
    routes.put("/v1/node/pools", upsert);
    routes.get("/v1/node/pool/*", async |r| {
        r.found(Get { name: r.name() }, "node pool", |one| one.node_pool).await
    });
    routes.put("/v1/node/pool/*", upsert);
    routes.delete("/v1/node/pool/*", async |r| r.done(Delete { names: vec![r.name()] }).await);
    routes.get("/v1/node/pool/*/nodes", async |r| {
        let fields = node::StubFields { resources: r.is_set("resources")?, os: r.is_set("os")? };
        r.part(ListNodes { name: r.name(), fields }, |list| list.nodes).await
    });
    routes.get("/v1/node/pool/*/jobs", async |r| {
        let fields = job::StubFields { meta: r.is_set("meta")? };
        r.part(ListJobs { name: r.name(), fields }, |list| list.jobs).await
    });
}

async fn upsert(request: Request) -> Response {
    let pool: NodePool = request.body().await?;
    if !request.subject.is_empty() && pool.name != request.subject {
        return Err(Error::invalid("Node pool name does not match request path"));
    }
    request.done(Upsert { node_pools: vec![pool] }).await
}
