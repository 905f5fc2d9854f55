//! The map of nodes: a few figures for each one, and the allocations of one page of them.

use std::cmp::Reverse;
use std::sync::Arc;

use drover_model::{Capability, Node, NodeId};
use drover_rpc::methods::browse::*;
use drover_storage::{State, Topic};

use super::nodes::{is_found, load_of, node_row, node_state};
use super::{Keywords, NaturalOrder, paginate};
use crate::resources::prelude::*;

/// The bar of a node has no room for more.
const MAX_ALLOCS_PER_NODE: usize = 40;

impl Endpoint for GetNodeMap {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        // The rows of several states would not be in the order of the zones.
        require(!self.sieve.state.contains(','), "the map takes one state at most")?;
        let sieve = self.sieve.clone();
        call.scan(Topic::Nodes, move |scan| {
            let (state, search) = (&scan.state, Keywords::new(&sieve)?);
            let found = scan.walk(state.nodes(..)).filter(|node| is_found(node, &search));
            let mut nodes = Vec::from_iter(found);
            let row = |node: &Arc<Node>| Some(holder(scan, node));
            let listing =
                paginate(scan, &sieve, nodes.iter().copied(), |it| node_state(it), order, row)?;
            nodes.retain(|node| sieve.state.is_empty() || sieve.state == node_state(node));
            nodes.sort_unstable_by_key(|node| order(node));
            let zones = nodes
                .chunk_by(|a, b| a.datacenter == b.datacenter && a.node_pool == b.node_pool)
                .map(|nodes| zone(state, nodes));
            Ok(NodeMap { listing, zones: zones.collect() })
        })
        .await
    }
}

fn order(node: &Arc<Node>) -> (&str, &str, NaturalOrder<'_>, NodeId) {
    (&node.datacenter, &node.node_pool, NaturalOrder(&node.name), node.id)
}

fn zone(state: &State, nodes: &[&Arc<Node>]) -> Zone {
    let (datacenter, node_pool) = (nodes[0].datacenter.clone(), nodes[0].node_pool.clone());
    let mut zone = Zone { datacenter, node_pool, ..Zone::default() };
    for node in nodes {
        let load = load_of(state, node);
        zone.names.push(node.name.clone());
        zone.states.push(node_state(node).to_owned());
        zone.cpu.push(percent(&load.cpu_mhz));
        zone.memory.push(percent(&load.memory_mb));
    }
    zone
}

/// Only a node that holds nothing has 0.
fn percent(Share { used, total }: &Share) -> i64 {
    (used.saturating_mul(100) / total.max(&1)).max((*used > 0).into())
}

fn holder(scan: &Scan, node: &Node) -> Holder {
    let shown = scan.state.node_allocs(node.id).filter(|alloc| {
        alloc.holds_resources() && scan.caller().may(Some(&alloc.namespace), Capability::ReadJob)
    });
    let mut shown = Vec::from_iter(shown.map(|alloc| (alloc.allocated_resources.peak(), alloc)));
    shown.sort_unstable_by_key(|&(held, alloc)| (Reverse(held.memory_mb), &alloc.name, alloc.id));
    let allocs = shown.into_iter().take(MAX_ALLOCS_PER_NODE).map(|(held, alloc)| HeldAlloc {
        id: alloc.id,
        job_id: alloc.job_id.clone(),
        namespace: alloc.namespace.clone(),
        client_status: alloc.client_status,
        cpu_mhz: held.cpu_mhz,
        memory_mb: held.memory_mb,
    });
    Holder { node: node_row(&scan.state, node), allocs: allocs.collect() }
}
