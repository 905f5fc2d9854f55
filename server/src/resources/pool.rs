//! `NodePool.*`

use std::sync::Arc;

use drover_model::{ALL_NODE_POOLS, Caller, NodePool, PoolCapability};
use drover_rpc::methods::job::JobStubs;
use drover_rpc::methods::node::NodeStubs;
use drover_rpc::methods::pool::*;
use drover_rpc::methods::{job, node};
use drover_storage::{Command, Topic};

use super::prelude::*;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: Some(SEARCH) };

endpoints! {
    pool;
    Upsert: NodePool(PoolCapability::Write), each(node_pools.name);
    Delete: NodePool(PoolCapability::Delete), each(names);
    Get: NodePool(PoolCapability::Read), one(name);
    List: Recognized, none;
    ListNodes: AllOf(&[NodePool(PoolCapability::Read), Node(Read)]), one(name);
    ListJobs: Namespace(ListJobs), none;
}

fn may_read(caller: &Caller, pool: &str) -> bool {
    caller.may_in_pool(Some(pool), PoolCapability::Read)
}

impl Endpoint for Upsert {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.node_pools.is_empty(), "must specify at least one node pool")?;
        self.node_pools.iter().try_for_each(NodePool::validate).map_err(Error::invalid)?;
        let own = |pool: &NodePool| NodePool { replicated: false, ..pool.clone() };
        call.write(Command::PutNodePools(self.node_pools.iter().map(own).collect())).await
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        // A pool that a node has made in this region is known nowhere else.
        let state = call.state_before_commit();
        let is_own = |name: &String| state.node_pool(name).is_some_and(|pool| !pool.replicated);
        if call.is_replica() && !self.names.iter().all(is_own) {
            return call.in_authoritative_region(self).await;
        }
        require(!self.names.is_empty(), "must specify at least one node pool to delete")?;
        call.write(Command::DeleteNodePools(self.names.clone())).await
    }
}

impl Endpoint for Get {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        call.read(Topic::NodePools, |state| {
            Ok(OnePool { node_pool: state.node_pool(&self.name).cloned() })
        })
        .await
    }
}

impl Endpoint for List {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            scan.sorted_page(
                visible(scan).filter(|pool| scan.has_prefix(&pool.name)),
                |pool| pool.name.clone(),
                |pool| Ok(scan.passes_filter(&[pool])?.then(|| pool.clone())),
            )
        };
        call.list(Topic::NodePools, page, |node_pools| Pools { node_pools }).await
    }
}

impl Endpoint for ListNodes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { name, fields } = self.clone();
        let page = move |scan: &Scan| {
            super::node::page(scan, &fields, |node| {
                name == ALL_NODE_POOLS || name == node.node_pool
            })
        };
        call.list(Topic::Nodes, page, |nodes| NodeStubs { nodes }).await
    }

    fn row_count(reply: &NodeStubs) -> usize {
        reply.nodes.len()
    }
}

impl Endpoint for ListJobs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { name, fields } = self.clone();
        permit(may_read(&call.caller(), &name))?;
        let page = move |scan: &Scan| super::job::page(scan, &fields, |job| job.node_pool == name);
        call.list(Topic::Jobs, page, |jobs| JobStubs { jobs }).await
    }

    fn row_count(reply: &JobStubs) -> usize {
        reply.jobs.len()
    }
}

fn routes(routes: &mut Routes) {
    routes.get("/v1/node/pools", async |r| r.reply_with(List {}, |list| list.node_pools).await);
    routes.put("/v1/node/pools", upsert);
    routes.get("/v1/node/pool/*", async |r| {
        r.reply_or_404(Get { name: r.name() }, "node pool", |one| one.node_pool).await
    });
    routes.put("/v1/node/pool/*", upsert);
    routes
        .delete("/v1/node/pool/*", async |r| r.reply_empty(Delete { names: vec![r.name()] }).await);
    routes.get("/v1/node/pool/*/nodes", async |r| {
        let fields = node::StubFields { resources: r.is_set("resources")?, os: r.is_set("os")? };
        r.reply_with(ListNodes { name: r.name(), fields }, |list| list.nodes).await
    });
    routes.get("/v1/node/pool/*/jobs", async |r| {
        let fields = job::StubFields { meta: r.is_set("meta")? };
        r.reply_with(ListJobs { name: r.name(), fields }, |list| list.jobs).await
    });
}

async fn upsert(request: Request) -> Response {
    let pool: NodePool = request.body().await?;
    request.require_same_name(&pool.name, "Node pool name does not match request path")?;
    request.reply_empty(Upsert { node_pools: vec![pool] }).await
}

const SEARCH: Search = Search {
    context: Context::NodePools,
    is_allowed: |scan| scan.caller().may_in_pool(None, PoolCapability::Read),
    by_prefix: |scan, found| found.add(visible(scan), |pool| Some(&pool.name)),
    by_name: Some(|scan, found| {
        visible(scan).for_each(|pool| found.offer(Context::NodePools, &pool.name, &[&pool.name]));
        Ok(())
    }),
};

fn visible(scan: &Scan) -> impl Iterator<Item = &Arc<NodePool>> {
    scan.walk(scan.state.node_pools()).filter(|pool| may_read(scan.caller(), &pool.name))
}
