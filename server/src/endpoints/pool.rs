//! `NodePool.*`

use drover_model::{ALL_NODE_POOLS, NodePool, PoolCapability};
use drover_rpc::methods::job::JobStubs;
use drover_rpc::methods::node::{NodeStub, NodeStubs};
use drover_rpc::methods::pool::*;
use drover_rpc::{Answer, Empty, Error};
use drover_storage::{Command, State, Topic};

use super::list::Page;
use super::require;
use crate::pipeline::{Call, Endpoint, Reply, permit};

impl Call<'_> {
    fn may_read_pool(&self, name: &str) -> bool {
        self.caller().may_in_pool(Some(name), PoolCapability::Read)
    }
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
        let page = |state: &State| {
            let pools = state.node_pools().filter(|pool| {
                pool.name.starts_with(&call.options.prefix) && call.may_read_pool(&pool.name)
            });
            Page::of(pools.cloned(), |pool| pool.name.clone(), &call.options)
        };
        call.list(Topic::NodePools, page, |node_pools| Pools { node_pools }).await
    }
}

impl Endpoint for ListNodes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |state: &State| {
            let nodes = state
                .nodes(..)
                .filter(|node| [ALL_NODE_POOLS, &node.node_pool].contains(&&*self.name));
            Page::of(nodes, |node| node.id.to_string(), &call.options)
                .show(|node| Some(NodeStub::new(node, &self.fields)))
        };
        call.list(Topic::Nodes, page, |nodes| NodeStubs { nodes }).await
    }
}

impl Endpoint for ListJobs {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        permit(call.may_read_pool(&self.name))?;
        let page =
            |state: &State| call.job_page(state, &self.fields, |job| job.node_pool == self.name);
        call.list(Topic::Jobs, page, |jobs| JobStubs { jobs }).await
    }
}
