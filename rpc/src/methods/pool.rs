//! `NodePool.*`

use std::sync::Arc;

use drover_model::NodePool;

use super::job::{self, JobStubs};
use super::node::{self, NodeStubs};
use super::{messages, methods};
use crate::Empty;

methods! {
    Write "NodePool.UpsertNodePools": Upsert => Empty;
    Write "NodePool.DeleteNodePools": Delete => Empty;
    Read "NodePool.GetNodePool": Get => OnePool;
    Read "NodePool.List": List => Pools;
    Read "NodePool.ListNodes": ListNodes => NodeStubs;
    Read "NodePool.ListJobs": ListJobs => JobStubs;
}

messages! {
    Upsert { node_pools: Vec<NodePool> }

    Delete { names: Vec<String> }

    Get { name: String }

    OnePool { node_pool: Option<Arc<NodePool>> }

    List {}

    Pools { node_pools: Vec<Arc<NodePool>> }

    ListNodes { name: String, fields: node::StubFields }

    ListJobs { name: String, fields: job::StubFields }
}
