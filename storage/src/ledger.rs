//! Checks claims against a state and the changes that are proposed on top of it.
//!
//! The scheduler, the plan applier and the state machine all ask here, so they cannot disagree.

mod quota;

use std::collections::{BTreeMap, HashMap, HashSet};

use drover_model::{
    AllocId, Allocation, ClaimTarget, ClientStatus, HostVolumeId, HostVolumeMount, HostVolumeState,
    MountAccess, NodeId, Placement, QuotaExcess, ResourceClaim, Shortfall, Stop, Usage,
};

pub use self::quota::QuotaShare;
use crate::State;

/// A claim that cannot be granted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{target} {reason}")]
pub struct Rejection {
    pub target: ClaimTarget,
    pub reason: RejectionReason,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RejectionReason {
    #[error("does not exist")]
    NodeRemoved,
    /// The node is not ready, not eligible, or draining.
    #[error("does not accept work")]
    NodeClosed,
    #[error("has no room: {0}")]
    NoRoom(Shortfall),
    #[error("has no ready host volume {0}")]
    HostVolumeNotReady(HostVolumeId),
    #[error("has another writer on host volume {0}")]
    HostVolumeWritten(HostVolumeId),
    #[error("has no room: {0}")]
    OverQuota(Box<QuotaExcess>),
}

pub struct Ledger<'a> {
    state: &'a State,
    /// The nodes whose usage differs from the state's.
    nodes: HashMap<NodeId, Usage>,
    /// The mounts that were held here. Those in the state count too, even once they are released.
    mounts: BTreeMap<(HostVolumeId, AllocId), MountAccess>,
    quotas: quota::Quotas,
    stopping: quota::Stopping,
    released: HashSet<AllocId>,
    unused: Usage,
}

impl<'a> Ledger<'a> {
    pub fn new(state: &'a State) -> Self {
        Self {
            state,
            nodes: HashMap::new(),
            mounts: BTreeMap::new(),
            quotas: Default::default(),
            stopping: Default::default(),
            released: HashSet::new(),
            unused: Usage::default(),
        }
    }

