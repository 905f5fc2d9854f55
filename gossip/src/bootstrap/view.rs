//! What the member list says about founding a cluster.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use drover_model::ServerId;

use super::{BootstrapReply, ProposalRefusal, WaitReason};
use crate::{Member, Profile, Status};

/// This server, and the other members of its region that have not left.
pub(super) struct View<'a> {
    pub local: &'a Profile,
    peers: Vec<&'a Member>,
}

impl<'a> View<'a> {
    pub fn new(local: &'a Profile, members: impl Iterator<Item = &'a Member>) -> Self {
        let counts = |m: &&Member| m.profile.region == local.region && m.status != Status::Left;
        Self { local, peers: members.filter(counts).collect() }
    }

    pub fn alive(&self) -> impl Iterator<Item = &'a Profile> {
        self.peers.iter().filter(|peer| peer.status == Status::Alive).map(|peer| &peer.profile)
    }

    pub fn peer(&self, id: ServerId) -> Option<&'a Profile> {
        self.peers.iter().map(|peer| &peer.profile).find(|peer| peer.id == id)
    }

    /// The number of founders to look for, if it is for this server to propose.
    pub fn turn_to_propose(&self) -> Result<NonZeroU32, WaitReason> {
        // A failed member counts here: its cluster may be running beyond a partition.
        for peer in &self.peers {
            if let Some(cluster) = peer.profile.cluster {
                return Err(blocked(&peer.profile, ProposalRefusal::InCluster(cluster)));
            }
        }
        let ours = self.local.bootstrap_expect.ok_or(WaitReason::ToBeAdded)?;
        if ours == NonZeroU32::MIN {
            return Ok(ours);
        }
        for peer in self.alive() {
            if let Some(theirs) = peer.bootstrap_expect.filter(|&theirs| theirs != ours) {
                return Err(blocked(peer, ProposalRefusal::Expects { theirs, ours }));
            }
        }
        let known = self.alive().count() + 1;
        if known < ours.get() as usize {
            return Err(WaitReason::TooFew { known, expect: ours });
        }
        let candidates = self.alive().filter(|peer| peer.bootstrap_expect.is_some());
        match candidates.min_by_key(|peer| peer.id).filter(|peer| peer.id < self.local.id) {
            Some(lowest) => Err(WaitReason::ForProposer(lowest.full_name())),
            None => Ok(ours),
        }
    }

    /// The founders, if a complete round of answers allows a cluster.
    pub fn founders(
        &self,
        expect: NonZeroU32,
        answers: &BTreeMap<ServerId, Option<BootstrapReply>>,
    ) -> Result<Vec<Profile>, WaitReason> {
        let mut founders = vec![self.local.clone()];
        let mut missing = None;
        for peer in self.alive() {
            let reason = match answers.get(&peer.id).cloned().flatten() {
                Some(BootstrapReply::Promised) => {
                    founders.push(peer.clone());
                    continue;
                }
                Some(BootstrapReply::Refused(refusal @ ProposalRefusal::InCluster(_))) => {
                    return Err(blocked(peer, refusal));
                }
                Some(BootstrapReply::Refused(refusal)) => blocked(peer, refusal),
                _ => WaitReason::Silence(peer.full_name()),
            };
            if peer.bootstrap_expect.is_some() {
                return Err(reason);
            }
            missing = Some(reason);
        }
        founders.sort_by_key(|founder| founder.id);
        missing.filter(|_| founders.len() < expect.get() as usize).map_or(Ok(founders), Err)
    }
}

fn blocked(peer: &Profile, refusal: ProposalRefusal) -> WaitReason {
    WaitReason::Blocked { peer: peer.full_name(), refusal }
}
