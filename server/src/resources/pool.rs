//! `NodePool.*`

use drover_model::{ALL_NODE_POOLS, Caller, NodePool, PoolCapability};
use drover_rpc::methods::job::JobStubs;
use drover_rpc::methods::node::NodeStubs;
use drover_rpc::methods::pool::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Command, Topic};

use super::job::read as job_reads;
use super::node::read as node_reads;
use super::require;
use crate::pipeline::scan::Scan;
use crate::pipeline::{Call, Endpoint, Reply, permit};

pub fn may_read(caller: &Caller, pool: &str) -> bool {
    caller.may_in_pool(Some(pool), PoolCapability::Read)
}

impl Endpoint for Upsert {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.node_pools.is_empty(), "must specify at least one node pool")?;
        self.node_pools.iter().try_for_each(NodePool::validate).map_err(Error::invalid)?;
        let command = Command::PutNodePools(self.node_pools.clone());
        Ok(Answer::at(call.leader()?.commit(command).await?.index, Empty {}))
    }
}

impl Endpoint for Delete {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        require(!self.names.is_empty(), "must specify at least one node pool to delete")?;
        let command = Command::DeleteNodePools(self.names.clone());
        Ok(Answer::at(call.leader()?.commit(command).await?.index, Empty {}))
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
            let visible = (scan.state.node_pools())
                .filter(|pool| scan.has_prefix(&pool.name) && may_read(scan.caller(), &pool.name));
            scan.sorted_page(
                visible,
                |pool| pool.name.clone(),
                |pool| Ok(scan.keeps(&[pool])?.then(|| pool.clone())),
            )
        };
        call.list(Topic::NodePools, page, |node_pools| Pools { node_pools }).await
    }
}

impl Endpoint for ListNodes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { name, fields } = self.clone();
        let page = move |scan: &Scan| {
            node_reads::page(scan, &fields, |node| name == ALL_NODE_POOLS || name == node.node_pool)
        };
        call.list(Topic::Nodes, page, |nodes| NodeStubs { nodes }).await
    }

    fn length(reply: &NodeStubs) -> usize {
        reply.nodes.len()
    }
}

impl Endpoint for ListJobs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let Self { name, fields } = self.clone();
        permit(may_read(&call.caller(), &name))?;
        let page = move |scan: &Scan| job_reads::page(scan, &fields, |job| job.node_pool == name);
        call.list(Topic::Jobs, page, |jobs| JobStubs { jobs }).await
    }

    fn length(reply: &JobStubs) -> usize {
        reply.jobs.len()
    }
}
