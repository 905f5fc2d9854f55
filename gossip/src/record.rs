//! What members tell each other about a member.

use drover_model::ServerId;
use serde::{Deserialize, Serialize};

use crate::detector::SwimMember;
use crate::{Profile, Status};

/// Only the member itself raises its version, so its own record wins while it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Version {
    /// Rises with each start.
    pub generation: u64,
    /// Rises with each change in between.
    pub edit: u64,
}

/// Anyone may raise the intent within a version, which is how a force-leave spreads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Intent {
    Stay,
    Leave,
    /// Leave, and be taken off the list at once.
    Prune,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub profile: Profile,
    pub version: Version,
    pub intent: Intent,
}

impl Record {
    pub fn id(&self) -> ServerId {
        self.profile.id
    }

    pub fn supersedes(&self, other: &Self) -> bool {
        (self.version, self.intent) > (other.version, other.intent)
    }

    pub fn status(&self, up: bool) -> Status {
        match (self.intent, up) {
            (Intent::Stay, true) => Status::Alive,
            (Intent::Stay, false) => Status::Failed,
            (_, true) => Status::Leaving,
            (_, false) => Status::Left,
        }
    }
}

/// A record, and what the sender's failure detector makes of that member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub record: Record,
    #[serde(rename = "sighting")]
    pub swim_member: Option<SwimMember>,
}
