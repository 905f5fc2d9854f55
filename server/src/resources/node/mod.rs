//! Nodes.

pub mod read;
mod write;

use std::collections::BTreeMap;

use drover_model::DrainStrategy;
use drover_rpc::methods::node::*;
use serde::Deserialize;

use crate::http::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/nodes", async |r| {
        let fields = StubFields { resources: r.is_set("resources")?, os: r.is_set("os")? };
        r.part(List { fields }, |list| list.nodes).await
    });
    routes.get("/v1/node/*", async |r| {
        r.found(GetNode { node_id: r.id()? }, "node", |one| one.node).await
    });
    routes.get("/v1/node/*/allocations", async |r| {
        r.part(GetAllocs { node_id: r.id()? }, |list| list.allocs).await
    });
    routes
        .get("/v1/node/*/drain", async |r| r.part(GetDrain { node_id: r.id()? }, |all| all).await);
    routes.put("/v1/node/*/drain", drain);
    routes.put("/v1/node/*/eligibility", async |r| {
        r.whole(UpdateEligibility { node_id: r.id()?, ..r.body().await? }).await
    });
    routes.put("/v1/node/*/evaluate", async |r| r.whole(Evaluate { node_id: r.id()? }).await);
    routes.put("/v1/node/*/purge", async |r| r.whole(Deregister { node_id: r.id()? }).await);
}

async fn drain(request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Order {
        drain_spec: Option<DrainStrategy>,
        mark_eligible: bool,
        meta: BTreeMap<String, String>,
    }

    let node_id = request.id()?;
    let Order { drain_spec: drain_strategy, mark_eligible, meta } = request.body().await?;
    request
        .whole(UpdateDrain { node_id, drain_strategy, mark_eligible, meta, ..Default::default() })
        .await
}
