//! What the member list says about founding a cluster.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use drover_model::ServerId;

use super::{Answer, Refusal, Waiting};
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
    pub fn turn_to_propose(&self) -> Result<NonZeroU32, Waiting> {
        // A failed member counts here: its cluster may be running beyond a partition.
        for peer in &self.peers {
            if let Some(cluster) = peer.profile.cluster {
                return Err(blocked(&peer.profile, Refusal::InCluster(cluster)));
            }
        }
        let ours = self.local.bootstrap_expect.ok_or(Waiting::ToBeAdded)?;
        if ours == NonZeroU32::MIN {
            return Ok(ours);
        }
        for peer in self.alive() {
            if let Some(theirs) = peer.bootstrap_expect.filter(|&theirs| theirs != ours) {
                return Err(blocked(peer, Refusal::Expects { theirs, ours }));
            }
        }
        let known = self.alive().count() + 1;
        if known < ours.get() as usize {
            return Err(Waiting::TooFew { known, expect: ours });
        }
        let candidates = self.alive().filter(|peer| peer.bootstrap_expect.is_some());
        match candidates.min_by_key(|peer| peer.id).filter(|peer| peer.id < self.local.id) {
            Some(lowest) => Err(Waiting::ForProposer(lowest.full_name())),
            None => Ok(ours),
        }
    }

    /// The founders, if a complete round of answers allows a cluster.
    pub fn founders(
        &self,
        expect: NonZeroU32,
        answers: &BTreeMap<ServerId, Option<Answer>>,
    ) -> Result<Vec<Profile>, Waiting> {
        let mut founders = vec![self.local.clone()];
        let mut missing = None;
        for peer in self.alive() {
            let reason = match answers.get(&peer.id).cloned().flatten() {
                Some(Answer::Promised) => {
                    founders.push(peer.clone());
                    continue;
                }
                Some(Answer::Refused(refusal @ Refusal::InCluster(_))) => {
                    return Err(blocked(peer, refusal));
                }
                Some(Answer::Refused(refusal)) => blocked(peer, refusal),
                _ => Waiting::Silence(peer.full_name()),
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

fn blocked(peer: &Profile, refusal: Refusal) -> Waiting {
    Waiting::Blocked { peer: peer.full_name(), refusal }
}
