//! Chooses the node for a new dynamic host volume.

use drover_model::{ALL_NODE_POOLS, HostVolume, Node};
use drover_storage::State;

use crate::filter::Condition;

/// How many nodes were passed over for each reason. A node counts under the first that applies.
#[derive(Debug, Default, PartialEq)]
pub struct NoNode {
    closed: usize,
    lack_plugin: usize,
    fail_constraints: usize,
    have_name: usize,
}

impl std::fmt::Display for NoNode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { closed, lack_plugin, fail_constraints, have_name } = self;
        write!(
            f,
            "no node meets constraints: of the nodes in its pool, {closed} take no work, \
             {lack_plugin} lack the plugin, {fail_constraints} fail a constraint, \
             and {have_name} have a volume of that name"
        )
    }
}

/// The first node that suits.
pub fn node_for_host_volume<'a>(state: &'a State, volume: &HostVolume) -> Result<&'a Node, NoNode> {
    let plugin = format!("plugins.host_volume.{}.version", volume.plugin_id);
    let constraints = volume.constraints.iter();
    let conditions = Vec::from_iter(
        constraints.map(|it| Condition::new(&it.l_target, &it.operand, &it.r_target)),
    );
    let is_in_pool =
        |node: &&Node| ["", ALL_NODE_POOLS, &node.node_pool].contains(&&*volume.node_pool);

    let (mut passed_over, mut last_resort) = (NoNode::default(), None);
    for node in state.nodes(..).map(|node| &**node).filter(is_in_pool) {
        if !node.accepts_work() {
            passed_over.closed += 1;
        } else if node.attributes.get(&plugin).is_none() {
            passed_over.lack_plugin += 1;
        } else if !conditions.iter().all(|condition| condition.holds(node)) {
            passed_over.fail_constraints += 1;
        } else if state.has_host_volume_named(node, &volume.name) {
            passed_over.have_name += 1;
        } else if node.host_volumes.contains_key(&volume.name) {
            // A node goes on reporting a deleted volume for some seconds.
            last_resort.get_or_insert(node);
        } else {
            return Ok(node);
        }
    }
    last_resort.ok_or(passed_over)
}