    pub fn state(&self) -> &'a State {
        self.state
    }

    pub fn usage(&self, node: NodeId) -> &Usage {
        let stored = || self.state.usage(node).map_or(&self.unused, |usage| usage);
        self.nodes.get(&node).unwrap_or_else(stored)
    }

    fn usage_mut(&mut self, node: NodeId) -> &mut Usage {
        let stored = || self.state.usage(node).map(|usage| Usage::clone(usage)).unwrap_or_default();
        self.nodes.entry(node).or_insert_with(stored)
    }

    fn check(&self, claim: ResourceClaim) -> Result<(), Rejection> {
        let result = match claim {
            ResourceClaim::Node(id, resources) => match self.state.node(id) {
                None => Err(RejectionReason::NodeRemoved),
                Some(node) if !node.accepts_work() => Err(RejectionReason::NodeClosed),
                Some(node) => self.usage(id).fit(node, resources).map_err(RejectionReason::NoRoom),
            },
            ResourceClaim::HostVolume { mount, previous, .. } => self.check_mount(mount, previous),
            ResourceClaim::Quota(claim) => self.check_quota(claim.0),
        };
        result.map_err(|reason| Rejection { target: claim.target(), reason })
    }

    fn check_mount(
        &self,
        mount: HostVolumeMount,
        previous: AllocId,
    ) -> Result<(), RejectionReason> {
        let volume = self.state.host_volume(mount.volume);
        if volume.is_none_or(|volume| volume.state != HostVolumeState::Ready) {
            return Err(RejectionReason::HostVolumeNotReady(mount.volume));
        }
        let rival = self.rival_writer(mount, previous);
        rival.map_or(Ok(()), |_| Err(RejectionReason::HostVolumeWritten(mount.volume)))
    }

    /// An allocation that could write to the volume at the same time as one that follows
    /// `previous`, where either must be the only writer. A writer that is told to stop still
    /// counts, unless the client waits for it before it starts the new one.
    pub fn rival_writer(&self, mount: HostVolumeMount, previous: AllocId) -> Option<AllocId> {
        let HostVolumeMount { volume, access, .. } = mount;
        let previous = self.state.alloc(previous).map(|alloc| &**alloc);
        let stopping = previous.filter(|alloc| alloc.is_terminal() || !self.counts(alloc));
        let is_awaited =
            |id| std::iter::successors(stopping, |it| self.awaited_by(it)).any(|it| it.id == id);
        let planned = self.mounts.range((volume, AllocId::MIN)..=(volume, AllocId::MAX));
        let planned = planned.map(|((_, holder), access)| (*holder, *access));
        let mut holders = self.state.host_volume_holders(volume).chain(planned);
        let rival = holders.find(|(id, held)| access.conflicts_with(*held) && !is_awaited(*id));
        rival.map(|(id, _)| id)
    }

    /// The predecessor on its node that has to stop before this allocation starts.
    fn awaited_by(&self, alloc: &Allocation) -> Option<&'a Allocation> {
        let is_waiting = alloc.client_status == ClientStatus::Pending;
        let previous = self.state.alloc(alloc.previous_allocation).filter(|_| is_waiting)?;
        (previous.node_id == alloc.node_id && previous.is_terminal()).then_some(&**previous)
    }

    /// Counts a claim as held, without checking it.
    pub fn hold(&mut self, claim: ResourceClaim) {
        match claim {
            ResourceClaim::Node(id, resources) => self.usage_mut(id).add(resources),
            ResourceClaim::HostVolume { mount, holder, .. } => {
                self.mounts.insert((mount.volume, holder), mount.access);
            }
            ResourceClaim::Quota(claim) => self.count_in_quota(claim.0, 1),
        }
    }

    pub fn release(&mut self, claim: ResourceClaim) {
        match claim {
            ResourceClaim::Node(id, resources) => self.usage_mut(id).remove(resources),
            ResourceClaim::HostVolume { mount, holder, .. } => {
                self.mounts.remove(&(mount.volume, holder));
            }
            ResourceClaim::Quota(claim) => self.count_in_quota(claim.0, -1),
        }
    }

    /// Grants all of a placement's claims, or changes nothing. It may use what the allocations that
    /// it replaces or evicts hold, and those are returned.
    pub fn place(&mut self, placement: &Placement) -> Result<Vec<&'a Allocation>, Rejection> {
        let Placement { alloc, replaces } = placement;
        let mut ended = self.replace(replaces.as_ref());
        ended.extend(alloc.preempted_allocations.iter().filter_map(|id| self.release_alloc(*id)));
        if let Err(rejection) = alloc.claims().try_for_each(|claim| self.check(claim)) {
            self.restore(ended);
            return Err(rejection);
        }
        alloc.claims().for_each(|claim| self.hold(claim));
        Ok(ended)
    }

    /// Releases the claims of the stopped allocations, and returns those that had any.
    pub fn stop(&mut self, stops: &[Stop]) -> Vec<&'a Allocation> {
        stops.iter().filter_map(|stop| self.release_alloc(stop.alloc)).collect()
    }

    /// The same for an allocation that is replaced. If it still waits for a predecessor to stop on
    /// its node, that one is released too, and so on: the replacement waits for each in turn.
    pub fn replace(&mut self, replaced: Option<&Stop>) -> Vec<&'a Allocation> {
        let (mut released, mut next) = (Vec::new(), replaced.map(|stop| stop.alloc));
        while let Some(alloc) = next.and_then(|id| self.release_alloc(id)) {
            next = self.awaited_by(alloc).map(|previous| previous.id);
            released.push(alloc);
        }
        released
    }

    fn release_alloc(&mut self, id: AllocId) -> Option<&'a Allocation> {
        let alloc = self.state.alloc(id).filter(|alloc| self.counts(alloc))?;
        self.released.insert(id);
        self.set_stopping(alloc, true);
        alloc.claims().for_each(|claim| self.release(claim));
        Some(alloc)
    }

    /// Gives released allocations their claims back.
    pub fn restore(&mut self, released: Vec<&Allocation>) {
        for alloc in released {
            self.released.remove(&alloc.id);
            self.set_stopping(alloc, false);
            alloc.claims().for_each(|claim| self.hold(claim));
        }
    }

    /// Whether this stored allocation still holds its claims here.
    pub fn counts(&self, alloc: &Allocation) -> bool {
        alloc.holds_resources() && !self.released.contains(&alloc.id)
    }
}
