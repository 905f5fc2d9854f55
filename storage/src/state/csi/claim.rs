//! Claims on CSI volumes, and which of them are due for release.

use std::sync::Arc;

use drover_model::{
    AllocId, Allocation, ClaimTarget, CsiClaim, CsiClaimKey, CsiClaimState, CsiUse, CsiVolume,
    CsiVolumeKey, NodeId,
};
use imbl::OrdSet;

use crate::state::{RowChange, Topics};
use crate::{CsiRefusal, State, Topic};

#[derive(Clone, Default)]
pub(in crate::state) struct Indexes {
    by_node: OrdSet<(NodeId, AllocId, CsiVolumeKey)>,
    due: OrdSet<CsiClaimKey>,
}

impl State {
    pub fn csi_claim(&self, key: &CsiClaimKey) -> Option<&Arc<CsiClaim>> {
        self.csi_claims.get(key)
    }

    pub fn csi_claims(
        &self,
        volume: &CsiVolumeKey,
    ) -> impl Iterator<Item = &Arc<CsiClaim>> + use<'_> {
        let all = (volume.clone(), AllocId::MIN)..=(volume.clone(), AllocId::MAX);
        self.csi_claims.range(all).map(|(_, claim)| claim)
    }

    pub fn node_csi_claims(&self, node: NodeId) -> impl Iterator<Item = &Arc<CsiClaim>> {
        self.csi_claims_from(node, AllocId::MIN)
    }

    /// A node's claims, in the order of their allocations.
    fn csi_claims_from(
        &self,
        node: NodeId,
        first: AllocId,
    ) -> impl Iterator<Item = &Arc<CsiClaim>> {
        (self.csi_claims.indexes.by_node.range((node, first, CsiVolumeKey::default())..))
            .take_while(move |(id, ..)| *id == node)
            .filter_map(|(_, alloc, volume)| self.csi_claim(&(volume.clone(), *alloc)))
    }

    /// The volumes that an allocation asks for, whether or not it has claimed them.
    pub fn csi_requests_of<'a>(
        &'a self,
        alloc: &'a Allocation,
    ) -> impl Iterator<Item = (CsiVolumeKey, CsiUse)> {
        let group = self.job_of(alloc).and_then(|job| job.group(&alloc.task_group));
        group.into_iter().flat_map(|group| group.csi_requests()).map(|request| {
            (
                CsiVolumeKey::new(&alloc.namespace, request.csi_volume(alloc.slot())),
                request.csi_use(),
            )
        })
    }

    /// Whether no task uses the claim any more. An allocation that is only told to stop, or whose
    /// node is waited for, may still be writing.
    pub fn is_due_for_release(&self, claim: &CsiClaim) -> bool {
        claim.state == CsiClaimState::Unmounted
            || self.alloc(claim.alloc_id).is_none_or(|alloc| !alloc.holds_resources())
    }

    pub fn due_csi_claims(&self) -> impl Iterator<Item = &Arc<CsiClaim>> {
        self.csi_claims.indexes.due.iter().filter_map(|key| self.csi_claim(key))
    }

    /// The claims that keep an allocation on `node` from using the volume in this way, under its own
    /// ID or another with the same storage.
    pub fn excluding_csi_claims<'a>(
        &'a self,
        volume: &'a CsiVolume,
        usage: CsiUse,
        node: NodeId,
    ) -> impl Iterator<Item = &'a Arc<CsiClaim>> {
        // Some plugins tell volumes of one external ID apart by their context.
        let same = self.csi_aliases(volume).filter(|it| it.context == volume.context);
        // A volume that can be shared may have a claim for each node of the cluster.
        let contested = same.filter(move |it| !(it.is_open_to(usage) && volume.is_open_to(usage)));
        contested.flat_map(move |other| {
            self.csi_claims(&other.key()).filter(move |held| {
                volume.excludes(held, usage, node) || other.excludes(held, usage, node)
            })
        })
    }

    /// The claims that need the volume's storage attached to the node that has this name there.
    pub fn csi_claims_attached_to<'a>(
        &'a self,
        volume: &'a CsiVolume,
        node: &'a str,
    ) -> impl Iterator<Item = &'a Arc<CsiClaim>> {
        let claims = self.csi_aliases(volume).flat_map(|alias| self.csi_claims(&alias.key()));
        claims.filter(move |claim| claim.attached_to.as_deref() == Some(node))
    }

    /// The claim that an allocation has on a volume, or else the one that it may take now. Its job
    /// says how the volume is used, and not its node.
    pub fn check_csi_claim(&self, key: &CsiClaimKey) -> Result<CsiClaim, CsiRefusal> {
        let (CsiVolumeKey { id, .. }, alloc_id) = key;
        let ended = CsiRefusal::AllocEnded(*alloc_id);
        let Some(alloc) = self.alloc(*alloc_id).filter(|it| it.holds_resources()) else {
            return Err(ended);
        };
        // Of two requests for it, a writer's counts.
        let requests = self.csi_requests_of(alloc).filter(|(volume, _)| *volume == key.0);
        let usage = requests.map(|(_, usage)| usage).min_by_key(|usage| usage.read_only);
        let usage = usage.ok_or_else(|| CsiRefusal::NotRequested(id.clone()))?;
        let volume = self.csi_volume(&key.0).ok_or_else(|| CsiRefusal::NoVolume(id.clone()))?;
        match self.csi_claim(key) {
            Some(own) if own.state == CsiClaimState::Taken => return Ok(CsiClaim::clone(own)),
            // A client that waits for a volume would go on waiting after it is told to stop.
            _ if alloc.is_terminal() => return Err(ended),
            Some(own) => return Err(CsiRefusal::held_by(own)),
            None => {}
        }
        if !usage.read_only && !volume.is_writable() {
            return Err(CsiRefusal::ReadOnly(id.clone()));
        }
        if let Some(held) = self.excluding_csi_claims(volume, usage, alloc.node_id).next() {
            return Err(CsiRefusal::held_by(held));
        }
        Ok(CsiClaim {
            volume: key.0.clone(),
            alloc_id: alloc.id,
            job_id: alloc.job_id.clone(),
            node_id: alloc.node_id,
            usage,
            ..CsiClaim::default()
        })
    }

    pub(in crate::state) fn csi_claim_changed(
        &mut self,
        change: RowChange<Arc<CsiClaim>>,
        topics: &mut Topics,
    ) {
        let by_node = &mut self.csi_claims.indexes.by_node;
        change.update_set(by_node, |it| Some((it.node_id, it.alloc_id, it.volume.clone())));
        self.index_due(change.row.key());
        if change.new.is_none() && self.node(change.row.node_id).is_some() {
            self.note_freed(ClaimTarget::Node(change.row.node_id), topics);
        }
    }

    /// A volume is shown with the allocations that hold it, and their claims may have fallen due.
    pub(in crate::state) fn note_csi_holder(&mut self, alloc: &Allocation, topics: &mut Topics) {
        let claims = self.csi_claims_from(alloc.node_id, alloc.id);
        let own = claims.take_while(|claim| claim.alloc_id == alloc.id).map(|claim| claim.key());
        for key in Vec::from_iter(own) {
            self.index_due(key);
            self.touch(Topic::CsiClaims, topics);
            self.touch(Topic::CsiVolumes, topics);
        }
    }

    fn index_due(&mut self, key: CsiClaimKey) {
        if self.csi_claim(&key).is_some_and(|claim| self.is_due_for_release(claim)) {
            self.csi_claims.indexes.due.insert(key);
        } else {
            self.csi_claims.indexes.due.remove(&key);
        }
    }
}
