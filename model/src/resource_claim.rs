//! What an allocation holds that others cannot have at the same time.
//!
//! Every match on these enums is exhaustive, so a new kind of claim does not compile until the
//! ledger checks it, the state accounts for it, and blocked evaluations wake for it.

use std::fmt;

use crate::{AllocId, AllocatedResources, Allocation, HostVolumeMount, Namespace, NodeId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceClaim<'a> {
    /// Room on a node: CPU, memory, disk, ports, cores and devices.
    Node(NodeId, &'a AllocatedResources),
    /// A dynamic host volume, which is part of its node. `holder` starts after `previous` stops.
    HostVolume { node: NodeId, mount: HostVolumeMount, holder: AllocId, previous: AllocId },
    /// A share of its namespace's quota, if that has one.
    Quota(QuotaClaim<'a>),
}

/// Two are equal if they are one allocation's, since its resources never change.
#[derive(Clone, Copy, Debug)]
pub struct QuotaClaim<'a>(pub &'a Allocation);

impl PartialEq for QuotaClaim<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

/// What a claim takes a share of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimTarget {
    Node(NodeId),
    /// The quota of this namespace.
    Quota(Namespace),
}

impl ResourceClaim<'_> {
    pub fn target(&self) -> ClaimTarget {
        match self {
            Self::Node(node, _) | Self::HostVolume { node, .. } => ClaimTarget::Node(*node),
            Self::Quota(QuotaClaim(alloc)) => ClaimTarget::Quota(alloc.namespace.clone()),
        }
    }
}

impl fmt::Display for ClaimTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => write!(f, "node {node}"),
            Self::Quota(namespace) => write!(f, "namespace {namespace}"),
        }
    }
}

impl Allocation {
    /// What it holds now, which is nothing once it has stopped.
    pub fn claims(&self) -> impl Iterator<Item = ResourceClaim<'_>> {
        let room = ResourceClaim::Node(self.node_id, &self.allocated_resources);
        let share = ResourceClaim::Quota(QuotaClaim(self));
        let volumes = self.host_volume_mounts.iter().map(|mount| ResourceClaim::HostVolume {
            node: self.node_id,
            mount: *mount,
            holder: self.id,
            previous: self.previous_allocation,
        });
        [room, share].into_iter().chain(volumes).take_while(|_| self.holds_resources())
    }
}
