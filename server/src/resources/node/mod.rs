//! `Node.*`

mod admission;
mod read;
mod write;

use std::collections::BTreeMap;

use drover_model::{Access, DrainRecord, DrainStrategy, Namespace, NodeId};
use drover_rpc::methods::node::*;
use drover_storage::State;
use serde::Deserialize;

pub use self::read::page;
use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    node;
    Register: Client, each(node.id);
    UpdateStatus: Client, one(node_id);
    UpdateAlloc: Client, each(alloc.node_id);
    EmitEvents: Client, each(node_events.0);
    GetClientAllocs: Client, one(node_id);
    Deregister: Node(Write), one(node_id);
    BatchDeregister: Node(Write), each(node_ids);
    UpdateDrain: AnyOf(&[Node(Write), Client]), one(node_id);
    UpdateEligibility: Node(Write), one(node_id);
    Evaluate: Node(Write), one(node_id);
    GetNode: AnyOf(&[Node(Read), AnyClient]), one(node_id);
    List: Node(Read), none;
    GetAllocs: Node(Read), one(node_id);
    GetDrain: Node(Read), one(node_id);
}

subject! {
    NodeId, "Node", |_, _| Scope::Request,
    fn owner(&self, _: &State, _: &Namespace) -> Option<NodeId> {
        self.get()
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/nodes", async |r| {
        let fields = StubFields { resources: r.is_set("resources")?, os: r.is_set("os")? };
        r.reply_with(List { fields }, |list| list.nodes).await
    });
    routes.get("/v1/node/*", async |r| {
        r.reply_or_404(GetNode { node_id: r.id()? }, "node", |one| one.node).await
    });
    routes.get("/v1/node/*/allocations", async |r| {
        r.reply_with(GetAllocs { node_id: r.id()? }, |list| list.allocs).await
    });
    routes.get("/v1/node/*/drain", async |r| {
        r.reply_with(GetDrain { node_id: r.id()? }, |all| all).await
    });
    routes.put("/v1/node/*/drain", drain);
    routes.put("/v1/node/*/eligibility", async |r| {
        r.reply(UpdateEligibility { node_id: r.id()?, ..r.body().await? }).await
    });
    routes.put("/v1/node/*/evaluate", async |r| r.reply(Evaluate { node_id: r.id()? }).await);
    routes.put("/v1/node/*/purge", async |r| r.reply(Deregister { node_id: r.id()? }).await);
}

async fn drain(request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct DrainBody {
        drain_spec: Option<DrainStrategy>,
        mark_eligible: bool,
        meta: BTreeMap<String, String>,
        enforce_last_drain: Option<DrainRecord>,
    }

    let node_id = request.id()?;
    let DrainBody { drain_spec: drain_strategy, mark_eligible, meta, enforce_last_drain } =
        request.body().await?;
    let (drain, node_event) = (false, None);
    let update = UpdateDrain {
        node_id,
        drain_strategy,
        drain,
        mark_eligible,
        meta,
        node_event,
        enforce_last_drain,
    };
    request.reply(update).await
}

const SEARCH: Search = Search {
    context: Context::Nodes,
    is_allowed: |scan| scan.caller().may_on_nodes(Access::Read),
    by_prefix: |scan, found| {
        found.add(found.id_range::<NodeId>().flat_map(|ids| scan.state.nodes(ids)), |node| {
            Some(node.id)
        })
    },
    by_name: Some(|scan, found| {
        let nodes = scan.walk(scan.state.nodes(..));
        nodes.for_each(|node| found.offer(Context::Nodes, &node.name, &[&node.id]));
        Ok(())
    }),
};
