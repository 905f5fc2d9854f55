//! Members as the rest of the server sees them.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU32;

use drover_model::{ClusterId, Region, ServerId};
use serde::{Deserialize, Serialize};

use crate::Error;

/// What a member says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub id: ServerId,
    /// Without the region.
    pub name: String,
    pub region: Region,
    pub datacenter: String,
    pub gossip_address: SocketAddr,
    pub rpc_address: SocketAddr,
    pub build: String,
    pub revision: String,
    pub bootstrap_expect: Option<NonZeroU32>,
    pub cluster: Option<ClusterId>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Server,
    /// Any other role. Such a member is never listed.
    #[serde(other)]
    Other,
}

impl Profile {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.name, self.region)
    }

    /// The limits let a profile fit in one packet.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let fields = [
            ("name", self.name.len(), 255),
            ("region", self.region.len(), 128),
            ("datacenter", self.datacenter.len(), 128),
            ("build", self.build.len(), 64),
            ("revision", self.revision.len(), 64),
        ];
        match fields.into_iter().find(|(_, length, limit)| length > limit) {
            Some((field, _, limit)) => Err(Error::TooLong { field, limit }),
            None => Ok(()),
        }
    }

    /// Fails if `peer` belongs to another cluster of this region.
    pub(crate) fn check_cluster_of(&self, peer: &Self) -> Result<(), Error> {
        match (self.cluster, peer.cluster) {
            (Some(ours), Some(theirs)) if ours != theirs && self.region == peer.region => {
                let (peer, region) = (peer.full_name(), self.region.clone());
                Err(Error::OtherCluster { peer, region, ours, theirs })
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Alive,
    Leaving,
    Left,
    Failed,
}

impl Status {
    /// Whether the member still answers.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Alive | Self::Leaving)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Alive => "alive",
            Self::Leaving => "leaving",
            Self::Left => "left",
            Self::Failed => "failed",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub profile: Profile,
    pub status: Status,
}

impl Member {
    /// `<name>.<region>`. A wiped server shares it with its former self until that is reaped.
    pub fn name(&self) -> String {
        self.profile.full_name()
    }

    /// The tags of a Nomad server, and `cluster_id`.
    pub fn tags(&self) -> BTreeMap<&'static str, String> {
        let profile = &self.profile;
        let mut tags = BTreeMap::from([
            ("role", "nomad".to_owned()),
            ("id", profile.id.to_string()),
            ("region", profile.region.to_string()),
            ("dc", profile.datacenter.clone()),
            ("build", profile.build.clone()),
            ("revision", profile.revision.clone()),
            ("rpc_addr", profile.rpc_address.ip().to_string()),
            ("port", profile.rpc_address.port().to_string()),
            ("raft_vsn", "3".to_owned()),
            ("vsn", "1".to_owned()),
        ]);
        tags.extend(profile.bootstrap_expect.map(|expect| ("expect", expect.to_string())));
        tags.extend(profile.cluster.map(|cluster| ("cluster_id", cluster.to_string())));
        if profile.bootstrap_expect == Some(NonZeroU32::MIN) {
            tags.insert("bootstrap", "1".to_owned());
        }
        tags
    }
}

/// Applying every event in order, by server ID, gives the member list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberEvent {
    pub change: Change,
    pub member: Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The member is new, or is back after it failed or left.
    Join,
    /// Its profile changed, or it began to leave.
    Update,
    Leave,
    Failed,
    /// It is off the list.
    Reap,
}

impl Change {
    pub fn between(before: Option<Status>, after: Status) -> Self {
        match after {
            _ if before == Some(after) => Self::Update,
            Status::Left => Self::Leave,
            Status::Failed => Self::Failed,
            _ if before.is_some_and(Status::is_up) => Self::Update,
            _ => Self::Join,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Join => "join",
            Self::Update => "update",
            Self::Leave => "leave",
            Self::Failed => "failed",
            Self::Reap => "reap",
        })
    }
}
