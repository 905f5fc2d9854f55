//! The servers that gossip knows, for anyone to read.

use std::collections::BTreeSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use drover_gossip::{Member, Profile, Status};
use drover_model::{Region, ServerId};

#[derive(Clone, Default)]
pub struct Directory(Arc<ArcSwap<Vec<Member>>>);

impl Directory {
    pub fn members(&self) -> Arc<Vec<Member>> {
        self.0.load_full()
    }

    pub fn member(&self, id: ServerId) -> Option<Member> {
        self.0.load().iter().find(|member| member.profile.id == id).cloned()
    }

    pub fn live_servers(&self, region: &Region) -> Vec<Profile> {
        let members = self.0.load();
        live(&members).filter(|server| server.region == *region).cloned().collect()
    }

    /// The regions that have a live server.
    pub fn regions(&self) -> BTreeSet<Region> {
        live(&self.0.load()).map(|server| server.region.clone()).collect()
    }

    pub(super) fn publish(&self, members: Vec<Member>) {
        self.0.store(Arc::new(members));
    }
}

fn live(members: &[Member]) -> impl Iterator<Item = &Profile> {
    members.iter().filter(|member| member.status == Status::Alive).map(|member| &member.profile)
}
