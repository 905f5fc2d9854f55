//! What an allocation holds that others cannot have at the same time.
//!
//! Every match on these enums is exhaustive, so a new kind of claim does not compile until the
//! ledger checks it, the state accounts for it, and blocked evaluations wake for it.

use std::fmt;

use crate::{AllocatedResources, Allocation, NodeId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceClaim<'a> {
    /// Room on a node: CPU, memory, disk, ports, cores and devices.
    Node(NodeId, &'a AllocatedResources),
}

/// What a claim takes a share of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimTarget {
    Node(NodeId),
}

impl ResourceClaim<'_> {
    pub fn target(&self) -> ClaimTarget {
        match self {
            Self::Node(node, _) => ClaimTarget::Node(*node),
        }
    }
}

impl fmt::Display for ClaimTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => write!(f, "node {node}"),
        }
    }
}

impl Allocation {
    /// What it holds now, which is nothing once it has stopped.
    pub fn claims(&self) -> impl Iterator<Item = ResourceClaim<'_>> {
        let room = ResourceClaim::Node(self.node_id, &self.allocated_resources);
        self.holds_resources().then_some(room).into_iter()
    }
}
