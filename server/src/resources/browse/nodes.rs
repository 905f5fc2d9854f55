//! The list of nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{Capability, Eligibility, Node, NodeStatus};
use drover_rpc::methods::browse::*;
use drover_storage::{State, Topic};

use super::{Keywords, NaturalOrder, Rows, paginate};
use crate::resources::prelude::*;

impl Endpoint for Nodes {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let only = self.node_id.get();
        let asked = self.clone();
        call.scan(only.map_or(Topic::Nodes, Topic::Node), move |scan| {
            let state = &scan.state;
            let search = Keywords::new(&asked.sieve)?;
            let nodes: Rows<Node> = match only {
                Some(id) => Box::new(state.node(id).into_iter()),
                None => Box::new(state.nodes(..)),
            };
            let (mut load, mut pools) = (Load::default(), BTreeMap::<&str, Load>::new());
            let found = scan.walk(nodes).filter(|node| is_found(node, &search));
            let found = found.inspect(|&node| {
                if !node.status.is_silent() {
                    let own = load_of(state, node);
                    add(&mut load, &own);
                    add(pools.entry(&node.node_pool).or_default(), &own);
                }
            });
            let row = |node: &Arc<Node>| Some(node_row(state, node));
            let listing = paginate(
                scan,
                &asked.sieve,
                found,
                |node| node_state(node),
                |node| (NaturalOrder(&node.name), node.id),
                row,
            )?;
            let live = only
                .into_iter()
                .flat_map(|id| state.node_allocs(id))
                .filter(|it| it.holds_resources());
            let hidden =
                live.filter(|it| !scan.caller().may(Some(&it.namespace), Capability::ReadJob));
            let pools = pools.into_iter().map(|(name, load)| (name.to_owned(), load)).collect();
            Ok(NodeListing { listing, load, pools, hidden_allocs: hidden.count() })
        })
        .await
    }
}

pub fn is_found(node: &Node, search: &Keywords) -> bool {
    let Node { name, datacenter, node_pool, node_class, http_addr, .. } = node;
    // A worker that has no port for migrations has no HTTP address.
    let ip = || node.attributes.get("unique.network.ip-address").map_or("", |it| it);
    search.is_empty()
        || search.matches(node.id, &[name, datacenter, node_pool, node_class, http_addr, ip()])
}

pub fn node_state(node: &Node) -> &'static str {
    match node.status {
        NodeStatus::Ready if node.drain_strategy.is_some() => "draining",
        NodeStatus::Ready if node.scheduling_eligibility == Eligibility::Ineligible => "ineligible",
        status => status.as_str(),
    }
}

pub fn node_row(state: &State, node: &Node) -> NodeRow {
    NodeRow {
        id: node.id,
        name: node.name.clone(),
        state: node_state(node).to_owned(),
        datacenter: node.datacenter.clone(),
        node_pool: node.node_pool.clone(),
        node_class: node.node_class.clone(),
        load: load_of(state, node),
    }
}

pub fn load_of(state: &State, node: &Node) -> Load {
    let (used, allocs) = state.usage(node.id).map(|it| (it.amounts, it.allocs)).unwrap_or_default();
    let total = node.capacity();
    Load {
        allocs: allocs.into(),
        cpu_mhz: Share { used: used.cpu_mhz, total: total.cpu_mhz },
        memory_mb: Share { used: used.memory_mb, total: total.memory_mb },
    }
}

fn add(sum: &mut Load, more: &Load) {
    for (sum, more) in [(&mut sum.cpu_mhz, &more.cpu_mhz), (&mut sum.memory_mb, &more.memory_mb)] {
        sum.used = sum.used.saturating_add(more.used);
        sum.total = sum.total.saturating_add(more.total);
    }
    sum.allocs += more.allocs;
}
